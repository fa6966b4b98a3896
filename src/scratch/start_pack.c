#include "scratch/start.h"

#include "base/path.h"
#include "wire/frame.h"

#include <string.h>

/* One that cannot be read matters only if HEAD needs it, and then git inside names it. */
static int insert(const git_oid *id, void *builder)
{
    (void)git2.git_packbuilder_insert(builder, id, NULL);
    return 0;
}

static int insert_loose(git_packbuilder *builder, const char *folder)
{
    OWNED_GIT(git_odb) *odb = NULL;
    git_odb_backend *backend;
    if (git2.git_odb_new(&odb) < 0 ||
        git2.git_odb_backend_loose(&backend, folder, 0, 0, 0, 0) < 0 ||
        git2.git_odb_add_backend(odb, backend, 1) < 0)
        return -1;
    return git2.git_odb_foreach(odb, insert, builder);
}

static bool pack_loose(const struct depot *depot, const char *outgoing, struct err *err)
{
    OWNED_GIT(git_packbuilder) *builder = NULL;
    OWNED_FD int folder = dir_make(outgoing, 0700, err);
    if (folder < 0)
        return false;
    int result = git2.git_packbuilder_new(&builder, depot->own);
    if (result == 0)
        result = git2.git_odb_foreach(depot->received, insert, builder);
    for (size_t i = 0; result == 0 && i < depot->sources.count; i++)
        result = insert_loose(builder, depot->sources.items[i]);
    if (result == 0 && git2.git_packbuilder_object_count(builder))
        result = git2.git_packbuilder_write(builder, outgoing, 0600, NULL, NULL);
    return git_ok(result, err, "packing loose objects");
}

static bool list_packs(const char *parent, const char *name, struct buf *fields, struct err *err)
{
    OWNED_FD int top = dir_open(parent, err);
    OWNED_FD int folder = top < 0 ? -1 : dir_open_beneath(top, name, err);
    OWNED_STRS struct strs names = {0};
    if (folder < 0)
        return err->kind != ERR_REFUSED;
    if (!dir_list(folder, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        if (!str_ends(names.items[i], ".idx") || *names.items[i] == '.')
            continue;
        int stem = (int)(strlen(names.items[i]) - strlen("idx"));
        OWNED char *index = str_fmt("%s/%s/%s", parent, name, names.items[i]);
        OWNED char *pack = str_fmt("%s/%s/%.*spack", parent, name, stem, names.items[i]);
        if (!file_exists(folder, path_name(pack)))
            continue;
        field_add(fields, "pack", pack);
        field_add(fields, "pack", index);
    }
    return true;
}

bool start_pack(const struct depot *depot, struct buf *fields, struct err *err)
{
    OWNED char *outgoing = path_join(depot->folder, START_OUTGOING);
    if (!pack_loose(depot, outgoing, err) ||
        !list_packs(depot->folder, START_OUTGOING, fields, err))
        return false;
    for (size_t i = 0; i < depot->sources.count; i++)
        if (!list_packs(depot->sources.items[i], "pack", fields, err))
            return false;
    return true;
}
