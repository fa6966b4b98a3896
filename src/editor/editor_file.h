/* devcontainer.json. It describes no container of its own: a list of mounts would miss the walls of
 * each repository that is cloned later. It has the editor run `up`, and then use that container. */
#pragma once

#include "instance/instance.h"

struct editor_file {
    char *folder; /* the current one if the sandbox has it, else the workspace */
    char *path;
    json_t *content;
};
#define OWNED_EDITOR_FILE CLEANUP(editor_file_free)
void editor_file_free(struct editor_file *file);

/* In the launcher's own checkout it is the same on every machine. */
bool editor_file_plan(struct sandbox *sandbox, struct editor_file *file, struct err *err);

enum editor_file_state {
    EDITOR_FILE_MISSING,
    EDITOR_FILE_CURRENT,
    EDITOR_FILE_OUTDATED,
    EDITOR_FILE_FOREIGN, /* the user's own, or ours with their changes */
};
enum editor_file_state editor_file_compare(const struct sandbox *sandbox,
                                           const struct editor_file *file);

/* The user's "customizations" are kept. */
bool editor_file_write(const struct sandbox *sandbox, const struct editor_file *file,
                       struct err *err);

/* Brings the sandbox up as the container that an editor finds for folder, as it spells that. */
bool editor_start(struct sandbox *sandbox, const char *folder, struct err *err);
