/* One of a run's two logs. Past its limit it has the output's head, a line that marks the gap, and
 * the output's tail, and still no more bytes than the limit. */
#pragma once

#include "base/buf.h"

#include <stdint.h>

#define RUN_LOG_GAP "\n[sandbox: output past SANDBOX_LOG_LIMIT is left out here]\n"

struct run_log {
    int file;
    int64_t limit;
    int64_t size;    /* of the output, kept or not */
    struct buf tail; /* ends with what is to follow the gap */
    bool is_dirty;   /* the file lacks some of that */
};
#define RUN_LOG(bytes) ((struct run_log){.file = -1, .limit = (bytes)})

/* These leave the cause of a failure in errno. */
bool run_log_add(struct run_log *log, const char *bytes, size_t length);
bool run_log_write_tail(struct run_log *log); /* in place, so it needs no room on the disk */

void run_log_close(struct run_log *log);

/* Where the gap starts in a log that passed this limit. A tiny one has only its head. */
int64_t run_log_head_size(int64_t limit);
