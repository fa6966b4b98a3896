/* Many control connections over one stream, as HTTP/2's CONNECT tunnels. Each has its own flow
 * control, so a reader that stalls holds up no other. The host is the client. */
#pragma once

#include "protocol/protocol.h"

#include <nghttp2/nghttp2.h>
#include <poll.h>

#define MUX_FUNCTIONS(X)                                         \
    X(nghttp2_option_new)                                        \
    X(nghttp2_option_del)                                        \
    X(nghttp2_option_set_no_auto_window_update)                  \
    X(nghttp2_option_set_no_closed_streams)                      \
    X(nghttp2_session_callbacks_new)                             \
    X(nghttp2_session_callbacks_del)                             \
    X(nghttp2_session_callbacks_set_send_callback)               \
    X(nghttp2_session_callbacks_set_send_data_callback)          \
    X(nghttp2_session_callbacks_set_on_frame_recv_callback)      \
    X(nghttp2_session_callbacks_set_on_data_chunk_recv_callback) \
    X(nghttp2_session_callbacks_set_on_stream_close_callback)    \
    X(nghttp2_session_client_new2)                               \
    X(nghttp2_session_server_new2)                               \
    X(nghttp2_session_del)                                       \
    X(nghttp2_session_send)                                      \
    X(nghttp2_session_mem_recv)                                  \
    X(nghttp2_session_want_read)                                 \
    X(nghttp2_session_consume)                                   \
    X(nghttp2_session_resume_data)                               \
    X(nghttp2_session_set_local_window_size)                     \
    X(nghttp2_session_get_last_proc_stream_id)                   \
    X(nghttp2_submit_settings)                                   \
    X(nghttp2_submit_request)                                    \
    X(nghttp2_submit_response)                                   \
    X(nghttp2_submit_rst_stream)                                 \
    X(nghttp2_submit_goaway)                                     \
    X(nghttp2_submit_ping)

/* The host loads the library on demand, and PID 1 links it. */
#define MUX_MEMBER(name) __typeof__(name) *(name);
struct mux_library {
    MUX_FUNCTIONS(MUX_MEMBER)
};

struct mux_options {
    const struct mux_library *library;
    int in, out;       /* non-blocking; they stay the caller's */
    int32_t window;    /* how much is held for one connection whose reader stalls */
    int (*dial)(void); /* only for the server: the socket for a new tunnel, or -1 */
};

struct mux_stream;

struct mux {
    struct mux_options options;
    nghttp2_session *session;
    struct mux_stream *streams;
    size_t count;       /* of those */
    size_t tunnels;     /* those that have sent a byte */
    bool has_peer;      /* its settings have come */
    bool is_closing;    /* the server takes no more tunnels */
    int64_t pinged_at;  /* 0 once anything has come since */
    struct demux demux; /* for the client, which reads the engine's framing */
    struct buf out;
    struct pollfd *fds;
    size_t fds_room;
    char *chunk;
};
#define OWNED_MUX CLEANUP(mux_free)

bool mux_start(struct mux *mux, struct mux_options options);
void mux_free(struct mux *mux);

/* Takes a non-blocking socket. Its tunnel opens with its first byte. One that the server refuses
 * gets a STALE frame. */
void mux_add(struct mux *mux, int socket);

/* Waits once, for its own descriptors or the caller's one, and moves what can be moved. False once
 * the stream has ended. */
bool mux_turn(struct mux *mux, struct pollfd *other, int timeout_ms);

/* After the end: goes on giving each socket what had come for it. False when none is left. */
bool mux_drain(struct mux *mux, int timeout_ms);

bool mux_has_sockets(const struct mux *mux); /* that are still open on this side */
void mux_ping(struct mux *mux);
void mux_close(struct mux *mux); /* the server's GOAWAY; open tunnels go on */
