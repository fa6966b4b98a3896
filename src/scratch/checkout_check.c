#include "scratch/checkout_plan.h"

#include "base/path.h"
#include "scratch/refs.h"

#include <fcntl.h>
#include <string.h>
#include <strings.h>

#define ATTRIBUTES ".gitattributes"
#define CLEAR_THE_WAY "Commit, stash or move what is in the way and merge again, or run"

enum {
    RULES_MAX = 16 << 20
};

struct check {
    struct checkout_plan *plan;
    const struct staging_repo *staging;
    struct merge_blocker *blocker;
    struct dir_cursor cursor;
    struct strs cone; /* the patterns of a sparse checkout in cone mode */
};

static void check_free(struct check *self)
{
    dir_cursor_free(&self->cursor);
    strs_free(&self->cone);
}

static void leave_to_git(struct check *self, const char *path)
{
    merge_blocker_add(self->blocker, "dirty",
                      "only git itself can write files that need a filter, such as LFS, or another "
                      "encoding",
                      "Run", path);
}

static void in_the_way(struct check *self, const char *path)
{
    merge_blocker_add(self->blocker, "dirty", "untracked or ignored files are in the way",
                      CLEAR_THE_WAY, path);
}

static void uncommitted(struct check *self, const char *path)
{
    merge_blocker_add(self->blocker, "dirty", "it would overwrite uncommitted changes",
                      CLEAR_THE_WAY, path);
}

static bool check_operation(struct check *self, struct err *err)
{
    static const char *const in_reftable[] = {"CHERRY_PICK_HEAD", "REVERT_HEAD"};
    const struct repo_index *index = &self->plan->index;
    bool is_busy = git2.git_repository_state(self->staging->host) != GIT_REPOSITORY_STATE_NONE;
    for (size_t i = 0; i < index->count; i++)
        is_busy = is_busy || index->items[i].stage;
    for (size_t i = 0; self->staging->reftable && i < COUNT(in_reftable); i++) {
        git_oid commit;
        if (!refs_read(self->staging, in_reftable[i], &commit, err))
            return false;
        is_busy = is_busy || !oid_is_none(&commit);
    }
    if (is_busy)
        merge_blocker_add(self->blocker, "dirty", "a merge, rebase or the like is in progress",
                          "Finish that and merge again, or then run", NULL);
    return true;
}

/* As git does in a checkout: the version that the index will have, else the file that is there. */
static bool add_attributes(struct check *self, git_index *rules, const char *path, struct err *err)
{
    const struct change *change = changes_at(self->plan->changes, path);
    struct version version =
        change ? change->after : worktree_staged(repo_index_find(&self->plan->index, path));
    struct err none;
    OWNED_BUF struct buf text = BUF_CAPPED(RULES_MAX);
    if (!change && !version.mode && file_read_beneath(self->staging->tree, path, &text, &none)) {
        version.mode = GIT_FILEMODE_BLOB;
        if (!git_ok(git2.git_odb_write(&version.id, self->staging->objects, buf_str(&text),
                                       text.len, GIT_OBJECT_BLOB),
                    err, path))
            return false;
    }
    OWNED_GIT(git_blob) *blob = NULL;
    if (!version_is_file(&version) ||
        git2.git_blob_lookup(&blob, self->staging->own, &version.id) < 0)
        return true;
    OWNED char *lines =
        str_ndup(git2.git_blob_rawcontent(blob), (size_t)git2.git_blob_rawsize(blob));
    if (*lines == '"' || strstr(lines, "\n\""))
        merge_blocker_add(self->blocker, "dirty", "only git itself can read attributes in quotes",
                          "Run", path);
    git_index_entry entry = {.mode = GIT_FILEMODE_BLOB, .id = version.id, .path = path};
    return git_ok(git2.git_index_add(rules, &entry), err, path);
}

static bool load_attributes(struct check *self, struct err *err)
{
    const struct changes *changes = self->plan->changes;
    OWNED char *empty = path_join(self->staging->folder, "refs");
    OWNED_GIT(git_index) *rules = NULL;
    if (!staging_view(self->staging, empty, &self->plan->view, err) ||
        !git_ok(git2.git_repository_index(&rules, self->plan->view), err, "reading attributes"))
        return false;
    for (size_t i = 0; i < changes->count; i++) {
        const char *path = changes->items[i].path;
        for (const char *end = path; end; end = strchr(end, '/') ? strchr(end, '/') + 1 : NULL) {
            size_t length = (size_t)(end - path);
            OWNED char *file = str_fmt("%.*s" ATTRIBUTES, (int)length, path);
            bool is_seen = i && strncmp(changes->items[i - 1].path, path, length) == 0;
            if (!is_seen && !add_attributes(self, rules, file, err))
                return false;
        }
    }
    return true;
}

