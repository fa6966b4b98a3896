/* Gets a command to the sandbox: by the warm path if that holds, else by way of `up`. */
#pragma once

#include "run/stream.h"
#include "sandbox/up.h"

struct dispatch {
    struct sandbox *sandbox;
    const struct run_request *request;
    struct conn_cache cache; /* filled in, unless just_up says that it is */
    bool just_up;
    bool is_own; /* a check of ours, which the user's rules do not block */
};

/* False if the command did not start for a reason of ours; else result says how it ended. */
bool dispatch_run(struct dispatch *dispatch, const struct run_callbacks *callbacks,
                  struct run_result *result, struct err *err);

/* The guard, on the host: it spares a refused command the start of a container. */
bool dispatch_guard(const struct sandbox *sandbox, const struct strs *env, struct err *err);

/* Autosave now. */
struct save_result;
bool dispatch_save(struct sandbox *sandbox, struct save_result *saved, bool *wrote,
                   struct err *err);
