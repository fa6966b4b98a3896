/* The mounts that the settings declare. */
#pragma once

#include "config/config.h"

enum mount_kind {
    MOUNT_BIND,
    MOUNT_VOLUME,
    MOUNT_TMPFS
};

/* What a bind shows in place of its source. */
enum mount_copy {
    COPY_NONE,
    COPY_EMPTY,    /* an empty file */
    COPY_FILTERED, /* the file without its secrets */
    COPY_HOOKS,    /* a hooks folder that is the sandbox's own */
    COPY_ENTRIES,  /* a folder of our own, with the source's entries bound into it one by one */
};

struct mount {
    enum mount_kind kind;
    const char *source; /* a host path or a volume's name; "" for a declared tmpfs */
    const char *target;
    bool read_only;
    const struct envfile_entry *declared; /* NULL for one that the tool adds */
    const char *protects;                 /* the name of the wall that it is a part of, or NULL */
    enum mount_copy copy_kind;
    const char *copy;       /* its host path; NULL with COPY_NONE */
    const char *repository; /* with COPY_HOOKS: the host's folder that has these hooks */
    bool is_entry;          /* of a folder with COPY_ENTRIES */
};

struct mounts {
    struct arena arena;
    struct mount *items;
    size_t count;
};
#define OWNED_MOUNTS CLEANUP(mounts_free)

/* Copies the text, and replaces a mount at the same target. Declared mounts come first. */
void mounts_put(struct mounts *mounts, struct mount mount);
struct mount *mounts_at(const struct mounts *mounts, const char *target);
/* The deepest mount that holds target, which decides what is seen there; or NULL. */
const struct mount *mounts_covering(const struct mounts *mounts, const char *target);
/* The declared mount that holds target most narrowly, or NULL. */
const struct mount *mounts_declared_above(const struct mounts *mounts, const char *target);
const char *mount_engine_source(const struct mount *mount); /* what the engine is to mount */
void mounts_free(struct mounts *mounts);
const char *mount_kind_name(enum mount_kind kind);

/* derived has the values that are worked out for this instance, as NAME=VALUE. */
bool mount_specs_read(const struct config *config, const struct strs *derived,
                      struct mounts *mounts, struct err *err);

/* Finds the mistakes that do not depend on the instance. */
bool mount_specs_check(const struct config *config, struct err *err);