static bool needs_git(const struct check *self, const char *path)
{
    static const char *const names[] = {"filter", "working-tree-encoding", "ident"};
    for (size_t i = 0; i < COUNT(names); i++) {
        const char *value = NULL;
        if (git2.git_attr_get(&value, self->plan->view, 0, path, names[i]) < 0)
            return true;
        git_attr_value_t kind = git2.git_attr_value(value);
        if (kind == GIT_ATTR_VALUE_TRUE || kind == GIT_ATTR_VALUE_STRING)
            return true;
    }
    return false;
}

static void load_cone(struct check *self)
{
    struct err none;
    const struct repo_config *config = &self->staging->config;
    OWNED char *path = path_join(self->staging->git_folder, "info/sparse-checkout");
    OWNED_BUF struct buf text = BUF_CAPPED(RULES_MAX);
    if (repo_config_bool(config, "core.sparsecheckout", false) &&
        repo_config_bool(config, "core.sparsecheckoutcone", false) &&
        file_read(path, &text, &none) && !strchr(buf_str(&text), '\\'))
        strs_split(&self->cone, buf_str(&text), "\r\n");
    if (!strs_has(&self->cone, "!/*/"))
        strs_free(&self->cone);
}

/* A folder is listed as "/a/". If only its own files are wanted, a line for its folders follows. */
static bool is_outside_cone(const struct check *self, const char *path)
{
    for (const char *slash = path; self->cone.count && (slash = strchr(slash, '/')); slash++) {
        OWNED char *folder = str_fmt("/%.*s/", (int)(slash - path), path);
        OWNED char *below = str_fmt("!%s*/", folder);
        if (!strs_has(&self->cone, folder))
            return true;
        if (!strs_has(&self->cone, below))
            break;
    }
    return false;
}

/* The disk may ignore case, and so have the file under a name that the merge removes. */
static bool is_removed(struct check *self, const char *path, const struct stat *info)
{
    const struct changes *changes = self->plan->changes;
    const struct change *change = changes_at(changes, path);
    if (change && change->before.mode)
        return !change->after.mode || change->before.mode == GIT_FILEMODE_COMMIT;
    OWNED_DIR_CURSOR struct dir_cursor cursor = DIR_CURSOR_IN(self->staging->tree);
    for (size_t i = 0; i < changes->count; i++) {
        struct err unread;
        struct stat other;
        change = &changes->items[i];
        if (!change->after.mode && strcasecmp(change->path, path) == 0 &&
            dir_cursor_stat(&cursor, change->path, &other, &unread) && other.st_mode &&
            other.st_ino == info->st_ino)
            return true;
    }
    return false;
}

/* Whether no file will be left below path once the removals are done. */
static bool is_vacated(struct check *self, const char *path)
{
    struct err unread;
    OWNED_STRS struct strs names = {0};
    OWNED_FD int folder = dir_open_beneath(self->staging->tree, path, &unread);
    if (folder < 0 || !dir_list(folder, &names, &unread))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        struct stat info;
        OWNED char *inner = str_fmt("%s/%s", path, names.items[i]);
        if (fstatat(folder, names.items[i], &info, AT_SYMLINK_NOFOLLOW) < 0)
            return false;
        if (!(S_ISDIR(info.st_mode) ? is_vacated(self, inner) : is_removed(self, inner, &info)))
            return false;
    }
    return true;
}

static bool stays_staged(const struct check *self, const char *path)
{
    const struct change *change = changes_at(self->plan->changes, path);
    return repo_index_find(&self->plan->index, path) && !(change && !change->after.mode);
}

/* A new file needs folders above it, and no folder in its own place: on disk and in the index. */
static bool check_room(struct check *self, const char *path, struct err *err)
{
    const struct repo_index *index = &self->plan->index;
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        OWNED char *parent = str_ndup(path, (size_t)(slash - path));
        struct stat info;
        if (!dir_cursor_stat(&self->cursor, parent, &info, err))
            return false;
        if (stays_staged(self, parent))
            uncommitted(self, parent);
        else if (info.st_mode && !S_ISDIR(info.st_mode) && !is_removed(self, parent, &info))
            in_the_way(self, parent);
    }
    if (!repo_index_in_folder(index, path))
        return true;
    for (size_t i = 0; i < index->count; i++)
        if (path_below(path, index->items[i].path) && stays_staged(self, index->items[i].path))
            uncommitted(self, index->items[i].path);
    return true;
}

