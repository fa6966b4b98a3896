#include "gate/body_filter.h"

#include "gate/limits.h"
#include "gate/vault.h"

#include <stdlib.h>

enum {
    GZIP_OR_ZLIB = MAX_WBITS + 32
};

void body_filter_inflate(struct body_filter *filter)
{
    filter->inflater = mem_alloc(sizeof *filter->inflater);
    if (inflateInit2(filter->inflater, GZIP_OR_ZLIB) != Z_OK)
        abort();
}

bool body_filter_is_busy(const struct body_filter *filter)
{
    return filter->coded.len || filter->may_have_output;
}

/* One window at a time, however much the input would give. */
static bool inflate_some(struct body_filter *filter)
{
    z_stream *stream = filter->inflater;
    unsigned char bytes[LIMIT_WINDOW];
    stream->next_in = (unsigned char *)filter->coded.data;
    stream->avail_in = (unsigned)filter->coded.len;
    stream->next_out = bytes;
    stream->avail_out = sizeof bytes;
    int result = inflate(stream, Z_SYNC_FLUSH);
    buf_drop(&filter->coded, filter->coded.len - stream->avail_in);
    buf_add_bytes(&filter->held, bytes, sizeof bytes - stream->avail_out);
    mem_wipe(bytes, sizeof bytes - stream->avail_out);
    filter->is_mid_stream = result != Z_STREAM_END;
    filter->may_have_output = filter->is_mid_stream && !stream->avail_out;
    if (result == Z_STREAM_END) /* gzip may have further members */
        return inflateReset(stream) == Z_OK;
    return result == Z_OK || result == Z_BUF_ERROR;
}

bool body_filter_apply(struct body_filter *filter, const struct buf *encodings, struct buf *piece,
                       bool is_last)
{
    buf_add_bytes(filter->inflater ? &filter->coded : &filter->held, buf_str(piece), piece->len);
    buf_truncate(piece, 0);
    if (body_filter_is_busy(filter) && !inflate_some(filter))
        return false;
    is_last = is_last && !body_filter_is_busy(filter);
    if (is_last && filter->is_mid_stream)
        return false;
    size_t unsure = secret_encodings_overwrite(encodings, &filter->held);
    size_t length = filter->held.len - (is_last ? 0 : unsure);
    buf_add_bytes(piece, buf_str(&filter->held), length);
    buf_drop(&filter->held, length);
    return true;
}

void body_filter_free(struct body_filter *filter)
{
    if (filter->inflater)
        inflateEnd(filter->inflater);
    free(filter->inflater);
    buf_free(&filter->coded);
    buf_free(&filter->held);
    *filter = (struct body_filter){0};
}
