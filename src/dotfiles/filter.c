/* Takes secrets and the host's paths out of a file of settings. */
#include "dotfiles/dotfiles.h"

#include "protocol/paths.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define LEFT_OUT "SANDBOX_LEFT_OUT"

enum {
    LINE_MAX_BYTES = 8192 /* a longer one is data, and no shell's */
};

struct seed_filter seed_filter_for(const struct config *config, const char *outside,
                                   const char *inside)
{
    struct seed_filter filter = {
        redactor_new(), config->refuse_patterns, outside, path_join(PATH_HOME, inside), {0}};
    for (char *const *variable = config->env; variable && *variable; variable++) {
        const char *equals = strchr(*variable, '=');
        if (equals && redact_name_is_secret(*variable, (size_t)(equals - *variable)))
            redactor_add_secret(filter.redactor, equals + 1, strlen(equals + 1));
    }
    return filter;
}

void seed_filter_free(struct seed_filter *filter)
{
    redactor_free(&filter->redactor);
    free(filter->inside);
    strs_free(&filter->notes);
}

/* True if a secret was taken out. */
static bool filter_text(struct seed_filter *self, const char *text, struct buf *out)
{
    OWNED_BUF struct buf moved = {0};
    for (const char *found; (found = strstr(text, self->outside));
         text = found + strlen(self->outside)) {
        buf_add_bytes(&moved, text, (size_t)(found - text));
        buf_add(&moved, self->inside);
    }
    buf_add(&moved, text);
    redact_all(self->redactor, buf_str(&moved), moved.len, out);
    return !str_eq(buf_str(&moved), buf_str(out));
}

/* A start-up file's variables go round the guard. One that has lost its value would hide the login
 * that the sandbox has. */
static bool is_unwanted_variable(const struct seed_filter *self, char *name, bool has_lost_value)
{
    if (str_matches_any("GH_TOKEN GITHUB_TOKEN GH_HOST GH_CONFIG_DIR GIT_AUTHOR_* GIT_COMMITTER_* "
                        "GIT_CONFIG* GIT_SSH* GIT_ASKPASS SSH_AUTH_SOCK",
                        name, 0))
        return true;
    if (name[strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")] || str_eq(name, "REDACTED"))
        return false;
    return (has_lost_value && redact_name_is_secret(name, strlen(name))) ||
           !env_guard_check(self->refuse_patterns, (char *[]){name, NULL}, ERR_IGNORED);
}

/* Renaming keeps any shell's syntax whole, which dropping the line would not. */
static void rename_variables(const struct seed_filter *self, const char *line, struct buf *out)
{
    const char *start = line + strspn(line, " \t");
    bool sets_by_word = str_starts(start, "set ") || str_starts(start, "setenv ");
    for (const char *at = line; *at;) {
        size_t length = variable_name_length(at);
        OWNED char *name = str_ndup(at, length ? length : 1);
        bool is_set =
            length && (at == line || !strchr("${", at[-1])) &&
            (at[length + strspn(at + length, " \t")] == '=' || (sets_by_word && at[length] == ' '));
        bool has_lost_value = strstr(at, REDACTED) != NULL;
        buf_add(out, is_set && is_unwanted_variable(self, name, has_lost_value) ? LEFT_OUT : name);
        at += strlen(name);
    }
}

/* True if anything was taken out. A package manager would send a registry the mark as its token. */
static bool filter_lines(struct seed_filter *self, const char *path, const char *text,
                         struct buf *out)
{
    OWNED_BUF struct buf clean = {0};
    bool changed = filter_text(self, text, &clean);
    bool drops_lines = fnmatch("*.npmrc", path, 0) == 0 || fnmatch("*.yarnrc*", path, 0) == 0;
    for (const char *at = buf_str(&clean); *at;) {
        size_t length = strcspn(at, "\n");
        OWNED char *line = str_ndup(at, length + (at[length] != '\0'));
        if (length > LINE_MAX_BYTES)
            buf_add(out, line);
        else if (!drops_lines || !strstr(line, REDACTED))
            rename_variables(self, line, out);
        at += strlen(line);
    }
    return changed || !str_eq(buf_str(&clean), buf_str(out));
}

/* Credentials, the commands that fetch them, and what would lead round the gate. */
static bool is_left_out(const struct seed_filter *self, const char *key, json_t *value, bool in_env)
{
    static const char *const keys[] = {"apiKeyHelper",        "awsAuthRefresh",
                                       "awsCredentialExport", "otelHeadersHelper",
                                       "forceLoginOrgUUID",   "forceLoginMethod"};
    for (size_t i = 0; i < COUNT(keys); i++)
        if (str_eq(key, keys[i]))
            return true;
    struct err refusal;
    OWNED char *name = str_dup(key);
    OWNED char *variable = str_fmt("%s=", key);
    return (json_is_string(value) && redact_name_is_secret(key, strlen(key))) ||
           (in_env &&
            (strcasestr(variable, "_PROXY=") || is_unwanted_variable(self, name, false) ||
             !env_guard_check(self->refuse_patterns, (char *[]){variable, NULL}, &refusal)));
}

static bool filter_json(struct seed_filter *self, json_t *value, bool is_env)
{
    bool changed = false;
    if (json_is_string(value)) {
        OWNED_BUF struct buf clean = {0};
        changed = filter_text(self, json_string_value(value), &clean);
        if (json_string_set(value, buf_str(&clean)) < 0)
            json_string_set(value, "");
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        json_t *item = json_array_get(value, i);
        /* As in ["--api-key", "..."]. */
        const char *flag = i ? json_string_value(json_array_get(value, i - 1)) : NULL;
        if (flag && *flag == '-' && redact_name_is_secret(flag, strlen(flag)))
            changed |= json_string_set(item, "") == 0;
        changed |= filter_json(self, item, false);
    }
    for (void *at = json_object_iter(value), *next; at; at = next) {
        const char *key = json_object_iter_key(at);
        json_t *member = json_object_iter_value(at);
        next = json_object_iter_next(value, at);
        bool is_dropped = is_left_out(self, key, member, is_env);
        bool had_secret = is_dropped || filter_json(self, member, str_eq(key, "env"));
        if (is_dropped || (had_secret && is_env))
            json_object_del(value, key);
        changed |= had_secret;
    }
    return changed;
}

bool seed_filter_apply(struct seed_filter *filter, const char *path, struct buf *content)
{
    OWNED_BUF struct buf tidy = {0};
    OWNED_BUF struct buf clean = {0};
    if (str_ends(path, ".json"))
        text_normalize(buf_str(content), content->len, &tidy);
    OWNED_JSON json_t *settings = json_from_buf(&tidy);
    if (!settings && strlen(buf_str(content)) != content->len)
        return false;
    bool changed = settings ? filter_json(filter, settings, false)
                            : filter_lines(filter, path, buf_str(content), &clean);
    if (settings) {
        buf_add_json(&clean, settings, JSON_INDENT(2));
        buf_add_char(&clean, '\n');
    }
    if (changed)
        strs_addf(&filter->notes, "left secrets out of the copy of %s", path);
    buf_truncate(content, 0);
    buf_add(content, buf_str(&clean));
    return true;
}
