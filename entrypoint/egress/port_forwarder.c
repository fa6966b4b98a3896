#include "entrypoint/egress/egress.h"

#include "base/platform.h"
#include "protocol/paths.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    CONNECTIONS_MAX = 1024,
    CHUNK = 32 << 10,
    RETRY_HANDOFF_MS = 100
};

enum {
    CLIENT,
    SERVER,
    SIDES
};

/* What was read from one side, and is yet to be written to the other. */
struct flow {
    char bytes[CHUNK];
    size_t start, end;
    bool done;
};

struct connection {
    int fds[SIDES];
    struct flow flows[SIDES];
    unsigned port;
    int family; /* being tried; 0 once the server has answered */
};

struct forwarder {
    const struct port_listeners *published;
    bool is_gated;
    int handoff; /* a connection on which the gate will put the host's next client */
    struct connection *connections[CONNECTIONS_MAX];
    size_t count;
};

bool forwarder_prepare(struct port_listeners *published, struct err *err)
{
    return port_listeners_load(published, err) &&
           (handoff_is_expected() || port_listeners_listen(published, err));
}

/* A server that was told "localhost" may have taken either family. */
static bool connect_server(struct connection *connection, int family)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET,
                             .sin_port = htons((uint16_t)connection->port),
                             .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 v6 = {
        .sin6_family = AF_INET6, .sin6_port = v4.sin_port, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    fd_close(&connection->fds[SERVER]);
    int fd = connection->fds[SERVER] = socket(family, SOCK_STREAM | SOCK_NONBLOCK, 0);
    connection->family = family;
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    int result = family == AF_INET ? connect(fd, (struct sockaddr *)&v4, sizeof v4)
                                   : connect(fd, (struct sockaddr *)&v6, sizeof v6);
    return result == 0 || errno == EINPROGRESS ||
           (family == AF_INET && connect_server(connection, AF_INET6));
}

static bool finish_connect(struct connection *connection)
{
    int error = 0;
    if (getsockopt(connection->fds[SERVER], SOL_SOCKET, SO_ERROR, &error,
                   &(socklen_t){sizeof error}) < 0 ||
        error)
        return connection->family == AF_INET && connect_server(connection, AF_INET6);
    connection->family = 0;
    return true;
}

static void drop_connection(struct forwarder *self, size_t i)
{
    fd_close(&self->connections[i]->fds[CLIENT]);
    fd_close(&self->connections[i]->fds[SERVER]);
    free(self->connections[i]);
    self->connections[i] = self->connections[--self->count];
}

static void add_connection(struct forwarder *self, int client, size_t index)
{
    struct connection *connection = self->connections[self->count++] =
        mem_alloc(sizeof *connection);
    connection->fds[CLIENT] = client;
    connection->fds[SERVER] = -1;
    connection->port = self->published->ports.items[index].inside;
    if (!connect_server(connection, AF_INET))
        drop_connection(self, self->count - 1);
}

static void move_bytes(struct flow *flow, int from, int to)
{
    ssize_t moved = 1;
    if (flow->start == flow->end && (moved = read(from, flow->bytes, CHUNK)) > 0) {
        flow->start = 0;
        flow->end = (size_t)moved;
    }
    if (moved > 0 && (moved = write(to, flow->bytes + flow->start, flow->end - flow->start)) > 0)
        flow->start += (size_t)moved;
    flow->done = moved == 0 || (moved < 0 && !fd_would_block());
    if (flow->done)
        (void)shutdown(to, SHUT_WR);
}

/* What the flow from this side waits for. */
static struct pollfd pollfd_for(const struct connection *connection, int side)
{
    const struct flow *flow = &connection->flows[side];
    if (connection->family)
        return (struct pollfd){.fd = side == SERVER ? connection->fds[side] : -1,
                               .events = POLLOUT};
    if (flow->done)
        return (struct pollfd){.fd = -1};
    return flow->start < flow->end
               ? (struct pollfd){.fd = connection->fds[!side], .events = POLLOUT}
               : (struct pollfd){.fd = connection->fds[side], .events = POLLIN};
}

/* False when it is over. */
static bool on_ready(struct connection *connection, const struct pollfd fds[SIDES])
{
    if (connection->family)
        return !fds[SERVER].revents || finish_connect(connection);
    for (int side = 0; side < SIDES; side++)
        if (fds[side].revents)
            move_bytes(&connection->flows[side], connection->fds[side], connection->fds[!side]);
    return !connection->flows[CLIENT].done || !connection->flows[SERVER].done;
}

static void connect_to_gate(struct forwarder *self)
{
    self->handoff = platform_connect_nofollow(PATH_GATE_HANDOFF "/" HANDOFF_SOCKET_NAME);
    if (self->handoff >= 0 && (write(self->handoff, &(char){HANDOFF_INBOUND}, 1) != 1 ||
                               !fd_set_nonblocking(self->handoff)))
        fd_close(&self->handoff);
}

static void accept_client(struct forwarder *self, size_t source)
{
    unsigned char index = (unsigned char)source;
    OWNED_FD int client = self->is_gated ? fd_move(&self->handoff)
                                         : port_listener_accept(self->published->listeners[source]);
    if (client >= 0 && (!self->is_gated || read(client, &index, 1) == 1) &&
        index < self->published->ports.count)
        add_connection(self, fd_move(&client), index);
}

static void poll_once(struct forwarder *self)
{
    static struct pollfd fds[PORTS_MAX + SIDES * CONNECTIONS_MAX];
    if (self->is_gated && self->handoff < 0)
        connect_to_gate(self);
    size_t sources = self->is_gated ? 1 : self->published->ports.count;
    for (size_t i = 0; i < sources; i++) {
        int fd = self->is_gated ? self->handoff : self->published->listeners[i];
        fds[i] = (struct pollfd){.fd = self->count < CONNECTIONS_MAX ? fd : -1, .events = POLLIN};
    }
    struct pollfd *pairs = fds + sources;
    for (size_t i = 0; i < SIDES * self->count; i++)
        pairs[i] = pollfd_for(self->connections[i / SIDES], (int)(i % SIDES));
    poll(fds, sources + SIDES * self->count,
         self->is_gated && self->handoff < 0 ? RETRY_HANDOFF_MS : -1);
    for (size_t i = self->count; i-- > 0;)
        if (!on_ready(self->connections[i], pairs + SIDES * i))
            drop_connection(self, i);
    for (size_t i = 0; i < sources && self->count < CONNECTIONS_MAX; i++)
        if (fds[i].revents)
            accept_client(self, i);
}

void forwarder_run(const struct port_listeners *published)
{
    static struct forwarder self;
    self = (struct forwarder){
        .published = published, .is_gated = handoff_is_expected(), .handoff = -1};
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    (void)prctl(PR_SET_NAME, "sandbox-ports");
    for (;;)
        poll_once(&self);
}
