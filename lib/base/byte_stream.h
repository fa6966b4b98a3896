/* The two ends of a stream of bytes, so that each stage holds one piece at a time. */
#pragma once

#include "base/err.h"

enum {
    CHUNK_MAX = 1 << 20
};

struct chunk {
    const char *bytes; /* valid until the next is asked for */
    size_t length;     /* 0 at the end */
};

struct byte_source {
    bool (*next)(void *context, struct chunk *chunk, struct err *err);
    void *context;
};

struct byte_sink {
    bool (*put)(void *context, struct chunk chunk, struct err *err);
    void *context;
};
