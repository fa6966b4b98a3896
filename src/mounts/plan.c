/* Builds the list of mounts from the settings, and creates their sources and mount points. */
#include "mounts/internal.h"

#include "protocol/paths.h"

#include <fcntl.h>
#include <sys/stat.h>

char *mount_plan_empty_file(void)
{
    OWNED char *folder = state_shared_folder();
    return path_join(folder, "empty");
}

char *mount_plan_gh_config_folder(void)
{
    OWNED char *config = env_folder("XDG_CONFIG_HOME", ".config");
    const char *named = env_text("GH_CONFIG_DIR");
    return *named ? env_absolute(named, NULL) : path_join(config, "gh");
}

char *mount_plan_agent_folder(enum agent_id id)
{
    OWNED char *folder = env_folder(agent_table[id].folder_variable, agent_table[id].folder);
    return path_join(
        folder, *env_text(agent_table[id].folder_variable) ? agent_table[id].folder_suffix : "");
}

static bool resolve_source(struct layout *layout, struct mount *mount, struct err *err)
{
    mount->source = layout_resolve(layout, mount->source, err);
    if (!mount->source)
        return false;
    struct stat info;
    bool made_later = str_eq(mount->source, layout->home) || str_eq(mount->source, layout->inbox) ||
                      (str_eq(mount->source, layout->workspace) && layout->workspace_is_fallback);
    if (lstat(mount->source, &info) < 0) {
        if (made_later)
            return true;
        err_sys(err, "cannot mount %s", mount->source);
        err->kind = ERR_USAGE;
        return err_hint(err, "Create it, or correct the setting that names it.");
    }
    if (S_ISDIR(info.st_mode) || S_ISREG(info.st_mode))
        return true;
    err_refuse(err, "to mount %s: a socket or device is a way out of the sandbox", mount->source);
    return err_hint(err, "Mount only folders and regular files.");
}

bool mount_holds_credentials(const struct mount *mount)
{
    const char *below = path_below(PATH_HOME, mount->target);
    for (enum agent_id id = 0; id < AGENT_COUNT; id++)
        if (str_eq(below, agent_table[id].folder))
            return true;
    return str_eq(mount->target, PATH_GH_CONFIG);
}

/* The usual volumes may hold real tokens, and nothing that root inside can mount is unreadable. */
static void use_masked_volumes(struct mounts *mounts)
{
    for (struct mount *mount = mounts->items; mount < mounts->items + mounts->count; mount++)
        if (mount->kind == MOUNT_VOLUME && mount_holds_credentials(mount))
            mount->source = arena_fmt(&mounts->arena, "%s" MASKED_SUFFIX, mount->source);
}

static void leave_out_projects(const struct layout *layout, struct mounts *mounts)
{
    size_t kept = 0;
    for (size_t i = 0; i < mounts->count; i++) {
        const struct mount mount = mounts->items[i];
        bool is_work = layout->projects && mount.kind == MOUNT_BIND &&
                       path_below(layout->projects, mount.source) &&
                       !path_below(layout->workspace, mount.source) &&
                       !str_eq(mount.source, layout->home) && !str_eq(mount.source, layout->inbox);
        if (!is_work && !str_eq(mount.target, PATH_PROJECTS))
            mounts->items[kept++] = mount;
    }
    mounts->count = kept;
}

/* A host path that no setting may mount. */
struct forbidden {
    const char *what;
    const char *path;
    bool only_by_name; /* a folder that merely holds it is fine: dotfiles are often a repository */
};

static bool check_forbidden(const struct mounts *mounts, const struct forbidden *forbidden,
                            struct err *err)
{
    OWNED char *real =
        forbidden->path && *forbidden->path ? path_resolve(forbidden->path, NULL, err) : NULL;
    for (size_t i = 0; real && i < mounts->count; i++) {
        const struct mount *mount = &mounts->items[i];
        bool exposes = path_below(real, mount->source) ||
                       (!forbidden->only_by_name && path_below(mount->source, real));
        if (mount->kind != MOUNT_BIND || !exposes)
            continue;
        err_refuse(err, "to mount %s: it would bring in %s (%s)", mount->source, forbidden->what,
                   real);
        err_hint(err, "Mount a narrower folder.");
        return envfile_entry_context(mount->declared, err);
    }
    return true;
}

/* Refuses a path below another workspace: its sandbox can write there, even if this one cannot. */
static bool check_other_workspaces(const struct layout *layout, const char *path, struct err *err)
{
    if (str_eq(path, "/"))
        return true;
    OWNED char *parent = path_parent(path);
    return (!pin_exists(parent) || layout_check_tree(layout, parent, err)) &&
           check_other_workspaces(layout, parent, err);
}

static bool check_sources(struct layout *layout, const char *engine_socket,
                          const struct mounts *mounts, struct err *err)
{
    OWNED_ARENA struct arena arena = {0};
    const char *config = arena_keep(&arena, env_folder("XDG_CONFIG_HOME", ".config"));
    const struct forbidden forbidden[] = {
        {"the engine's socket", engine_socket, false},
        {"your SSH agent", env_text("SSH_AUTH_SOCK"), false},
        {"the tool's own state", layout_resolve(layout, arena_keep(&arena, state_folder()), err),
         false},
        {"other sandboxes' sockets",
         layout_resolve(layout, arena_keep(&arena, state_shared_folder()), err), false},
        {"the host's gh logins", arena_keep(&arena, mount_plan_gh_config_folder()), true},
        {"the host's git identity", arena_fmt(&arena, "%s/.gitconfig", env_home()), true},
        {"the host's git identity", arena_fmt(&arena, "%s/git", config), true},
    };
    for (size_t i = 0; i < mounts->count; i++) {
        const struct mount *mount = &mounts->items[i];
        if (mount->kind == MOUNT_BIND &&
            !(mount->read_only ? layout_check_width(mount->source, err)
                               : layout_check_tree(layout, mount->source, err)))
            return envfile_entry_context(mount->declared, err);
    }
    for (size_t i = 0; i < COUNT(forbidden); i++)
        if (!check_forbidden(mounts, &forbidden[i], err))
            return false;
    for (size_t i = 0; i < layout->links.count; i++)
        if (!check_other_workspaces(layout, layout->links.items[i], err))
            return false;
    return check_other_workspaces(layout, layout->settings_file, err);
}

