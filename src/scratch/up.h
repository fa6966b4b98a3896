/* Making a scratch sandbox, and making it ready again after a stop. */
#pragma once

#include "sandbox/conn_cache.h"
#include "sandbox/up.h"
#include "scratch/instance.h"

/* All that can be found wrong before anything is made. */
struct scratch_request {
    char *top; /* of the repository */
    struct buf seed_files;
};
#define OWNED_SCRATCH_REQUEST CLEANUP(scratch_request_free)

/* It settles the sandbox's settings too. */
bool scratch_request_prepare(struct sandbox *sandbox, const char *repository,
                             const struct strs *agents, struct scratch_request *request,
                             struct err *err);
void scratch_request_free(struct scratch_request *request);

/* run is the id of the one run that it is for, or NULL. A failure leaves nothing behind. */
bool scratch_create(struct sandbox *sandbox, const struct scratch_request *request, const char *run,
                    struct scratch *scratch, struct conn_cache *cache, struct err *err);

/* What sandbox_up does for a scratch sandbox. */
bool scratch_up(struct sandbox *sandbox, struct conn_cache *cache, struct err *err);

/* For a sandbox of either kind. */
bool scratch_or_sandbox_up(struct sandbox *sandbox, const struct up_options *options,
                           struct conn_cache *cache, struct err *err);
