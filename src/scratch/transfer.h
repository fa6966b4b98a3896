/* The clone's way in, and the work's way out, over the control channel. */
#pragma once

#include "protocol/link.h"
#include "scratch/instance.h"
#include "scratch/work.h"

/* For a job: looks at the repository while the container starts. */
bool scratch_prepare(const struct layout *layout, const char *top, const struct scratch *scratch,
                     struct buf *fields, struct err *err);
/* fields are scratch_prepare's. It returns once the files are inside, while git is still at work.
 */
bool scratch_fill(const struct sandbox *sandbox, struct scratch *scratch, json_t *container,
                  struct buf *fields, const struct buf *luggage, struct link *link,
                  struct err *err);
/* Notes in the record what the sandbox starts from. */
bool scratch_await_clone(struct scratch *scratch, struct link *link, struct err *err);

/* The work as it is now. It starts a container that has stopped, and needs neither the gate nor
 * GitHub. Nothing inside changes. */
struct harvest {
    int lock;
    struct link link; /* still open, for SCRATCH_CLEAR */
    struct depot depot;
    struct work work;
};
#define HARVEST_NONE ((struct harvest){.lock = -1, .link = LINK_CLOSED, .depot = DEPOT_NONE})
#define OWNED_HARVEST CLEANUP(harvest_free)

bool scratch_collect(struct sandbox *sandbox, struct scratch *scratch, struct harvest *harvest,
                     struct err *err);
void harvest_free(struct harvest *harvest);

bool scratch_open_depot(const struct sandbox *sandbox, const struct scratch *scratch,
                        struct depot *depot, struct err *err);
