/* Reads a volume's tar, which nobody vouches for, and writes one that is safe to unpack: a single
 * tree in depth-first order, so that no entry lies beyond a link. */
#pragma once

#include "base/byte_stream.h"

#include <stdint.h>

/* Where an import waits inside a volume; image/root/usr/local/lib/sandbox/porter agrees. */
#define STAGING_NAME ".sandbox-import"

struct owner {
    int64_t uid, gid;
};

struct repack {
    struct byte_source in; /* is read up to the tar's end, and no further */
    struct byte_sink out;
    struct owner from, to; /* what was the one's becomes the other's; all else keeps its ids */
    const char *volume;    /* for the progress line; optional */

    int64_t entries, bytes; /* filled in */
    int64_t devices;        /* left out: no sandbox could open them */
    bool in_ended;
};

bool repack_run(struct repack *repack, struct err *err);
