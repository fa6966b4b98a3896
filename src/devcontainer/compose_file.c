/* Reads Compose files, expands their variables, and merges them into one. */
#include "devcontainer/internal.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define PROPERTY "dockerComposeFile"

enum {
    FILES_MAX = 16,
    PARSE_TIMEOUT_S = 10,
    EXTENDS_MAX = 8,
    COPY_COST = 8 /* in bytes of memory, for each of text */
};

struct scope {
    struct source *source;
    json_t *earlier; /* optional: the lines above, in a file of variables */
};

static const char *variable(const void *context, const char *name)
{
    const struct scope *scope = context;
    struct source *source = scope->source;
    json_t *earlier = json_object_get(scope->earlier, name);
    const char *own = json_string_value(earlier ? earlier : json_object_get(source->dot_env, name));
    if (str_eq(name, "PWD"))
        return source->project;
    if (own && !strs_value(&source->host_env, name))
        return own;
    return variables_of_host(source, PROPERTY, name);
}

static char *interpolate(const struct scope *scope, const char *text, struct err *err)
{
    char *value = variables_check_size(scope->source, err)
                      ? variables_interpolate(text, &(struct variables){variable, scope}, err)
                      : NULL;
    scope->source->expanded += value ? strlen(value) : 0;
    return value;
}

/* Returns where it ends. Between double quotes, \$ becomes the $$ that stands for a dollar. */
static const char *read_quoted(const char *text, struct buf *value)
{
    char quote = *text++;
    for (; *text && *text != quote; text++) {
        if (*text != '\\' || !text[1] || !strchr(quote == '"' ? "\"\\$nrt" : "'", text[1])) {
            buf_add_char(value, *text);
            continue;
        }
        text++;
        buf_add(value, *text == 'n'   ? "\n"
                       : *text == 'r' ? "\r"
                       : *text == 't' ? "\t"
                       : *text == '$' ? "$$"
                                      : (char[]){*text, '\0'});
    }
    return text;
}

/* Returns a place in its last line. */
static const char *read_assignment(const struct scope *scope, const char *line)
{
    OWNED_BUF struct buf raw = {0};
    line += strspn(line, " \t");
    line += str_starts(line, "export ") ? strlen("export ") : 0;
    OWNED char *name = str_ndup(line, strcspn(line, "= \t\n"));
    const char *rest = line + strlen(name);
    rest += strspn(rest, " \t");
    if (*name == '#' || *rest != '=')
        return rest;
    rest += 1 + strspn(rest + 1, " \t");
    const char *end = rest;
    if (*rest == '"' || *rest == '\'') {
        end = read_quoted(rest, &raw);
    } else {
        while (*end && *end != '\n' && !str_starts(end, " #"))
            end++;
        while (end > rest && strchr(" \t", end[-1]))
            end--;
        buf_add_bytes(&raw, rest, (size_t)(end - rest));
    }
    OWNED char *value = *rest == '\'' ? NULL : interpolate(scope, buf_str(&raw), ERR_IGNORED);
    json_object_set_new(scope->earlier, name, json_text(value ? value : buf_str(&raw)));
    return end;
}

void compose_read_env_file(struct source *self, const char *property, const char *folder,
                           const char *name, json_t *env)
{
    OWNED_BUF struct buf text = {0};
    source_read_env_file(self, property, folder, name, &text);
    for (const char *at = buf_str(&text); *at; at += *at != '\0') {
        at = read_assignment(&(struct scope){self, env}, at);
        at += strcspn(at, "\n");
    }
}

static json_t *expand(const struct scope *scope, json_t *value, struct err *err)
{
    if (json_is_string(value)) {
        OWNED char *text = interpolate(scope, json_string_value(value), err);
        return text ? json_text(text) : NULL;
    }
    OWNED_JSON json_t *copy = json_copy(value);
    const char *key;
    json_t *member;
    size_t i;
    json_array_foreach (value, i, member)
        if (json_array_set_new(copy, i, expand(scope, member, err)))
            return NULL;
    json_object_foreach (value, key, member)
        if (json_object_set_new(copy, key, expand(scope, member, err)))
            return NULL;
    return json_incref(copy);
}

