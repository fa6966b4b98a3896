#include "scratch/worktree.h"

#include "mounts/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    ATTRIBUTES_MAX = 1 << 20,
};

static bool expand_folder(struct staging_repo *staging, const struct repo_index_entry *folder,
                          struct repo_index *all, struct err *err)
{
    OWNED_CHANGES struct changes files = {0};
    git_oid tree = worktree_staged(folder).id;
    if (!changes_between_own(staging, &(git_oid){0}, &tree, &files, err))
        return err_context(err, "%s", folder->path);
    for (size_t i = 0; i < files.count; i++) {
        struct repo_index_entry file = {
            .path = arena_fmt(&all->arena, "%s%s", folder->path, files.items[i].path),
            .mode = files.items[i].after.mode,
            .is_skipped = true};
        memcpy(file.id, files.items[i].after.id.id, GIT_OID_RAWSZ);
        repo_index_add(all, file);
    }
    return true;
}

bool worktree_read_index(struct staging_repo *staging, struct repo_index *index, struct err *err)
{
    if (!repo_index_read(staging->top, index)) {
        err_set(err, "cannot read the index of %s", staging->top);
        return err_hint(err, "See whether `git status` can.");
    }
    OWNED struct repo_index_entry *items = index->items;
    size_t count = index->count;
    index->items = NULL;
    index->count = 0;
    for (size_t i = 0; i < count; i++) {
        if (!S_ISDIR(items[i].mode))
            repo_index_add(index, items[i]);
        else if (!expand_folder(staging, &items[i], index, err))
            return false;
    }
    return true;
}

struct version worktree_staged(const struct repo_index_entry *file)
{
    struct version version = {0};
    if (file) {
        version.mode = (git_filemode_t)file->mode;
        git2.git_oid_fromraw(&version.id, file->id); /* after 1.9, an id also has a type */
    }
    return version;
}

void dir_cursor_free(struct dir_cursor *cursor)
{
    fd_close(&cursor->folder);
    free(cursor->path);
    cursor->path = NULL;
}

bool dir_cursor_stat(struct dir_cursor *cursor, const char *path, struct stat *info,
                     struct err *err)
{
    size_t length = (size_t)(path_name(path) - path);
    info->st_mode = 0;
    if (!cursor->path || strlen(cursor->path) != length ||
        memcmp(cursor->path, path, length) != 0) {
        dir_cursor_free(cursor);
        OWNED char *parent = str_ndup(path, length);
        cursor->folder = dir_open_beneath(cursor->top, parent, err);
        if (cursor->folder < 0 && err->kind != ERR_REFUSED && err->cause != ENOENT &&
            err->cause != ENOTDIR)
            return err_context(err, "%s", path);
        cursor->path = str_dup(parent);
    }
    if (cursor->folder < 0 ||
        fstatat(cursor->folder, path + length, info, AT_SYMLINK_NOFOLLOW) == 0)
        return true;
    info->st_mode = 0;
    return errno == ENOENT || err_sys(err, "cannot read %s", path);
}

static bool has_mode(const struct staging_repo *staging, const struct stat *info, uint32_t mode)
{
    if (mode == GIT_FILEMODE_COMMIT)
        return S_ISDIR(info->st_mode);
    if (mode == GIT_FILEMODE_LINK)
        return S_ISLNK(info->st_mode) ||
               (S_ISREG(info->st_mode) &&
                !repo_config_bool(&staging->config, "core.symlinks", true));
    return S_ISREG(info->st_mode) && (!(info->st_mode & S_IXUSR) == !(mode & S_IXUSR) ||
                                      !repo_config_bool(&staging->config, "core.filemode", true));
}

static bool read_content(const struct staging_repo *staging, const char *path,
                         const struct stat *info, struct buf *content)
{
    if (!S_ISLNK(info->st_mode))
        return info->st_size <= STAGING_FILE_MAX &&
               file_read_beneath(staging->tree, path, content, ERR_IGNORED);
    char target[PATH_MAX];
    OWNED char *parent = str_ndup(path, (size_t)(path_name(path) - path));
    OWNED_FD int folder = dir_open_beneath(staging->tree, parent, ERR_IGNORED);
    ssize_t length = folder < 0 ? -1 : readlinkat(folder, path_name(path), target, sizeof target);
    if (length > 0)
        buf_add_bytes(content, target, (size_t)length);
    return length > 0;
}

static bool is_blob(const char *bytes, size_t length, const git_oid *id)
{
    git_oid found;
    return git2.git_odb_hash(&found, bytes, length, GIT_OBJECT_BLOB) == 0 && oid_same(&found, id);
}

