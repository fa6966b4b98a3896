/* A repository's own devcontainer.json. It is untrusted: what it, its image's label and its
 * Features ask for is judged by an allowlist. docs/dev/environments.md has the result's keys. */
#pragma once

#include "image/image.h"

/* The file of folder, or of the nearest one above it in its repository. chosen is what the user
 * named instead, or "". With no file it fails with CODE_NOT_FOUND. */
char *devcontainer_find(const struct layout *layout, const char *folder, const char *chosen,
                        struct err *err);
/* Says once that the current folder has a file. */
void devcontainer_mention(const struct layout *layout);

/* Each of these reads the file that the sandbox names, and returns a new object or NULL. */

/* Only what the repository itself says, with no network: enough for the folders and `inputs`. */
json_t *devcontainer_read(struct sandbox *sandbox, struct err *err);
/* With its Features and its image's label. It builds nothing, and does without an engine. */
json_t *devcontainer_describe(struct sandbox *sandbox, struct err *err);
/* The same, with every image pulled or built. A policy that rebuilds also asks the registries
 * again.
 */
json_t *devcontainer_prepare(struct sandbox *sandbox, enum image_policy policy, struct err *err);

char *devcontainer_dropped_text(json_t *row); /* one line for a row of `dropped` */

/* The variables for commands: those of `before` go below what the user's shell sets, and those of
 * `after` above it. A bare name removes one. */
struct devcontainer_env {
    struct strs before, after;
};
void devcontainer_env_make(const struct sandbox *sandbox, const struct strs *of_container,
                           struct devcontainer_env *env);
void devcontainer_env_free(struct devcontainer_env *env);

/* Writes a tar with a service's `copies`: files of the repository, at their paths inside. A
 * copy with `since_us` takes only what changed from then on. */
bool devcontainer_pack_copies(struct sandbox *sandbox, json_t *copies, int file, struct err *err);
