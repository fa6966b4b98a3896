/* What git would say of a repository, without opening it as one: libgit2 refuses those that have
 * an extension that it does not know, such as reftable. */
#pragma once

#include "base/err.h"
#include "base/strs.h"
#include "git/index.h"

/* Whether the file's very content is tracked, under any name, and so is in the history too. */
bool repo_has_content(const struct repo_index *tracked, const char *path);

/* What core.hooksPath may be for a repository. */
struct hooks_paths {
    char *certain;           /* the last value that applies on no condition; may be NULL */
    struct strs conditional; /* later ones, from files that an includeIf names */
    char *unreadable;        /* a file that git would read and we could not; may be NULL */
};
#define OWNED_HOOKS_PATHS CLEANUP(hooks_paths_free)
void hooks_paths_free(struct hooks_paths *paths);

/* The values of the system's and the user's configuration. Both calls fail only without libgit2. */
bool hooks_paths_of_user(struct hooks_paths *paths, struct err *err);
/* Those, and then the repository's own. Each comes out as an absolute path. */
bool hooks_paths_of_repo(const char *repository, const struct hooks_paths *of_user,
                         struct hooks_paths *paths, struct err *err);
