#include "audit/scan_folder.h"

#include "audit/husky.h"
#include "base/path.h"
#include "policy/host_executed.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* Whether name may be path's first: on macOS it answers to other cases and forms of its letters. */
static bool may_answer_to(const char *name, const char *path)
{
    for (; (unsigned char)*name < 0x80; name++, path++) {
        bool ended = !*path || *path == '/';
        if (ended || !*name)
            return ended && !*name;
        if ((*name | 0x20) != (*path | 0x20))
            return false;
    }
    return true;
}

static bool is_env_file(const char *name)
{
    return (str_starts(name, ".env") || str_ends(name, ".env")) && !str_ends(name, ".example") &&
           !str_ends(name, ".sample") && !str_ends(name, ".template");
}

static void note_name(struct folder_scan *visit, const char *name)
{
    visit->has_git = visit->has_git || may_answer_to(name, ".git");
    visit->has_head = visit->has_head || may_answer_to(name, "HEAD");
    visit->has_husky = visit->has_husky || may_answer_to(name, HUSKY_FOLDER);
    for (const struct host_executed_file *file = host_executed_files;
         !visit->is_dependency && file->path; file++)
        if (may_answer_to(name, file->path))
            visit->settings |= (uint64_t)1 << (file - host_executed_files) % 64;
}

/* A .GIT that answers to .git goes by that name, or its files would be found twice. */
static void add_subfolder(struct folder_scan *visit, const char *name)
{
    OWNED char *path = path_join(visit->folder, name);
    OWNED char *git = may_answer_to(name, ".git") ? path_join(visit->folder, ".git") : NULL;
    bool is_git = git && (str_eq(path, git) || roots_is_other_case(path, git));
    strs_add(&visit->subfolders, is_git ? git : path);
}

static void note_entry(struct audit_scan *scan, struct folder_scan *visit, int dir,
                       const struct dirent *entry)
{
    struct stat info = {0};
    note_name(visit, entry->d_name);
    if (entry->d_type == DT_REG && visit->reads_modes)
        (void)fstatat(dir, entry->d_name, &info, AT_SYMLINK_NOFOLLOW);
    if (entry->d_type == DT_DIR)
        add_subfolder(visit, entry->d_name);
    else if (scan->level == SCAN_PROJECTS && is_env_file(entry->d_name))
        strs_keep(&scan->env_files, path_join(visit->folder, entry->d_name));
    if (S_ISREG(info.st_mode) && info.st_mode & (S_ISUID | S_ISGID)) {
        OWNED char *path = path_join(visit->folder, entry->d_name);
        OWNED char *signature = str_fmt("%lld", (long long)roots_ctime_us(&info));
        audit_scan_add(scan, KIND_SETUID, path, signature, &info, FOUND_DIRECT);
    }
}

static bool is_in_work_tree(const struct audit_scan *scan, const char *folder)
{
    struct stat info;
    OWNED char *parent = path_parent(folder);
    OWNED char *git = path_join(parent, ".git");
    return roots_find(scan->roots, parent) &&
           (roots_stat(scan->roots, git, &info) || is_in_work_tree(scan, parent));
}

static void examine(struct audit_scan *scan, struct folder_scan *visit, int dir)
{
    bool covered =
        !visit->is_dependency && visit->depth >= 0 && visit->depth <= scan->covered_depth;
    enum found_by found_by = covered ? FOUND_COVERED : FOUND_DIRECT;
    if (visit->has_git)
        audit_scan_work_tree(scan, visit->folder, found_by);
    if (visit->has_husky && (visit->has_git || !visit->is_dependency))
        audit_scan_husky(scan, visit->folder, found_by);
    for (size_t i = 0; visit->settings && host_executed_files[i].path; i++) {
        if (!(visit->settings >> i % 64 & 1))
            continue;
        OWNED char *path = path_join(visit->folder, host_executed_files[i].path);
        json_t *item = audit_scan_file(scan, KIND_SETTINGS, path, found_by, NULL);
        if (item)
            json_bytes_set(item, "by", host_executed_files[i].by);
    }
    if (!visit->has_head || !file_exists(dir, "HEAD") ||
        !(file_exists(dir, "commondir") ||
          (file_exists(dir, "objects") && file_exists(dir, "refs"))))
        return;
    OWNED char *head = path_join(visit->folder, "HEAD");
    audit_scan_git_folder(scan, visit->folder, found_by);
    if (!visit->is_dependency && is_in_work_tree(scan, visit->folder))
        audit_scan_file(scan, KIND_BARE, head, found_by, NULL);
    visit->is_bare = true;
}

/* Nobody opens a repository there, so only its setuid files count. */
static bool is_removed(const struct audit_scan *scan, const char *folder)
{
    const char *tree = roots_find(scan->roots, folder);
    return tree && path_below(REMOVED_FOLDER, path_below(tree, folder));
}

/* A stat for each file is most of what a sweep costs. */
static bool wants_modes(const struct audit_scan *scan, const struct folder_scan *visit, int dir)
{
    struct stat info;
    if (scan->level != SCAN_QUICK)
        return scan->level == SCAN_FULL;
    return !visit->is_dependency || visit->depth < 0 || fstat(dir, &info) < 0 ||
           roots_ctime_us(&info) >= scan->since;
}

bool folder_scan_list(struct audit_scan *scan, struct folder_scan *visit, int dir, struct err *err)
{
    OWNED_FD int owned = dir;
    /* A folder can allow listing, and still hide what its files are. */
    if (scan->level != SCAN_TOP_LEVELS && faccessat(dir, ".", X_OK, 0) < 0)
        return err_sys(err, "cannot enter it");
    visit->reads_modes = wants_modes(scan, visit, dir);
    OWNED_DIR_ITER struct dir_iter iter = {0};
    if (!dir_iter_open(&iter, dir, "."))
        return err_sys(err, "cannot list it");
    for (const struct dirent *entry;
         (entry = dir_iter_next(&iter)) && audit_scan_within_limits(scan);)
        note_entry(scan, visit, dir, entry);
    errno = iter.error;
    bool ok = !iter.error || err_sys(err, "cannot list it");
    if (!is_removed(scan, visit->folder))
        examine(scan, visit, dir);
    return ok;
}
