/* Which of the host's variables go in, and the guard that refuses work-shaped ones. */
#include "policy/policy.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>
#include <strings.h>

/* They carry the host's identity, or describe the host and would break the sandbox. */
static const char *const never_by_allowlist[] = {
    "GH_TOKEN",      "GITHUB_TOKEN", "SSH_A*", "GIT_CONFIG*", "GIT_AUTHOR_*", "GIT_COMMITTER_*",
    "GH_CONFIG_DIR", "SANDBOX_*",    "XDG_*",  "DOCKER_*",    "HOME",         "PATH",
    "USER",          "LOGNAME",      "SHELL",  "PWD",         "OLDPWD",       "_",
};

static bool matches_any(const char *const *globs, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (fnmatch(globs[i], name, 0) == 0)
            return true;
    return false;
}

static bool is_never_forwarded(const char *name)
{
    for (enum agent_id id = 0; id < AGENT_COUNT; id++)
        if (str_eq(name, agent_table[id].folder_variable))
            return true;
    return matches_any(never_by_allowlist, COUNT(never_by_allowlist), name);
}

/* Inside, loopback is the container itself, so such a proxy would only cut the network off. */
static bool is_loopback_proxy(const char *name, const char *value)
{
    if (strcasecmp(name, "http_proxy") != 0 && strcasecmp(name, "https_proxy") != 0)
        return false;
    const char *scheme = strstr(value, "://"), *user = strrchr(value, '@');
    const char *host = user ? user + 1 : scheme ? scheme + 3 : value;
    return str_starts(host, "127.") || str_starts(host, "[::1]") ||
           (str_starts(host, "localhost") && strchr(":/", host[strlen("localhost")]));
}

void env_forward_allowed(const struct strs *allowlist, char *const *host_env, struct strs *env)
{
    for (size_t i = 0; host_env[i]; i++) {
        size_t length = variable_name_length(host_env[i]);
        if (!length || host_env[i][length] != '=')
            continue;
        OWNED char *name = str_ndup(host_env[i], length);
        if (matches_any((const char *const *)allowlist->items, allowlist->count, name) &&
            !is_never_forwarded(name) && !is_loopback_proxy(name, host_env[i] + length + 1))
            strs_assign(env, host_env[i]);
    }
}

void env_forward_proxies(char *const *host_env, struct strs *env)
{
    static char *names[] = {"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY",
                            "http_proxy", "https_proxy", "no_proxy"};
    env_forward_allowed(&(struct strs){names, COUNT(names)}, host_env, env);
}

char *env_forward_proxy_with_password(const struct strs *env)
{
    for (size_t i = 0; i < env->count; i++) {
        OWNED char *name = str_ndup(env->items[i], strcspn(env->items[i], "="));
        /* A token may stand as the user, with no colon. */
        if (fnmatch("*_proxy", name, FNM_CASEFOLD) == 0 && strcasecmp(name, "no_proxy") != 0 &&
            strchr(env->items[i], '@'))
            return str_dup(name);
    }
    return NULL;
}

bool env_forward_requested(const char *flag, char *const *host_env, struct strs *env,
                           struct err *err)
{
    size_t length = variable_name_length(flag);
    if (!length || (flag[length] && flag[length] != '=')) {
        /* Not quoted back: what was typed in place of a name may be the secret itself. */
        err_usage(err, "-e needs NAME or NAME=VALUE");
        return err_hint(err, "A name has letters, digits and _, and does not start with a digit.");
    }
    OWNED char *name = str_ndup(flag, length);
    if (str_eq(name, "GH_TOKEN") || str_eq(flag, "GITHUB_TOKEN")) {
        err_refuse(err, "%s as a variable: nobody has verified whose token it is", name);
        return err_hint(err, "Set GH_TOKEN on the host instead; it is verified and piped in.");
    }
    if (flag[length]) {
        strs_assign(env, flag);
        return true;
    }
    for (size_t i = 0; host_env[i]; i++)
        if (str_starts(host_env[i], name) && host_env[i][length] == '=')
            strs_assign(env, host_env[i]);
    return true;
}