static bool name_tracked_twin(struct check *self, const char *path)
{
    static const char why[] = "this disk takes two of its names for one";
    const struct repo_index *index = &self->plan->index;
    if (!repo_config_bool(&self->staging->config, "core.ignorecase", false))
        return false;
    for (size_t i = 0; i < index->count; i++) {
        const char *twin = index->items[i].path;
        if (strcasecmp(twin, path) != 0 || str_eq(twin, path))
            continue;
        merge_blocker_add(self->blocker, "dirty", why, "Rename one inside and merge again, or run",
                          twin);
        merge_blocker_add(self->blocker, "dirty", why, self->blocker->hint, path);
        return true;
    }
    return false;
}

/* A file that is already as the merge wants it is from a merge that was cut short. As with git, one
 * that is missing is not in the way. */
static void check_present(struct check *self, const struct change *change,
                          const struct repo_index_entry *file, const struct stat *info)
{
    const char *path = change->path;
    if (S_ISDIR(info->st_mode)) {
        if (change->after.mode && change->after.mode != GIT_FILEMODE_COMMIT &&
            !is_vacated(self, path))
            in_the_way(self, path);
        return;
    }
    if (file && worktree_is_unchanged(self->staging, &self->plan->index, file, info))
        return;
    if (worktree_has(self->staging, path, &change->before) ||
        worktree_has(self->staging, path, &change->after))
        return;
    if (change->before.mode)
        uncommitted(self, path);
    else if (!is_removed(self, path, info) && !name_tracked_twin(self, path))
        in_the_way(self, path);
}

/* A repository may keep its git folder in the working tree under another name than .git. */
static bool check_name(const struct check *self, const char *path, struct err *err)
{
    const char *folders[] = {self->staging->git_folder, self->staging->common};
    OWNED char *full = str_fmt("%s/%s/", self->staging->top, path);
    for (size_t i = 0; i < COUNT(folders); i++) {
        OWNED char *folder = str_fmt("%s/", folders[i]);
        if (!path_below(folders[i], self->staging->top) &&
            strncasecmp(full, folder, strlen(folder)) == 0)
            return err_refuse(err, "to write %s, in the repository's git folder", path);
    }
    return strncasecmp(path, CHECKOUT_FOLDER, strlen(CHECKOUT_FOLDER)) != 0 ||
           err_refuse(err, "to write %s, a name that the merge uses itself", path);
}

static bool check_change(struct check *self, size_t at, struct err *err)
{
    const struct change *change = &self->plan->changes->items[at];
    const struct repo_index_entry *file = repo_index_find(&self->plan->index, change->path);
    struct version staged = worktree_staged(file);
    struct stat info = {0};
    if (!check_name(self, change->path, err) ||
        !dir_cursor_stat(&self->cursor, change->path, &info, err))
        return false;
    if (!version_same(&staged, &change->before) && !version_same(&staged, &change->after))
        uncommitted(self, change->path);
    bool is_skipped =
        !info.st_mode && (file ? file->is_skipped : is_outside_cone(self, change->path));
    self->plan->entries[at] = (struct checkout_entry){is_skipped, PLATFORM_MODIFIED(&info)};
    if (info.st_mode)
        check_present(self, change, file, &info);
    if (!is_skipped && version_is_file(&change->after) && needs_git(self, change->path))
        leave_to_git(self, change->path);
    return !change->after.mode || check_room(self, change->path, err);
}

bool checkout_check(struct checkout_plan *plan, struct merge_blocker *blocker, struct err *err)
{
    CLEANUP(check_free)
    struct check self = {plan, plan->staging, blocker,
                         .cursor = DIR_CURSOR_IN(plan->staging->tree)};
    plan->entries = mem_alloc((plan->changes->count + 1) * sizeof *plan->entries);
    if (!check_operation(&self, err) || !load_attributes(&self, err))
        return false;
    load_cone(&self);
    for (size_t i = 0; i < plan->changes->count; i++)
        if (!check_change(&self, i, err))
            return false;
    return true;
}
