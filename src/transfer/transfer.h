/* Files and commits into and out of a scratch sandbox that exists. They travel on the streams of an
 * ordinary command, so the walls, waking and cancellation are those of any other. */
#pragma once

#include "run/run.h"

struct script {
    const char *text;         /* for sh, in the clone */
    const char *const *words; /* its $1 and on */
    int input, output;        /* optional: regular files. The first is read from its start */
    int64_t output_max;
    int status; /* filled in */
};
/* A status other than 0 is a failure, with what the script said on stderr. */
bool transfer_run(struct dispatch *dispatch, struct script *script, struct err *err);
int transfer_spool(struct err *err); /* a file for a script's input or output */

/* A path inside may be relative to the clone, or start with ~/. */
char *transfer_path_inside(const char *path);

/* A link that a container could have made may not lead to what no container can see. links and real
 * are path_resolve's. */
bool transfer_check_links(const struct layout *layout, const struct strs *links, const char *real,
                          struct err *err);

struct copy {
    const char *source, *target;
    const struct strs *executed;         /* coming out: staging_list_executed's */
    bool (*trusts)(const void *context); /* coming out: asked if the host would execute a file */
    const void *context;

    /* Filled in. */
    char *written; /* the path that the source has become */
    int64_t files, bytes;
};

bool transfer_copy_in(struct dispatch *dispatch, const char *repository, struct copy *copy,
                      struct err *err);
bool transfer_copy_out(struct dispatch *dispatch, struct copy *copy, struct err *err);

/* --include. The first turns the paths, which start at folder, into ones from the repository's top.
 * The second is a scratch_request's `finish`, with those as its context. */
bool transfer_find_includes(const struct layout *layout, const char *top, const char *folder,
                            struct strs *paths, struct err *err);
bool transfer_includes(struct sandbox *sandbox, const struct scratch *scratch,
                       const struct conn_cache *cache, void *paths, struct err *err);

#define SYNC_BRANCH "host"
/* Sets that branch inside to the host's HEAD, whose id is returned. */
char *transfer_sync(struct dispatch *dispatch, const struct scratch *scratch, struct err *err);
