/* What an export and an import both need to know of an instance's volumes. */
#pragma once

#include "instance/sandbox.h"
#include "volumes/repack.h"

struct volume_set {
    struct strs volumes;      /* those that can move, whether or not they exist */
    struct strs with_secrets; /* those of them that hold logins */
    struct owner user;
    int lock;
    json_t *image;
};
#define VOLUME_SET_NONE ((struct volume_set){.lock = -1})
#define OWNED_VOLUME_SET CLEANUP(volume_set_free)
void volume_set_free(struct volume_set *set);

/* Names the instance, takes its lock, and settles an import that was interrupted. */
bool volume_set_open(struct sandbox *sandbox, struct volume_set *set, struct err *err);

/* For the porters. It is built if it must be. */
bool volume_set_ensure_image(const struct sandbox *sandbox, struct volume_set *set,
                             struct err *err);

/* The name of a running container that has one of the volumes, or NULL in *name. */
bool volume_set_find_container(const struct sandbox *sandbox, const struct strs *volumes,
                               char **name, struct err *err);

/* Of the workspace that a volume was made for, which need not be the caller's. */
bool volume_set_load_pin(json_t *volume, struct pin *pin, struct err *err);

json_t *volume_set_report(const char *volume, const struct repack *repack);
