#include "gate/peer.h"

#include "gate/limits.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    KEEPALIVE_S = 60
};

static void set_option(int fd, int level, int name, int value)
{
    (void)setsockopt(fd, level, name, &value, sizeof value);
}

void peer_open(struct peer *peer, int fd, const struct waker *waker)
{
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    /* Address translation on the way forgets a connection that waits long for a reply. */
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_S);
    *peer = (struct peer){.fd = fd};
    peer->event = event_new(waker->base, fd, EV_READ | EV_WRITE | EV_ET | EV_PERSIST, waker->call,
                            waker->owner);
    if (!peer->event || event_add(peer->event, NULL) < 0)
        peer->ended = peer->truncated = peer->write_closed = true;
}

void peer_close(struct peer *peer)
{
    if (peer->event)
        event_free(peer->event);
    SSL_free(peer->tls);
    fd_close(&peer->fd);
    buf_free(&peer->in);
    buf_free(&peer->out);
    *peer = PEER_CLOSED;
}

static bool tls_waits(const struct peer *peer, int result)
{
    int error = SSL_get_error(peer->tls, result);
    return error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE;
}

static size_t receive(struct peer *peer, char *bytes, int room)
{
    ERR_clear_error();
    int got =
        peer->tls ? SSL_read(peer->tls, bytes, room) : (int)read(peer->fd, bytes, (size_t)room);
    if (got > 0)
        return (size_t)got;
    if (peer->tls ? tls_waits(peer, got) : got < 0 && fd_would_block())
        return 0;
    peer->ended = true;
    peer->truncated = peer->tls ? SSL_get_error(peer->tls, got) != SSL_ERROR_ZERO_RETURN : got < 0;
    return 0;
}

bool peer_fill(struct peer *peer)
{
    if (peer->fd < 0 || peer->ended || peer->in.len >= LIMIT_WINDOW)
        return false;
    char bytes[LIMIT_WINDOW];
    size_t got = receive(peer, bytes, (int)(sizeof bytes - peer->in.len));
    if (got)
        buf_add_bytes(&peer->in, bytes, got);
    mem_wipe(bytes, got);
    return got || peer->ended;
}

static size_t transmit(struct peer *peer, const char *bytes, int length)
{
    ERR_clear_error();
    int wrote = peer->tls ? SSL_write(peer->tls, bytes, length)
                          : (int)send(peer->fd, bytes, (size_t)length, MSG_NOSIGNAL);
    if (wrote > 0)
        return (size_t)wrote;
    peer->write_closed = !(peer->tls ? tls_waits(peer, wrote) : fd_would_block());
    return 0;
}

bool peer_flush(struct peer *peer)
{
    size_t done = 0;
    for (size_t wrote = 1; wrote && done < peer->out.len && !peer->write_closed; done += wrote)
        wrote = transmit(peer, peer->out.data + done, (int)(peer->out.len - done));
    if (peer->write_closed)
        done = peer->out.len;
    buf_drop(&peer->out, done);
    return done > 0;
}

bool peer_has_room(const struct peer *peer)
{
    return peer->out.len < LIMIT_WINDOW;
}

bool peer_pass(struct peer *from, struct peer *to)
{
    if (from->in.len && peer_has_room(to)) {
        buf_add_bytes(&to->out, from->in.data, from->in.len);
        buf_truncate(&from->in, 0);
        return true;
    }
    if (!from->ended || from->in.len || to->out.len || to->write_closed)
        return false;
    peer_shutdown(to, !from->truncated);
    return true;
}

void peer_shutdown(struct peer *peer, bool in_good_order)
{
    if (peer->tls && in_good_order && !peer->write_closed && !peer->truncated)
        (void)SSL_shutdown(peer->tls);
    (void)shutdown(peer->fd, SHUT_WR);
    peer->write_closed = true;
}

void peer_free_buffers(struct peer *peer)
{
    if (!peer->in.len)
        buf_free(&peer->in);
    if (!peer->out.len)
        buf_free(&peer->out);
}

