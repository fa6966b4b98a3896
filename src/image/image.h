/* The image. One serves every login: each has its own tag for it. */
#pragma once

#include "base/digest.h"
#include "instance/sandbox.h"

struct image_inputs {
    struct buf certificates;
    struct digest digest;   /* of everything that the image is built from, but for: */
    struct digest host_cas; /* what SSL_CERT_FILE adds to the certificates; empty if nothing */
};
#define OWNED_IMAGE_INPUTS CLEANUP(image_inputs_free)

bool image_inputs_make(const struct settings *settings, struct image_inputs *inputs,
                       struct err *err);
void image_inputs_free(struct image_inputs *inputs);
bool image_inputs_matches(const struct image_inputs *inputs, json_t *image);

enum image_policy {
    IMAGE_IF_NEEDED, /* reuse any image with the same inputs */
    IMAGE_REBUILD,
    IMAGE_REBUILD_FRESH, /* without the engine's cache */
};

/* Afterwards the instance's tag names an image of this recipe, which *image describes. */
bool image_ensure(const struct sandbox *sandbox, const struct image_inputs *inputs,
                  enum image_policy policy, json_t **image, struct err *err);

/* Removes an image of ours that has lost its last tag, unless a container still uses it. */
void image_remove_if_untagged(const struct engine *engine, const char *id);
