#include "mounts/protect.h"

#include "base/path.h"

#include <string.h>

/* The mount through which target shows path, or NULL if something else covers it. */
static const struct mount *showing(const struct mounts *mounts, const char *target,
                                   const char *path)
{
    const struct mount *cover = mounts_covering(mounts, target);
    OWNED char *shown = path_join(cover->source, path_below(cover->target, target));
    return cover->kind == MOUNT_BIND && !cover->copy && str_eq(shown, path) ? cover : NULL;
}

/* A writable mount of ours below a read-only one would be a hole in it. */
static void close_below(struct mounts *mounts, const char *target)
{
    for (size_t i = 0; i < mounts->count; i++)
        if (!mounts->items[i].declared && path_below(target, mounts->items[i].target))
            mounts->items[i].read_only = true;
}

static void cover(struct mounts *mounts, const char *target, const struct protected_path *protected)
{
    static const enum mount_copy copy_kinds[] = {
        [HIDDEN] = COPY_EMPTY, [FILTERED] = COPY_FILTERED, [PRIVATE_COPY] = COPY_HOOKS};
    enum protection protection = protected->protection;
    const struct mount *outer = showing(mounts, target, protected->path);
    if (!outer || (outer->read_only && protection != HIDDEN && protection != FILTERED))
        return;
    /* A pin adds nothing to a mount point, and no repository may redefine a declared mount. */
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
        close_below(mounts, target);
}

void protect_path(struct mounts *mounts, struct protected_path protected)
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
            cover(mounts, target,
                  &(struct protected_path){.path = folder, .protection = MOUNT_POINT});
        }
        OWNED char *target = path_join(bind.target, below);
        cover(mounts, target, &protected);
    }
}
