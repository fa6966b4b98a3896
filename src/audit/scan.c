/* Scans the roots for everything that the host would act on. */
#include "audit/scan.h"

#include "protocol/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum {
    TOP_LEVELS = 2,    /* always listed: enough for OWNER/NAME */
    TOP_FOLDERS = 300, /* a further level is listed while the total stays below this */
    QUICK_SCAN_MS = 1000,
    LEVEL_BYTES_MAX = 256 << 20
};

/* The kinds of item. */

bool audit_is_module_folder(const char *git_folder)
{
    const char *git = strstr(git_folder, ".git/");
    return git && strstr(git, "/modules/");
}

bool audit_is_worktree_folder(const char *git_folder)
{
    OWNED char *parent = path_parent(git_folder);
    return str_eq(path_name(parent), "worktrees");
}

static bool points_to_own_folder(const struct audit_scan *scan, const char *path)
{
    OWNED char *target = audit_scan_pointer(scan, path, GIT_FILE_PREFIX);
    return target && roots_find(scan->roots, target) &&
           (audit_is_module_folder(target) || audit_is_worktree_folder(target));
}

static bool points_two_up(const struct audit_scan *scan, const char *path)
{
    OWNED char *target = audit_scan_pointer(scan, path, "");
    OWNED char *folder = path_parent(path);
    OWNED char *usual = str_fmt("%s/worktrees/%s", target ? target : "", path_name(folder));
    return target && roots_find(scan->roots, target) && str_eq(usual, folder);
}

static bool has_no_exec_line(const struct audit_scan *scan, const char *path)
{
    OWNED_BUF struct buf text = BUF_CAPPED(AUDIT_FILE_MAX);
    OWNED_STRS struct strs lines = {0};
    if (!roots_read(scan->roots, path, &text, ERR_IGNORED) || strlen(buf_str(&text)) != text.len)
        return false;
    strs_split(&lines, buf_str(&text), "\r\n");
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i] + strspn(lines.items[i], " \t");
        if (*line == 'x' || str_starts(line, "exec"))
            return false;
    }
    return true;
}

const struct audit_kind_info audit_kinds[] = {
    [KIND_HOOK] = {"hook", "git runs it", UNDO_FILE, true, NULL},
    [KIND_CONFIG] = {"git-config", "git obeys it, and it cannot be compared key by key", UNDO_FILE,
                     false, NULL},
    [KIND_SETTINGS] = {"settings", "", UNDO_FILE, true, NULL},
    [KIND_GIT_FILE] = {"git-file", "it tells git to use another git folder", UNDO_FILE, true,
                       points_to_own_folder},
    [KIND_COMMONDIR] = {"commondir", "git takes hooks and configuration from where it points",
                        UNDO_FILE, true, points_two_up},
    [KIND_REDIRECT] = {"redirect", "git takes objects or remotes from where it points", UNDO_FILE,
                       false, NULL},
    [KIND_REBASE] = {"rebase", "`git rebase --continue` runs its exec lines", UNDO_FILE, false,
                     has_no_exec_line},
    [KIND_BARE] = {"bare-repository", "git takes this folder of a work tree for a repository",
                   UNDO_FILE, false, NULL},
    [KIND_REPOSITORY] = {"repository", "another repository stands in its place", UNDO_NOTHING,
                         false, NULL},
    [KIND_SETUID] = {"setuid", "it runs with the rights of its owner or group", UNDO_MODE, false,
                     NULL},
    [KIND_COMMIT] = {"commit", "", UNDO_NOTHING, false, NULL},
    [KIND_CHECKOUT] = {"checkout", "", UNDO_NOTHING, false, NULL},
    [KIND_UNEXAMINED] = {"unexamined", "", UNDO_NOTHING, false, NULL},
};

/* Adding items. */

char *audit_item_key(enum audit_kind kind, const char *path)
{
    return str_fmt("%s %s", path, audit_kinds[kind].name);
}

enum audit_kind audit_item_kind(json_t *item)
{
    enum audit_kind kind = 0;
    while (kind < KIND_UNEXAMINED && !str_eq(audit_kinds[kind].name, json_text_at(item, "kind")))
        kind++;
    return kind;
}

