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
    EXTENDS_MAX = 8
};

struct scope {
    struct source *source;
    json_t *defaults; /* from .env */
};

static const char *variable(const void *context, const char *name)
{
    const struct scope *scope = context;
    const char *own = json_string_value(json_object_get(scope->defaults, name));
    if (own && !strs_value(&scope->source->host_env, name))
        return own;
    return variables_of_host(scope->source, PROPERTY, name);
}

static char *interpolate(const struct scope *scope, const char *text, struct err *err)
{
    char *value = variables_check_size(scope->source, err)
                      ? variables_interpolate(text, &(struct variables){variable, scope}, err)
                      : NULL;
    scope->source->expanded += value ? strlen(value) : 0;
    return value;
}

static void read_assignment(const struct scope *scope, const char *line)
{
    line += strspn(line, " \t");
    line += str_starts(line, "export ") ? strlen("export ") : 0;
    OWNED char *name = str_ndup(line, strcspn(line, "= \t"));
    const char *rest = line + strlen(name);
    rest += strspn(rest, " \t");
    if (*name == '#' || *rest != '=')
        return;
    rest += 1 + strspn(rest + 1, " \t");
    const char *comment = strstr(rest, " #");
    OWNED char *plain = str_ndup(rest, comment ? (size_t)(comment - rest) : strlen(rest));
    OWNED_STRS struct strs words = {0};
    while (str_ends(plain, " "))
        plain[strlen(plain) - 1] = '\0';
    if (*rest == '"' || *rest == '\'')
        value_split_words(rest, '\\', &words);
    const char *raw = words.count ? words.items[0] : plain;
    OWNED char *value = *rest == '\'' ? NULL : interpolate(scope, raw, ERR_IGNORED);
    json_object_set_new(scope->defaults, name, json_text(value ? value : raw));
}

void compose_read_env_file(struct source *self, const char *property, const char *folder,
                           const char *name, json_t *env)
{
    OWNED_BUF struct buf text = {0};
    OWNED_STRS struct strs lines = {0};
    struct err err;
    if (++self->env_files > MOUNTS_MAX)
        source_drop(self, property, "there are more than the limit of %d such files", MOUNTS_MAX);
    else if (!source_read(self, folder, name, &text, &err))
        source_drop(self, property, "%s", err.text);
    strs_split(&lines, buf_str(&text), "\n");
    for (size_t i = 0; i < lines.count; i++)
        read_assignment(&(struct scope){self, env}, lines.items[i]);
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

static void merge_into(json_t *base, json_t *more)
{
    const char *key;
    json_t *written;
    json_object_foreach (more, key, written) {
        json_t *override = json_object_get(written, YAML_OVERRIDE);
        OWNED_JSON json_t *value = normal_form(key, override ? override : written);
        json_t *old = json_object_get(base, key);
        if (override || !old || json_typeof(old) != json_typeof(value) ||
            str_matches_any("command entrypoint test", key, 0))
            json_object_del(base, key);
        if (json_is_object(value))
            merge_into(value_member(base, key, json_object()), value);
        else if (json_is_array(value))
            json_array_extend(value_member(base, key, json_array()), value);
        else if (!override || !json_is_null(value))
            json_object_set(base, key, value);
    }
}

static json_t *extended(json_t *services, json_t *service, int depth)
{
    json_t *extends = json_at(service, "extends");
    const char *name =
        json_is_string(extends) ? json_string_value(extends) : json_text_at(extends, "service");
    json_t *base =
        json_at(extends, "file") || depth == EXTENDS_MAX ? NULL : json_object_get(services, name);
    json_t *whole = base ? extended(services, base, depth + 1) : json_object();
    merge_into(whole, service);
    if (base)
        json_object_del(whole, "extends");
    return whole;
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

static bool add_file(const struct scope *scope, const char *name, json_t *all, struct err *err)
{
    struct source *self = scope->source;
    OWNED_BUF struct buf text = {0};
    OWNED char *joined = path_join(self->folder, name);
    OWNED char *path = path_clean(joined);
    if (!source_read(self, self->folder, name, &text, err))
        return false;
    OWNED_JSON json_t *written = parse(&text, err);
    if (!written && err->kind == ERR_USAGE) {
        OWNED char *problem = str_dup(err->text);
        err_usage(err, "%s:%s", path, problem);
        return err_hint(err, "Correct the file.");
    }
    OWNED_JSON json_t *content = written ? expand(scope, written, err) : NULL;
    merge_into(all, content);
    return content || err_context(err, "%s", path);
}

json_t *compose_load(struct source *self, const char **folder, struct err *err)
{
    OWNED_STRS struct strs names = {0};
    OWNED_JSON json_t *all = json_object();
    OWNED_JSON json_t *defaults = json_object();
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
    if (file_exists(AT_FDCWD, pool_fmt(&self->pool, "%s/.env", *folder)))
        compose_read_env_file(self, PROPERTY, *folder, ".env", defaults);
    for (size_t i = 0; i < names.count; i++)
        if (!add_file(&(struct scope){self, defaults}, names.items[i], all, err))
            return NULL;
    json_t *services = json_at(all, "services"), *service;
    if (json_object_size(services) > MOUNTS_MAX) {
        err_usage(err, "%s has more than the limit of %d services", first, MOUNTS_MAX);
        return NULL;
    }
    OWNED_JSON json_t *whole = json_object();
    const char *name, *key;
    json_object_foreach (services, name, service) {
        json_t *one = extended(services, service, 0), *value;
        json_object_set_new(whole, name, one);
        json_object_foreach (json_at(one, "environment"), key, value) {
            const char *given =
                json_is_null(value) ? variable(&(struct scope){self, defaults}, key) : NULL;
            if (given)
                json_object_set_new(json_at(one, "environment"), key, json_text(given));
        }
    }
    json_object_set(all, "services", whole);
    return json_incref(all);
}
