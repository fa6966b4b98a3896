/* Whatever a peer sends, and however it is cut, a link yields the same frames, and they decode. */
#include "protocol/protocol.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

enum {
    PIECE_MAX = 512 /* fits any pipe */
};

static void decode(const struct frame *given)
{
    /* An exact copy, so that a read past its end is caught. */
    OWNED char *copy = memcpy(mem_alloc(given->length), given->bytes, given->length);
    struct frame frame = {given->type, copy, given->length};
    struct err err;
    OWNED_REQUEST struct run_request request = {0};
    struct run_result result = run_result_decode(&frame);
    if (result.status > UINT8_MAX || (!result.status && result.outcome != OUTCOME_EXITED) ||
        (run_request_decode(&frame, &request, &err) && !request.argv.items[0]) ||
        frame_read_error(&frame, &err) || err.kind == ERR_USAGE)
        abort();
}

static void receive(const uint8_t *bytes, size_t length, size_t piece, bool multiplexed,
                    struct buf *out)
{
    int ends[2];
    if (!fd_pipe(ends))
        abort();
    OWNED_FD int peer = ends[1];
    OWNED_CONN struct conn conn = conn_from_fd(ends[0], FRAME_DATA_MAX, multiplexed);
    for (size_t at = 0; at < length && !conn.ended; at += piece) {
        if (!fd_write_all(peer, bytes + at, piece < length - at ? piece : length - at))
            abort();
        conn_fill(&conn);
        for (struct frame frame; conn_next(&conn, &frame);) {
            decode(&frame);
            frame_add(out, frame.type, frame.bytes, frame.length);
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    for (int multiplexed = 0; multiplexed < 2; multiplexed++) {
        OWNED_BUF struct buf coarse = {0};
        OWNED_BUF struct buf fine = {0};
        receive(bytes, length, PIECE_MAX, multiplexed, &coarse);
        receive(bytes, length, 1 + length % 11, multiplexed, &fine);
        if (coarse.len != fine.len || memcmp(buf_str(&coarse), buf_str(&fine), fine.len) != 0)
            abort();
    }
    return 0;
}
