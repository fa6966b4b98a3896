/* Variables, and how little of the host's environment they give. */
#include "devcontainer/internal.h"

#include "egress/egress.h"
#include "redact/redact.h"

#include <string.h>

enum {
    ID_DIGITS = 52,
    INTERPOLATED_MAX = 256 << 10,
    DEFAULTS_MAX = 16, /* within one another */
};

void variables_allowed(const struct config *config, struct strs *env)
{
    OWNED_STRS struct strs allowed = {0};
    OWNED_STRS struct strs kept = {0};
    env_forward_allowed(&config->env_allowlist, environ, &allowed);
    gate_filter_env(config, &allowed, &kept);
    for (size_t i = 0; i < kept.count; i++) {
        struct strs one = {(char *[]){kept.items[i], NULL}, 1};
        if (env_guard_check(config->refuse_patterns, one.items, ERR_IGNORED) &&
            mask_check_env(config, &one, ERR_IGNORED))
            strs_add(env, kept.items[i]);
    }
}

static bool is_secret(const char *name, const char *value)
{
    OWNED_REDACTOR struct redactor *redactor = redactor_new();
    OWNED_BUF struct buf filtered = {0};
    redact_all(redactor, value, strlen(value), &filtered);
    return redact_name_is_secret(name, strlen(name)) || !str_eq(buf_str(&filtered), value) ||
           (network_is_proxy_variable(name) && strchr(value, '@'));
}

const char *variables_of_host(struct source *self, const char *property, const char *name)
{
    const char *value = strs_value(&self->host_env, name);
    OWNED char *assignment = str_fmt("%s=", name);
    OWNED_STRS struct strs would_pass = {0};
    env_forward_allowed(&self->sandbox->layout.config->env_allowlist, (char *[]){assignment, NULL},
                        &would_pass);
    if (value && is_secret(name, value)) {
        source_drop(self, property,
                    "the host's %.100s looks like a secret, which only the "
                    "environment of commands may hold",
                    name);
        return NULL;
    }
    if (!would_pass.count)
        source_drop(self, property,
                    "the host's variable %.100s is not read: SANDBOX_ENV_ALLOWLIST "
                    "does not let it in",
                    name);
    buf_addf(&self->inputs, "%s=%s\n", name, value ? value : "");
    return value;
}

/* The same as the reference tool's, in base 32. */
static const char *devcontainer_id(struct source *self)
{
    OWNED_JSON json_t *labels =
        json_pack("{s:o,s:o}", "devcontainer.config_file", json_text(self->file),
                  LABEL_EDITOR_FOLDER, json_text(self->project));
    OWNED_BUF struct buf text = {0};
    buf_add_json(&text, labels, JSON_COMPACT);
    OWNED char *hex = str_fmt("0%s", digest_buf(&text).hex);
    char id[ID_DIGITS + 1] = "";
    for (size_t i = 0; i < ID_DIGITS; i++) {
        OWNED char *five = str_ndup(hex + i / 4 * 5, 5);
        id[i] =
            "0123456789abcdefghijklmnopqrstuv"[strtoul(five, NULL, 16) >> (15 - i % 4 * 5) & 31];
    }
    return arena_fmt(&self->arena, "%s", id);
}

/* The text between ${ and }, cut at its colons. */
struct reference_parts {
    const char *kind, *name, *otherwise;
};
typedef const char *resolver(void *context,
                             const struct reference_parts *parts); /* NULL: it stays */

static char *cut_at_colon(char *text)
{
    char *rest = text + strcspn(text, ":");
    if (*rest)
        *rest++ = '\0';
    return rest;
}

static json_t *substitute(const char *text, resolver *resolve, void *context, size_t *added)
{
    OWNED_BUF struct buf out = {0};
    for (const char *start, *end; (start = strstr(text, "${")) && (end = strchr(start, '}'));
         text = end + 1) {
        OWNED char *kind = str_ndup(start + 2, (size_t)(end - start - 2));
        char *name = cut_at_colon(kind), *otherwise = cut_at_colon(name);
        (void)cut_at_colon(otherwise);
        const char *value =
            *added > EXPANDED_MAX
                ? ""
                : resolve(context, &(struct reference_parts){kind, name, otherwise});
        buf_add_bytes(&out, text, (size_t)((value ? start : end + 1) - text));
        buf_add(&out, value ? value : "");
        *added += 1024 + (value ? strlen(value) : 0); /* each takes time too */
    }
    buf_add(&out, text);
    return json_text(buf_str(&out));
}

static bool names_host(const struct reference_parts *parts)
{
    return *parts->name && (str_eq(parts->kind, "localEnv") || str_eq(parts->kind, "env"));
}

struct expansion {
    struct source *source;
    const char *property;
};

static const char *resolve_early(void *context, const struct reference_parts *parts)
{
    const struct expansion *expansion = context;
    struct source *self = expansion->source;
    const char *inside = json_string_value(json_at(self->plan, "workspaceFolder"));
    if (names_host(parts)) {
        const char *value = strs_value(&self->host_env, parts->name);
        if (value && str_ends(expansion->property, "Env") && is_secret(parts->name, value))
            return NULL;
        value = variables_of_host(self, expansion->property, parts->name);
        return value ? value : parts->otherwise;
    }
    if (str_eq(parts->kind, "localWorkspaceFolder"))
        return self->project;
    if (str_eq(parts->kind, "localWorkspaceFolderBasename"))
        return path_name(self->project);
    if (str_eq(parts->kind, "containerWorkspaceFolder"))
        return inside;
    if (str_eq(parts->kind, "containerWorkspaceFolderBasename"))
        return inside ? path_name(inside) : NULL;
    return str_eq(parts->kind, "devcontainerId") ? devcontainer_id(self) : NULL;
}

