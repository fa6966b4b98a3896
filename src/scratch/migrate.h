/* Version 0.1.0 kept a scratch sandbox's work in its container. */
#pragma once

#include "scratch/instance.h"

/* Copies its files into volumes, under a container of the current image. The old container stays,
 * stopped, until the sandbox is destroyed. One that is cut short starts again. It does nothing if
 * there is no old container. */
bool migrate_scratch(struct sandbox *sandbox, struct scratch *scratch, struct err *err);

char *migrate_old_name(const struct sandbox *sandbox); /* of that container */
