/* Bringing a sandbox up, of any kind, and taking it down. */
#pragma once

#include "identity/identity.h"
#include "image/image.h"
#include "ports/ports.h"
#include "sandbox/setup.h"

struct up_options {
    bool is_explicit; /* by `up` itself, and not on the way to a command */
    bool recreate;
    bool skips_setup; /* so it gets no credential, and takes no command until the next call */
    struct strs env;
    const char *ports; /* those of -p; may be NULL */
    void *context;     /* for the kind's own functions */
};

/* Returns when the sandbox is ready for a command, with the way to it. It can be repeated, and
 * raced, safely. */
bool sandbox_up(struct sandbox *sandbox, const struct up_options *options, struct conn_cache *cache,
                struct err *err);

/* One call of sandbox_up. */
struct up {
    struct sandbox *sandbox;
    const struct up_options *options;
    const struct sandbox_kind *kind;
    int lock;
    int ticket; /* of a scratch sandbox that had to wait its turn */
    struct image_inputs inputs;
    struct identity identity;
    struct mount_plan plan;
    struct strs volumes; /* beside the plan's: NAME=TARGET */
    struct container_info container;
    struct sandbox_spec spec;
    struct port_choice ports;
    const char *repository; /* of a scratch sandbox */
    const char *image;      /* optional: in place of ours, for a new scratch sandbox */
    json_t *pushed;         /* of a new pod */
    struct host_settings settings;
    struct strs changed;  /* the settings in which the container differs from the spec */
    struct strs outdated; /* likewise, of the environment that it keeps */
    bool has_image, is_new, started, is_filled; /* so far */
};

/* What differs between a workspace's sandbox, a scratch sandbox, and one that is being made. */
struct sandbox_kind {
    /* Connects, locks, and fills in the identity, the plan and the container. */
    bool (*open)(struct up *up, struct err *err);
    bool (*inspect)(struct up *up, struct err *err); /* the container again, before a retry */
    /* Optional. The first follows the start, and the second the set-up. */
    bool (*fill)(struct up *up, struct err *err);
    bool (*await_fill)(struct up *up, struct err *err);
};

/* The setting's rules, else a scratch sandbox's usual ones. */
void sandbox_block_rules(const struct sandbox *sandbox, struct strs *rules);

/* Stops it first if it is up, so that autosave fires. Its gate goes too. */
bool sandbox_discard(const struct sandbox *sandbox, const struct container_info *container,
                     struct save_result *save_result, struct err *err);
