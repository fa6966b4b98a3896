/* The two ends of a stream of bytes, so that each stage holds one piece at a time. */
#pragma once

#include "base/err.h"

enum {
    PIECE_MAX = 1 << 20
};

struct piece {
    const char *bytes; /* valid until the next is asked for */
    size_t length;     /* 0 at the end */
};

struct inflow {
    bool (*next)(void *context, struct piece *piece, struct err *err);
    void *context;
};

struct outflow {
    bool (*put)(void *context, struct piece piece, struct err *err);
    void *context;
};
