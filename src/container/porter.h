/* A porter is a short-lived container that has some volumes and nothing else: no network, no folder
 * of the host's, no log. It runs image/root/usr/local/lib/sandbox/porter. */
#pragma once

#include "base/flow.h"
#include "instance/sandbox.h"
#include "protocol/link.h"

/* In place of LABEL_LOGIN, so that no such container is taken for a sandbox. */
#define LABEL_TRANSFER "sandbox.transfer"
#define LABEL_TRANSFER_STEP "sandbox.transfer.step"

#define PORTER_DONE "\n.done\n"
#define PORTER_DISK_FULL "disk full: " /* starts its complaint */

struct porter {
    const struct engine *engine;
    char *name;
    int fd;
    struct wrapping wrapping;
    char *piece;
    char last[sizeof PORTER_DONE]; /* the end of what it has printed */
};
#define PORTER_NONE ((struct porter){.fd = -1})
#define OWNED_PORTER CLEANUP(porter_dismiss)
void porter_dismiss(struct porter *porter);

struct errand {
    const char *verb, *image;
    const struct strs *volumes;
    const char *option;       /* optional */
    const char *script;       /* optional: in place of the porter's own */
    const char *processes_of; /* optional: a container whose processes it may look at */
};
bool porter_send(const struct sandbox *sandbox, const struct errand *errand, struct porter *porter,
                 struct err *err);

struct inflow porter_output(struct porter *porter);
struct outflow porter_input(struct porter *porter); /* an empty piece ends it */

/* Waits until it has succeeded. said is optional, and gets what it prints until then. */
bool porter_await(struct porter *porter, struct buf *said, struct err *err);
/* The same, for one that does its work again at each line of input. */
bool porter_ask_again(struct porter *porter, struct buf *said, struct err *err);

/* The description of a container of this kind that is not yet given any work. */
json_t *porter_spec(const struct sandbox *sandbox, const char *image, const char *step);
