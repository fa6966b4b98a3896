#pragma once

#include "container/container.h"

/* Stops it first if it is up, so that autosave fires. Its gate goes too. */
bool sandbox_discard(const struct sandbox *sandbox, json_t *container,
                     struct save_result *save_result, struct err *err);
