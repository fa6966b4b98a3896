/* Connections that another protocol takes over. Callers want a descriptor, so a process of its own
 * carries one that is under TLS. */
#include "base/fd.h"
#include "os/libcurl.h"
#include "os/proc.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    CHUNK = 64 << 10
};

/* One direction. Neither waits for the other. */
struct direction {
    char bytes[CHUNK];
    size_t start, end;
    bool ended;
};

struct pump {
    CURL *curl;
    int caller, peer;
    struct direction out, in;
};

static bool is_empty(const struct direction *direction)
{
    return direction->start == direction->end;
}

/* Returns whether anything moved. The end of the caller's output is passed on as a half-close. */
static bool move_out(struct pump *pump)
{
    struct direction *direction = &pump->out;
    if (is_empty(direction) && !direction->ended) {
        ssize_t got = read(pump->caller, direction->bytes, sizeof direction->bytes);
        direction->start = 0;
        direction->end = got > 0 ? (size_t)got : 0;
        direction->ended = got == 0 || (got < 0 && !fd_would_block());
        if (direction->ended)
            shutdown(pump->peer, SHUT_WR);
    }
    if (is_empty(direction))
        return false;
    size_t sent = 0;
    CURLcode code = libcurl.curl_easy_send(pump->curl, direction->bytes + direction->start,
                                           direction->end - direction->start, &sent);
    if (code != CURLE_OK && code != CURLE_AGAIN) {
        /* The peer's last words may still be unread. */
        shutdown(pump->caller, SHUT_RD);
        direction->ended = true;
        sent = direction->end - direction->start;
    }
    direction->start += sent;
    return sent > 0;
}

static bool move_in(struct pump *pump)
{
    struct direction *direction = &pump->in;
    if (is_empty(direction)) {
        direction->start = direction->end = 0;
        CURLcode code = libcurl.curl_easy_recv(pump->curl, direction->bytes,
                                               sizeof direction->bytes, &direction->end);
        direction->ended = code != CURLE_AGAIN && !direction->end;
    }
    if (is_empty(direction))
        return false;
    ssize_t wrote =
        write(pump->caller, direction->bytes + direction->start, direction->end - direction->start);
    direction->ended = wrote < 0 && !fd_would_block();
    direction->start += wrote > 0 ? (size_t)wrote : 0;
    return wrote > 0;
}

static void await_either(const struct pump *pump)
{
    struct pollfd fds[] = {{pump->peer, POLLOUT, 0}, {pump->peer, POLLIN, 0}};
    if (is_empty(&pump->out))
        fds[0] = (struct pollfd){pump->out.ended ? -1 : pump->caller, POLLIN, 0};
    if (!is_empty(&pump->in))
        fds[1] = (struct pollfd){pump->caller, POLLOUT, 0};
    poll(fds, COUNT(fds), -1);
}

/* It outlives a Ctrl-C, which the caller has yet to pass on, and keeps nothing else open. */
static _Noreturn void relay(CURL *curl, int caller, int peer)
{
    static struct pump pump;
    pump = (struct pump){.curl = curl, .caller = caller, .peer = peer};
    setsid();
    (void)signal(SIGTERM, SIG_DFL);
    int last = caller > peer ? caller : peer;
    platform_close_from(last + 1);
    for (int fd = 0; fd < last; fd++)
        if (fd != caller && fd != peer)
            close(fd);
    while (!pump.in.ended) {
        /* TLS may hold bytes that poll cannot see, so only a turn that moves nothing waits. */
        bool moved_out = move_out(&pump), moved_in = move_in(&pump);
        if (!moved_out && !moved_in && !pump.in.ended)
            await_either(&pump);
    }
    _exit(0);
}

static int hand_to_relay(CURL *curl, int peer, struct err *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0) {
        err_sys(err, "cannot make a socket");
        return -1;
    }
    OWNED_FD int ours = ends[0];
    OWNED_FD int theirs = ends[1];
    fcntl(ours, F_SETFD, FD_CLOEXEC);
    pid_t carrier = fd_set_nonblocking(theirs) ? proc_fork_orphan() : -1;
    if (carrier == 0)
        relay(curl, theirs, peer);
    if (carrier < 0) {
        err_sys(err, "cannot start a process");
        return -1;
    }
    /* Or our copy of the session would say goodbye on the carrier's connection. */
    (void)fd_to_null(peer);
    return fd_move(&ours);
}

static int take_socket(CURL *curl, bool is_tls, struct err *err)
{
    curl_socket_t socket = CURL_SOCKET_BAD;
    libcurl.curl_easy_getinfo(curl, CURLINFO_ACTIVESOCKET, &socket);
    if (is_tls && socket != CURL_SOCKET_BAD)
        return hand_to_relay(curl, socket, err);
    int fd = fcntl(socket, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        err_sys(err, "cannot keep the connection");
    return fd;
}

int http_connect(const struct http_request *request, struct err *err)
{
    char problem[CURL_ERROR_SIZE];
    CURL *curl = libcurl_handle(err);
    if (!curl)
        return -1;
    libcurl_set_target(curl, request, problem);
    SET(curl, CONNECT_ONLY, 1L);
    CURLcode code = libcurl.curl_easy_perform(curl);
    int fd = code == CURLE_OK ? take_socket(curl, request->tls != NULL, err) : -1;
    if (code != CURLE_OK)
        libcurl_failure(code, problem, err);
    libcurl.curl_easy_cleanup(curl);
    return fd;
}
