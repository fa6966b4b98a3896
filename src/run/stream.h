/* The host's side of one run: input in, output out, cancellation, and the result. */
#pragma once

#include "instance/channel.h"
#include "protocol/conn.h"
#include "protocol/run.h"

enum {
    RUN_STREAM_TICK_MS = 5000
};

struct run_callbacks {
    /* Called once, before any input is read. */
    bool (*started)(void *context, const struct frame *frame, struct err *err);
    /* Output, notes and artifacts. A failure ends the run, which then never reads as a success. */
    bool (*output)(void *context, const struct frame *frame, struct err *err);
    void *context;
    /* Optional. Called every RUN_STREAM_TICK_MS while the command runs, and never for a short one.
     */
    void (*tick)(void *context);
    void *tick_context;
    const struct sandbox_address
        *address; /* optional: silence is then no fault while it is paused */
};

enum run_stream_status {
    RUN_STREAM_DONE,  /* result says how it ended */
    RUN_STREAM_STALE, /* nothing ran: the sandbox has to be set up again */
    RUN_STREAM_FAILED /* nothing ran, as far as we know; err says why */
};

/* The RUN frame must already be queued. */
enum run_stream_status run_stream(struct conn *conn, const struct run_request *request,
                                  const struct run_callbacks *callbacks, struct run_result *result,
                                  struct err *err);

/* Writes to a descriptor of the caller's, which may be slow. Once the run is cancelled or past
 * timeout_at (0 for never), a reader that has stopped is given up on, with the cause ETIMEDOUT. */
bool run_stream_write(int fd, const char *bytes, size_t length, int64_t timeout_at,
                      struct err *err);

/* When a run that starts now times out; 0 for never. */
int64_t run_stream_timeout_at(const struct run_request *request);

/* After a run that was cut short, our last words must not wait on a stderr that nobody reads. */
void run_stream_drop_stuck_stderr(const struct run_result *result);