/* The keys that may be a list or a mapping become a mapping, so that later files add to them. */
static json_t *normal_form(const char *key, json_t *value)
{
    if (str_eq(key, "build") && json_is_string(value))
        return json_pack("{s:O}", "context", value);
    if (!json_is_array(value) || !str_matches_any("environment args depends_on networks", key, 0))
        return json_incref(value);
    json_t *map = json_object();
    OWNED_STRS struct strs items = {0};
    json_to_strs(value, &items);
    for (size_t i = 0; i < items.count; i++) {
        char *equals = strchr(items.items[i], '=');
        if (equals)
            *equals = '\0';
        json_object_set_new(map, items.items[i], json_text(equals ? equals + 1 : NULL));
    }
    return map;
}

/* The keys of variables are the user's own names, with no meaning to Compose. */
static void merge_into(json_t *base, json_t *more, bool are_variables)
{
    const char *key;
    json_t *written;
    json_object_foreach (more, key, written) {
        json_t *override = json_object_get(written, YAML_OVERRIDE);
        OWNED_JSON json_t *value =
            normal_form(are_variables ? "" : key, override ? override : written);
        json_t *old = json_object_get(base, key);
        if (override || !old || json_typeof(old) != json_typeof(value) ||
            str_matches_any("command entrypoint test", key, 0))
            json_object_del(base, key);
        if (json_is_object(value))
            merge_into(value_member(base, key, json_object()), value,
                       str_matches_any("environment args", key, 0));
        else if (json_is_array(value))
            json_array_extend(value_member(base, key, json_array()), value);
        else if (!override || !json_is_null(value))
            json_object_set(base, key, value);
    }
}

static bool parse_here(void *context, struct buf *output, struct err *err)
{
    const struct buf *text = context;
    (void)signal(SIGALRM, SIG_DFL);
    alarm(PARSE_TIMEOUT_S);
    OWNED_JSON json_t *value = yaml_parse(buf_str(text), text->len, err);
    if (json_is_object(value))
        buf_add_json(output, value, JSON_COMPACT);
    return json_is_object(value) || (value && err_usage(err, "1:1: it has to be a mapping"));
}

/* In a process of its own: libfyaml 0.7 can loop or leak on a malformed file. */
static json_t *parse(struct buf *text, struct err *err)
{
    OWNED_BUF struct buf output = {0};
    return job_run(parse_here, text, &output, err) ? json_from_buf(&output) : NULL;
}

static json_t *load_file(struct source *self, const char *folder, const char *name, struct err *err)
{
    OWNED_BUF struct buf text = {0};
    OWNED char *joined = path_join(folder, name);
    OWNED char *path = path_clean(joined);
    if (!source_read(self, folder, name, &text, err))
        return NULL;
    OWNED_JSON json_t *written = parse(&text, err);
    if (!written && err->kind == ERR_USAGE) {
        OWNED char *problem = str_dup(err->text);
        err_usage(err, "%s:%s", path, problem);
        err_hint(err, "Correct the file.");
        return NULL;
    }
    json_t *content = written ? expand(&(struct scope){self, NULL}, written, err) : NULL;
    if (!content)
        err_context(err, "%s", path);
    return content;
}

static void rebase_path(const char *folder, json_t *path)
{
    OWNED char *whole = json_is_string(path) ? path_join(folder, json_string_value(path)) : NULL;
    if (whole)
        json_string_set(path, whole);
}