/* Whether the file could have changed without its times showing it. */
static bool is_racy(const struct repo_index *index, const struct repo_index_entry *file)
{
    uint32_t second = (uint32_t)index->written.tv_sec;
    return file->modified > second ||
           (file->modified == second &&
            (!file->modified_ns || file->modified_ns >= index->written.tv_nsec));
}

static bool has_same_times(const struct repo_index_entry *file, const struct stat *info)
{
    return repo_index_entry_is_unchanged(file, info) && file->changed == (uint32_t)info->st_ctime &&
           (!file->modified_ns || file->modified_ns == PLATFORM_MODIFIED(info).tv_nsec) &&
           (!file->changed_ns || file->changed_ns == PLATFORM_CHANGED(info).tv_nsec);
}

bool worktree_is_unchanged(const struct staging_repo *staging, const struct repo_index *index,
                           const struct repo_index_entry *file, const struct stat *info)
{
    if (file->stage || file->is_intent_to_add || !has_mode(staging, info, file->mode))
        return false;
    if (file->mode == GIT_FILEMODE_COMMIT)
        return true;
    /* git gives an entry the size 0 when it has found the times to be wrong. */
    if (file->size && has_same_times(file, info) && !is_racy(index, file))
        return true;
    if (file->size && file->size != (uint32_t)info->st_size)
        return false;
    OWNED_BUF struct buf content = BUF_CAPPED(STAGING_FILE_MAX);
    struct version staged = worktree_staged(file);
    return read_content(staging, file->path, info, &content) &&
           is_blob(buf_str(&content), content.len, &staged.id);
}

bool worktree_has(const struct staging_repo *staging, const char *path,
                  const struct version *version)
{
    struct stat info;
    OWNED_DIR_CURSOR struct dir_cursor cursor = DIR_CURSOR_IN(staging->tree);
    if (staging->tree < 0 || !dir_cursor_stat(&cursor, path, &info, ERR_IGNORED))
        return false;
    if (!version->mode)
        return !info.st_mode || S_ISDIR(info.st_mode);
    if (!has_mode(staging, &info, version->mode))
        return false;
    if (version->mode == GIT_FILEMODE_COMMIT)
        return true;
    OWNED_BUF struct buf content = BUF_CAPPED(STAGING_FILE_MAX);
    if (!read_content(staging, path, &info, &content))
        return false;
    if (is_blob(buf_str(&content), content.len, &version->id))
        return true;
    OWNED_GIT(git_filter_list) *filters = NULL;
    git_buf clean = {0};
    if (!version_is_file(version) ||
        git2.git_filter_list_load(&filters, staging->host, NULL, path, GIT_FILTER_TO_ODB,
                                  GIT_FILTER_ALLOW_UNSAFE) < 0)
        return false;
    bool is_same = filters && git2_apply_filters(&clean, filters, &content) == 0 &&
                   is_blob(clean.ptr, clean.size, &version->id);
    git2.git_buf_dispose(&clean);
    return is_same;
}

static git_index_entry entry_from(const struct repo_index_entry *file)
{
    git_index_entry entry = {
        .ctime = {(int32_t)file->changed, file->changed_ns},
        .mtime = {(int32_t)file->modified, file->modified_ns},
        .dev = file->device,
        .ino = file->inode,
        .mode = file->mode,
        .uid = file->uid,
        .gid = file->gid,
        .file_size = file->size,
        .id = worktree_staged(file).id,
        .path = file->path,
    };
    if (file->is_assumed_unchanged)
        entry.flags |= GIT_INDEX_ENTRY_VALID;
    if (file->is_skipped)
        entry.flags_extended |= GIT_INDEX_ENTRY_SKIP_WORKTREE;
    if (file->is_intent_to_add)
        entry.flags_extended |= GIT_INDEX_ENTRY_INTENT_TO_ADD;
    if (entry.flags_extended)
        entry.flags |= GIT_INDEX_ENTRY_EXTENDED;
    return entry;
}

/* The new index is younger than a file that changed just as the old one was written, so git would
 * no longer look at that file's content. A size of 0 makes it. */
static git_index_entry kept_entry(const struct staging_repo *staging,
                                  const struct repo_index *index, struct dir_cursor *cursor,
                                  const struct repo_index_entry *file)
{
    struct stat info;
    git_index_entry entry = entry_from(file);
    if (file->modified >= (uint32_t)index->written.tv_sec &&
        dir_cursor_stat(cursor, file->path, &info, ERR_IGNORED) &&
        !worktree_is_unchanged(staging, index, file, &info))
        entry.file_size = 0;
    return entry;
}

