/* The mounts that protect parts of the declared binds, wherever each part shows inside. */
#include "mounts/internal.h"

#include "git/git.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum protection {
    MOUNT_POINT, /* writable, but a mount point, which cannot be renamed or replaced by a link */
    READ_ONLY,
    HIDDEN,
    FILTERED,
    PRIVATE_COPY,
};

struct protected_path {
    const char *path;        /* a real one, on the host */
    const struct wall *wall; /* NULL if it only has to be a mount point */
    enum protection protection;
    /* A mount follows its folder through a rename, unless each folder on the way down is a mount
     * point. But git cannot move a file across a mount point, nor can rm remove one. */
    bool binds_parents;
    const char *copy, *repository; /* as in struct mount */
};

/* The mount through which target shows path, or NULL if something else covers it. */
static const struct mount *mount_showing(const struct mounts *mounts, const char *target,
                                         const char *path)
{
    const struct mount *cover = mounts_covering(mounts, target);
    OWNED char *shown = path_join(cover->source, path_below(cover->target, target));
    return cover->kind == MOUNT_BIND && !cover->copy && str_eq(shown, path) ? cover : NULL;
}

/* A writable mount of ours below a read-only one would be a hole in it. */
static void make_read_only_below(struct mounts *mounts, const char *target)
{
    for (size_t i = 0; i < mounts->count; i++)
        if (!mounts->items[i].declared && path_below(target, mounts->items[i].target))
            mounts->items[i].read_only = true;
}

static void mount_over(struct mounts *mounts, const char *target,
                       const struct protected_path *protected)
{
    static const enum mount_copy copy_kinds[] = {
        [HIDDEN] = COPY_EMPTY, [FILTERED] = COPY_FILTERED, [PRIVATE_COPY] = COPY_HOOKS};
    enum protection protection = protected->protection;
    const struct mount *outer = mount_showing(mounts, target, protected->path);
    if (!outer || (outer->read_only && protection != HIDDEN && protection != FILTERED))
        return;
    /* It is a mount point already, and no repository may redefine a declared mount. */
    if (str_eq(outer->target, target) && (outer->declared || !protected->wall))
        return;
    bool hides_folder = protection == HIDDEN &&
                        (path_is_dir(protected->path) || protected->wall == &walls[WALL_RECORDS]);
    OWNED char *empty = protection == HIDDEN && !hides_folder ? mount_plan_empty_file() : NULL;
    mounts_put(mounts, (struct mount){
                           .kind = hides_folder ? MOUNT_TMPFS : MOUNT_BIND,
                           .source = protected->path,
                           .target = target,
                           .read_only = protection != MOUNT_POINT && protection != PRIVATE_COPY,
                           .protects = protected->wall ? protected->wall->name : NULL,
                           .copy_kind = hides_folder ? COPY_NONE : copy_kinds[protection],
                           .copy = empty ? empty : protected->copy,
                           .repository = protected->repository,
                       });
    if (protection == READ_ONLY)
        make_read_only_below(mounts, target);
}

/* Protects the path at every target where a declared bind shows it. */
static void protect_path(struct mounts *mounts, struct protected_path protected)
{
    for (size_t i = 0; i < mounts->count && mounts->items[i].declared; i++) {
        const struct mount bind = mounts->items[i];
        if (bind.kind != MOUNT_BIND)
            continue;
        if (protected.wall && protected.wall->is_required && protected.protection == READ_ONLY &&
            path_below(protected.path, bind.source))
            mounts->items[i].read_only = true;
        const char *below = path_below(bind.source, protected.path);
        if (!below)
            continue;
        for (const char *slash = strchr(below, '/'); slash && protected.binds_parents;
             slash = strchr(slash + 1, '/')) {
            OWNED char *part = str_ndup(below, (size_t)(slash - below));
            OWNED char *folder = path_join(bind.source, part);
            OWNED char *target = path_join(bind.target, part);
            mount_over(mounts, target,
                       &(struct protected_path){.path = folder, .protection = MOUNT_POINT});
        }
        OWNED char *target = path_join(bind.target, below);
        mount_over(mounts, target, &protected);
    }
}

const struct wall walls[WALL_COUNT] = {
    [WALL_LAUNCHER] = {"launcher", "the tool's own files are read-only", .is_required = true},
    [WALL_RECORDS] = {"run-records", "run records cannot be added or changed", .is_required = true},
    [WALL_HIDDEN] = {"hidden-files", "hidden files read as empty, or without their secrets",
                     .is_required = true},
    [WALL_HOOKS] = {"git-hooks", "what is written to a hooks folder does not reach the host's",
                    .is_required = false},
    [WALL_PROJECTS] = {"projects", "work repositories take no commit", .is_required = false},
    [WALL_GIT_FOLDERS] = {"git-folders", ".git cannot be renamed or replaced",
                          .is_strict_only = true},
    [WALL_EXECUTED] = {"host-settings", "settings that the host runs are read-only",
                       .is_strict_only = true},
    [WALL_WORKTREES] = {"worktrees", "worktrees cannot be redirected", .is_strict_only = true},
    [WALL_GIT_CONFIG] = {"git-config", "git's configuration is read-only", .is_strict_only = true},
};

