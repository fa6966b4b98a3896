/* The sweep's walk: level by level, and the dependency folders last. */
#include "audit/visit.h"

#include "base/clock.h"
#include "base/path.h"

#include <limits.h>
#include <string.h>
#include <strings.h>

enum {
    SURFACE_LEVELS = 2,    /* always listed: enough for OWNER/NAME */
    SURFACE_FOLDERS = 300, /* a further level is listed while the total stays below this */
    BRISK_MS = 1000,
    LEVEL_BYTES_MAX = 256 << 20
};

struct walk {
    struct sweep *sweep;
    struct strs next, dependencies;
    size_t queued_bytes;
};

/* Large, and no place where a person opens an editor. */
static bool holds_dependencies(const struct sweep *sweep, const char *path)
{
    static const char *const names[] = {
        ".git",       "node_modules", ".venv",  "site-packages", "__pycache__", ".tox",
        ".terraform", ".direnv",      ".cache", RUNS_FOLDER,     REMOVED_FOLDER};
    for (size_t i = 0; i < COUNT(names); i++)
        if (strcasecmp(path_name(path), names[i]) == 0)
            return true;
    for (size_t i = 0; i < sweep->pin->homes.count; i++) {
        const char *equals = strchr(sweep->pin->homes.items[i], '=');
        if (equals && str_eq(equals + 1, path))
            return true;
    }
    return false;
}

static int open_folder(struct walk *walk, const struct visit *visit, struct err *err)
{
    if (visit->depth > SWEEP_DEPTH_MAX || strlen(visit->folder) > PATH_MAX - NAME_MAX * 2) {
        err_set(err, "it lies too deep; the limit is %d folders", SWEEP_DEPTH_MAX);
        return -1;
    }
    if (visit->depth <= 0)
        return trees_open(walk->sweep->trees, visit->folder, err);
    int parent = sweep_parent(walk->sweep, visit->folder, err);
    return parent < 0 ? -1 : dir_open_beneath(parent, path_name(visit->folder), err);
}

static bool list(struct walk *walk, struct visit *visit, struct err *err)
{
    OWNED_FD int dir = open_folder(walk, visit, err);
    /* A hint may be gone, or a link by now. */
    if (dir < 0)
        return visit->depth < 0;
    return visit_list(walk->sweep, visit, fd_move(&dir), err);
}

static void visit_folder(struct walk *walk, const char *folder, int depth, bool is_dependency)
{
    struct err err;
    struct sweep *sweep = walk->sweep;
    struct visit visit = {.folder = folder, .depth = depth, .is_dependency = is_dependency};
    size_t before = json_object_size(sweep->items);
    if (!list(walk, &visit, &err))
        sweep_trouble(sweep, folder, &err);
    if (json_object_size(sweep->items) > before)
        json_object_set_new_nocheck(sweep->places, folder, json_boolean(is_dependency));
    for (size_t i = 0; depth >= 0 && i < visit.subfolders.count; i++) {
        const char *path = visit.subfolders.items[i];
        bool defers = !is_dependency && (visit.is_bare || holds_dependencies(sweep, path));
        strs_add(defers ? &walk->dependencies : &walk->next, path);
        if ((walk->queued_bytes += strlen(path)) > LEVEL_BYTES_MAX)
            sweep->limit = "256 MiB of folder names on one level";
    }
    strs_free(&visit.subfolders);
}

static int depth_of(const struct sweep *sweep, const char *folder)
{
    const char *below = path_below(trees_holding(sweep->trees, folder), folder);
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
        if (!sweep_goes_on(walk->sweep) || clock_ms() > until)
            return false;
        visit_folder(walk, level.items[i], depth_of(walk->sweep, level.items[i]), is_dependency);
    }
    return true;
}

static void visit_projects(struct walk *walk)
{
    struct sweep *sweep = walk->sweep;
    size_t total = 0;
    for (size_t i = 0; i < sweep->trees->count; i++) {
        const char *tree = sweep->trees->items[i];
        bool defers =
            holds_dependencies(sweep, tree) && !path_below(tree, sweep->layout->workspace);
        strs_add(defers ? &walk->dependencies : &walk->next, tree);
    }
    for (sweep->depth = -1; walk->next.count; sweep->depth++) {
        total += walk->next.count;
        if ((sweep->effort == EFFORT_SURFACE && sweep->depth >= SURFACE_LEVELS &&
             total > SURFACE_FOLDERS) ||
            !visit_level(walk, false, INT64_MAX))
            return;
    }
    sweep->depth = SWEEP_DEPTH_MAX;
}

void sweep_run(struct sweep *sweep)
{
    struct walk walk = {.sweep = sweep};
    sweep->items = json_object();
    sweep->places = json_object();
    sweep->git_folders = json_object();
    sweep->outside_git_folders = json_object();
    sweep->work_trees = json_object();
    sweep->global_hooks_paths = json_object();
    sweep->deadline = clock_ms() + SWEEP_SECONDS_MAX * 1000;
    sweep_global_config(sweep);
    visit_projects(&walk);
    const char *place;
    json_t *is_dependency;
    json_object_foreach (sweep->hints, place, is_dependency)
        if (!json_object_get(sweep->places, place))
            visit_folder(&walk, place, -1, json_is_true(is_dependency));
    strs_free(&walk.next);
    walk.next = walk.dependencies;
    int64_t until = sweep->effort == EFFORT_BRISK ? clock_ms() + BRISK_MS : INT64_MAX;
    while (sweep->effort >= EFFORT_BRISK && walk.next.count && !sweep->unswept)
        sweep->unswept = !visit_level(&walk, true, until);
    strs_free(&walk.next);
}