bool audit_scan_within_limits(struct audit_scan *scan)
{
    if (json_object_size(scan->items) > AUDIT_ITEMS_MAX)
        scan->limit = "50,000 watched files";
    else if (scan->bytes > AUDIT_BYTES_MAX)
        scan->limit = "128 MiB of watched files";
    else if (clock_ms() > scan->deadline)
        scan->limit = "two minutes";
    return !scan->limit;
}

static void close_parent(struct audit_scan *scan)
{
    if (scan->open_path)
        fd_close(&scan->open_fd);
    free(scan->open_path);
    scan->open_path = NULL;
}

int audit_scan_parent(struct audit_scan *scan, const char *path, struct err *err)
{
    OWNED char *parent = path_parent(path);
    if (str_eq(parent, scan->open_path) && scan->open_fd >= 0)
        return scan->open_fd;
    const char *below = scan->open_path ? path_below(scan->open_path, parent) : NULL;
    int folder =
        below ? dir_open_beneath(scan->open_fd, below, err) : roots_open(scan->roots, parent, err);
    if (folder >= 0) {
        close_parent(scan);
        scan->open_path = str_dup(parent);
        scan->open_fd = folder;
    }
    return folder;
}

json_t *audit_scan_add(struct audit_scan *scan, enum audit_kind kind, const char *path,
                       const char *signature, const struct stat *info, enum found_by found_by)
{
    OWNED char *key = audit_item_key(kind, path);
    json_t *known = json_object_get(scan->items, key);
    if (known && json_count_at(known, "reach") > found_by)
        found_by = (enum found_by)json_count_at(known, "reach");
    json_t *item = json_pack("{s:s,s:o,s:o,s:i,s:I}", "kind", audit_kinds[kind].name, "path",
                             json_bytes_string(path), "sign", json_bytes_string(signature), "reach",
                             (int)found_by, "changed", (json_int_t)roots_ctime_us(info));
    json_object_set_new_nocheck(scan->items, key, item);
    return item;
}

void audit_scan_add_error(struct audit_scan *scan, const char *path, const struct err *err)
{
    if (err->cause == ENOENT || err->cause == ENOTDIR)
        return;
    /* The ctime of the nearest visible parent tells whether this failure is new. */
    struct stat info = {0};
    OWNED char *seen = str_dup(path);
    while (!roots_stat(scan->roots, seen, &info) && roots_find(scan->roots, seen))
        *strrchr(seen, '/') = '\0';
    OWNED char *signature = str_fmt("%lld", (long long)roots_ctime_us(&info));
    json_bytes_set(audit_scan_add(scan, KIND_UNEXAMINED, path, signature, &info, FOUND_DIRECT),
                   "why", err->text);
}

static void add_link(struct audit_scan *scan, enum audit_kind kind, const char *path,
                     enum found_by found_by)
{
    struct stat info;
    char target[PATH_MAX] = "";
    OWNED_FD int folder = roots_open_parent(scan->roots, path, ERR_IGNORED);
    if (folder < 0 || fstatat(folder, path_name(path), &info, AT_SYMLINK_NOFOLLOW) < 0 ||
        readlinkat(folder, path_name(path), target, sizeof target - 1) < 0)
        return;
    OWNED char *signature = str_fmt("link %s", target);
    json_bytes_set(audit_scan_add(scan, kind, path, signature, &info, found_by), "link", target);
}

