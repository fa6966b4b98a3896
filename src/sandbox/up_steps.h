/* The steps of `up` that bring the container into being. up.c takes them in order. */
#pragma once

#include "container/spec.h"
#include "identity/identity.h"
#include "image/image.h"
#include "sandbox/up.h"

struct up_state {
    struct sandbox *sandbox;
    const struct up_options *options;
    int pin_lock, instance_lock;
    struct image_inputs inputs;
    struct identity identity;
    struct mount_plan plan;
    struct container_spec spec;
    struct state_key channel;
    json_t *container, *image;
    char image_id[96];
    bool started;
    bool has_drifted; /* from the settings */
};

void up_state_free(struct up_state *self);

/* Builds the image, if it has to. */
bool up_build_spec(struct up_state *self, struct err *err);
/* Keeps or discards the container. A stopped one stays if it can: it holds what apt installed. */
bool up_keep_or_discard(struct up_state *self, struct err *err);
bool up_discard(struct up_state *self, struct err *err);

/* Makes the container if there is none. The gate starts meanwhile. */
bool up_start(struct up_state *self, struct err *err);
/* For a container that is up, whose gate may not be. */
bool up_resume(struct up_state *self, struct err *err);
/* Nothing is left running half set up. */
void up_undo_start(const struct up_state *self, bool is_new);
