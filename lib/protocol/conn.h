/* One end of a control connection: frames over a non-blocking stream. */
#pragma once

#include "protocol/frame.h"

/* The engine wraps an exec's output in frames of its own, with the same head as ours. */
struct demux {
    struct buf head;
    size_t left;
    bool is_stderr;
    struct buf stderr_text; /* the start of what came on stderr, to explain a failure */
};

struct conn {
    int fd;
    size_t frame_max;
    bool multiplexed;
    bool ended; /* nothing more will come: the peer closed, or broke the framing */
    struct demux demux;
    char *in;
    size_t in_start, in_end, in_room;
    struct buf out;
};
#define CONN_CLOSED ((struct conn){.fd = -1})
#define OWNED_CONN CLEANUP(conn_close)

struct conn conn_from_fd(int fd, size_t frame_max, bool multiplexed); /* takes fd */
void conn_close(struct conn *conn);

/* For an event loop. A frame is valid until the next conn_fill. */
void conn_fill(struct conn *conn);
bool conn_next(struct conn *conn, struct frame *frame);
void conn_queue(struct conn *conn, enum frame_type type, const struct buf *payload /* or NULL */);
bool conn_flush(struct conn *conn); /* false if the peer is gone; some may stay queued */

/* These wait, until a deadline that may be 0 for never. */
bool conn_send(struct conn *conn, int64_t deadline, struct err *err);
bool conn_receive(struct conn *conn, struct frame *frame, int64_t deadline, struct err *err);

/* Strips the engine's framing in place, and returns how many bytes of stdout are left. */
size_t demux_strip(struct demux *demux, char *bytes, size_t length);
void demux_free(struct demux *demux);
