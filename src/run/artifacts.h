/* Stores the artifacts that a recorded run's sandbox sends. */
#pragma once

#include "run/record/record.h"

struct artifacts {
    const struct run_request *request;
    const struct record *record;
    int folder, file; /* of the one that is arriving; -1 if it is being dropped */
    char *name;
    int64_t count, bytes;
    int64_t unwritten;  /* how many could not be stored */
    struct err failure; /* of the first of those */
};
#define ARTIFACTS(for_request, in_record) \
    ((struct artifacts){.request = (for_request), .record = (in_record), .folder = -1, .file = -1})

/* Takes a FILE or FILE_DATA frame. A file that cannot be written whole is removed and counted. It
 * fails only if the sandbox sends what it must not. */
bool artifacts_take(struct artifacts *self, const struct frame *frame, struct err *err);
void artifacts_close(struct artifacts *self);
