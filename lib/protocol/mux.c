/* Credentials pass through here. So the library never gets a copy of the data, and our own buffers
 * are wiped as they empty. */
#include "protocol/mux.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define LIB(function, ...) mux->options.library->nghttp2_##function(__VA_ARGS__)
#define HEADER(name, value)                                                           \
    {                                                                                 \
        (uint8_t *)(name), (uint8_t *)(value), sizeof(name) - 1, sizeof(value) - 1, 0 \
    }

enum {
    CHUNK_SIZE = 128 << 10,
    HTTP2_HEAD = 9,
    SLOT_OTHER = 0,
    SLOT_IN,
    SLOT_OUT,
    SLOT_STREAMS
};

struct mux_stream {
    struct mux_stream *next;
    int32_t id; /* 0 until the tunnel opens */
    int fd;
    struct buf pending; /* for the socket */
    bool wants_data;    /* the library waits for the socket to have some */
    bool has_headers, peer_has_ended, is_closed;
};

static struct mux_stream *find(const struct mux *mux, int32_t id)
{
    struct mux_stream *stream = mux->streams;
    while (stream && stream->id != id)
        stream = stream->next;
    return stream;
}

static ssize_t read_socket(nghttp2_session *session, int32_t id, uint8_t *unused, size_t length,
                           uint32_t *flags, nghttp2_data_source *source, void *context)
{
    (void)session, (void)id, (void)unused;
    struct mux *mux = context;
    struct mux_stream *stream = source->ptr;
    ssize_t got = stream->fd < 0 ? 0 : read(stream->fd, mux->chunk, length);
    stream->wants_data = got < 0 && fd_would_block();
    if (stream->wants_data)
        return NGHTTP2_ERR_DEFERRED;
    if (got <= 0)
        fd_close(&stream->fd);
    *flags = got > 0 ? NGHTTP2_DATA_FLAG_NO_COPY : NGHTTP2_DATA_FLAG_EOF;
    return got > 0 ? got : 0;
}

/* It follows read_socket at once. Pausing bounds what waits for a slow stream. */
static int send_data(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *head,
                     size_t length, nghttp2_data_source *source, void *context)
{
    (void)session, (void)frame, (void)source;
    struct mux *mux = context;
    buf_add_bytes(&mux->out, head, HTTP2_HEAD);
    buf_add_bytes(&mux->out, mux->chunk, length);
    mem_wipe(mux->chunk, length);
    return mux->out.len >= CHUNK_SIZE ? NGHTTP2_ERR_PAUSE : 0;
}

static ssize_t send_frame(nghttp2_session *session, const uint8_t *bytes, size_t length, int flags,
                          void *context)
{
    (void)session, (void)flags;
    buf_add_bytes(&((struct mux *)context)->out, bytes, length);
    return (ssize_t)length;
}

void mux_add(struct mux *mux, int socket)
{
    struct mux_stream *stream = mem_alloc(sizeof *stream);
    *stream = (struct mux_stream){.next = mux->streams, .fd = socket, .wants_data = true};
    mux->streams = stream;
    mux->count++;
}

static nghttp2_data_provider provider_for(struct mux_stream *stream)
{
    return (nghttp2_data_provider){{.ptr = stream}, read_socket};
}

static void accept_tunnel(struct mux *mux, int32_t id)
{
    int socket = mux->options.dial();
    if (socket < 0) {
        LIB(submit_rst_stream, mux->session, 0, id, NGHTTP2_REFUSED_STREAM);
        return;
    }
    mux_add(mux, socket);
    mux->streams->id = id;
    mux->tunnels++;
}

/* Only once there is something to send with it: each write wakes the engine's processes. */
static void respond(struct mux *mux, struct mux_stream *stream)
{
    static const nghttp2_nv headers[] = {HEADER(":status", "200")};
    nghttp2_data_provider provider = provider_for(stream);
    LIB(submit_response, mux->session, stream->id, headers, COUNT(headers), &provider);
}

static void refuse(struct mux_stream *stream)
{
    frame_add(&stream->pending, FRAME_STALE, NULL, 0);
    stream->is_closed = true;
}