/* The paths of a service in another file count from that file. */
static void rebase(const char *folder, json_t *service)
{
    json_t *build = json_at(service, "build"), *files = json_at(service, "env_file"), *one;
    size_t i;
    if (json_is_object(build))
        rebase_path(folder, value_member(build, "context", json_string(".")));
    rebase_path(folder, files);
    json_array_foreach (files, i, one)
        rebase_path(folder, json_is_object(one) ? json_at(one, "path") : one);
    json_array_foreach (json_at(service, "volumes"), i, one) {
        json_t *source = json_is_object(one) ? json_at(one, "source") : one;
        if (json_is_string(source) && *json_string_value(source) == '.')
            rebase_path(folder, source);
    }
}

static json_t *extended(struct source *self, const char *folder, json_t *services, const char *name,
                        int depth, struct err *err)
{
    json_t *service = json_object_get(services, name), *extends = json_at(service, "extends");
    if (!service || depth > EXTENDS_MAX) {
        err_usage(err,
                  service ? "`extends` goes on past 8 services, at %.100s"
                          : "`extends` names the service %.100s, which is not there",
                  name);
        return NULL;
    }
    self->expanded += depth ? json_dumpb(service, NULL, 0, JSON_COMPACT) * COPY_COST : 0;
    const char *file = json_text_at(extends, "file");
    OWNED_JSON json_t *other = *file ? load_file(self, folder, file, err) : NULL;
    self->expanded += other ? EXPANDED_MAX / MOUNTS_MAX : 0;
    if ((*file && !other) || !variables_check_size(self, err))
        return NULL;
    OWNED char *path = path_join(folder, file);
    OWNED char *beside = other ? path_parent(path) : str_dup(folder);
    const char *base =
        json_is_string(extends) ? json_string_value(extends) : json_text_at(extends, "service");
    OWNED_JSON json_t *found =
        extends ? extended(self, beside, other ? json_at(other, "services") : services, base,
                           depth + 1, err)
                : json_object();
    json_t *whole = json_deep_copy(found);
    if (!whole)
        return NULL;
    if (other)
        rebase(beside, whole);
    merge_into(whole, service, false);
    json_object_del(whole, "extends");
    return whole;
}

json_t *compose_load(struct source *self, const char **folder, struct err *err)
{
    OWNED_STRS struct strs names = {0};
    OWNED_JSON json_t *all = json_object();
    self->dot_env = json_object();
    value_to_strs(json_at(self->config, PROPERTY), &names);
    if (!names.count || names.count > FILES_MAX) {
        source_invalid(self, PROPERTY, "a path, or a list of up to 16", err);
        return NULL;
    }
    OWNED char *first = path_join(self->folder, names.items[0]);
    OWNED char *parent = path_parent(first);
    *folder = source_resolve(self, self->folder, parent, err);
    if (!*folder)
        return NULL;
    if (file_exists(AT_FDCWD, arena_fmt(&self->arena, "%s/.env", *folder)))
        compose_read_env_file(self, PROPERTY, *folder, ".env", self->dot_env);
    for (size_t i = 0; i < names.count; i++) {
        OWNED_JSON json_t *content = load_file(self, self->folder, names.items[i], err);
        if (!content)
            return NULL;
        merge_into(all, content, false);
    }
    json_t *services = json_at(all, "services"), *service;
    if (json_object_size(services) > MOUNTS_MAX) {
        err_usage(err, "%s has more than the limit of %d services", first, MOUNTS_MAX);
        return NULL;
    }
    OWNED_JSON json_t *whole = json_object();
    const char *name, *key;
    json_object_foreach (services, name, service) {
        json_t *one = extended(self, *folder, services, name, 0, err), *value;
        if (json_object_set_new(whole, name, one)) {
            err_context(err, "%s", first);
            return NULL;
        }
        json_object_foreach (json_at(one, "environment"), key, value) {
            const char *given =
                json_is_null(value) ? variable(&(struct scope){self, NULL}, key) : NULL;
            if (given)
                json_object_set_new(json_at(one, "environment"), key, json_text(given));
        }
    }
    json_object_set(all, "services", whole);
    return json_incref(all);
}
