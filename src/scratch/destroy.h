/* Listing scratch sandboxes, and removing them. */
#pragma once

#include "protocol/conn.h"
#include "scratch/instance.h"

/* [{id, state, created, repository, login, workspace, container, run}], oldest first: those with a
 * record, and those of this instance that only the engine knows. It needs sandbox_connect. */
json_t *scratch_list(const struct sandbox *sandbox, struct err *err);

/* For one whose record cannot be read: connects, and names the sandbox by the engine's labels. It
 * stays unnamed if the engine has nothing of it. */
bool scratch_open_by_labels(const char *id, struct sandbox *sandbox, struct err *err);

/* Whether the engine has a volume or a container that may hold its work. */
bool scratch_has_files(const struct sandbox *sandbox, bool *has_files, struct err *err);

/* Without force, it refuses one that is in use or holds work that is not merged. */
bool scratch_destroy(const char *id, bool force, struct err *err);

/* Removes it whatever it holds, and even if we have been cancelled. link is a harvest's, or NULL.
 */
bool scratch_remove(const struct sandbox *sandbox, struct scratch *scratch, struct conn *conn,
                    struct err *err);
