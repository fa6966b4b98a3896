#include "workspace/walls.h"

#include "base/encode.h"
#include "base/fs.h"
#include "base/path.h"
#include "workspace/repo_facts.h"
#include "workspace/repos.h"
#include "workspace/shield.h"
#include "workspace/strict.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const struct wall walls[WALL_COUNT] = {
    [WALL_LAUNCHER] = {"launcher", "the tool's own files are read-only", READ_ONLY, true},
    [WALL_RECORDS] = {"run-records", "run records cannot be added or changed", READ_ONLY, true},
    [WALL_HIDDEN] = {"hidden-files", "hidden files read as empty", HIDDEN, true},
    [WALL_HOOKS] = {"git-hooks", "git hooks are read-only", READ_ONLY, false},
    [WALL_GIT_FOLDERS] = {"git-folders", ".git cannot be renamed or replaced", PINNED, false},
    [WALL_EXECUTED] = {"host-settings", "settings that the host runs are read-only", READ_ONLY,
                       false},
    [WALL_PROJECTS] = {"projects", "work repositories take no commit", READ_ONLY, false},
    [WALL_WORKTREES] = {"worktrees", "worktrees cannot be redirected", READ_ONLY, false},
    [WALL_GIT_CONFIG] = {"git-config", "git's configuration is read-only", READ_ONLY, false},
};

const struct wall *wall_of(const struct mount *mount)
{
    for (size_t i = 0; mount->protects && i < WALL_COUNT; i++)
        if (str_eq(mount->protects, walls[i].name))
            return &walls[i];
    return NULL;
}

/* Only what exists is mounted: the engine would leave a stub in place of the rest. */
static void shield_existing(struct mounts *mounts, const char *path, enum wall_id wall)
{
    struct err ignored;
    struct stat info;
    OWNED char *real = path_resolve(path, NULL, &ignored);
    if (real && lstat(real, &info) == 0 && (S_ISDIR(info.st_mode) || S_ISREG(info.st_mode)))
        shield(mounts, real, &walls[wall]);
}

/* The sandbox's own folders must stay writable. */
static const char *own_folder_in(const struct layout *layout, const char *path)
{
    const char *own[] = {layout->workspace, layout->home, layout->inbox};
    for (size_t i = 0; i < COUNT(own); i++)
        if (path_below(path, own[i]))
            return own[i];
    return NULL;
}

static bool protect_launcher(const struct layout *layout, struct mounts *mounts, struct err *err)
{
    OWNED_STRS struct strs family = {0};
    if (layout->checkout)
        repo_family(layout->checkout, &family);
    if (layout->program)
        strs_add(&family, layout->program);
    if (*setting(&layout->settings, SET_CA_FILE))
        strs_add(&family, setting(&layout->settings, SET_CA_FILE));
    for (size_t i = 0; i < family.count; i++) {
        const char *own = own_folder_in(layout, family.items[i]);
        if (own) {
            err_refuse(err, "%s: it lies in %s, the launcher's own checkout, which is read-only",
                       own, family.items[i]);
            return err_cure(err, "Choose a folder outside it, such as its parent.");
        }
        shield_existing(mounts, family.items[i], WALL_LAUNCHER);
    }
    return true;
}

/* A missing folder is made before the start, as `git init` would have: else it could be added. */
static void protect_hooks(const struct layout *layout, struct mount_plan *plan,
                          const char *repository, const char *hooks, bool may_be_tracked)
{
    struct err ignored;
    struct stat info;
    OWNED_STRS struct strs links = {0};
    OWNED char *real = path_resolve(hooks, &links, &ignored);
    if (links.count && layout_is_exposed(layout, links.items[0]))
        strs_add(&plan->unprotected, links.items[0]); /* no mount holds a link in place */
    if (!real || !layout_is_exposed(layout, real) || path_below(real, repository) ||
        own_folder_in(layout, real) ||
        ((may_be_tracked || links.count) && repo_tracks(repository, real)))
        return;
    OWNED char *parent = path_parent(real);
    if (lstat(real, &info) == 0 ? S_ISDIR(info.st_mode) : access(parent, W_OK) == 0)
        shield(&plan->mounts, real, &walls[WALL_HOOKS]);
    else
        strs_add(&plan->unprotected, real);
}

static void protect_config(struct mount_plan *plan, const char *git_folder)
{
    /* With this, git reads its configuration and hooks from some other folder. */
    OWNED char *redirection = path_join(git_folder, "commondir");
    if (file_exists(AT_FDCWD, redirection))
        strs_add(&plan->unprotected, redirection);
    static const char *const names[] = {"config", "config.worktree"};
    for (size_t i = 0; i < COUNT(names); i++) {
        struct stat info;
        OWNED char *path = path_join(git_folder, names[i]);
        if (lstat(path, &info) < 0)
            continue;
        if (S_ISREG(info.st_mode))
            shield(&plan->mounts, path, &walls[WALL_GIT_CONFIG]);
        else
            strs_add(&plan->unprotected, path);
    }
}

