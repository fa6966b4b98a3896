/* The folder that an editor opens in a workspace's sandbox. Dev container tools look for the
 * container that is labelled with that folder, and use it in place of making their own. */
#pragma once

#include "base/err.h"
#include "base/json.h"

#define EDITOR_FOLDER ".devcontainer"
#define EDITOR_FILE "devcontainer.json"
#define LABEL_EDITOR_FOLDER "devcontainer.local_folder"

/* One folder and one container to a workspace: the last to be named. */
bool editor_save(const char *workspace, const char *container, const char *folder, struct err *err);
void editor_delete(const char *workspace);

/* Adds nothing for any other container. */
void editor_add_labels(const char *workspace, const char *container, json_t *labels);
