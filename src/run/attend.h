/* The host's side of one run: input in, output out, cancellation, and the result. */
#pragma once

#include "instance/channel.h"
#include "protocol/link.h"
#include "protocol/run.h"

enum {
    ATTEND_TICK_MS = 5000
};

struct attendant {
    /* Called once, before any input is read. */
    bool (*started)(void *context, const struct frame *frame, struct err *err);
    /* Output, notes and artifacts. A failure ends the run, which then never reads as a success. */
    bool (*output)(void *context, const struct frame *frame, struct err *err);
    void *context;
    /* Optional. Called every ATTEND_TICK_MS while the command runs, and never for a short one. */
    void (*tick)(void *context);
    void *tick_context;
    const struct route *route; /* optional: silence is then no fault while it is paused */
};

enum attended {
    ATTENDED,     /* result says how it ended */
    ATTEND_STALE, /* nothing ran: the sandbox has to be set up again */
    ATTEND_FAILED /* nothing ran, as far as we know; err says why */
};

/* The RUN frame must already be queued. */
enum attended attend(struct link *link, const struct run_request *request,
                     const struct attendant *attendant, struct run_result *result, struct err *err);

/* Writes to a descriptor of the caller's, which may be slow. Once the run is cancelled or past
 * timeout_at (0 for never), a reader that has stopped is given up on, with the cause ETIMEDOUT. */
bool attend_write(int fd, const char *bytes, size_t length, int64_t timeout_at, struct err *err);

/* When a run that starts now times out; 0 for never. */
int64_t attend_timeout_at(const struct run_request *request);

/* After a run that was cut short, our last words must not wait on a stderr that nobody reads. */
void attend_drop_stuck_stderr(const struct run_result *result);
