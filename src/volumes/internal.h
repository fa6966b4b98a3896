/* Shared by the files of this folder. */
#pragma once

#include "instance/instance.h"

/* Reads a volume's untrusted tar, and writes one that is safe to unpack: a single tree in
 * depth-first order, so that no entry lies beyond a link. */

/* Where an import waits inside a volume; image/root/usr/local/lib/sandbox/porter agrees. */
#define STAGING_NAME ".sandbox-import"

struct owner {
    int64_t uid, gid;
};

struct repack {
    struct byte_source in; /* is read up to the tar's end, and no further */
    struct byte_sink out;
    struct owner from, to; /* what was the one's becomes the other's; all else keeps its ids */
    const char *volume;    /* for the progress line; optional */

    int64_t entries, bytes; /* filled in */
    int64_t devices;        /* left out: no sandbox could open them */
    bool in_ended;
};

bool repack_run(struct repack *repack, struct err *err);

/* Which volumes an archive holds, and whose they were. */

struct manifest {
    char login[LOGIN_MAX + 1];
    int64_t account_id; /* 0 if there was none */
    struct owner user;  /* the sandbox's, as the volumes know it */
    struct strs volumes;
};
#define OWNED_MANIFEST CLEANUP(manifest_free)
void manifest_free(struct manifest *manifest);

void manifest_write(const struct manifest *manifest, struct buf *out);
bool manifest_read(const char *bytes, size_t length, struct manifest *manifest, struct err *err);

/* What one of its volumes is called for another login. */
char *manifest_rename(const struct manifest *manifest, const char *volume, const char *login);

/* An instance's volumes. */

struct volume_set {
    struct strs volumes;      /* those that can move, whether or not they exist */
    struct strs with_secrets; /* those of them that hold logins */
    struct owner user;
    int lock;
    struct object_info image;
};
#define VOLUME_SET_NONE ((struct volume_set){.lock = -1})
#define OWNED_VOLUME_SET CLEANUP(volume_set_free)
void volume_set_free(struct volume_set *set);

/* Names the instance, takes its lock, and recovers from an interrupted import. */
bool volume_set_open(struct sandbox *sandbox, struct volume_set *set, struct err *err);

/* The image that the helper containers run. It is built if it is missing. */
bool volume_set_ensure_image(const struct sandbox *sandbox, struct volume_set *set,
                             struct err *err);

/* The name of a running container that has one of the volumes, or NULL in *name. */
bool volume_set_find_container(const struct sandbox *sandbox, const struct strs *volumes,
                               char **name, struct err *err);

/* The pin of the workspace that a volume was made for, which need not be the caller's. */
bool volume_set_load_pin(const struct object_info *volume, struct pin *pin, struct err *err);

json_t *volume_set_report(const char *volume, const struct repack *repack);