bool mount_plan_make(struct layout *layout, const char *login, const char *engine_socket,
                     struct mount_plan *plan, struct err *err)
{
    struct mounts *mounts = &plan->mounts;
    if (!layout_declared_mounts(layout, login, mounts, err))
        return false;
    for (size_t i = 0; i < mounts->count; i++)
        if (mounts->items[i].kind == MOUNT_BIND && !resolve_source(layout, &mounts->items[i], err))
            return envfile_entry_context(mounts->items[i].declared, err);
    if (layout->config->network != NETWORK_OPEN)
        use_masked_volumes(mounts);
    if (layout->config->strict || layout->is_devcontainer)
        leave_out_projects(layout, mounts);
    const char *ca_file = layout->config->ca_file;
    plan->copies = arena_keep(&mounts->arena, private_copies_folder(layout, login));
    if (*ca_file && !layout_resolve(layout, ca_file, err))
        return false;
    if (!skills_add(layout, mounts, err) || !check_sources(layout, engine_socket, mounts, err))
        return false;
    return walls_add(layout, plan, err);
}

bool mount_plan_exposes(const struct mount_plan *plan, const char *path)
{
    for (size_t i = 0; i < plan->mounts.count && plan->mounts.items[i].declared; i++) {
        const struct mount *bind = &plan->mounts.items[i];
        if (bind->kind == MOUNT_BIND && !bind->read_only && path_below(bind->source, path))
            return true;
    }
    return false;
}

void mount_plan_free(struct mount_plan *plan)
{
    mounts_free(&plan->mounts);
    mount_scan_free(&plan->scan);
    strs_free(&plan->unprotected);
    strs_free(&plan->unprotected_walls);
    strs_free(&plan->outside_worktrees);
    strs_free(&plan->worktrees_without_repo);
}

void mount_plan_for_scratch(struct mount_plan *plan)
{
    mounts_put(&plan->mounts,
               (struct mount){.kind = MOUNT_TMPFS, .source = "", .target = PATH_SECRETS});
}

static bool make_empty_file(struct err *err)
{
    OWNED char *path = mount_plan_empty_file();
    OWNED char *parent = path_parent(path);
    OWNED_FD int folder = dir_make(parent, 0700, err);
    struct stat info;
    if (folder < 0)
        return false;
    /* An existing one is kept: running sandboxes are checked against its inode. */
    if (lstat(path, &info) == 0 && S_ISREG(info.st_mode) && info.st_size == 0)
        return true;
    return file_publish(folder, path_name(path), &(struct buf){0}, 0444, err);
}

/* Follows no link, since the container can write the outer bind. */
static bool make_mount_point(const struct layout *layout, const struct mount *outer,
                             const struct mount *mount, struct err *err)
{
    const char *below = path_below(outer->target, mount->target);
    OWNED_FD int top = layout_open(layout, mount_engine_source(outer), 0, err);
    if (top < 0)
        return false;
    const char *name = path_name(below);
    OWNED char *parent = str_ndup(below, (size_t)(name - below));
    OWNED_FD int folder = dir_make_beneath(top, parent, 0755, err);
    if (folder < 0)
        return false;
    struct stat info;
    bool is_file = mount->kind == MOUNT_BIND && stat(mount_engine_source(mount), &info) == 0 &&
                   !S_ISDIR(info.st_mode);
    bool exists = fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) == 0;
    if (exists && (is_file ? S_ISREG(info.st_mode) : S_ISDIR(info.st_mode)))
        return true;
    if (is_file)
        return exists
                   ? err_refuse(err, "to mount a file over %s, which is not a regular file", name)
                   : file_write_new(folder, name, &(struct buf){0}, 0644, err);
    OWNED_FD int made = dir_make_beneath(folder, name, 0755, err);
    return made >= 0;
}

bool mount_plan_refresh(const struct layout *layout, const struct mount_plan *plan, struct err *err)
{
    return hidden_state_save(layout, &plan->scan, err) && private_copies_update(plan, err) &&
           entry_binds_refresh(plan, err);
}

bool mount_plan_prepare(const struct layout *layout, const struct mount_plan *plan, struct err *err)
{
    if (!make_empty_file(err))
        return false;
    OWNED_FD int home = layout_open_ignored(layout, layout->home, err);
    if (home < 0)
        return false;
    if (!entry_binds_prepare(plan, err) || !mount_plan_refresh(layout, plan, err))
        return false;
    private_copies_prune(layout, plan);
    for (size_t i = 0; i < plan->mounts.count; i++) {
        const struct mount *mount = &plan->mounts.items[i];
        OWNED char *parent = path_parent(mount->target);
        const struct mount *outer = mounts_covering(&plan->mounts, parent);
        if (outer && outer->kind == MOUNT_BIND && !make_mount_point(layout, outer, mount, err))
            return err_context(err, "preparing %s in %s", mount->target, outer->source);
    }
    return true;
}