bool env_is_set_by_helpers(const char *name)
{
    return str_matches_any(
        "HOME GIT_CONFIG_COUNT GIT_CONFIG_KEY_0 GIT_CONFIG_VALUE_0 GIT_CONFIG_PARAMETERS "
        "GH_CONFIG_DIR CLAUDE_CONFIG_DIR CODEX_HOME",
        name, 0);
}

bool env_is_reserved(const char *assignment)
{
    OWNED char *name = str_ndup(assignment, strcspn(assignment, "="));
    return env_is_set_by_helpers(name) ||
           str_matches_any(
               "SANDBOX_* GIT_CONFIG* GIT_AUTHOR_* GIT_COMMITTER_* GH_TOKEN GITHUB_TOKEN "
               "*_ENTERPRISE_TOKEN SSH_AUTH_SOCK GEMINI_CLI_HOME",
               name, 0);
}

#define SEPARATORS "|, \t\r\n"

static const char *const always_refused[] = {
    "GITHUB_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
};

/* The image's own, which a pattern as natural as *KEY* would otherwise turn against it. */
static const char *const never_refused[] = {"GIT_CONFIG_KEY_0", "SANDBOX_REFUSE_PATTERNS"};

static bool is_valid(const char *item)
{
    const char *body = item + (*item == '^'), *at = body;
    while (isalnum((unsigned char)*at) || *at == '_' || *at == '*' || *at == '?')
        at++;
    return at > body && (!*at || str_eq(at, "$"));
}

bool env_guard_validate(const char *patterns, struct err *err)
{
    OWNED_STRS struct strs items = {0};
    strs_split(&items, patterns, SEPARATORS);
    for (size_t i = 0; i < items.count; i++) {
        if (is_valid(items.items[i]))
            continue;
        err_usage(err, "\"%.80s\" is not a pattern", items.items[i]);
        return err_hint(err, "Use letters, digits, _, * and ?, with ^ first or $ last to anchor.");
    }
    return true;
}

bool env_guard_is_off(const char *patterns)
{
    return patterns[strspn(patterns, " \t\r\n")] == '\0';
}

static bool matches(const char *item, const char *name)
{
    bool from_start = *item == '^', to_end = str_ends(item, "$");
    int length = (int)strlen(item) - from_start - to_end;
    OWNED char *glob =
        str_fmt("%s%.*s%s", from_start ? "" : "*", length, item + from_start, to_end ? "" : "*");
    return fnmatch(glob, name, FNM_CASEFOLD) == 0;
}

static bool is_refused(const struct strs *items, const char *name)
{
    for (size_t i = 0; i < COUNT(never_refused); i++)
        if (str_eq(name, never_refused[i]))
            return false;
    for (size_t i = 0; i < COUNT(always_refused); i++)
        if (strcasecmp(name, always_refused[i]) == 0)
            return true;
    for (size_t i = 0; i < items->count; i++)
        if (matches(items->items[i], name))
            return true;
    return false;
}

bool env_guard_check(const char *patterns, char *const *env, struct err *err)
{
    if (env_guard_is_off(patterns))
        return true;
    if (!env_guard_validate(patterns, err))
        return err_context(err, "SANDBOX_REFUSE_PATTERNS");
    OWNED_STRS struct strs items = {0};
    OWNED_STRS struct strs refused = {0};
    strs_split(&items, patterns, SEPARATORS);
    for (size_t i = 0; env && env[i]; i++) {
        OWNED char *name = str_ndup(env[i], strcspn(env[i], "="));
        if (is_refused(&items, name))
            strs_add(&refused, name);
    }
    if (!refused.count)
        return true;
    OWNED char *names = strs_join(&refused, ", ");
    err_refuse(err, "%s: a variable with such a name may carry a work credential", names);
    return err_hint(err, "Leave it out, or if it is harmless run `sandbox config set "
                         "SANDBOX_REFUSE_PATTERNS PATTERNS`.");
}
