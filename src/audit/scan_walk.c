/* The sweep's walk: level by level, and the dependency folders last. */
#include "audit/scan_folder.h"

#include "base/clock.h"
#include "base/path.h"

#include <limits.h>
#include <string.h>
#include <strings.h>

enum {
    SURFACE_LEVELS = 2,    /* always listed: enough for OWNER/NAME */
    SURFACE_FOLDERS = 300, /* a further level is listed while the total stays below this */
    QUICK_SCAN_MS = 1000,
    LEVEL_BYTES_MAX = 256 << 20
};

struct walk {
    struct audit_scan *scan;
    struct strs next, dependencies;
    size_t queued_bytes;
};

/* Large, and no place where a person opens an editor. */
static bool holds_dependencies(const struct audit_scan *scan, const char *path)
{
    static const char *const names[] = {
        ".git",       "node_modules", ".venv",  "site-packages", "__pycache__", ".tox",
        ".terraform", ".direnv",      ".cache", RUNS_FOLDER,     REMOVED_FOLDER};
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

static bool list(struct walk *walk, struct folder_scan *visit, struct err *err)
{
    OWNED_FD int dir = open_folder(walk, visit, err);
    /* A hint may be gone, or a link by now. */
    if (dir < 0)
        return visit->depth < 0;
    return folder_scan_list(walk->scan, visit, fd_move(&dir), err);
}

static void visit_folder(struct walk *walk, const char *folder, int depth, bool is_dependency)
{
    struct err err;
    struct audit_scan *scan = walk->scan;
    struct folder_scan visit = {.folder = folder, .depth = depth, .is_dependency = is_dependency};
    size_t before = json_object_size(scan->items);
    if (!list(walk, &visit, &err))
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
        if ((scan->level == SCAN_TOP_LEVELS && scan->depth >= SURFACE_LEVELS &&
             total > SURFACE_FOLDERS) ||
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
    const char *place;
    json_t *is_dependency;
    json_object_foreach (scan->known_folders, place, is_dependency)
        if (!json_object_get(scan->item_folders, place))
            visit_folder(&walk, place, -1, json_is_true(is_dependency));
    strs_free(&walk.next);
    walk.next = walk.dependencies;
    int64_t until = scan->level == SCAN_QUICK ? clock_ms() + QUICK_SCAN_MS : INT64_MAX;
    while (scan->level >= SCAN_QUICK && walk.next.count && !scan->incomplete)
        scan->incomplete = !visit_level(&walk, true, until);
    strs_free(&walk.next);
}
