#include "git/git2.h"

#define SYMBOL(name) {#name, &git2.name},

struct git2 git2;

bool git2_load(struct err *err)
{
    static const struct dynload_symbol symbols[] = {GIT2_FUNCTIONS(SYMBOL)};
    static bool loaded;
    if (!loaded && dynload_load(PLATFORM_LIBRARY("libgit2", LIBGIT2_SOVERSION), GIT2_LIBDIR,
                                symbols, COUNT(symbols), err)) {
        loaded = git2.git_libgit2_init() > 0 || err_set(err, "libgit2 did not start");
        git2.git_libgit2_opts(GIT_OPT_SET_OWNER_VALIDATION, 0); /* we run nothing that they name */
    }
    return loaded;
}

const char *git2_error(void)
{
    const git_error *error = git2.git_error_last();
    return error ? error->message : "libgit2 failed";
}
