/* The host's side of SCRATCH_FILL. */
#pragma once

#include "config/layout.h"
#include "protocol/link.h"

/* git may be silent for long on a large repository. */
enum {
    SCRATCH_SILENCE_MS = 10 * 60 * 1000
};

struct sending {
    const struct layout *layout;
    const char *top;
    int store;
    struct frame start; /* start_prepare's fields */
    const struct buf *luggage;
    struct link *link; /* with the request queued */
};

void send_add_request(const struct frame *start, struct buf *request);
/* Returns once the files are inside. It notes what stays behind. */
bool send_files(const struct sending *sending, struct err *err);
/* Waits for a DONE, until we are cancelled. */
bool send_await_done(struct link *link, struct frame *done, struct err *err);
bool frame_is_done(const struct frame *reply, struct err *err);

void send_note(const struct strs *paths, const char *what);
#define NOTE_HIDDEN "hidden by SANDBOX_HIDE, so not copied"
