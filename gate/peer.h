/* One end of a connection: a non-blocking socket, TLS if there is any, and a buffer each way.
 * Its owner is woken on edges only, and must then go on until nothing moves. */
#pragma once

#include "base/base.h"

#include <event2/event.h>
#include <openssl/ssl.h>
#include <stdbool.h>
#include <stddef.h>

struct waker {
    struct event_base *base;
    event_callback_fn call;
    void *owner;
};

enum progress {
    PROGRESS_WAITING,
    PROGRESS_DONE,
    PROGRESS_FAILED,
};

struct peer {
    int fd;
    SSL *tls;
    struct event *event;
    struct buf in, out;
    bool ended;        /* nothing more will come */
    bool truncated;    /* and it did not end in good order */
    bool write_closed; /* nothing more can be sent */
};
#define PEER_CLOSED ((struct peer){.fd = -1})

void peer_open(struct peer *peer, int fd, const struct waker *waker); /* takes fd */
void peer_close(struct peer *peer);

/* Each says whether anything changed. */
bool peer_fill(struct peer *peer);
bool peer_flush(struct peer *peer);
bool peer_pass(struct peer *from, struct peer *to); /* what has been read, and then its end */

bool peer_has_room(const struct peer *peer); /* for more output */
void peer_shutdown(struct peer *peer, bool in_good_order);
void peer_free_buffers(struct peer *peer); /* lets go of empty buffers */

/* Takes tls. What has been read already counts as the start of the handshake. */
void peer_start_tls(struct peer *peer, SSL *tls);
/* After a failure, *cause is OpenSSL's word for it. */
enum progress peer_handshake(struct peer *peer, const char **cause);

/* One direction between two sockets, through a pipe, so that no byte enters the process. */

struct tunnel_pipe {
    int ends[2];
    bool is_large;
};

struct tunnel {
    struct tunnel_pipe pipe; /* held only while `queued` */
    size_t queued;
    bool done;
};

/* Says whether anything changed. The end of input is passed on too. */
bool tunnel_move(struct tunnel *tunnel, int from, int to);
void tunnel_close(struct tunnel *tunnel);