void peer_start_tls(struct peer *peer, SSL *tls)
{
    peer->tls = tls;
    BIO *early = peer->in.len ? BIO_new(BIO_s_mem()) : NULL;
    if (!SSL_set_fd(tls, peer->fd) ||
        (peer->in.len && BIO_write(early, peer->in.data, (int)peer->in.len) <= 0))
        abort();
    if (early)
        SSL_set0_rbio(tls, early);
    buf_free(&peer->in);
}

enum progress peer_handshake(struct peer *peer, const char **cause)
{
    ERR_clear_error();
    int result = SSL_do_handshake(peer->tls);
    if (SSL_get_rfd(peer->tls) < 0 && SSL_get_error(peer->tls, result) == SSL_ERROR_WANT_READ &&
        SSL_set_rfd(peer->tls, peer->fd))
        result = SSL_do_handshake(peer->tls);
    if (result == 1)
        return PROGRESS_DONE;
    if (tls_waits(peer, result))
        return PROGRESS_WAITING;
    long verdict = SSL_get_verify_result(peer->tls);
    *cause = verdict == X509_V_OK ? ERR_reason_error_string(ERR_peek_error())
                                  : X509_verify_cert_error_string(verdict);
    if (!*cause)
        *cause = "the connection closed";
    return PROGRESS_FAILED;
}

/* Tunnels, by splice. */

/* A stalled tunnel keeps its pipe, and pipes count against a limit that all of the user's processes
 * on the host share. So only a few are large. */
enum {
    PIPE_BYTES = 1 << 20,
    SMALL_PIPE_BYTES = 4 << 10,
    LARGE_PIPES_MAX = 8,
};

static size_t large_pipes;

/* Most moves leave the pipe empty, so that one serves nearly all tunnels. */
static struct tunnel_pipe spare = {.ends = {-1, -1}};

static bool take_pipe(struct tunnel *tunnel)
{
    if (spare.ends[0] < 0) {
        if (pipe2(spare.ends, O_CLOEXEC | O_NONBLOCK) < 0)
            return false;
        spare.is_large = large_pipes < LARGE_PIPES_MAX;
        large_pipes += spare.is_large;
        (void)fcntl(spare.ends[0], F_SETPIPE_SZ, spare.is_large ? PIPE_BYTES : SMALL_PIPE_BYTES);
    }
    tunnel->pipe = spare;
    spare.ends[0] = -1;
    return true;
}

static void return_pipe(struct tunnel *tunnel)
{
    struct tunnel_pipe *pipe = &tunnel->pipe;
    bool is_best = pipe->is_large || large_pipes == LARGE_PIPES_MAX;
    if (!tunnel->queued && spare.ends[0] < 0 && is_best) {
        spare = *pipe;
    } else {
        large_pipes -= pipe->is_large;
        fd_close(&pipe->ends[0]);
        fd_close(&pipe->ends[1]);
    }
    tunnel->queued = 0;
}

static bool finish(struct tunnel *tunnel, int to)
{
    (void)shutdown(to, SHUT_WR);
    tunnel->done = true;
    return true;
}

bool tunnel_move(struct tunnel *tunnel, int from, int to)
{
    if (tunnel->done)
        return false;
    if (!tunnel->queued) {
        if (!take_pipe(tunnel))
            return finish(tunnel, to);
        ssize_t got = splice(from, NULL, tunnel->pipe.ends[1], NULL, PIPE_BYTES, SPLICE_F_NONBLOCK);
        if (got <= 0) {
            return_pipe(tunnel);
            return (got == 0 || !fd_would_block()) && finish(tunnel, to);
        }
        tunnel->queued = (size_t)got;
    }
    ssize_t wrote = splice(tunnel->pipe.ends[0], NULL, to, NULL, tunnel->queued, SPLICE_F_NONBLOCK);
    if (wrote < 0 && fd_would_block())
        return false;
    if (wrote <= 0) {
        return_pipe(tunnel);
        return finish(tunnel, to);
    }
    tunnel->queued -= (size_t)wrote;
    if (!tunnel->queued)
        return_pipe(tunnel);
    return true;
}

void tunnel_close(struct tunnel *tunnel)
{
    if (tunnel->queued)
        return_pipe(tunnel);
}
