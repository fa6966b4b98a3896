#include "policy/env_guard.h"

#include "base/buf.h"
#include "base/strs.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>
#include <strings.h>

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
    return err_hint(err, "Leave it out, or change SANDBOX_REFUSE_PATTERNS if it is harmless.");
}
