/* The host's side of SCRATCH_FILL. */
#pragma once

#include "config/layout.h"
#include "protocol/conn.h"

/* git may be silent for long on a large repository. */
enum {
    SCRATCH_SILENCE_MS = 10 * 60 * 1000
};

struct fill_sender {
    const struct layout *layout;
    const char *top;
    int store;
    struct frame start; /* fill_prepare's fields */
    const struct buf *seed_files;
    struct conn *conn; /* with the request queued */
};

void fill_add_request(const struct frame *start, struct buf *request);
/* Returns once the files are inside. It notes what stays behind. */
bool fill_send_files(const struct fill_sender *sending, struct err *err);
/* Waits for a DONE, until we are cancelled. */
bool fill_await_done(struct conn *conn, struct frame *done, struct err *err);
bool frame_is_done(const struct frame *reply, struct err *err);

void fill_print_note(const struct strs *paths, const char *what);
#define NOTE_HIDDEN "hidden by SANDBOX_HIDE, so not copied"
