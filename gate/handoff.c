/* The socket in the shared volume, through which the sandbox hands over its proxy port. Whoever
 * comes is inside the sandbox, so all that they can choose is where their own traffic enters, and
 * to go without. */
#include "gate/gate.h"

#include "base/platform.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    CONNECTIONS_MAX = 16,
    CONNECTION_TIMEOUT_S = 5,
    ACCEPTS_AT_ONCE = 32,
    ACCEPT_PAUSE_US = 100000,
};

static void resume_accepting(int fd, short events, void *argument)
{
    (void)fd, (void)events;
    struct gate *gate = argument;
    if (gate->proxy)
        event_add(gate->proxy, NULL);
}

static void accept_clients(int listener, short events, void *argument)
{
    (void)events;
    struct gate *gate = argument;
    for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
        int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd >= 0) {
            /* Inherited from the listener, it would make close wait. */
            (void)setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){0}, sizeof(struct linger));
            client_accept(gate, fd);
            continue;
        }
        if (errno == EINVAL) { /* it was shut down from the other side */
            event_discard(&gate->proxy);
        } else if (!fd_would_block() && errno != ECONNABORTED) {
            event_del(gate->proxy);
            event_base_once(gate->base, -1, EV_TIMEOUT, resume_accepting, gate,
                            &(struct timeval){.tv_usec = ACCEPT_PAUSE_US});
        }
        return;
    }
}

static bool has_option(int fd, int name, int expected)
{
    int value = 0;
    socklen_t size = sizeof value;
    return getsockopt(fd, SOL_SOCKET, name, &value, &size) == 0 && value == expected;
}

static bool is_loopback_listener(int fd)
{
    struct sockaddr_in address = {0};
    socklen_t size = sizeof address;
    return has_option(fd, SO_DOMAIN, AF_INET) && has_option(fd, SO_PROTOCOL, IPPROTO_TCP) &&
           has_option(fd, SO_ACCEPTCONN, 1) &&
           getsockname(fd, (struct sockaddr *)&address, &size) == 0 &&
           address.sin_addr.s_addr == htonl(INADDR_LOOPBACK);
}

static bool take_proxy_port(struct gate *gate, int *fd)
{
    if (!is_loopback_listener(*fd) || !fd_set_nonblocking(*fd))
        return false;
    event_discard(&gate->proxy);
    gate->proxy = event_new(gate->base, fd_move(fd), EV_READ | EV_PERSIST, accept_clients, gate);
    return gate->proxy && event_add(gate->proxy, NULL) == 0;
}

static void on_message(int fd, short events, void *argument)
{
    struct gate *gate = argument;
    OWNED_FD int connection = fd;
    gate->handoff_connections--;
    char byte = 0;
    OWNED_FD int handed = events & EV_READ ? platform_receive_fd(connection, &byte) : -1;
    /* Root inside could ask too, and must not cut a hole in a run's list of hosts. */
    if (byte == HANDOFF_STOP && !control_is_watched(gate)) {
        if (getenv(VAR_POD)) /* the container has to stay, for the relay */
            execl("/proc/self/exe", "sandbox-gate", NULL);
        _exit(0);
    }
    if (byte == HANDOFF_PROXY && take_proxy_port(gate, &handed))
        (void)send(connection, &(char){HANDOFF_ACCEPTED}, 1, MSG_NOSIGNAL);
}

static void on_accept(int listener, short events, void *argument)
{
    (void)events;
    struct gate *gate = argument;
    OWNED_FD int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (connection < 0 || gate->handoff_connections == CONNECTIONS_MAX ||
        event_base_once(gate->base, connection, EV_READ, on_message, gate,
                        &(struct timeval){.tv_sec = CONNECTION_TIMEOUT_S}) < 0)
        return;
    gate->handoff_connections++;
    (void)fd_move(&connection);
}

bool handoff_listen(struct gate *gate, struct err *err)
{
    gate->handoff =
        gate_listen(gate, PATH_GATE_VOLUME "/" HANDOFF_SOCKET_NAME, 0666, on_accept, err);
    return gate->handoff;
}
