/* devcontainer.json. It describes no container of its own: a list of mounts would miss the walls of
 * each repository that is cloned later. It has the editor run `up`, and then use that container. */
#pragma once

#include "instance/instance.h"

struct devcontainer {
    char *folder; /* the current one if the sandbox has it, else the workspace */
    char *path;
    json_t *content;
};
#define OWNED_DEVCONTAINER CLEANUP(devcontainer_free)
void devcontainer_free(struct devcontainer *file);

/* In the launcher's own checkout it is the same on every machine. */
bool devcontainer_plan(struct sandbox *sandbox, struct devcontainer *file, struct err *err);

enum devcontainer_state {
    DEVCONTAINER_MISSING,
    DEVCONTAINER_CURRENT,
    DEVCONTAINER_OUTDATED,
    DEVCONTAINER_FOREIGN, /* the user's own, or ours with their changes */
};
enum devcontainer_state devcontainer_compare(const struct sandbox *sandbox,
                                             const struct devcontainer *file);

/* The user's "customizations" are kept. */
bool devcontainer_write(const struct sandbox *sandbox, const struct devcontainer *file,
                        struct err *err);

/* Brings the sandbox up as the container that an editor finds for folder, as it spells that. */
bool devcontainer_start(struct sandbox *sandbox, const char *folder, struct err *err);
