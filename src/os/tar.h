#pragma once

#include "base/buf.h"
#include "base/err.h"

struct tar_file {
    const char *path;
    const char *bytes;
    size_t length;
};

/* The same files always give the same archive, so that the engine's build cache holds. */
bool tar_pack(const struct tar_file *files, size_t count, struct buf *out, struct err *err);
/* It stops early if content overflows. */
bool tar_first_file(const struct buf *tar, struct buf *content, struct err *err);
