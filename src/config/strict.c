#include "config/strict.h"

#include "policy/env_guard.h"

bool strict_is_on(const struct settings *settings)
{
    return str_eq(setting(settings, SET_STRICT), "1");
}

/* These describe the machine, so the environment may give them where the file is silent. */
static bool can_weaken(const char *name)
{
    static const enum setting rows[] = {SET_HOSTS,      SET_CA_FILE,      SET_GITHUB_API,
                                        SET_BASE_IMAGE, SET_SKILLS,       SET_PROJECTS_DIR,
                                        SET_ACCOUNT,    SET_BUILDER_IMAGE};
    for (size_t i = 0; i < COUNT(rows); i++)
        if (str_eq(name, setting_rows[rows[i]].name))
            return true;
    return false;
}

bool strict_overrules(const char *name, const char *value, bool is_in_file)
{
    static const struct {
        const char *name, *highest;
    } walls[] = {
        {"SANDBOX_STRICT", "1"},       {"SANDBOX_NETWORK", "none"},
        {"SANDBOX_ALLOW", ""},         {"SANDBOX_MASK", NULL},
        {"SANDBOX_PUSH_OWNERS", ""},   {"SANDBOX_GITHUB_PERMIT", ""},
        {"SANDBOX_BLOCK", NULL},       {"SANDBOX_HIDE", NULL},
        {"SANDBOX_REVEAL", ""},        {"SANDBOX_REFUSE_PATTERNS", NULL},
        {"SANDBOX_ENV_ALLOWLIST", ""}, {"SANDBOX_LLM", "none"},
        {"SANDBOX_LLM_PERMIT", ""},
    };
    for (size_t i = 0; i < COUNT(walls); i++)
        if (str_eq(name, walls[i].name))
            return !str_eq(value, walls[i].highest);
    return str_starts(name, MOUNT_PREFIX) || (is_in_file && can_weaken(name)) ||
           (str_eq(name, setting_rows[SET_PROJECTS_DIR].name) && !*value);
}

void strict_apply(struct settings *settings)
{
    settings->values[SET_STRICT] = "1";
    if (settings_network(settings) == NETWORK_OPEN)
        settings->values[SET_NETWORK] = network_name(NETWORK_ALLOWLIST);
    if (env_guard_is_off(setting(settings, SET_REFUSE_PATTERNS)))
        settings->values[SET_REFUSE_PATTERNS] = ENV_GUARD_DEFAULT_PATTERNS;
    if (!*setting(settings, SET_HIDE))
        settings->values[SET_HIDE] = NULL;
}
