/* What the sandbox holds in place of a credential. */
#pragma once

#include <stdbool.h>

/* It is the same for one seed and name, so a renewed credential changes nothing inside. Of the real
 * value it has only a well-known prefix, by which a CLI may tell one kind of login from another. */
char *placeholder_for(const char *seed, const char *name, const char *real);
bool placeholder_matches(const char *text);