struct planner {
    const struct layout *layout;
    struct mount_plan *plan;
    bool is_strict;
    struct hooks_paths of_user;
};

const struct wall *wall_of(const struct mount *mount)
{
    for (size_t i = 0; mount->protects && i < WALL_COUNT; i++)
        if (str_eq(mount->protects, walls[i].name))
            return &walls[i];
    return NULL;
}

static void protect(struct planner *self, const char *path, enum wall_id wall,
                    enum protection protection)
{
    protect_path(&self->plan->mounts,
                 (struct protected_path){path, &walls[wall], protection, .binds_parents = true});
}

static void note_unprotected(struct mount_plan *plan, const char *path, const struct wall *wall)
{
    if (strs_has(&plan->unprotected, path))
        return;
    strs_add(&plan->unprotected, path);
    strs_add(&plan->unprotected_walls, wall->name);
}

/* Only what exists is mounted: the engine would leave a stub in place of the rest. */
static void protect_existing(struct planner *self, const char *path, enum wall_id wall,
                             enum protection protection)
{
    struct stat info;
    OWNED char *real = path_resolve(path, NULL, ERR_IGNORED);
    if (real && lstat(real, &info) == 0 && (S_ISDIR(info.st_mode) || S_ISREG(info.st_mode)))
        protect(self, real, wall, protection);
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

static bool protect_launcher(struct planner *self, struct err *err)
{
    const struct layout *layout = self->layout;
    OWNED_STRS struct strs own_paths = {0};
    if (layout->checkout)
        repo_related_folders(layout->checkout, &own_paths);
    if (layout->program)
        strs_add(&own_paths, layout->program);
    if (*layout->config->ca_file)
        strs_add(&own_paths, layout->config->ca_file);
    for (size_t i = 0; i < own_paths.count; i++) {
        const char *own = own_folder_in(layout, own_paths.items[i]);
        if (own) {
            err_refuse(err, "%s: it lies in %s, the launcher's own checkout, which is read-only",
                       own, own_paths.items[i]);
            return err_hint(err, "Choose a folder outside it, such as its parent.");
        }
        protect_existing(self, own_paths.items[i], WALL_LAUNCHER, READ_ONLY);
    }
    return true;
}

enum tracking {
    UNTRACKED,
    TRACKED,
    UNKNOWN
};

/* Asks the nearest repository above the folder, which need not be the one that runs its hooks. */
static enum tracking tracking_of(const struct mount_plan *plan, const char *folder)
{
    OWNED_ARENA struct arena arena = {0};
    if (strstr(folder, "/.git/"))
        return UNTRACKED;
    for (const char *top = folder; !str_eq(top, "/") && mount_plan_exposes(plan, top);
         top = arena_keep(&arena, path_parent(top))) {
        OWNED_REPO_INDEX struct repo_index tracked = {0};
        if (!file_exists(AT_FDCWD, arena_fmt(&arena, "%s/.git", top)))
            continue;
        if (!repo_index_read(top, &tracked))
            return UNKNOWN;
        return repo_index_in_folder(&tracked, path_below(top, folder)) ? TRACKED : UNTRACKED;
    }
    return UNTRACKED;
}

static void mount_over_hooks(struct planner *self, const char *repository, const char *hooks)
{
    if (self->is_strict) {
        protect(self, hooks, WALL_HOOKS, READ_ONLY);
        return;
    }
    OWNED char *copy = private_copy_hooks_path(self->plan, hooks);
    protect_path(&self->plan->mounts,
                 (struct protected_path){hooks, &walls[WALL_HOOKS], PRIVATE_COPY, .copy = copy,
                                         .repository = repository});
}

/* A missing folder is made before the start, as `git init` would have, or the sandbox could create
 * it with hooks in it. */
static void protect_hooks(struct planner *self, const char *repository, const char *hooks)
{
    struct stat info;
    struct mount_plan *plan = self->plan;
    const struct wall *wall = &walls[WALL_HOOKS];
    OWNED_STRS struct strs links = {0};
    OWNED char *real = path_resolve(hooks, &links, ERR_IGNORED);
    if (self->is_strict && links.count && mount_plan_exposes(plan, links.items[0]))
        note_unprotected(plan, links.items[0], wall); /* no mount holds a link in place */
    if (!real || !mount_plan_exposes(plan, real))
        return;
    OWNED char *parent = path_parent(real);
    bool holds_work = path_below(real, repository) || own_folder_in(self->layout, real);
    bool can_mount = lstat(real, &info) == 0 ? S_ISDIR(info.st_mode) : access(parent, W_OK) == 0;
    enum tracking tracking = holds_work ? UNKNOWN : tracking_of(plan, real);
    if (tracking == TRACKED)
        plan->tracked_hooks++;
    else if (tracking == UNKNOWN || !can_mount)
        note_unprotected(plan, real, wall);
    else
        mount_over_hooks(self, repository, real);
}

static bool protect_hooks_paths(struct planner *self, const char *repository, struct err *err)
{
    OWNED_HOOKS_PATHS struct hooks_paths paths = {0};
    OWNED char *husky = path_join(repository, ".husky");
    OWNED char *of_husky = path_join(husky, "_");
    if (!hooks_paths_of_repo(repository, &self->of_user, &paths, err))
        return false;
    if (paths.unreadable)
        note_unprotected(self->plan, paths.unreadable, &walls[WALL_HOOKS]);
    if (paths.certain)
        protect_hooks(self, repository, paths.certain);
    for (size_t i = 0; i < paths.conditional.count; i++)
        if (path_is_dir(paths.conditional.items[i]))
            protect_hooks(self, repository, paths.conditional.items[i]);
    /* husky sets core.hooksPath only when it first installs its hooks. */
    if (!self->is_strict && !str_eq(paths.certain, of_husky) && path_is_dir(husky))
        protect_hooks(self, repository, of_husky);
    return true;
}

static void protect_config(struct planner *self, const char *git_folder)
{
    /* With a commondir file, git reads its configuration and hooks from some other folder. */
    OWNED char *redirection = path_join(git_folder, "commondir");
    if (file_exists(AT_FDCWD, redirection))
        note_unprotected(self->plan, redirection, &walls[WALL_GIT_CONFIG]);
    static const char *const names[] = {"config", "config.worktree"};
    for (size_t i = 0; i < COUNT(names); i++) {
        struct stat info;
        OWNED char *path = path_join(git_folder, names[i]);
        if (lstat(path, &info) < 0)
            continue;
        if (S_ISREG(info.st_mode))
            protect(self, path, WALL_GIT_CONFIG, READ_ONLY);
        else
            note_unprotected(self->plan, path, &walls[WALL_GIT_CONFIG]);
    }
}

static void protect_git_folder(struct planner *self, const char *repository, const char *git_folder)
{
    struct mount_plan *plan = self->plan;
    OWNED char *hooks = path_join(git_folder, "hooks");
    OWNED_STRS struct strs worktrees = {0};
    if (mount_scan_is_work(self->layout, git_folder) &&
        mount_scan_is_work(self->layout, repository)) {
        protect(self, git_folder, WALL_PROJECTS, READ_ONLY);
    } else if (self->is_strict) {
        protect(self, git_folder, WALL_GIT_FOLDERS, MOUNT_POINT);
        protect_config(self, git_folder);
    }
    protect_hooks(self, repository, hooks);
    repo_worktrees(git_folder, &worktrees);
    for (size_t i = 0; i < worktrees.count; i++)
        if (!mount_plan_exposes(plan, worktrees.items[i]) &&
            !strs_has(&plan->outside_worktrees, worktrees.items[i]))
            strs_add(&plan->outside_worktrees, worktrees.items[i]);
}

static bool protect_repository(struct planner *self, const char *repository, struct err *err)
{
    OWNED char *dot_git = path_join(repository, ".git");
    OWNED char *git_folder = repo_git_folder(repository);
    OWNED_STRS struct strs git_folders = {0};
    struct stat info;
    if (!git_folder || lstat(dot_git, &info) < 0)
        return true;
    /* git rewrites a submodule's .git file in everyday use. */
    if (self->is_strict && S_ISREG(info.st_mode) && !repo_is_submodule(repository))
        protect(self, dot_git, WALL_WORKTREES, READ_ONLY);
    if (self->is_strict && S_ISLNK(info.st_mode))
        note_unprotected(self->plan, dot_git, &walls[WALL_GIT_FOLDERS]);
    if (!mount_plan_exposes(self->plan, git_folder) || own_folder_in(self->layout, git_folder)) {
        /* A worktree that points at /workspace works inside, though not on the host. */
        if (!path_below("/workspace", git_folder) && mount_plan_exposes(self->plan, repository))
            strs_add(&self->plan->worktrees_without_repo, repository);
    } else {
        repo_git_folders(git_folder, &git_folders);
    }
    for (size_t i = 0; i < git_folders.count; i++)
        protect_git_folder(self, repository, git_folders.items[i]);
    return protect_hooks_paths(self, repository, err);
}

static void protect_executed(struct mounts *mounts, const char *file)
{
    OWNED char *folder = path_parent(file);
    if (*path_name(folder) == '.')
        protect_path(mounts, (struct protected_path){.path = folder, .protection = MOUNT_POINT});
    protect_path(mounts,
                 (struct protected_path){file, &walls[WALL_EXECUTED], READ_ONLY, .copy = NULL});
}

/* In the workspace, folders stay free to move, and the next scan finds them by their inodes. */
static void hide(struct planner *self, const struct strs *paths, enum protection protection)
{
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i];
        OWNED char *copy = protection == FILTERED ? private_copy_file_path(self->plan, path) : NULL;
        bool binds_parents = self->is_strict || !path_below(self->layout->workspace, path) ||
                             mount_scan_is_work(self->layout, path);
        protect_path(&self->plan->mounts,
                     (struct protected_path){path, &walls[WALL_HIDDEN], protection, binds_parents,
                                             .copy = copy});
    }
}

