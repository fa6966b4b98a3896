#include "protocol/protocol.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum {
    ROUTES_MAX = 64 << 10
};

bool port_listeners_load(struct port_listeners *published, struct err *err)
{
    const char *text = getenv(VAR_PORTS);
    for (size_t i = 0; i < PORTS_MAX; i++)
        published->listeners[i] = -1;
    return ports_parse(text ? text : "", text ? strlen(text) : 0, &published->ports, err);
}

static bool prepare(int fd)
{
    return fd >= 0 && fd_set_nonblocking(fd) && fcntl(fd, F_SETFD, FD_CLOEXEC) == 0 &&
           setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0;
}

bool port_listeners_listen(struct port_listeners *published, struct err *err)
{
    for (size_t i = 0; i < published->ports.count; i++) {
        const struct published_port *port = &published->ports.items[i];
        struct sockaddr_in address = {.sin_family = AF_INET,
                                      .sin_port = htons((uint16_t)port->listen_port)};
        int fd = published->listeners[i] = socket(AF_INET, SOCK_STREAM, 0);
        if (!prepare(fd) || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
            bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0)
            return err_sys(err, "cannot listen on %u to forward port %u", port->listen_port,
                           port->inside);
    }
    return true;
}

int port_listener_accept(int listener)
{
    struct sockaddr_in peer = {0}, own = {0};
    OWNED_FD int fd = accept(listener, (struct sockaddr *)&peer, &(socklen_t){sizeof peer});
    OWNED_BUF struct buf routes = BUF_CAPPED(ROUTES_MAX);
    if (!prepare(fd) || getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}) < 0 ||
        !file_read("/proc/net/route", &routes, ERR_IGNORED) ||
        ports_is_neighbour(buf_str(&routes), peer.sin_addr.s_addr, own.sin_addr.s_addr))
        return -1;
    return fd_move(&fd);
}
