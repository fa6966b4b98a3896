#include "entrypoint/identity/agent_first_start.h"

#include "base/fs.h"
#include "base/path.h"
#include "entrypoint/identity/auth_store.h"
#include "protocol/paths.h"
#include "protocol/scratch.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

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

static bool keep_link(int folder, const char *name, const char *place, struct err *err)
{
    OWNED char *target = path_join(place, name);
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
    OWNED_FD int offered = dir_open(PATH_SKILLS, &absent);
    if (!keep_link(folder, agent_table[id].instructions, PATH_INSTRUCTIONS, err))
        return false;
    OWNED_FD int skills = dir_make_beneath(folder, SKILLS, offered < 0 ? 0 : 0755, err);
    if (skills < 0)
        return offered < 0;
    if ((offered >= 0 && !dir_list(offered, &names, err)) || !dir_list(skills, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++)
        if (!keep_link(skills, names.items[i], PATH_SKILLS, err))
            return false;
    return true;
}
