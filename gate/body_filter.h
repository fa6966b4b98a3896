/* Overwrites a masked secret wherever a reply's body repeats it, as the body streams by. */
#pragma once

#include "base/base.h"

#include <zlib.h>

struct body_filter {
    z_stream *inflater; /* if the body is compressed */
    bool is_mid_stream, may_have_output;
    struct buf coded; /* not yet inflated */
    struct buf held;  /* may be the start of a secret */
};

void body_filter_inflate(struct body_filter *filter); /* gzip or zlib, from the start of the body */
/* It has more to give, and takes no further input until then. */
bool body_filter_is_busy(const struct body_filter *filter);
/* Replaces the piece with what may go on. False if the compression is corrupt. */
bool body_filter_apply(struct body_filter *filter, const struct buf *encodings, struct buf *piece,
                       bool is_last);
void body_filter_free(struct body_filter *filter);
