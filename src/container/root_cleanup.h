/* What sudo made inside belongs to root on the host too. Only the engine can remove that. */
#pragma once

#include "instance/sandbox.h"

/* Has a container empty the folder at path, whose parent is open. It needs the instance's lock. */
bool root_cleanup_empty_folder(const struct sandbox *sandbox, int parent, const char *path,
                               struct err *err);
