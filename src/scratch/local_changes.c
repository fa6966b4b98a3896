#include "scratch/local_changes.h"

#include "base/path.h"
#include "mounts/mounts.h"
#include "protocol/frame.h"
#include "scratch/checkout.h"
#include "scratch/worktree.h"

#include <fcntl.h>
#include <string.h>
#include <strings.h>

enum {
    ATTRIBUTES_MAX = 1 << 20
};

struct hide_rules hide_rules_for(const struct layout *layout, const char *top)
{
    const char *hide = layout->settings.values[SET_HIDE];
    struct hide_rules rules = {.layout = layout, .top = top, .hides_envrc = !hide || *hide};
    mount_scan_globs(&layout->settings, &rules.hidden);
    mount_scan_revealed_globs(&layout->settings, &rules.revealed);
    return rules;
}

void hide_rules_free(struct hide_rules *rules)
{
    strs_free(&rules->hidden);
    strs_free(&rules->revealed);
}

/* The file, or a folder above it. */
static bool any_matches(const struct hide_rules *rules, const struct strs *globs, const char *path)
{
    if (!globs->count)
        return false;
    const char *tops[] = {rules->top, rules->layout->workspace, rules->layout->projects};
    OWNED char *full = path_join(rules->top, path);
    for (; strlen(full) > 1; *strrchr(full, '/') = '\0') {
        bool is_inside = strlen(full) > strlen(rules->top);
        if (!is_inside && (!layout_is_exposed(rules->layout, full) || str_eq(full, tops[1]) ||
                           str_eq(full, tops[2])))
            return false;
        for (size_t i = 0; i < globs->count * COUNT(tops); i++)
            if (path_glob_matches(globs->items[i / COUNT(tops)], tops[i % COUNT(tops)], full))
                return true;
    }
    return false;
}

bool hide_rules_match(const struct hide_rules *rules, const char *path)
{
    return any_matches(rules, &rules->hidden, path) && !any_matches(rules, &rules->revealed, path);
}

bool hide_rules_match_envrc(const struct hide_rules *rules, const char *path)
{
    return rules->hides_envrc && str_eq(path_name(path), ".envrc") &&
           !any_matches(rules, &rules->revealed, path);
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
    struct err unread;
    OWNED_BUF struct buf text = BUF_CAPPED(ATTRIBUTES_MAX);
    if (str_eq(path_name(path), ".gitattributes") &&
        file_read_beneath(self->staging->tree, path, &text, &unread) &&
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
        local_changes_add_untracked(self->staging->tree, "", path, self->fields);
    }
    note_filters(self, path);
    return true;
}

void local_changes_add_untracked(int open_folder, const char *folder, const char *name,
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

void local_changes_add_rules(const char *folder, const struct strs *names, struct buf *fields)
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
    local_changes_add_rules(folder, &names, self->fields);
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *listed = str_fmt("%s%s", folder, names.items[i]);
        OWNED char *case_bypassed =
            is_tracked(self, listed) ? NULL
                                     : spell_as_tracked(self, open_folder, folder, names.items[i]);
        const char *name = case_bypassed ? case_bypassed : names.items[i];
        OWNED char *path = str_fmt("%s%s", folder, name);
        if (repo_index_find(&self->index, path))
            continue;
        struct err no_folder;
        OWNED char *below = str_fmt("%s/", path);
        OWNED_FD int inner = repo_index_in_folder(&self->index, path)
                                 ? dir_open_beneath(open_folder, name, &no_folder)
                                 : -1;
        if (inner < 0)
            local_changes_add_untracked(open_folder, folder, name, self->fields);
        else if (!find_untracked(self, inner, below, err))
            return false;
    }
    return true;
}

bool local_changes_find(struct staging_repo *staging, const struct layout *layout,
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
