/* The steps of `up` that bring the container into being. up.c takes them in order. */
#pragma once

#include "container/blueprint.h"
#include "identity/identity.h"
#include "image/image.h"
#include "sandbox/up.h"

struct ascent {
    struct sandbox *sandbox;
    const struct up_options *options;
    int pin_lock, instance_lock;
    struct recipe recipe;
    struct identity identity;
    struct mount_plan plan;
    struct blueprint blueprint;
    struct state_key channel;
    json_t *container, *image;
    char image_id[96];
    bool started;
    bool has_drifted; /* from the settings */
};

void ascent_free(struct ascent *self);

/* Builds the image, if it has to. */
bool ascent_draw_blueprint(struct ascent *self, struct err *err);
/* Keeps or discards the container. A stopped one stays if it can: it holds what apt installed. */
bool ascent_settle_existing(struct ascent *self, struct err *err);
bool ascent_discard(struct ascent *self, struct err *err);

/* Makes the container if there is none. The gate starts meanwhile. */
bool ascent_start(struct ascent *self, struct err *err);
/* For a container that is up, whose gate may not be. */
bool ascent_resume(struct ascent *self, struct err *err);
/* Nothing is left running half set up. */
void ascent_undo_start(const struct ascent *self, bool is_new);