static git_index_entry new_entry(const struct repo_index *index, struct dir_cursor *cursor,
                                 const struct change *change, bool is_skipped)
{
    const struct repo_index_entry *old = repo_index_find(index, change->path);
    struct stat info = {0};
    (void)dir_cursor_stat(cursor, change->path, &info, ERR_IGNORED);
    git_index_entry entry = entry_from(&(struct repo_index_entry){
        .path = change->path,
        .mode = change->after.mode,
        .changed = (uint32_t)info.st_ctime,
        .changed_ns = (uint32_t)PLATFORM_CHANGED(&info).tv_nsec,
        .modified = (uint32_t)info.st_mtime,
        .modified_ns = (uint32_t)PLATFORM_MODIFIED(&info).tv_nsec,
        .device = (uint32_t)info.st_dev,
        .inode = (uint32_t)info.st_ino,
        .uid = info.st_uid,
        .gid = info.st_gid,
        .size = (uint32_t)info.st_size,
        .is_skipped = is_skipped || (old && old->is_skipped),
    });
    entry.id = change->after.id;
    return entry;
}

bool worktree_make_index(const struct staging_repo *staging, const struct repo_index *old,
                         const struct changes *changes, const bool *skipped, struct buf *bytes,
                         struct err *err)
{
    OWNED char *path = path_join(staging->folder, "next-index");
    OWNED char *stale = str_fmt("%s.lock", path);
    OWNED_GIT(git_index) *index = NULL;
    OWNED_DIR_CURSOR struct dir_cursor cursor = DIR_CURSOR_IN(staging->tree);
    (void)unlink(path);
    (void)unlink(stale);
    int result = git2.git_index_open(&index, path);
    if (result == 0 && old->version)
        result = git2.git_index_set_version(index, old->version);
    for (size_t i = 0; result == 0 && i < old->count; i++) {
        if (changes_at(changes, old->items[i].path))
            continue;
        git_index_entry entry = kept_entry(staging, old, &cursor, &old->items[i]);
        result = git2.git_index_add(index, &entry);
    }
    for (size_t i = 0; result == 0 && i < changes->count; i++) {
        git_index_entry entry = new_entry(old, &cursor, &changes->items[i], skipped[i]);
        if (entry.mode)
            result = git2.git_index_add(index, &entry);
    }
    if (!git_ok(result < 0 ? result : git2.git_index_write(index), err, "writing the index"))
        return false;
    bool ok = file_read(path, bytes, err);
    (void)unlink(path);
    return ok;
}

struct scan {
    struct staging_repo *staging;
    struct hide_rules rules;
    struct repo_index index;
    struct dir_cursor cursor;
    struct buf *fields, *entries, *absent;
};

static void scan_free(struct scan *scan)
{
    hide_rules_free(&scan->rules);
    repo_index_free(&scan->index);
    dir_cursor_free(&scan->cursor);
}

static void add_entry(struct scan *self, const struct repo_index_entry *file)
{
    struct version staged = worktree_staged(file);
    buf_addf(self->entries, "%o %s\t", (unsigned)file->mode, oid_text(&staged.id).text);
    buf_add_bytes(self->entries, file->path, strlen(file->path) + 1);
    if (file->mode == GIT_FILEMODE_COMMIT)
        field_add(self->fields, "submodule", file->path);
    else if (file->is_skipped && !git2.git_odb_exists(self->staging->objects, &staged.id))
        buf_add_bytes(self->absent, file->path, strlen(file->path) + 1);
}

static void note_filters(struct scan *self, const char *path)
{
    OWNED_BUF struct buf text = BUF_CAPPED(ATTRIBUTES_MAX);
    if (str_eq(path_name(path), ".gitattributes") &&
        file_read_beneath(self->staging->tree, path, &text, ERR_IGNORED) &&
        strstr(buf_str(&text), "filter="))
        field_add(self->fields, "filtered", path);
}

/* A file that the user has told git not to look at goes in as it is staged. */
static bool take_tracked(struct scan *self, const struct repo_index_entry *file, struct err *err)
{
    const char *path = file->path;
    struct stat info;
    if (hide_rules_match(&self->rules, path)) {
        field_add(self->fields, "hidden", path);
        return true;
    }
    bool is_envrc = hide_rules_match_envrc(&self->rules, path);
    if (is_envrc)
        field_add(self->fields, "restore", path);
    if (file->is_skipped || file->is_assumed_unchanged) {
        add_entry(self, file);
        return true;
    }
    if (!dir_cursor_stat(&self->cursor, path, &info, err))
        return false;
    if (worktree_is_unchanged(self->staging, &self->index, file, &info)) {
        add_entry(self, file);
    } else if (S_ISREG(info.st_mode) || S_ISLNK(info.st_mode)) {
        add_entry(self, file);
        field_add(self->fields, is_envrc ? "hidden" : "changed", path);
    } else if (S_ISDIR(info.st_mode)) {
        worktree_add_untracked(self->staging->tree, "", path, self->fields);
    }
    note_filters(self, path);
    return true;
}

