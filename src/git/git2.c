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
#if GIT2_VERSION >= 10403 || (GIT2_VERSION >= 10301 && GIT2_VERSION < 10400)
        git2.git_libgit2_opts(GIT_OPT_SET_OWNER_VALIDATION, 0); /* we run nothing that they name */
#endif
    }
    return loaded;
}

const char *git2_error(void)
{
    const git_error *error = git2.git_error_last();
    return error ? error->message : "libgit2 failed";
}

int git2_apply_filters(git_buf *out, git_filter_list *filters, const struct buf *content)
{
#if GIT2_VERSION < 10200
    git_buf borrowed = {.ptr = (char *)buf_str(content), .size = content->len};
    return git2.git_filter_list_apply_to_data(out, filters, &borrowed);
#else
    return git2.git_filter_list_apply_to_buffer(out, filters, buf_str(content), content->len);
#endif
}

void git2_free_ids(git_oidarray *ids)
{
#if GIT2_VERSION < 10200
    git2.git_oidarray_free(ids);
#else
    git2.git_oidarray_dispose(ids);
#endif
}

/* The Makefile sets GIT2_BACKENDS_TAKE_OPTIONS from the header: no version's number tells. */

int git2_loose_backend(git_odb_backend **out, const char *folder)
{
#ifdef GIT2_BACKENDS_TAKE_OPTIONS
    return git2.git_odb_backend_loose(out, folder, NULL);
#else
    return git2.git_odb_backend_loose(out, folder, -1, false, 0, 0);
#endif
}

int git2_pack_backend(git_odb_backend **out, const char *folder)
{
#ifdef GIT2_BACKENDS_TAKE_OPTIONS
    return git2.git_odb_backend_pack(out, folder, NULL);
#else
    return git2.git_odb_backend_pack(out, folder);
#endif
}

bool git2_open_config(git_config **config, const char *path, int timeout_s, bool *timed_out)
{
    int former_period = alarm_every(timeout_s), ticks = alarm_count();
    bool opened = git2.git_config_open_ondisk(config, path) == 0;
    *timed_out = alarm_count() != ticks;
    alarm_every(former_period);
    return opened;
}
