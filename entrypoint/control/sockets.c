#include "entrypoint/control/control.h"

#include "base/platform.h"
#include "entrypoint/mounts/mounts.h"
#include "entrypoint/pod/pod.h"
#include "protocol/paths.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define HOST_SOCKET PATH_CHANNEL "/" SOCKET_NAME

enum {
    START_TIMEOUT_MS = 15000,
    START_POLL_MS = 5,
    LINGER_MS = 1000,
    CHUNK = 64 << 10
};

static int listen_at(struct sockaddr_un address, struct user owner, struct err *err)
{
    OWNED_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    unlink(address.sun_path);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        chmod(address.sun_path, 0600) < 0 || chown(address.sun_path, owner.uid, owner.gid) < 0 ||
        listen(fd, SOMAXCONN) < 0) {
        err_sys(err, "cannot listen at %s", address.sun_path);
        return -1;
    }
    return fd_move(&fd);
}

bool sockets_listen(struct user user, int listeners[SOCKETS], struct err *err)
{
    if (pod_is_ours()) {
        listeners[0] = pod_listen(err);
        return listeners[0] >= 0;
    }
    OWNED_FD int private = dir_make(PATH_PRIVATE, 0700, err);
    if (private < 0 || fchmod(private, 0700) < 0)
        return err_sys(err, "cannot make " PATH_PRIVATE " private");
    /* Not every file system can hold a socket. The host then finds none, and uses the relay. */
    listeners[1] = mounts_is_mount_point(PATH_CHANNEL)
                       ? listen_at((struct sockaddr_un){AF_UNIX, HOST_SOCKET}, user, err)
                       : -1;
    listeners[0] = listen_at((struct sockaddr_un){AF_UNIX, RELAY_SOCKET}, (struct user){0, 0}, err);
    return listeners[0] >= 0;
}

bool sockets_await(struct err *err)
{
    for (int64_t deadline = clock_ms() + START_TIMEOUT_MS; access(RELAY_SOCKET, F_OK) < 0;
         clock_sleep_ms(START_POLL_MS))
        if (clock_left_ms(deadline) == 0)
            return err_sys(err, "cannot reach PID 1");
    return true;
}

/* One direction of the relay. Neither may wait for the other: a host that has stopped reading
 * must still be able to cancel. */
struct direction {
    int from, to;
    char bytes[CHUNK];
    size_t start, end;
};

static struct pollfd direction_wants(const struct direction *direction)
{
    if (direction->start < direction->end)
        return (struct pollfd){.fd = direction->to, .events = POLLOUT};
    return (struct pollfd){.fd = direction->from, .events = POLLIN};
}

static bool direction_move(struct direction *direction)
{
    if (direction->start == direction->end) {
        ssize_t got = read(direction->from, direction->bytes, sizeof direction->bytes);
        if (got <= 0)
            return got < 0 && fd_would_block();
        direction->start = 0;
        direction->end = (size_t)got;
    }
    ssize_t wrote = write(direction->to, direction->bytes + direction->start,
                          direction->end - direction->start);
    if (wrote > 0)
        direction->start += (size_t)wrote;
    return wrote > 0 || fd_would_block();
}

/* Podman drops the last output of an exec that ends while input is on its way. A host that has
 * its whole answer closes stdin, which ends this wait. */
void sockets_linger_for_podman(void)
{
    char unwanted[4096];
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    if (access("/run/.containerenv", F_OK) == 0)
        while (poll(&input, 1, LINGER_MS) > 0 && read(input.fd, unwanted, sizeof unwanted) > 0)
            continue;
}

bool sockets_relay(bool to_pod, struct err *err)
{
    /* When the sandbox stops, the last frames must still get out. */
    (void)signal(SIGTERM, SIG_IGN);
    (void)signal(SIGPIPE, SIG_IGN);
    if (!to_pod && !sockets_await(err))
        return false;
    OWNED_FD int session = to_pod ? pod_dial() : platform_connect_nofollow(RELAY_SOCKET);
    if (session < 0)
        return err_sys(err, "cannot reach PID 1");
    if (!fd_set_nonblocking(STDOUT_FILENO))
        return err_sys(err, "cannot use stdout");

    static struct direction inward, outward;
    inward = (struct direction){.from = STDIN_FILENO, .to = session};
    outward = (struct direction){.from = session, .to = STDOUT_FILENO};
    for (;;) {
        struct pollfd fds[] = {direction_wants(&inward), direction_wants(&outward)};
        poll(fds, COUNT(fds), -1);
        if (fds[1].revents && !direction_move(&outward)) {
            sockets_linger_for_podman();
            return true;
        }
        if (fds[0].revents && !direction_move(&inward)) {
            if (inward.start == inward.end) /* the host is gone */
                return true;
            inward.start = inward.end; /* the session is gone, but its last frames are unread */
        }
    }
}