void worktree_add_untracked(int open_folder, const char *folder, const char *name,
                            struct buf *fields)
{
    struct stat info;
    if (strcasecmp(name, ".git") == 0 || str_eq(name, CHECKOUT_FOLDER) ||
        fstatat(open_folder, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    OWNED char *path = str_fmt("%s%s%s", folder, name, S_ISDIR(info.st_mode) ? "/" : "");
    if (S_ISREG(info.st_mode) || S_ISLNK(info.st_mode) || S_ISDIR(info.st_mode))
        field_add(fields, "untracked", path);
}

void worktree_add_rules(const char *folder, const struct strs *names, struct buf *fields)
{
    static const char *const files[] = {".gitignore", ".gitattributes"};
    for (size_t i = 0; i < COUNT(files); i++) {
        OWNED char *path = str_fmt("%s%s", folder, files[i]);
        if (strs_has(names, files[i]))
            field_add(fields, "rules", path);
    }
}

static bool is_ascii(const char *text)
{
    for (; *text; text++)
        if (*text & 0x80)
            return false;
    return true;
}

/* A disk that ignores case, or how accents are composed, may list a tracked name in another form.
 */
static char *spell_as_tracked(const struct scan *self, int open_folder, const char *folder,
                              const char *name)
{
    struct stat listed, tracked;
    bool may_differ = repo_config_bool(&self->staging->config, "core.ignorecase", false) ||
                      repo_config_bool(&self->staging->config, "core.precomposeunicode", false);
    if (!may_differ || fstatat(open_folder, name, &listed, AT_SYMLINK_NOFOLLOW) < 0)
        return NULL;
    for (size_t i = 0; i < self->index.count; i++) {
        const char *path = self->index.items[i].path;
        if (!str_starts(path, folder))
            continue;
        path += strlen(folder);
        size_t length = strcspn(path, "/");
        if (is_ascii(name) && (strlen(name) != length || strncasecmp(name, path, length) != 0))
            continue;
        OWNED char *other = str_ndup(path, length);
        if (fstatat(open_folder, other, &tracked, AT_SYMLINK_NOFOLLOW) == 0 &&
            tracked.st_ino == listed.st_ino)
            return str_dup(other);
    }
    return NULL;
}

static bool is_tracked(const struct scan *self, const char *path)
{
    return repo_index_find(&self->index, path) || repo_index_in_folder(&self->index, path);
}

/* Goes through the folders that have tracked files. */
static bool find_untracked(struct scan *self, int open_folder, const char *folder, struct err *err)
{
    OWNED_STRS struct strs names = {0};
    if (!dir_list(open_folder, &names, err))
        return err_context(err, "%s/%s", self->staging->top, folder);
    worktree_add_rules(folder, &names, self->fields);
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *listed = str_fmt("%s%s", folder, names.items[i]);
        OWNED char *tracked_name =
            is_tracked(self, listed) ? NULL
                                     : spell_as_tracked(self, open_folder, folder, names.items[i]);
        const char *name = tracked_name ? tracked_name : names.items[i];
        OWNED char *path = str_fmt("%s%s", folder, name);
        if (repo_index_find(&self->index, path))
            continue;
        struct err no_folder;
        OWNED char *below = str_fmt("%s/", path);
        OWNED_FD int inner = repo_index_in_folder(&self->index, path)
                                 ? dir_open_beneath(open_folder, name, &no_folder)
                                 : -1;
        if (inner < 0)
            worktree_add_untracked(open_folder, folder, name, self->fields);
        else if (!find_untracked(self, inner, below, err))
            return false;
    }
    return true;
}

bool worktree_find_changes(struct staging_repo *staging, const struct layout *layout,
                           struct buf *fields, struct buf *entries, struct buf *absent,
                           struct err *err)
{
    CLEANUP(scan_free)
    struct scan self = {.staging = staging,
                        .rules = hide_rules_for(layout, staging->top),
                        .cursor = DIR_CURSOR_IN(staging->tree),
                        .fields = fields,
                        .entries = entries,
                        .absent = absent};
    if (!worktree_read_index(staging, &self.index, err))
        return false;
    for (size_t i = 0; i < self.index.count; i++) {
        const struct repo_index_entry *file = &self.index.items[i];
        bool is_other_stage = i && str_eq(file[-1].path, file->path);
        if (!is_other_stage && !take_tracked(&self, file, err))
            return false;
    }
    return find_untracked(&self, staging->tree, "", err);
}
