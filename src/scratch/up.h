/* Making a scratch sandbox, and making it ready again after a stop. */
#pragma once

#include "sandbox/up.h"
#include "sandbox/warm.h"
#include "scratch/instance.h"

/* All that can be found wrong before anything is made. */
struct scratch_order {
    char *top; /* of the repository */
    struct buf luggage;
};
#define OWNED_ORDER CLEANUP(scratch_order_free)

/* It settles the sandbox's settings too. */
bool scratch_order(struct sandbox *sandbox, const char *repository, const struct strs *agents,
                   struct scratch_order *order, struct err *err);
void scratch_order_free(struct scratch_order *order);

/* run is the id of the one run that it is for, or NULL. A failure leaves nothing behind. */
bool scratch_create(struct sandbox *sandbox, const struct scratch_order *order, const char *run,
                    struct scratch *scratch, struct warm *warm, struct err *err);

/* What sandbox_up does for a scratch sandbox. */
bool scratch_up(struct sandbox *sandbox, struct warm *warm, struct err *err);

/* For a sandbox of either kind. */
bool scratch_or_sandbox_up(struct sandbox *sandbox, const struct up_options *options,
                           struct warm *warm, struct err *err);
