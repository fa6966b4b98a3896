/* What an export and an import both need to know of an instance's volumes. */
#pragma once

#include "instance/sandbox.h"
#include "volumes/repack.h"

struct house {
    struct strs volumes;      /* those that can move, whether or not they exist */
    struct strs with_secrets; /* those of them that hold logins */
    struct owner user;
    int lock;
    json_t *image;
};
#define HOUSE_NONE ((struct house){.lock = -1})
#define OWNED_HOUSE CLEANUP(house_free)
void house_free(struct house *house);

/* Names the instance, takes its lock, and settles an import that was interrupted. */
bool house_enter(struct sandbox *sandbox, struct house *house, struct err *err);

/* For the porters. It is built if it must be. */
bool house_provide_image(const struct sandbox *sandbox, struct house *house, struct err *err);

/* The name of a running container that has one of the volumes, or NULL in *name. */
bool house_find_user(const struct sandbox *sandbox, const struct strs *volumes, char **name,
                     struct err *err);

/* Of the workspace that a volume was made for, which need not be the caller's. */
bool house_load_pin(json_t *volume, struct pin *pin, struct err *err);

json_t *house_report(const char *volume, const struct repack *repack);
