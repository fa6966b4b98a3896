/* One end of a control connection: frames over a non-blocking stream. */
#pragma once

#include "protocol/frame.h"

/* The engine wraps an exec's output in frames of its own, with the same head as ours. */
struct wrapping {
    struct buf head;
    size_t left;
    bool is_stderr;
    struct buf stderr_text; /* the start of what came on stderr, to explain a failure */
};

struct link {
    int fd;
    size_t frame_max;
    bool wrapped;
    bool ended; /* nothing more will come: the peer closed, or broke the framing */
    struct wrapping wrapping;
    char *in;
    size_t in_start, in_end, in_room;
    struct buf out;
};
#define LINK_CLOSED ((struct link){.fd = -1})
#define OWNED_LINK CLEANUP(link_close)

struct link link_from(int fd, size_t frame_max, bool wrapped); /* takes fd */
void link_close(struct link *link);

/* For an event loop. A frame is valid until the next link_fill. */
void link_fill(struct link *link);
bool link_next(struct link *link, struct frame *frame);
void link_queue(struct link *link, enum frame_type type, const struct buf *payload /* or NULL */);
bool link_flush(struct link *link); /* false if the peer is gone; some may stay queued */

/* These wait, until a deadline that may be 0 for never. */
bool link_send(struct link *link, int64_t deadline, struct err *err);
bool link_receive(struct link *link, struct frame *frame, int64_t deadline, struct err *err);

/* Strips the engine's framing in place, and returns how many bytes of stdout are left. */
size_t wrapping_strip(struct wrapping *wrapping, char *bytes, size_t length);
void wrapping_free(struct wrapping *wrapping);
