/* Libraries loaded at first use. Linking libcurl and libgit2 would cost every run several times
 * what a warm command takes in all, and a warm command needs neither.
 *
 * A module lists the functions that it uses in a macro, and gets a struct of pointers with the
 * types that the library's own header declares. */
#pragma once

#include "base/err.h"
#include "base/platform.h"

struct dynload_symbol {
    const char *name;
    void *slot;
};

#define DYNLOAD_MEMBER(name) __typeof__(name) *(name);

/* Looks for file in the folder where the build found it, then where the system does. */
bool dynload_load(const char *file, const char *folder, const struct dynload_symbol *symbols,
                  size_t count, struct err *err);