static bool protect_scanned(struct planner *self, struct err *err)
{
    const struct layout *layout = self->layout;
    const struct mount_scan *scan = &self->plan->scan;
    OWNED char *gh_logins = mount_plan_gh_config_folder();
    protect_existing(self, gh_logins, WALL_HIDDEN, HIDDEN);
    /* The projects folder is then not mounted, but the workspace may hold it. */
    if ((self->is_strict || layout->is_devcontainer) && layout->projects &&
        !own_folder_in(layout, layout->projects))
        protect_existing(self, layout->projects, WALL_HIDDEN, HIDDEN);
    hide(self, &scan->hidden_whole, HIDDEN);
    hide(self, &scan->hidden, HIDDEN);
    hide(self, &scan->filtered, FILTERED);
    for (size_t i = 0; i < scan->unlisted.count; i++)
        note_unprotected(self->plan, scan->unlisted.items[i], &walls[WALL_HOOKS]);
    const struct strs *lists[] = {&scan->project_repositories, &scan->repositories};
    if ((lists[0]->count || lists[1]->count) && !hooks_paths_of_user(&self->of_user, err))
        return false;
    if (self->of_user.unreadable)
        note_unprotected(self->plan, self->of_user.unreadable, &walls[WALL_HOOKS]);
    for (size_t list = 0; list < COUNT(lists); list++)
        for (size_t i = 0; i < lists[list]->count; i++)
            if (!protect_repository(self, lists[list]->items[i], err))
                return false;
    for (size_t i = 0; i < scan->executed.count; i++)
        protect_executed(&self->plan->mounts, scan->executed.items[i]);
    return true;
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

/* The Engine API speaks JSON, which cannot carry a path that is not UTF-8. */
static bool drop_non_utf8(struct mount_plan *plan, struct err *err)
{
    size_t kept = 0;
    for (size_t i = 0; i < plan->mounts.count; i++) {
        const struct mount mount = plan->mounts.items[i];
        const struct wall *wall = wall_of(&mount);
        if (is_utf8(mount.source) && is_utf8(mount.target)) {
            plan->mounts.items[kept++] = mount;
        } else if (mount.declared || (wall && wall->is_required)) {
            err_refuse(err, "to start: the mount at %s has a path that is not UTF-8", mount.target);
            return err_hint(err, "Rename the folder or file.");
        } else if (wall) {
            note_unprotected(plan, mount.source, wall);
        }
    }
    plan->mounts.count = kept;
    return true;
}

bool walls_add(const struct layout *layout, struct mount_plan *plan, struct err *err)
{
    struct mounts *mounts = &plan->mounts;
    struct planner self = {layout, plan, layout->config->strict, {0}};
    if (!protect_launcher(&self, err) || !mount_scan_run(layout, mounts, &plan->scan, err))
        return false;
    OWNED char *runs = path_join(layout->inbox, RUNS_FOLDER);
    protect(&self, runs, WALL_RECORDS, READ_ONLY);
    /* A run with the network open may have printed a real token, in any encoding. */
    if (layout->config->network != NETWORK_OPEN)
        protect(&self, runs, WALL_RECORDS, HIDDEN);
    /* The engine takes each source as a path, so none may be swapped for a link. */
    for (size_t i = 0; i < mounts->count && mounts->items[i].declared; i++)
        if (mounts->items[i].kind == MOUNT_BIND)
            protect_path(mounts, (struct protected_path){.path = mounts->items[i].source,
                                                         .binds_parents = true});
    bool ok = protect_scanned(&self, err);
    hooks_paths_free(&self.of_user);
    return ok && entry_binds_add(layout, plan, err) && drop_non_utf8(plan, err);
}
