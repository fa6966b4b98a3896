/* How an editor starts this program. */
#include "config/layout.h"

#include "os/os.h"

#include <string.h>

/* An editor is seldom started from the shell that has these. */
static void add_variables(const struct layout *layout, const struct strs *more, struct strs *words)
{
    static const char *const places[] = {"SANDBOX_CONFIG", "XDG_CONFIG_HOME", "XDG_STATE_HOME"};
    const struct config *config = layout->config;
    OWNED_STRS struct strs variables = {0};
    strs_addf(&variables, "%s=%s", setting_rows[SET_WORKSPACE].name, layout->workspace);
    for (size_t i = 0; i < SETTING_COUNT; i++)
        if (i != SET_WORKSPACE && config->from_env[i])
            strs_addf(&variables, "%s=%s", setting_rows[i].name,
                      setting_rows[i].type == TYPE_PATH ? config_text(config, (enum setting)i)
                                                        : env_text(setting_rows[i].name));
    for (char **variable = environ; *variable; variable++)
        if (setting_is_named_by_user(*variable))
            strs_add(&variables, *variable);
    for (size_t i = 0; i < COUNT(places); i++) {
        OWNED char *path = *env_text(places[i]) ? env_absolute(env_text(places[i]), NULL) : NULL;
        if (path)
            strs_addf(&variables, "%s=%s", places[i], path);
    }
    strs_add_all(&variables, more);
    strs_sort(&variables);
    strs_add(words, "env");
    strs_add_all(words, &variables);
}

/* Homebrew deletes a version's folder at an upgrade, and keeps a link to the current one. */
static char *lasting_path(const char *program)
{
    const char *cellar = strstr(program, "/Cellar/sandbox/");
    return cellar ? str_fmt("%.*s/opt/sandbox/bin/sandbox", (int)(cellar - program), program)
                  : str_dup(program);
}

void layout_own_command(const struct layout *layout, const struct strs *more, struct strs *words)
{
    add_variables(layout, more, words);
    if (layout->checkout)
        strs_addf(words, "%s/bin/sandbox.sh", layout->checkout);
    else
        strs_keep(words, lasting_path(layout->program ? layout->program : "sandbox"));
}
