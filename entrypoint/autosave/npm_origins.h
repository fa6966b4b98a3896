/* npm does not record where a global package came from, but its logs tell. */
#pragma once

#include "entrypoint/autosave/kind.h"

#define NPM_DEFAULT_REGISTRY "https://registry.npmjs.org"
#define NPM_REGISTRY "registry "

/* Of the packages that a global installation asked for. An origin is NPM_REGISTRY and an address,
 * a URL, or "file:" and a path that starts at the prefix's lib folder. */
void npm_origins_read(const struct autosave *autosave, struct items *origins);
