/* A helper container is short-lived, and has some volumes and nothing else: no network, no folder
 * of the host's, no log. It runs image/root/usr/local/lib/sandbox/porter. */
#pragma once

#include "instance/instance.h"
#include "protocol/paths.h"

/* In place of LABEL_LOGIN, so that no such container is taken for a sandbox. */
#define LABEL_TRANSFER "sandbox.transfer"
#define LABEL_TRANSFER_STEP "sandbox.transfer.step"

#define HELPER_DISK_FULL "disk full: " /* starts its error message */

struct helper_container {
    const struct engine *engine;
    char *name;
    int fd;
    struct demux demux;
    char *chunk;
    char last[sizeof HELPER_DONE]; /* the end of what it has printed */
};
#define HELPER_NONE ((struct helper_container){.fd = -1})
#define OWNED_HELPER CLEANUP(helper_remove)
void helper_remove(struct helper_container *helper);

struct helper_job {
    const char *verb, *image;
    const struct strs *volumes;
    const char *option;       /* optional */
    const char *script;       /* optional: in place of the usual one */
    const char *processes_of; /* optional: a container whose processes it may look at */
};
bool helper_start(const struct sandbox *sandbox, const struct helper_job *job,
                  struct helper_container *helper, struct err *err);
/* The same, for any other container that works in steps and has stdin. */
bool helper_run(const struct engine *engine, const struct container_spec *spec,
                struct helper_container *helper, struct err *err);

struct byte_source helper_output(struct helper_container *helper);
struct byte_sink helper_input(struct helper_container *helper); /* an empty piece ends it */

/* Waits until it has succeeded. output is optional, and gets what it prints until then. */
bool helper_wait(struct helper_container *helper, struct buf *output, struct err *err);
/* The same, for one that does its work again at each line of input. */
bool helper_repeat(struct helper_container *helper, struct buf *output, struct err *err);

/* The spec of a helper that has no work yet. */
struct container_spec helper_spec(const struct sandbox *sandbox, const char *name,
                                  const char *image, const char *step);

/* What sudo made inside belongs to root on the host too. Only the engine can remove that. */

/* Has a container empty the folder at path, whose parent is open. It needs the instance's lock. */
bool root_cleanup_empty_folder(const struct sandbox *sandbox, int parent, const char *path,
                               struct err *err);
