/* Turns the engine's stream of build messages into a line for each step, and a clear failure. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

enum {
    BUILD_TAIL_LINES = 25
};

struct build_log {
    struct buf message; /* the JSON object that is still arriving */
    struct buf line;    /* the line of output that is still arriving */
    struct buf step;
    struct buf tail[BUILD_TAIL_LINES]; /* a ring of the current step's last lines */
    size_t tail_count;
    struct buf failure;
    struct buf image_id;
    long long last_shown_ms;
    bool quiet;
};
#define OWNED_BUILD_LOG CLEANUP(build_log_free)

bool build_log_feed(void *log, const char *bytes, size_t length);
/* A failed step still ends with HTTP status 200: only the messages tell. */
bool build_log_finish(struct build_log *log, struct err *err);
void build_log_free(struct build_log *log);
