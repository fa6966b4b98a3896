#include "entrypoint/ports/ports.h"

#include "entrypoint/egress/egress.h"
#include "protocol/paths.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/socket.h>

static int connect_to(const struct sockaddr *address, socklen_t size)
{
    OWNED_FD int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, address, size) < 0 || !fd_set_nonblocking(fd))
        return -1;
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd_move(&fd);
}

/* A server that was told "localhost" may have taken either family. */
static int connect_localhost(uint16_t port)
{
    struct sockaddr_in v4 = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 v6 = {
        .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int fd = connect_to((struct sockaddr *)&v4, sizeof v4);
    return fd >= 0 ? fd : connect_to((struct sockaddr *)&v6, sizeof v6);
}

bool connect_serve(struct conn *conn, const struct frame *request, struct err *err)
{
    uint16_t port = (uint16_t)field_count(request, "port");
    if (port == GATE_PORT && handoff_is_expected())
        return err_refuse(err, "to forward the gate's port");
    /* There is nothing to report when the sandbox stops, so it need not wait for us. */
    sigset_t term;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    sigprocmask(SIG_UNBLOCK, &term, NULL);
    OWNED_FD int server = connect_localhost(port);
    if (server < 0)
        return err_set(err, "nothing listens on port %u", port);
    conn_relay(conn, server);
    return true;
}
