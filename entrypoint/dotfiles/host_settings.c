#include "entrypoint/dotfiles/dotfiles.h"

#include "entrypoint/tools/tools.h"
#include "protocol/paths.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool write_text(const char *path, const char *text, struct err *err)
{
    OWNED char *parent = path_parent(path);
    OWNED_FD int folder = dir_make(parent, 0755, err);
    OWNED_BUF struct buf content = {0};
    OWNED_BUF struct buf before = BUF_CAPPED(FRAME_REQUEST_MAX);
    if (file_read(path, &before, ERR_IGNORED) && str_eq(buf_str(&before), text))
        return true;
    buf_add(&content, text);
    return folder >= 0 && file_publish(folder, path_name(path), &content, 0644, err);
}

static void add_identity(const struct frame *setup, const char *section, struct buf *config)
{
    buf_addf(config, "[%s]\n\tname = ", section);
    buf_add_git_value(config, field_text(setup, "git_name"));
    buf_add(config, "\n\temail = ");
    buf_add_git_value(config, field_text(setup, "git_email"));
    buf_add_char(config, '\n');
}

/* git prefers author.* and committer.* to user.*, so the forced identity has them, and the default
 * one must not. */
static bool write_git_identity(const struct frame *setup, struct err *err)
{
    OWNED_BUF struct buf config = {0};
    add_identity(setup, "user", &config);
    if (!write_text(PATH_SETTINGS "/user.gitconfig", config.data, err))
        return false;
    add_identity(setup, "author", &config);
    add_identity(setup, "committer", &config);
    return write_text(PATH_GIT_IDENTITY, config.data, err) &&
           write_text(PATH_SETTINGS "/mounts.gitconfig", field_text(setup, "git_forced"), err);
}

static bool write_host_git(const struct frame *setup, struct err *err)
{
    OWNED_STRS struct strs names = {0};
    OWNED_STRS struct strs texts = {0};
    OWNED_STRS struct strs present = {0};
    OWNED_FD int folder = dir_make(PATH_HOST_GIT, 0755, err);
    field_all(setup, "git_file", &names);
    field_all(setup, "git_text", &texts);
    for (size_t i = 0; i < names.count && i < texts.count; i++) {
        OWNED char *path = path_join(PATH_HOST_GIT, path_name(names.items[i]));
        if (!write_text(path, texts.items[i], err))
            return false;
    }
    if (folder < 0 || !dir_list(folder, &present, err))
        return false;
    for (size_t i = 0; i < present.count; i++)
        if (!strs_has(&names, present.items[i]) && !dir_remove_tree(folder, present.items[i], err))
            return false;
    return true;
}

/* A zone's name becomes the link that programs read it from. Else the host's rule becomes TZ. */
static bool set_time_zone(const struct frame *setup, struct err *err)
{
    const char *name = field_text(setup, "time_zone"), *rule = field_text(setup, "time_rule");
    OWNED char *zone = str_fmt("/usr/share/zoneinfo/%s", *name ? name : "Etc/UTC");
    OWNED char *assignment = str_fmt("TZ=%s", rule);
    OWNED_STRS struct strs env = {0};
    bool is_linked = access(zone, R_OK) == 0 && symlink(zone, "/etc/.localtime") == 0 &&
                     rename("/etc/.localtime", "/etc/localtime") == 0;
    if ((is_linked && *name) || !*rule)
        return true;
    state_get(STATE_ENV, &env);
    strs_assign(&env, assignment);
    return state_set(STATE_ENV, &env, err);
}

static bool write_prompt(const struct frame *setup, struct err *err)
{
    const char *account = field_text(setup, "account"), *login = getenv(VAR_LOGIN);
    const char *id = getenv(VAR_SCRATCH_ID);
    OWNED char *label = str_fmt("%s@sandbox%s%s\n", *account || !login ? account : login,
                                id ? "-" : "", id ? id : "");
    return write_text(PATH_PROMPT, label, err);
}

bool host_settings_apply(const struct frame *setup, struct user user, struct err *err)
{
    OWNED_STRS struct strs groups = {0};
    OWNED_STRS struct strs binds = {0};
    field_all(setup, "group", &groups);
    field_all(setup, "writable_bind", &binds);
    if (!write_git_identity(setup, err) || !write_host_git(setup, err))
        return err_context(err, "configuring git");
    return set_time_zone(setup, err) && write_prompt(setup, err) &&
           user_set_groups(user, &groups, err) && state_set(STATE_BINDS, &binds, err);
}

void host_settings_check_repositories(const struct frame *setup, struct buf *report)
{
    OWNED_STRS struct strs repositories = {0};
    field_all(setup, "relative_worktrees", &repositories);
    for (size_t i = 0; i < repositories.count; i++) {
        OWNED_BUF struct buf unused = {0};
        if (tool_capture(WORDS("git", "-C", repositories.items[i], "rev-parse"), &unused) == 0)
            continue;
        OWNED char *note =
            str_fmt("git inside is too old for %s, which has extensions.relativeWorktrees; for a "
                    "newer one, "
                    "run `sandbox config add SANDBOX_TOOLS git`, then `sandbox up --recreate`",
                    repositories.items[i]);
        field_add(report, "note", note);
    }
    tools_offer_below(PATH_WORKSPACE);
    tools_offer_below(PATH_PROJECTS);
}