static bool is_plainly_real(struct audit_scan *scan, const char *path)
{
    struct stat info;
    if (strstr(path, "//") || strstr(path, "/./") || str_ends(path, "/") || str_ends(path, "."))
        return false;
    int folder = audit_scan_parent(scan, path, ERR_IGNORED);
    if (folder < 0)
        return false;
    if (fstatat(folder, path_name(path), &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT;
    return !S_ISLNK(info.st_mode);
}

char *audit_scan_resolve(struct audit_scan *scan, enum audit_kind kind, const char *path,
                         enum found_by *found_by)
{
    struct err ignored; /* what we cannot follow, no program can */
    OWNED_STRS struct strs links = {0};
    if (!audit_scan_within_limits(scan))
        return NULL;
    if (is_plainly_real(scan, path))
        return str_dup(path);
    OWNED char *real = path_resolve(path, &links, &ignored);
    for (size_t i = 0; i < links.count; i++) {
        add_link(scan, kind, links.items[i], *found_by);
        *found_by = FOUND_INDIRECT;
    }
    return real && roots_find(scan->roots, real) ? str_dup(real) : NULL;
}

bool audit_scan_keep_copy(const struct audit_scan *scan, const char *digest,
                          const struct buf *content)
{
    struct stat info;
    if (scan->copies < 0)
        return false;
    if (fstatat(scan->copies, digest, &info, 0) == 0 && (size_t)info.st_size == content->len)
        return true;
    if (!file_publish(scan->copies, digest, content, 0600, ERR_IGNORED))
        return false;
    strs_add(scan->new_copies, digest);
    return true;
}

static json_t *add_content(struct audit_scan *scan, enum audit_kind kind, const char *path,
                           const struct stat *info, enum found_by found_by,
                           const struct buf *content)
{
    struct digest digest = digest_buf(content);
    OWNED char *signature = str_fmt("%s%s", digest.hex, info->st_mode & 0111 ? " x" : "");
    json_t *item = audit_scan_add(scan, kind, path, signature, info, found_by);
    json_object_set_new(item, "mode", json_integer(info->st_mode & 0777));
    scan->bytes += content->len;
    if (audit_scan_keep_copy(scan, digest.hex, content))
        json_bytes_set(item, "copy", digest.hex);
    return item;
}

static json_t *add_file(struct audit_scan *scan, enum audit_kind kind, const char *path,
                        enum found_by found_by, struct buf *content)
{
    struct err err;
    struct stat info, around;
    int folder = audit_scan_parent(scan, path, &err);
    if (folder < 0)
        audit_scan_add_error(scan, path, &err);
    if (folder < 0 || fstatat(folder, path_name(path), &info, AT_SYMLINK_NOFOLLOW) < 0 ||
        S_ISDIR(info.st_mode) || fstat(folder, &around) < 0)
        return NULL;
    *content = BUF_CAPPED(AUDIT_FILE_MAX);
    json_t *item;
    if (S_ISREG(info.st_mode) && info.st_size <= AUDIT_FILE_MAX &&
        file_read_beneath(folder, path_name(path), content, &err)) {
        item = add_content(scan, kind, path, &info, found_by, content);
    } else {
        OWNED char *signature =
            str_fmt("%lld %lld", (long long)info.st_size, (long long)roots_ctime_us(&info));
        item = audit_scan_add(scan, kind, path, signature, &info, found_by);
        buf_free(content);
    }
    /* Renaming a folder into place changes its ctime, and not that of its files. */
    const char *slash = strrchr(path, '/');
    while (slash > path && slash[-1] != '/')
        slash--;
    if (kind == KIND_HOOK || (kind == KIND_SETTINGS && *slash == '.'))
        json_object_set_new(item, "folder_changed", json_integer(roots_ctime_us(&around)));
    return item;
}

json_t *audit_scan_file(struct audit_scan *scan, enum audit_kind kind, const char *path,
                        enum found_by found_by, struct buf *content)
{
    OWNED_BUF struct buf unwanted = {0};
    OWNED char *real = audit_scan_resolve(scan, kind, path, &found_by);
    return real ? add_file(scan, kind, real, found_by, content ? content : &unwanted) : NULL;
}

bool audit_scan_list(struct audit_scan *scan, const char *folder, struct strs *names)
{
    struct err err;
    OWNED char *inside = path_join(folder, ".");
    int dir = audit_scan_parent(scan, inside, &err);
    if (dir >= 0 && dir_list(dir, names, &err))
        return true;
    audit_scan_add_error(scan, folder, &err);
    return false;
}

char *audit_scan_pointer(const struct audit_scan *scan, const char *file, const char *prefix)
{
    return roots_pointer(scan->roots, scan->layout, file, prefix, NULL);
}

void audit_scan_free(struct audit_scan *scan)
{
    close_parent(scan);
    strs_free(&scan->env_files);
    json_release(&scan->items);
    json_release(&scan->item_folders);
    json_release(&scan->git_folders);
    json_release(&scan->outside_git_folders);
    json_release(&scan->work_trees);
    json_release(&scan->global_hooks_paths);
}

/* One folder. */

struct folder_scan {
    const char *folder;
    int depth; /* -1 for one of known_folders, whose subfolders are not followed */
    bool is_dependency, has_git, has_head, has_husky, is_bare, reads_modes;
    uint64_t settings; /* a bit for each row of host_executed_files that may be here */
    struct strs subfolders;
};

/* Whether name may be path's first component: on macOS names match across case and Unicode forms.
 */
static bool may_match(const char *name, const char *path)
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
    visit->has_git = visit->has_git || may_match(name, ".git");
    visit->has_head = visit->has_head || may_match(name, "HEAD");
    visit->has_husky = visit->has_husky || may_match(name, HUSKY_FOLDER);
    for (const struct host_executed_file *file = host_executed_files;
         !visit->is_dependency && file->path; file++)
        if (may_match(name, file->path))
            visit->settings |= (uint64_t)1 << (file - host_executed_files) % 64;
}

/* A .GIT that the disk takes for .git is listed as .git, or its files would be found twice. */
static void add_subfolder(struct folder_scan *visit, const char *name)
{
    OWNED char *path = path_join(visit->folder, name);
    OWNED char *git = may_match(name, ".git") ? path_join(visit->folder, ".git") : NULL;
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

static void add_folder_items(struct audit_scan *scan, struct folder_scan *visit, int dir)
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

/* Nobody opens a repository in .sandbox-removed, so only its setuid files count. */
static bool is_removed(const struct audit_scan *scan, const char *folder)
{
    const char *tree = roots_find(scan->roots, folder);
    return tree && path_below(REMOVED_FOLDER_NAME, path_below(tree, folder));
}

/* A stat for each file is most of what a scan costs. */
static bool wants_modes(const struct audit_scan *scan, const struct folder_scan *visit, int dir)
{
    struct stat info;
    if (scan->level != SCAN_QUICK)
        return scan->level == SCAN_FULL;
    return !visit->is_dependency || visit->depth < 0 || fstat(dir, &info) < 0 ||
           roots_ctime_us(&info) >= scan->since;
}

/* Adds the items that the folder holds, and lists its subfolders. */
static bool folder_scan_list(struct audit_scan *scan, struct folder_scan *visit, int dir,
                             struct err *err)
{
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
        add_folder_items(scan, visit, dir);
    return ok;
}

/* The walk: level by level, and the dependency folders last. */

struct walk {
    struct audit_scan *scan;
    struct strs next, dependencies;
    size_t queued_bytes;
};

/* Large, and no place where a person opens an editor. */
static bool holds_dependencies(const struct audit_scan *scan, const char *path)
{
    static const char *const names[] = {
        ".git",       "node_modules", ".venv",  "site-packages", "__pycache__",      ".tox",
        ".terraform", ".direnv",      ".cache", RUNS_FOLDER,     REMOVED_FOLDER_NAME};
    for (size_t i = 0; i < COUNT(names); i++)
        if (strcasecmp(path_name(path), names[i]) == 0)
            return true;
    for (size_t i = 0; i < scan->pin->homes.count; i++) {
        const char *equals = strchr(scan->pin->homes.items[i], '=');
        if (equals && str_eq(equals + 1, path))
            return true;
    }
    return false;
}

static int open_folder(struct walk *walk, const struct folder_scan *visit, struct err *err)
{
    if (visit->depth > AUDIT_DEPTH_MAX || strlen(visit->folder) > PATH_MAX - NAME_MAX * 2) {
        err_set(err, "it lies too deep; the limit is %d folders", AUDIT_DEPTH_MAX);
        return -1;
    }
    if (visit->depth <= 0)
        return roots_open(walk->scan->roots, visit->folder, err);
    int parent = audit_scan_parent(walk->scan, visit->folder, err);
    return parent < 0 ? -1 : dir_open_beneath(parent, path_name(visit->folder), err);
}

static bool list_folder(struct walk *walk, struct folder_scan *visit, struct err *err)
{
    OWNED_FD int dir = open_folder(walk, visit, err);
    /* One of known_folders may be gone, or a link by now. */
    if (dir < 0)
        return visit->depth < 0;
    return folder_scan_list(walk->scan, visit, dir, err);
}

static void visit_folder(struct walk *walk, const char *folder, int depth, bool is_dependency)
{
    struct err err;
    struct audit_scan *scan = walk->scan;
    struct folder_scan visit = {.folder = folder, .depth = depth, .is_dependency = is_dependency};
    size_t before = json_object_size(scan->items);
    if (!list_folder(walk, &visit, &err))
        audit_scan_add_error(scan, folder, &err);
    if (json_object_size(scan->items) > before)
        json_object_set_new_nocheck(scan->item_folders, folder, json_boolean(is_dependency));
    for (size_t i = 0; depth >= 0 && i < visit.subfolders.count; i++) {
        const char *path = visit.subfolders.items[i];
        bool defers = !is_dependency && (visit.is_bare || holds_dependencies(scan, path));
        strs_add(defers ? &walk->dependencies : &walk->next, path);
        if ((walk->queued_bytes += strlen(path)) > LEVEL_BYTES_MAX)
            scan->limit = "256 MiB of folder names on one level";
    }
    strs_free(&visit.subfolders);
}

static int depth_of(const struct audit_scan *scan, const char *folder)
{
    const char *below = path_below(roots_find(scan->roots, folder), folder);
    int depth = *below != '\0';
    for (; *below; below++)
        depth += *below == '/';
    return depth;
}

/* Visits the folders in walk->next, and leaves their subfolders there. False if time ran out. */
static bool visit_level(struct walk *walk, bool is_dependency, int64_t until)
{
    OWNED_STRS struct strs level = walk->next;
    walk->next = (struct strs){0};
    walk->queued_bytes = 0;
    for (size_t i = 0; i < level.count; i++) {
        if (!audit_scan_within_limits(walk->scan) || clock_ms() > until)
            return false;
        visit_folder(walk, level.items[i], depth_of(walk->scan, level.items[i]), is_dependency);
    }
    return true;
}

static void visit_projects(struct walk *walk)
{
    struct audit_scan *scan = walk->scan;
    size_t total = 0;
    for (size_t i = 0; i < scan->roots->count; i++) {
        const char *tree = scan->roots->items[i];
        bool defers = holds_dependencies(scan, tree) && !path_below(tree, scan->layout->workspace);
        strs_add(defers ? &walk->dependencies : &walk->next, tree);
    }
    for (scan->depth = -1; walk->next.count; scan->depth++) {
        total += walk->next.count;
        if ((scan->level == SCAN_TOP_LEVELS && scan->depth >= TOP_LEVELS && total > TOP_FOLDERS) ||
            !visit_level(walk, false, INT64_MAX))
            return;
    }
    scan->depth = AUDIT_DEPTH_MAX;
}

void audit_scan_run(struct audit_scan *scan)
{
    struct walk walk = {.scan = scan};
    scan->items = json_object();
    scan->item_folders = json_object();
    scan->git_folders = json_object();
    scan->outside_git_folders = json_object();
    scan->work_trees = json_object();
    scan->global_hooks_paths = json_object();
    scan->deadline = clock_ms() + AUDIT_SECONDS_MAX * 1000;
    audit_scan_global_config(scan);
    visit_projects(&walk);
    const char *known;
    json_t *is_dependency;
    json_object_foreach (scan->known_folders, known, is_dependency)
        if (!json_object_get(scan->item_folders, known))
            visit_folder(&walk, known, -1, json_is_true(is_dependency));
    strs_free(&walk.next);
    walk.next = walk.dependencies;
    int64_t until = scan->level == SCAN_QUICK ? clock_ms() + QUICK_SCAN_MS : INT64_MAX;
    while (scan->level >= SCAN_QUICK && walk.next.count && !scan->incomplete)
        scan->incomplete = !visit_level(&walk, true, until);
    strs_free(&walk.next);
}
