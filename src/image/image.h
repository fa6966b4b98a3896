/* The image. One serves every login: each has its own tag for it. */
#pragma once

#include "base/digest.h"
#include "instance/sandbox.h"

struct recipe {
    struct buf certificates;
    struct digest inputs;   /* of everything that the image is built from, but for: */
    struct digest host_cas; /* what SSL_CERT_FILE adds to the certificates; empty if nothing */
};
#define OWNED_RECIPE CLEANUP(recipe_free)

bool recipe_make(const struct settings *settings, struct recipe *recipe, struct err *err);
void recipe_free(struct recipe *recipe);
bool recipe_matches(const struct recipe *recipe, json_t *image);

enum image_policy {
    IMAGE_IF_NEEDED, /* reuse any image with the same inputs */
    IMAGE_REBUILD,
    IMAGE_REBUILD_FRESH, /* without the engine's cache */
};

/* Afterwards the instance's tag names an image of this recipe, which *image describes. */
bool image_provide(const struct sandbox *sandbox, const struct recipe *recipe,
                   enum image_policy policy, json_t **image, struct err *err);

/* Removes an image of ours that has lost its last tag, unless a container still uses it. */
void image_drop_if_unnamed(const struct engine *engine, const char *id);