static void open_tunnel(struct mux *mux, struct mux_stream *stream)
{
    static const nghttp2_nv headers[] = {HEADER(":method", "CONNECT"),
                                         HEADER(":authority", "control:1")};
    nghttp2_data_provider provider = provider_for(stream);
    stream->is_closed = recv(stream->fd, &(char){0}, 1, MSG_PEEK) <= 0;
    if (stream->is_closed)
        return;
    stream->id = mux->is_closing ? -1
                                 : LIB(submit_request, mux->session, NULL, headers, COUNT(headers),
                                       &provider, NULL);
    mux->tunnels++;
    if (stream->id < 0)
        refuse(stream);
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    (void)session;
    struct mux *mux = context;
    uint8_t type = frame->hd.type;
    mux->has_peer = mux->has_peer || type == NGHTTP2_SETTINGS;
    mux->is_closing = mux->is_closing || type == NGHTTP2_GOAWAY;
    if (type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST)
        accept_tunnel(mux, frame->hd.stream_id);
    bool ends = (type == NGHTTP2_DATA || type == NGHTTP2_HEADERS) &&
                frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    struct mux_stream *stream = ends ? find(mux, frame->hd.stream_id) : NULL;
    if (stream)
        stream->peer_has_ended = true;
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes,
                   size_t length, void *context)
{
    (void)flags;
    struct mux *mux = context;
    struct mux_stream *stream = find(mux, id);
    if (stream)
        buf_add_bytes(&stream->pending, bytes, length);
    else
        LIB(session_consume, session, id, length);
    return 0;
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
    (void)session;
    struct mux_stream *stream = find(context, id);
    if (stream && code == NGHTTP2_REFUSED_STREAM)
        refuse(stream);
    else if (stream)
        stream->is_closed = true;
    return 0;
}

static bool make_session(struct mux *mux)
{
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *option;
    if (LIB(session_callbacks_new, &callbacks) || LIB(option_new, &option))
        abort();
    LIB(session_callbacks_set_send_callback, callbacks, send_frame);
    LIB(session_callbacks_set_send_data_callback, callbacks, send_data);
    LIB(session_callbacks_set_on_frame_recv_callback, callbacks, on_frame);
    LIB(session_callbacks_set_on_data_chunk_recv_callback, callbacks, on_data);
    LIB(session_callbacks_set_on_stream_close_callback, callbacks, on_close);
    LIB(option_set_no_auto_window_update, option, 1);
    LIB(option_set_no_closed_streams, option, 1);
    int result = mux->options.dial
                     ? LIB(session_server_new2, &mux->session, callbacks, mux, option)
                     : LIB(session_client_new2, &mux->session, callbacks, mux, option);
    LIB(session_callbacks_del, callbacks);
    LIB(option_del, option);
    return result == 0;
}

bool mux_start(struct mux *mux, struct mux_options options)
{
    *mux = (struct mux){.options = options, .chunk = mem_alloc(CHUNK_SIZE)};
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, (uint32_t)options.window},
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0}};
    /* Only each tunnel has a limit, or stalled ones would use up the stream's. */
    return make_session(mux) &&
           LIB(submit_settings, mux->session, 0, settings, COUNT(settings)) == 0 &&
           LIB(session_set_local_window_size, mux->session, 0, 0, NGHTTP2_MAX_WINDOW_SIZE) == 0;
}

static void remove_stream(struct mux *mux, struct mux_stream **link)
{
    struct mux_stream *stream = *link;
    *link = stream->next;
    mux->count--;
    mux->tunnels -= stream->id != 0;
    fd_close(&stream->fd);
    buf_free(&stream->pending);
    free(stream);
}

void mux_free(struct mux *mux)
{
    if (mux->session)
        LIB(session_del, mux->session);
    while (mux->streams)
        remove_stream(mux, &mux->streams);
    demux_free(&mux->demux);
    buf_free(&mux->out);
    free(mux->fds);
    free(mux->chunk);
}

static void resume(struct mux *mux, struct mux_stream *stream)
{
    stream->wants_data = false;
    if (stream->has_headers)
        LIB(session_resume_data, mux->session, stream->id);
    else
        (mux->options.dial ? respond : open_tunnel)(mux, stream);
    stream->has_headers = true;
}

/* What a socket can no longer take is dropped, since its own last frames may be unread. Either
 * side's end closes the other's socket whole. */
static void write_socket(struct mux *mux, struct mux_stream *stream)
{
    struct buf *pending = &stream->pending;
    ssize_t wrote = pending->len ? write(stream->fd, pending->data, pending->len) : 0;
    size_t taken = wrote >= 0 ? (size_t)wrote : fd_would_block() ? 0 : pending->len;
    buf_drop(pending, taken);
    if (taken && stream->id > 0)
        LIB(session_consume, mux->session, stream->id, taken);
    if (pending->len || !stream->peer_has_ended || stream->fd < 0)
        return;
    fd_close(&stream->fd);
    resume(mux, stream);
}

static void write_sockets(struct mux *mux)
{
    for (struct mux_stream **link = &mux->streams; *link;) {
        write_socket(mux, *link);
        if ((*link)->is_closed && !(*link)->pending.len)
            remove_stream(mux, link);
        else
            link = &(*link)->next;
    }
}

