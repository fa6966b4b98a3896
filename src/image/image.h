/* The images: the sandbox's, the gate's, and the builder's, from which both take our programs. One
 * of each serves every login, which has its own tag for it. */
#pragma once

#include "instance/instance.h"

struct image_inputs {
    struct buf certificates;
    struct digest programs; /* of what the builder's and the gate's images are built from */
    struct digest digest;   /* of everything that the sandbox's image is built from, but for: */
    struct digest host_cas; /* what SSL_CERT_FILE adds to the certificates; empty if nothing */
};
#define OWNED_IMAGE_INPUTS CLEANUP(image_inputs_free)

bool image_inputs_make(const struct config *config, struct image_inputs *inputs, struct err *err);
void image_inputs_free(struct image_inputs *inputs);
/* labels are an image's, or those of a container that was made from it. */
bool image_inputs_matches(const struct image_inputs *inputs, const struct strs *labels);
bool image_inputs_matches_gate(const struct image_inputs *inputs, const struct strs *labels);

enum image_policy {
    IMAGE_IF_NEEDED, /* reuse any image with the same inputs */
    IMAGE_REBUILD,
    IMAGE_REBUILD_FRESH, /* without the engine's cache */
};

/* Afterwards the instance's tag names an image of these inputs, which *image describes. */
bool image_ensure(const struct sandbox *sandbox, const struct image_inputs *inputs,
                  enum image_policy policy, struct object_info *image, struct err *err);

/* Likewise for the gate's. No policy builds the builder again. */
bool image_ensure_gate(const struct sandbox *sandbox, enum image_policy policy,
                       struct object_info *image, struct err *err);

/* The tag that a build gives its image, and the digests that it labels it with. */
struct image_target {
    const char *name; /* LOGIN/NAME:TAG */
    struct digest inputs, host_cas;
};

/* Makes a sandbox's image of any Debian, Ubuntu or Alpine image. Nothing is compiled in it. */
bool image_add_helpers(const struct sandbox *sandbox, const struct image_inputs *inputs,
                       const char *base_id, const struct image_target *target, struct err *err);

/* Images of a repository's own. Their tags are LOGIN/DEVCONTAINER_IMAGE:TAG. */

#define DEVCONTAINER_IMAGE "sandbox-devcontainer"

/* As image_ensure. The builder has to give its image the target's tag and labels. */
typedef bool image_builder(const struct image_target *target, void *context, struct err *err);
bool image_ensure_by(const struct sandbox *sandbox, const struct image_target *target,
                     enum image_policy policy, image_builder *builder, void *context,
                     struct object_info *image, struct err *err);
void image_target_apply(const struct image_target *target, struct image_build *request);

struct image_adaptation {
    const struct image_inputs *inputs;
    const struct image_config *base;
    const char *user; /* the image's account, whose files go to: */
    unsigned uid;
};
/* For a builder: adds the helpers to an image that is not trusted. The result has no tag yet. */
bool image_adapt(const struct sandbox *sandbox, const struct image_adaptation *adaptation,
                 const struct image_target *target, struct buf *id, struct err *err);
/* Adds an empty one for each label of the image that would make it pass for something else. */
void image_blank_labels(const struct strs *of_image, struct strs *labels);
/* Makes an object's `entrypoint` and `command`, or else the image's, into one `command`. */
void image_resolve_command(json_t *wanted, const struct image_config *image);

enum path_test {
    PATHS_THAT_EXIST,
    PATHS_THROUGH_LINKS,
};
bool image_find_paths(const struct sandbox *sandbox, const char *image_id, const struct strs *paths,
                      enum path_test test, struct strs *found, struct err *err);

/* Runs `docker pull` or `docker push`, with the user's logins. docker is the program's path. */
bool docker_cli_transfer(const struct sandbox *sandbox, const char *docker, const char *verb,
                         const char *name, struct err *err);
/* If the engine lacks it. Only for an image that the user's settings name: a repository must not
 * choose where a login goes. What this leaves missing, the build pulls without a login. */
void docker_cli_pull_base(const struct sandbox *sandbox, const char *name);

/* For a pod. The id is of the sandbox's image or of a snapshot, and on_docker is
 * sandbox_on_docker's. */

bool image_build_for_pod(const struct sandbox *on_docker, const char *id, const char *gate_id,
                         const char *tag, struct err *err);
/* Pushes that and the gate's to SANDBOX_REGISTRY, each only once. Returns {sandbox, gate,
 * architecture}; the first two are names with a digest. */
json_t *image_push(const struct sandbox *on_docker, const char *id, struct err *err);
void image_forget_pushed(const struct sandbox *sandbox, const char *id); /* so it is pushed again */
json_t *image_network_of_pushed(const char *id, struct err *err); /* as image_network_load's */

/* Removes an image of ours that has lost its last tag, unless a container still uses it. */
void image_remove_if_untagged(const struct engine *engine, const char *id);

/* For an image with a sandbox's files on top of ours, so that it is never taken for ours. */
#define LABEL_BASE_IMAGE "sandbox.base-image"
void image_add_derived_labels(const char *base_id, struct strs *labels);

/* The package hosts and the CAs of a sandbox's image, which the gate is sent with its rules. */
#define IMAGE_PACKAGE_HOSTS "package_hosts"
#define IMAGE_CERTIFICATES "certificates"

/* An object with those two texts, or NULL. The gate trusts them, so they come from an image that
 * the host's own settings made: never from the sandbox or a snapshot, where root can change both.
 */
json_t *image_network_load(const struct sandbox *sandbox, const struct container_info *container,
                           struct err *err);
/* Removes the login's cached copy, and the reader container that a killed command may have left. */
bool image_network_delete(const struct sandbox *sandbox, struct err *err);
