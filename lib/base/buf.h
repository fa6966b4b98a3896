/* A growing byte buffer. It is always NUL-terminated, and wiped whenever its memory is let go. */
#pragma once

#include "base/mem.h"

#include <stdbool.h>

struct buf {
    char *data; /* NULL until something is added; see buf_str */
    size_t len;
    size_t room;
    size_t cap;      /* the most it may hold; 0 for text whose size the caller already bounds */
    bool overflowed; /* an addition would have passed cap, and it and all later ones were dropped */
};
#define BUF_CAPPED(bytes) ((struct buf){.cap = (bytes)})
#define OWNED_BUF CLEANUP(buf_free)

void buf_add(struct buf *buf, const char *text);
void buf_add_char(struct buf *buf, char c);
void buf_add_bytes(struct buf *buf, const void *bytes, size_t length);
void buf_addf(struct buf *buf, const char *format, ...) PRINTF(2, 3);

const char *buf_str(const struct buf *buf);    /* never NULL */
char *buf_take(struct buf *buf);               /* hands the text over and leaves buf empty */
void buf_drop(struct buf *buf, size_t length); /* from the front */
void buf_truncate(struct buf *buf, size_t length);
void buf_free(struct buf *buf);
