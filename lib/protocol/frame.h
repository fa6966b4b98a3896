/* The control channel's frames. docs/protocol.md describes the conversation. */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "base/strs.h"

#include <stdint.h>

enum {
    PROTOCOL_VERSION = 1,
    FRAME_HEAD = 8,
    FRAME_DATA_MAX = 256 << 10,  /* any frame from the container */
    FRAME_REQUEST_MAX = 4 << 20, /* any frame from the host; above any system's limit on argv */
    STDIN_WINDOW = 256 << 10,    /* input that the host may send before it is given credit */
};

enum frame_type {
    /* From the host. */
    FRAME_SETUP = 1,
    FRAME_CREDENTIAL = 2,
    FRAME_COMMIT = 3,
    FRAME_SAVE = 4,
    FRAME_RUN = 5,
    FRAME_STDIN = 6,
    FRAME_RESIZE = 7,
    FRAME_CANCEL = 8,
    FRAME_RENEW = 9,
    FRAME_PING = 10,
    FRAME_PROBE = 20,
    /* From the host, to the gate. */
    FRAME_GATE_RULES = 30,
    FRAME_GATE_SECRET = 31,
    FRAME_GATE_LOG = 32,
    FRAME_GATE_PROBE = 33,
    /* From the host, to a scratch sandbox. */
    FRAME_SCRATCH_FILL = 40,
    FRAME_SCRATCH_FILE = 41,
    FRAME_SCRATCH_DATA = 42,
    FRAME_SCRATCH_COLLECT = 43,
    FRAME_SCRATCH_CLEAR = 44,
    FRAME_SCRATCH_CLOSE = 45,
    FRAME_SCRATCH_ASK = 49,
    /* From the container. */
    FRAME_DONE = 64,
    FRAME_ERROR = 65,
    FRAME_STALE = 66,
    FRAME_STARTED = 67,
    FRAME_STDOUT = 68,
    FRAME_STDERR = 69,
    FRAME_CREDIT = 70,
    FRAME_NOTE = 71,
    FRAME_FILE = 72,
    FRAME_FILE_DATA = 73,
    FRAME_EXIT = 74,
    FRAME_BLOCKED = 75,
    FRAME_GATE_DOWN = 76,
};

struct frame {
    enum frame_type type;
    const char *bytes; /* borrowed from what was parsed */
    size_t length;
};

enum frame_state {
    FRAME_WHOLE,
    FRAME_PARTIAL,
    FRAME_INVALID
};

enum frame_state frame_parse(const char *bytes, size_t length, size_t max, struct frame *frame);
void frame_add_head(struct buf *out, enum frame_type type, size_t length);
void frame_add(struct buf *out, enum frame_type type, const void *bytes, size_t length);

/* A structured payload is a list of key=value, each ended by NUL. It is not JSON because arguments
 * and variables need not be UTF-8. A key may repeat, and unknown keys are ignored. */
void field_add(struct buf *payload, const char *key, const char *value);
void field_add_count(struct buf *payload, const char *key, int64_t value);
void field_add_all(struct buf *payload, const char *key, const struct strs *values);

const char *field_text(const struct frame *frame, const char *key); /* "" if it is missing */
int64_t field_count(const struct frame *frame, const char *key);    /* 0 unless it is a count */
void field_all(const struct frame *frame, const char *key, struct strs *values);

void frame_add_error(struct buf *out, const struct err *err);
bool frame_read_error(const struct frame *frame, struct err *err); /* always false */
