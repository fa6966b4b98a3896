#include "workspace/strict.h"

#include "policy/guard.h"

bool strict_is_on(const struct settings *settings)
{
    return str_eq(setting(settings, SET_STRICT), "1");
}

bool strict_overrules(const char *name, const char *value)
{
    static const struct {
        const char *name, *highest;
    } walls[] = {
        {"SANDBOX_STRICT", "1"},
        {"SANDBOX_NETWORK", "none"},
        {"SANDBOX_ALLOW", ""},
        {"SANDBOX_MASK", NULL},
        {"SANDBOX_PUSH_OWNERS", ""},
        {"SANDBOX_GITHUB_PERMIT", ""},
        {"SANDBOX_BLOCK", NULL},
        {"SANDBOX_HIDE", NULL},
        {"SANDBOX_REFUSE_PATTERNS", NULL},
        {"SANDBOX_ENV_ALLOWLIST", ""},
        {"SANDBOX_LLM", "none"},
    };
    for (size_t i = 0; i < COUNT(walls); i++)
        if (str_eq(name, walls[i].name))
            return !str_eq(value, walls[i].highest);
    return str_starts(name, MOUNT_PREFIX);
}

void strict_impose(struct settings *settings)
{
    settings->values[SET_STRICT] = "1";
    if (settings_network(settings) == NETWORK_OPEN)
        settings->values[SET_NETWORK] = network_name(NETWORK_ALLOWLIST);
    if (guard_is_off(setting(settings, SET_REFUSE_PATTERNS)))
        settings->values[SET_REFUSE_PATTERNS] = GUARD_DEFAULT_PATTERNS;
    if (!*setting(settings, SET_HIDE))
        settings->values[SET_HIDE] = NULL;
}