static bool receive(struct mux *mux)
{
    ssize_t got = read(mux->options.in, mux->chunk, CHUNK_SIZE);
    if (got <= 0)
        return got < 0 && fd_would_block();
    size_t length =
        mux->options.dial ? (size_t)got : demux_strip(&mux->demux, mux->chunk, (size_t)got);
    bool ok = LIB(session_mem_recv, mux->session, (const uint8_t *)mux->chunk, length) >= 0;
    mem_wipe(mux->chunk, (size_t)got);
    mux->pinged_at = 0;
    return ok;
}

/* *has_more says that the library was paused, or has not been asked. */
static bool transmit(struct mux *mux, bool *has_more)
{
    if (mux->out.len < CHUNK_SIZE && LIB(session_send, mux->session) != 0)
        return false;
    *has_more = mux->out.len >= CHUNK_SIZE;
    ssize_t wrote = mux->out.len ? write(mux->options.out, mux->out.data, mux->out.len) : 0;
    buf_drop(&mux->out, wrote > 0 ? (size_t)wrote : 0);
    return wrote >= 0 || fd_would_block();
}

static size_t list_sockets(struct mux *mux)
{
    size_t count = SLOT_STREAMS;
    if (mux->fds_room < SLOT_STREAMS + mux->count) {
        mux->fds_room = 2 * (SLOT_STREAMS + mux->count);
        mux->fds = mem_resize(mux->fds, mux->fds_room, sizeof *mux->fds);
    }
    for (const struct mux_stream *stream = mux->streams; stream; stream = stream->next) {
        short events = (short)((stream->wants_data && !stream->is_closed ? POLLIN : 0) |
                               (stream->pending.len ? POLLOUT : 0));
        mux->fds[count++] = (struct pollfd){.fd = events ? stream->fd : -1, .events = events};
    }
    return count;
}

/* Sending can close a tunnel, which is then to be removed without a wait. */
static bool has_finished_stream(const struct mux *mux)
{
    for (const struct mux_stream *stream = mux->streams; stream; stream = stream->next)
        if (stream->is_closed && !stream->pending.len)
            return true;
    return false;
}

bool mux_turn(struct mux *mux, struct pollfd *other, int timeout_ms)
{
    bool has_more = false;
    if (!transmit(mux, &has_more)) { /* the peer's last frames may still be unread */
        buf_truncate(&mux->out, 0);
        has_more = false;
    }
    if (!mux->out.len && !LIB(session_want_read, mux->session))
        return false;
    size_t count = list_sockets(mux), at = SLOT_STREAMS;
    mux->fds[SLOT_OTHER] = *other;
    mux->fds[SLOT_IN] = (struct pollfd){.fd = mux->options.in, .events = POLLIN};
    mux->fds[SLOT_OUT] =
        (struct pollfd){.fd = has_more || mux->out.len ? mux->options.out : -1, .events = POLLOUT};
    (void)poll(mux->fds, (nfds_t)count, has_finished_stream(mux) ? 0 : timeout_ms);
    other->revents = mux->fds[SLOT_OTHER].revents;
    for (struct mux_stream *stream = mux->streams; stream; stream = stream->next)
        if (mux->fds[at++].revents & ~POLLOUT && stream->wants_data)
            resume(mux, stream);
    bool is_open = !mux->fds[SLOT_IN].revents || receive(mux);
    write_sockets(mux);
    return is_open;
}

bool mux_drain(struct mux *mux, int timeout_ms)
{
    for (struct mux_stream *stream = mux->streams; stream; stream = stream->next)
        if (!stream->id && !stream->is_closed)
            refuse(stream);
        else
            stream->is_closed = true;
    write_sockets(mux);
    size_t count = list_sockets(mux) - SLOT_STREAMS;
    return count && poll(mux->fds + SLOT_STREAMS, (nfds_t)count, timeout_ms) != 0;
}

bool mux_has_sockets(const struct mux *mux)
{
    const struct mux_stream *stream = mux->streams;
    while (stream && stream->fd < 0)
        stream = stream->next;
    return stream != NULL;
}

void mux_ping(struct mux *mux)
{
    if (!mux->pinged_at && LIB(submit_ping, mux->session, 0, NULL) == 0)
        mux->pinged_at = clock_ms();
}

void mux_close(struct mux *mux)
{
    int32_t last = LIB(session_get_last_proc_stream_id, mux->session);
    if (!mux->is_closing)
        LIB(submit_goaway, mux->session, 0, last, NGHTTP2_NO_ERROR, NULL, 0);
    mux->is_closing = true;
}
