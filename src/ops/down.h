/* `down` and `nuke`. Neither asks GitHub. */
#pragma once

#include "container/container.h"

/* *was is "up", "stopped" or "down". */
bool sandbox_down(struct sandbox *sandbox, const char **was, struct save_result *save_result,
                  struct err *err);

#define KIND_SCRATCH "scratch sandbox"

/* A list of {kind, name}: KIND_SCRATCH, container, volume, image, home, inbox, pin. */
bool nuke_plan(struct sandbox *sandbox, bool all, json_t **to_remove, struct err *err);

/* Goes on past what it cannot remove, and returns false if there was any. A scratch sandbox's item
 * gains unmerged_work: the files in which that was saved. */
bool nuke_apply(struct sandbox *sandbox, bool all, json_t *to_remove, json_t *removed,
                struct err *err);
