#include "backend/docker/podman.h"

#include <string.h>

/* Podman joins the members of a mount into one line, unquoted, and parses that again. A folder's
 * name, which a container may have chosen, could so add a source of its own. */
#define SPLITS_A_MOUNT ",\"\r\n"
#define SPLITS_A_BIND ":"

static bool refuse_path(const char *path, struct err *err)
{
    err_refuse(err, "to mount %s: Podman would misread the punctuation in that path", path);
    return err_hint(err, "Rename it so that it has no colon.");
}

static bool adapt_mounts(json_t *host, struct err *err)
{
    json_t *mounts = json_at(host, "Mounts");
    for (size_t i = json_array_size(mounts); i--;) {
        json_t *mount = json_array_get(mounts, i);
        const char *source = json_text_at(mount, "Source"), *target = json_text_at(mount, "Target");
        if (!strpbrk(source, SPLITS_A_MOUNT) && !strpbrk(target, SPLITS_A_MOUNT))
            continue;
        if (strpbrk(source, SPLITS_A_BIND) || strpbrk(target, SPLITS_A_BIND))
            return refuse_path(strpbrk(source, SPLITS_A_BIND) ? source : target, err);
        if (!json_is_array(json_at(host, "Binds")))
            json_object_set_new(host, "Binds", json_array());
        json_array_append_new(json_at(host, "Binds"),
                              json_sprintf("%s:%s:%s", source, target,
                                           json_is_true(json_at(mount, "ReadOnly")) ? "ro" : "rw"));
        json_array_remove(mounts, i);
    }
    return true;
}

/* Podman fills a tmpfs with what lies beneath it, which would undo the hiding of a folder. It
 * takes no ids either, but U gives the mount to the container's user, whom ours always name. */
static json_t *tmpfs_for_podman(const char *options)
{
    OWNED_STRS struct strs given = {0};
    OWNED_BUF struct buf text = {0};
    strs_split(&given, options, ",");
    buf_add(&text, "notmpcopyup");
    for (size_t i = 0; i < given.count; i++)
        if (!str_starts(given.items[i], "gid="))
            buf_addf(&text, ",%s", str_starts(given.items[i], "uid=") ? "U" : given.items[i]);
    return json_string(text.data);
}

bool podman_adapt(json_t *spec, struct err *err)
{
    json_t *host = json_at(spec, "HostConfig"), *tmpfs = json_at(host, "Tmpfs"), *options;
    const char *target;
    json_object_foreach (tmpfs, target, options) {
        if (strpbrk(target, SPLITS_A_BIND))
            return refuse_path(target, err);
        json_object_set_new(tmpfs, target, tmpfs_for_podman(json_string_value(options)));
    }
    return adapt_mounts(host, err);
}