static json_t *expand(struct expansion *expansion, json_t *value)
{
    if (json_is_string(value))
        return substitute(json_string_value(value), resolve_early, expansion,
                          &expansion->source->expanded);
    json_t *copy = json_copy(value), *member;
    const char *key;
    size_t i;
    json_array_foreach (value, i, member)
        json_array_set_new(copy, i, expand(expansion, member));
    json_object_foreach (value, key, member)
        json_object_set_new(copy, key, expand(expansion, member));
    return copy;
}

json_t *variables_expand(struct source *self, json_t *object)
{
    json_t *copy = json_object(), *member;
    const char *key;
    json_object_foreach (object, key, member) {
        bool is_unused = str_matches_any("customizations settings initializeCommand", key, 0);
        json_object_set_new(copy, key,
                            is_unused ? json_incref(member)
                                      : expand(&(struct expansion){self, key}, member));
    }
    return copy;
}

bool variables_check_size(const struct source *self, struct err *err)
{
    return self->expanded <= EXPANDED_MAX ||
           err_usage(err, "%s: its variables expand past the limit of 16 MiB", self->file);
}

struct late {
    const struct strs *of_host, *of_container;
};

static const char *resolve_late(void *context, const struct reference_parts *parts)
{
    const struct late *late = context;
    if (!names_host(parts) && !(*parts->name && str_eq(parts->kind, "containerEnv")))
        return NULL;
    const char *value =
        strs_value(names_host(parts) ? late->of_host : late->of_container, parts->name);
    return value ? value : parts->otherwise;
}

static void add_late(json_t *variables, struct late *late, struct strs *env)
{
    const char *name;
    json_t *value;
    size_t added = 0;
    json_object_foreach (variables, name, value) {
        OWNED_JSON json_t *text =
            json_is_string(value) ? substitute(json_string_value(value), resolve_late, late, &added)
                                  : NULL;
        OWNED char *assignment =
            text ? str_fmt("%s=%s", name, json_string_value(text)) : str_dup(name);
        if (text)
            strs_assign(env, assignment);
        else
            strs_add(env, assignment);
    }
}

/* A set-uid PID 1 has lost variables such as LD_LIBRARY_PATH, so the container's go in again. */
void devcontainer_env_make(const struct sandbox *sandbox, const struct strs *of_container,
                           struct devcontainer_env *env)
{
    json_t *plan = sandbox->layout.environment;
    OWNED_STRS struct strs of_host = {0};
    variables_allowed(sandbox->layout.config, &of_host);
    for (size_t i = 0; i < of_container->count; i++)
        if (strchr(of_container->items[i], '=') && !env_is_reserved(of_container->items[i]))
            strs_add(&env->before, of_container->items[i]);
    add_late(json_at(plan, "secretEnv"), &(struct late){&of_host, of_container}, &env->before);
    OWNED_STRS struct strs all = {0};
    strs_add_all(&all, of_container);
    for (size_t i = 0; i < env->before.count; i++)
        strs_assign(&all, env->before.items[i]);
    add_late(json_at(plan, "remoteEnv"), &(struct late){&of_host, &all}, &env->after);
}

void devcontainer_env_free(struct devcontainer_env *env)
{
    strs_free(&env->before);
    strs_free(&env->after);
}

/* Reads up to the end, or with depth up to the } that closes a default. out is NULL for a default
 * that is not used. */
static bool interpolate(const char **text, const struct variables *variables, int depth,
                        struct buf *out, struct err *err);

static bool interpolate_braces(const char **text, const struct variables *variables, int depth,
                               struct buf *out, struct err *err)
{
    OWNED char *name = str_ndup(*text, variable_name_length(*text));
    const char *at = *text + strlen(name),
               *value = out ? variables->get(variables->context, name) : NULL;
    bool is_set = value && (*value || *at != ':');
    at += *at == ':';
    char sign = *at;
    if (!*name || !sign || !strchr("}-+?", sign) || depth > DEFAULTS_MAX)
        return err_usage(err, "${%.60s is not a form of variable that is understood", name);
    if (out && sign == '?' && !is_set)
        return err_usage(err, "it needs a value for %.100s", name);
    if (out && is_set && sign != '+')
        buf_add(out, value);
    at += sign != '}';
    bool uses_word = sign == '+' ? is_set : sign == '-' && !is_set;
    if (!interpolate(&at, variables, depth + 1, uses_word ? out : NULL, err))
        return false;
    *text = at + (*at != '\0');
    return *at || err_usage(err, "${%.60s has no }", name);
}

static bool interpolate(const char **text, const struct variables *variables, int depth,
                        struct buf *out, struct err *err)
{
    const char *at = *text;
    while (*at && !(depth && *at == '}')) {
        size_t length = *at == '$' ? variable_name_length(at + 1) : 0;
        if (str_starts(at, "${")) {
            at += 2;
            if (!interpolate_braces(&at, variables, depth, out, err))
                return false;
        } else if (length) {
            OWNED char *name = str_ndup(at + 1, length);
            const char *value = out ? variables->get(variables->context, name) : NULL;
            if (value)
                buf_add(out, value);
            at += 1 + length;
        } else {
            if (out)
                buf_add_char(out, *at);
            at += str_starts(at, "$$") ? 2 : 1;
        }
    }
    *text = at;
    return true;
}

char *variables_interpolate(const char *text, const struct variables *variables, struct err *err)
{
    OWNED_BUF struct buf out = BUF_CAPPED(INTERPOLATED_MAX);
    if (!interpolate(&text, variables, 0, &out, err))
        return NULL;
    if (!out.overflowed)
        return str_dup(buf_str(&out));
    err_usage(err, "a value expands past the limit of 256 KiB");
    return NULL;
}
