/* The settings that set-up writes for the agents' CLIs and for pnpm. */
#include "entrypoint/identity/identity.h"

#include "protocol/paths.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CLAUDE_CONNECTORS "ENABLE_CLAUDEAI_MCP_SERVERS"

static bool publish(const char *path, const char *name, const struct buf *text, struct err *err)
{
    OWNED_FD int folder = dir_make(path, 0755, err);
    return folder >= 0 && file_publish(folder, name, text, 0644, err);
}

/* Each other profile needs bubblewrap, which cannot start in a container. Codex would then run
 * nothing, and still exit with 0. */
static bool configure_codex(const struct strs *permits, struct err *err)
{
    OWNED_BUF struct buf text = {0};
    buf_add(&text, "default_permissions = \":danger-full-access\"\n"
                   "[allowed_permission_profiles]\n"
                   "\":danger-full-access\" = true\n");
    if (!strs_has(permits, AGENT_PERMIT_CONNECTORS))
        buf_add(&text, "[features]\napps = false\nremote_plugin = false\n");
    return publish("/etc/codex", "requirements.toml", &text, err);
}

static bool configure_claude(const struct strs *permits, struct err *err)
{
    OWNED_JSON json_t *settings = json_object();
    OWNED_BUF struct buf text = {0};
    if (!strs_has(permits, AGENT_PERMIT_CONNECTORS))
        json_object_set_new(settings, "env", json_pack("{s:s}", CLAUDE_CONNECTORS, "false"));
    if (!strs_has(permits, AGENT_PERMIT_CLOUD))
        json_object_set_new(settings, "permissions", json_pack("{s:[s]}", "deny", "RemoteTrigger"));
    buf_add_json(&text, settings, JSON_INDENT(2));
    return publish("/etc/claude-code/managed-settings.d", "sandbox.json", &text, err);
}

/* An organisation's settings on Anthropic's server take the place of the file's. */
static bool set_claude_variable(const struct strs *permits, struct err *err)
{
    OWNED_STRS struct strs env = {0};
    state_get(STATE_ENV, &env);
    if (strs_has(permits, AGENT_PERMIT_CONNECTORS))
        strs_remove(&env, CLAUDE_CONNECTORS "=false");
    else
        strs_assign(&env, CLAUDE_CONNECTORS "=false");
    return state_set(STATE_ENV, &env, err);
}

bool agent_config_write(const struct strs *permits, struct err *err)
{
    if (!configure_codex(permits, err))
        return err_context(err, "configuring Codex");
    if (!configure_claude(permits, err) || !set_claude_variable(permits, err))
        return err_context(err, "configuring Claude Code");
    return true;
}

#define SKILLS "skills"

/* Writes only if something changes: the CLI may be running, and writing the same file. */
static bool merge_into(int folder, const char *name, json_t *wanted, struct err *err)
{
    OWNED_JSON json_t *before = auth_store_read_json(folder, name, err);
    OWNED_JSON json_t *after = json_deep_copy(before);
    json_object_update_recursive(after, wanted);
    return before && (json_equal(before, after) || auth_store_write_json(folder, name, after, err));
}

static bool prepare_claude(int folder, struct err *err)
{
    OWNED_JSON json_t *wanted = json_pack(
        "{s:b,s:{s:{s:b}}}", "hasCompletedOnboarding", true, "projects",
        getenv(VAR_SCRATCH_ID) ? PATH_PROJECT : PATH_WORKSPACE, "hasTrustDialogAccepted", true);
    return merge_into(folder, ".claude.json", wanted, err);
}

/* A settings file with comments is the user's own work, and is left to them. */
static void prepare_gemini(int folder, const char *kind)
{
    struct err has_comments;
    OWNED_JSON json_t *wanted =
        json_pack("{s:{s:{s:s}}}", "security", "auth", "selectedType",
                  str_eq(kind, "key") ? "gemini-api-key" : "oauth-personal");
    (void)merge_into(folder, "settings.json", wanted, &has_comments);
}

bool agent_first_start_prepare(int folder, enum agent_id id, const char *kind, struct err *err)
{
    if (id == AGENT_GEMINI && kind)
        prepare_gemini(folder, kind);
    return id != AGENT_CLAUDE || prepare_claude(folder, err);
}

static bool update_link(int folder, const char *name, const char *source, struct err *err)
{
    OWNED char *target = path_join(source, name);
    if (access(target, F_OK) == 0)
        return symlinkat(target, folder, name) == 0 || errno == EEXIST ||
               err_sys(err, "cannot link %s", name);
    char found[PATH_MAX] = "";
    return readlinkat(folder, name, found, sizeof found - 1) < 0 || !str_eq(found, target) ||
           dir_remove_tree(folder, name, err);
}

bool agent_first_start_link_skills(int folder, enum agent_id id, struct err *err)
{
    struct err absent;
    OWNED_STRS struct strs names = {0};
    OWNED_FD int mounted = dir_open(PATH_SKILLS, &absent);
    if (!update_link(folder, agent_table[id].instructions, PATH_INSTRUCTIONS, err))
        return false;
    OWNED_FD int skills = dir_make_beneath(folder, SKILLS, mounted < 0 ? 0 : 0755, err);
    if (skills < 0)
        return mounted < 0;
    if ((mounted >= 0 && !dir_list(mounted, &names, err)) || !dir_list(skills, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++)
        if (!update_link(skills, names.items[i], PATH_SKILLS, err))
            return false;
    return true;
}

#define PNPM_CONFIG "rc"

enum {
    PNPM_CONFIG_MAX = 1 << 20
};

/* A file that is a link or cannot be read is left alone. */
void pnpm_set_store(void)
{
    OWNED_BUF struct buf before = BUF_CAPPED(PNPM_CONFIG_MAX);
    OWNED_FD int home = dir_open(PATH_HOME, ERR_IGNORED);
    OWNED_FD int folder = home < 0 ? -1 : dir_make_beneath(home, ".config/pnpm", 0755, ERR_IGNORED);
    if (folder < 0)
        return;
    if (file_exists(folder, PNPM_CONFIG) &&
        !file_read_beneath(folder, PNPM_CONFIG, &before, ERR_IGNORED))
        return;
    if (strstr(buf_str(&before), "store-dir"))
        return;
    OWNED_BUF struct buf after = {0};
    buf_addf(&after, "store-dir=" PATH_TOOLCHAINS "/pnpm/store\n%s", buf_str(&before));
    (void)file_publish(folder, PNPM_CONFIG, &after, 0600, ERR_IGNORED);
}
