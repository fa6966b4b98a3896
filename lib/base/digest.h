/* SHA-256, for names and for telling whether something changed. */
#pragma once

#include "base/buf.h"

struct digest {
    char hex[65];
};

struct digest digest_bytes(const void *bytes, size_t length);
struct digest digest_text(const char *text);
struct digest digest_buf(const struct buf *buf);
