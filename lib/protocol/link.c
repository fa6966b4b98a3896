#include "protocol/link.h"

#include "base/clock.h"
#include "base/fd.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    FIRST_ROOM = 4096,
    ENGINE_STDOUT = 1,
    STDERR_TEXT_MAX = 2048
};

struct link link_from(int fd, size_t frame_max, bool wrapped)
{
    return (struct link){.fd = fd, .frame_max = frame_max, .wrapped = wrapped};
}

void wrapping_free(struct wrapping *wrapping)
{
    buf_free(&wrapping->head);
    buf_free(&wrapping->stderr_text);
}

void link_close(struct link *link)
{
    fd_close(&link->fd);
    wrapping_free(&link->wrapping);
    buf_free(&link->out);
    mem_wipe(link->in, link->in_room);
    free(link->in);
    *link = LINK_CLOSED;
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static size_t take_head(struct wrapping *wrapping, const char *bytes, size_t length)
{
    size_t taken = smaller(FRAME_HEAD - wrapping->head.len, length);
    buf_add_bytes(&wrapping->head, bytes, taken);
    if (wrapping->head.len == FRAME_HEAD) {
        struct frame frame = {0};
        (void)frame_parse(wrapping->head.data, FRAME_HEAD, UINT32_MAX, &frame);
        wrapping->left = frame.length;
        wrapping->is_stderr = (int)frame.type != ENGINE_STDOUT;
        buf_truncate(&wrapping->head, 0);
    }
    return taken;
}

size_t wrapping_strip(struct wrapping *wrapping, char *bytes, size_t length)
{
    size_t kept = 0;
    for (size_t at = 0; at < length;) {
        if (!wrapping->left) {
            at += take_head(wrapping, bytes + at, length - at);
            continue;
        }
        size_t part = smaller(wrapping->left, length - at);
        if (wrapping->is_stderr) {
            struct buf *text = &wrapping->stderr_text;
            buf_add_bytes(text, bytes + at, smaller(part, STDERR_TEXT_MAX - text->len));
        } else {
            memmove(bytes + kept, bytes + at, part);
            kept += part;
        }
        wrapping->left -= part;
        at += part;
    }
    return kept;
}

/* Returns how much to read. Stopping at the end of a long frame means that little is ever moved. */
static size_t make_room(struct link *link)
{
    size_t held = link->in_end - link->in_start;
    struct frame partial = {0};
    if (held) {
        memmove(link->in, link->in + link->in_start, link->in_start ? held : 0);
        (void)frame_parse(link->in, held, link->frame_max, &partial);
    }
    link->in_start = 0;
    link->in_end = held;
    size_t wanted = (partial.length > held ? partial.length - held : 0) + FIRST_ROOM;
    if (held + wanted > link->in_room) {
        char *larger = mem_resize(NULL, 2, held + wanted);
        if (held)
            memcpy(larger, link->in, held);
        mem_wipe(link->in, link->in_room);
        free(link->in);
        link->in = larger;
        link->in_room = 2 * (held + wanted);
    }
    return wanted;
}

void link_fill(struct link *link)
{
    if (link->ended)
        return;
    size_t wanted = make_room(link);
    char *end = link->in + link->in_end;
    ssize_t got = read(link->fd, end, wanted);
    if (got > 0)
        link->in_end +=
            link->wrapped ? wrapping_strip(&link->wrapping, end, (size_t)got) : (size_t)got;
    else if (got == 0 || !fd_would_block())
        link->ended = true;
}

bool link_next(struct link *link, struct frame *frame)
{
    size_t held = link->in_end - link->in_start;
    enum frame_state state =
        held ? frame_parse(link->in + link->in_start, held, link->frame_max, frame) : FRAME_PARTIAL;
    if (state == FRAME_INVALID)
        link->ended = true;
    if (state == FRAME_WHOLE)
        link->in_start += FRAME_HEAD + frame->length;
    return state == FRAME_WHOLE;
}

void link_queue(struct link *link, enum frame_type type, const struct buf *payload)
{
    frame_add(&link->out, type, payload ? payload->data : NULL, payload ? payload->len : 0);
}

bool link_flush(struct link *link)
{
    if (!link->out.len)
        return true;
    ssize_t wrote = write(link->fd, link->out.data, link->out.len);
    bool open = wrote >= 0 || fd_would_block();
    buf_drop(&link->out, !open ? link->out.len : wrote > 0 ? (size_t)wrote : 0);
    return open;
}

static bool await(const struct link *link, short events, int64_t deadline, struct err *err)
{
    struct pollfd fd = {.fd = link->fd, .events = events};
    return poll(&fd, 1, clock_left_ms(deadline)) != 0 || err_set(err, "no answer in time");
}

bool link_send(struct link *link, int64_t deadline, struct err *err)
{
    while (link_flush(link)) {
        if (!link->out.len)
            return true;
        if (!await(link, POLLOUT, deadline, err))
            return false;
    }
    return err_set(err, "the connection closed");
}

bool link_receive(struct link *link, struct frame *frame, int64_t deadline, struct err *err)
{
    while (!link_next(link, frame)) {
        const struct buf *said = &link->wrapping.stderr_text;
        if (link->ended)
            return err_set(err, "the connection closed%s%.*s", said->len ? ": " : "",
                           (int)strcspn(buf_str(said), "\n"), buf_str(said));
        if (!await(link, POLLIN, deadline, err))
            return false;
        link_fill(link);
    }
    return true;
}
