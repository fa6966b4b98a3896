/* The process that sees one headless run through and writes its record. It outlives a caller that
 * is killed, so that whoever waits for exit_code gets one. */
#pragma once

#include "instance/sandbox.h"
#include "protocol/run.h"

struct scratch_request;
struct headless_options {
    bool tee;                              /* copy the output to stderr */
    bool detach;                           /* go on without the caller */
    const struct scratch_request *scratch; /* optional: a sandbox for this run alone */
};

/* It tells the caller, on `caller`, the run's id and a newline once the folder exists, and if
 * detached, one more newline once the command has started. Returns the run's exit status. */
int recorder_run(struct sandbox *sandbox, const struct run_request *request,
                 const struct headless_options *options, int caller);