static void protect_git_folder(const struct layout *layout, struct mount_plan *plan,
                               const char *repository, const char *git_folder)
{
    OWNED char *hooks = path_join(git_folder, "hooks");
    OWNED_STRS struct strs worktrees = {0};
    if (layout->projects && path_below(layout->projects, git_folder) &&
        path_below(layout->projects, repository) && !path_below(layout->workspace, repository))
        shield(&plan->mounts, git_folder, &walls[WALL_PROJECTS]);
    shield(&plan->mounts, git_folder, &walls[WALL_GIT_FOLDERS]);
    protect_hooks(layout, plan, repository, hooks, false);
    if (strict_is_on(&layout->settings))
        protect_config(plan, git_folder);
    repo_worktrees(git_folder, &worktrees);
    for (size_t i = 0; i < worktrees.count; i++)
        if (!layout_is_exposed(layout, worktrees.items[i]) &&
            !strs_has(&plan->outside_worktrees, worktrees.items[i]))
            strs_add(&plan->outside_worktrees, worktrees.items[i]);
}

static void protect_repository(const struct layout *layout, struct mount_plan *plan,
                               const char *repository)
{
    OWNED char *dot_git = path_join(repository, ".git");
    OWNED char *git_folder = repo_git_folder(repository);
    OWNED_STRS struct strs git_folders = {0};
    struct stat info;
    if (!git_folder || lstat(dot_git, &info) < 0)
        return;
    /* git rewrites a submodule's .git file in everyday use. */
    if (S_ISREG(info.st_mode) && !repo_is_submodule(repository))
        shield(&plan->mounts, dot_git, &walls[WALL_WORKTREES]);
    if (S_ISLNK(info.st_mode))
        strs_add(&plan->unprotected, dot_git);
    if (!layout_is_exposed(layout, git_folder) || own_folder_in(layout, git_folder)) {
        /* One that was made inside points at /workspace, which means nothing here. */
        if (!path_below("/workspace", git_folder))
            strs_add(&plan->stranded, repository);
        return;
    }
    repo_git_folders(git_folder, &git_folders);
    for (size_t i = 0; i < git_folders.count; i++)
        protect_git_folder(layout, plan, repository, git_folders.items[i]);
    OWNED char *hooks = repo_hooks_path(repository, git_folder);
    if (hooks)
        protect_hooks(layout, plan, repository, hooks, true);
}

static void protect_executed(struct mounts *mounts, const char *file)
{
    OWNED char *folder = path_parent(file);
    if (*path_name(folder) == '.')
        shield_in_place(mounts, folder, NULL);
    shield_in_place(mounts, file, &walls[WALL_EXECUTED]);
}

static void protect_surveyed(const struct layout *layout, struct mount_plan *plan)
{
    const struct survey *survey = &plan->survey;
    OWNED char *gh_logins = gh_config_folder();
    shield_existing(&plan->mounts, gh_logins, WALL_HIDDEN);
    /* Strict mode does not mount the projects folder, but the workspace may hold it. */
    if (strict_is_on(&layout->settings) && layout->projects &&
        !own_folder_in(layout, layout->projects))
        shield_existing(&plan->mounts, layout->projects, WALL_HIDDEN);
    for (size_t i = 0; i < survey->hidden.count; i++)
        shield(&plan->mounts, survey->hidden.items[i], &walls[WALL_HIDDEN]);
    for (size_t i = 0; i < survey->masked.count; i++)
        shield(&plan->mounts, survey->masked.items[i], &walls[WALL_HIDDEN]);
    for (size_t i = 0; i < survey->unlisted.count; i++)
        strs_add(&plan->unprotected, survey->unlisted.items[i]);
    for (size_t i = 0; i < survey->project_repositories.count; i++)
        protect_repository(layout, plan, survey->project_repositories.items[i]);
    for (size_t i = 0; i < survey->repositories.count; i++)
        protect_repository(layout, plan, survey->repositories.items[i]);
    for (size_t i = 0; i < survey->executed.count; i++)
        protect_executed(&plan->mounts, survey->executed.items[i]);
}

static bool is_utf8(const char *text)
{
    for (size_t left = strlen(text), size; left; left -= size, text += size) {
        size = utf8_length(text, left);
        if (!size)
            return false;
    }
    return true;
}

/* The Engine API speaks JSON, which has no way to name such a path. */
static bool drop_unnameable(struct mount_plan *plan, struct err *err)
{
    size_t kept = 0;
    for (size_t i = 0; i < plan->mounts.count; i++) {
        const struct mount mount = plan->mounts.items[i];
        const struct wall *wall = wall_of(&mount);
        if (is_utf8(mount.source) && is_utf8(mount.target)) {
            plan->mounts.items[kept++] = mount;
        } else if (mount.declared || (wall && wall->vital)) {
            err_refuse(err, "to start: the mount at %s has a path that is not UTF-8", mount.target);
            return err_cure(err, "Rename the folder or file.");
        } else if (wall) {
            strs_add(&plan->unprotected, mount.source);
        }
    }
    plan->mounts.count = kept;
    return true;
}

bool walls_add(const struct layout *layout, struct mount_plan *plan, struct err *err)
{
    struct mounts *mounts = &plan->mounts;
    if (!protect_launcher(layout, mounts, err) || !survey_make(layout, &plan->survey, err))
        return false;
    OWNED char *runs = path_join(layout->inbox, RUNS_FOLDER);
    shield(mounts, runs, &walls[WALL_RECORDS]);
    /* The engine takes each source as a path, so none may be swapped for a link. */
    for (size_t i = 0; i < mounts->count && mounts->items[i].declared; i++)
        if (mounts->items[i].kind == MOUNT_BIND)
            shield(mounts, mounts->items[i].source, NULL);
    protect_surveyed(layout, plan);
    return drop_unnameable(plan, err);
}
