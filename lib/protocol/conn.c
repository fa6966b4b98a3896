#include "protocol/protocol.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    FIRST_ROOM = 4096,
    ENGINE_STDOUT = 1,
    STDERR_TEXT_MAX = 2048
};

struct conn conn_from_fd(int fd, size_t frame_max, bool has_engine_framing)
{
    return (struct conn){
        .fd = fd, .frame_max = frame_max, .has_engine_framing = has_engine_framing};
}

void demux_free(struct demux *demux)
{
    buf_free(&demux->head);
    buf_free(&demux->stderr_text);
}

void conn_close(struct conn *conn)
{
    fd_close(&conn->fd);
    demux_free(&conn->demux);
    buf_free(&conn->out);
    mem_wipe(conn->in, conn->in_room);
    free(conn->in);
    *conn = CONN_CLOSED;
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static size_t take_head(struct demux *demux, const char *bytes, size_t length)
{
    size_t taken = smaller(FRAME_HEAD - demux->head.len, length);
    buf_add_bytes(&demux->head, bytes, taken);
    if (demux->head.len == FRAME_HEAD) {
        struct frame frame = {0};
        (void)frame_parse(demux->head.data, FRAME_HEAD, UINT32_MAX, &frame);
        demux->left = frame.length;
        demux->is_stderr = (int)frame.type != ENGINE_STDOUT;
        buf_truncate(&demux->head, 0);
    }
    return taken;
}

size_t demux_strip(struct demux *demux, char *bytes, size_t length)
{
    size_t kept = 0;
    for (size_t at = 0; at < length;) {
        if (!demux->left) {
            at += take_head(demux, bytes + at, length - at);
            continue;
        }
        size_t part = smaller(demux->left, length - at);
        if (demux->is_stderr) {
            struct buf *text = &demux->stderr_text;
            buf_add_bytes(text, bytes + at, smaller(part, STDERR_TEXT_MAX - text->len));
        } else {
            memmove(bytes + kept, bytes + at, part);
            kept += part;
        }
        demux->left -= part;
        at += part;
    }
    return kept;
}

/* Returns how much to read. Stopping at the end of a long frame means that little is ever moved. */
static size_t make_room(struct conn *conn)
{
    size_t held = conn->in_end - conn->in_start;
    struct frame partial = {0};
    if (held) {
        memmove(conn->in, conn->in + conn->in_start, conn->in_start ? held : 0);
        (void)frame_parse(conn->in, held, conn->frame_max, &partial);
    }
    conn->in_start = 0;
    conn->in_end = held;
    size_t wanted = (partial.length > held ? partial.length - held : 0) + FIRST_ROOM;
    if (held + wanted > conn->in_room) {
        char *larger = mem_resize(NULL, 2, held + wanted);
        if (held)
            memcpy(larger, conn->in, held);
        mem_wipe(conn->in, conn->in_room);
        free(conn->in);
        conn->in = larger;
        conn->in_room = 2 * (held + wanted);
    }
    return wanted;
}

void conn_fill(struct conn *conn)
{
    if (conn->ended)
        return;
    size_t wanted = make_room(conn);
    char *end = conn->in + conn->in_end;
    ssize_t got = read(conn->fd, end, wanted);
    if (got > 0)
        conn->in_end +=
            conn->has_engine_framing ? demux_strip(&conn->demux, end, (size_t)got) : (size_t)got;
    else if (got == 0 || !fd_would_block())
        conn->ended = true;
}

bool conn_next(struct conn *conn, struct frame *frame)
{
    size_t held = conn->in_end - conn->in_start;
    enum frame_state state =
        held ? frame_parse(conn->in + conn->in_start, held, conn->frame_max, frame) : FRAME_PARTIAL;
    if (state == FRAME_INVALID)
        conn->ended = true;
    if (state == FRAME_WHOLE)
        conn->in_start += FRAME_HEAD + frame->length;
    return state == FRAME_WHOLE;
}

void conn_queue(struct conn *conn, enum frame_type type, const struct buf *payload)
{
    frame_add(&conn->out, type, payload ? payload->data : NULL, payload ? payload->len : 0);
}

bool conn_flush(struct conn *conn)
{
    if (!conn->out.len)
        return true;
    ssize_t wrote = write(conn->fd, conn->out.data, conn->out.len);
    bool open = wrote >= 0 || fd_would_block();
    buf_drop(&conn->out, !open ? conn->out.len : wrote > 0 ? (size_t)wrote : 0);
    return open;
}

static bool await(const struct conn *conn, short events, int64_t deadline, struct err *err)
{
    struct pollfd fd = {.fd = conn->fd, .events = events};
    return poll(&fd, 1, clock_left_ms(deadline)) != 0 || err_set(err, "no answer in time");
}

bool conn_send(struct conn *conn, int64_t deadline, struct err *err)
{
    while (conn_flush(conn)) {
        if (!conn->out.len)
            return true;
        if (!await(conn, POLLOUT, deadline, err))
            return false;
    }
    return err_set(err, "the connection closed");
}

bool conn_receive(struct conn *conn, struct frame *frame, int64_t deadline, struct err *err)
{
    while (!conn_next(conn, frame)) {
        const struct buf *output = &conn->demux.stderr_text;
        if (conn->ended)
            return err_set(err, "the connection closed%s%.*s", output->len ? ": " : "",
                           (int)strcspn(buf_str(output), "\n"), buf_str(output));
        if (!await(conn, POLLIN, deadline, err))
            return false;
        conn_fill(conn);
    }
    return true;
}
