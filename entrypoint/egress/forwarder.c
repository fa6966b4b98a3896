#include "entrypoint/egress/forwarder.h"

#include "base/fd.h"
#include "base/platform.h"
#include "entrypoint/egress/door.h"
#include "protocol/gate.h"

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
    CARRIED_MAX = 1024,
    CHUNK = 32 << 10,
    RETRY_DOOR_MS = 100
};

enum {
    VISITOR,
    SERVER,
    SIDES
};

/* What was read from one side, and is yet to be written to the other. */
struct flow {
    char bytes[CHUNK];
    size_t start, end;
    bool done;
};

struct carried {
    int fds[SIDES];
    struct flow flows[SIDES];
    unsigned port;
    int family; /* being tried; 0 once the server has answered */
};

struct forwarder {
    const struct inlets *inlets;
    bool is_gated;
    int door; /* a connection on which the gate will put the next visitor */
    struct carried *carried[CARRIED_MAX];
    size_t count;
};

bool forwarder_prepare(struct inlets *inlets, struct err *err)
{
    return inlets_load(inlets, err) && (door_is_expected() || inlets_listen(inlets, err));
}

/* A server that was told "localhost" may have taken either family. */
static bool call_server(struct carried *carried, int family)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET,
                             .sin_port = htons((uint16_t)carried->port),
                             .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 v6 = {
        .sin6_family = AF_INET6, .sin6_port = v4.sin_port, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    fd_close(&carried->fds[SERVER]);
    int fd = carried->fds[SERVER] = socket(family, SOCK_STREAM | SOCK_NONBLOCK, 0);
    carried->family = family;
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    int result = family == AF_INET ? connect(fd, (struct sockaddr *)&v4, sizeof v4)
                                   : connect(fd, (struct sockaddr *)&v6, sizeof v6);
    return result == 0 || errno == EINPROGRESS ||
           (family == AF_INET && call_server(carried, AF_INET6));
}

static bool hear_server(struct carried *carried)
{
    int error = 0;
    if (getsockopt(carried->fds[SERVER], SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}) <
            0 ||
        error)
        return carried->family == AF_INET && call_server(carried, AF_INET6);
    carried->family = 0;
    return true;
}

static void drop(struct forwarder *self, size_t i)
{
    fd_close(&self->carried[i]->fds[VISITOR]);
    fd_close(&self->carried[i]->fds[SERVER]);
    free(self->carried[i]);
    self->carried[i] = self->carried[--self->count];
}

static void carry(struct forwarder *self, int visitor, size_t index)
{
    struct carried *carried = self->carried[self->count++] = mem_alloc(sizeof *carried);
    carried->fds[VISITOR] = visitor;
    carried->fds[SERVER] = -1;
    carried->port = self->inlets->ports.items[index].inside;
    if (!call_server(carried, AF_INET))
        drop(self, self->count - 1);
}

static void move(struct flow *flow, int from, int to)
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
static struct pollfd wants(const struct carried *carried, int side)
{
    const struct flow *flow = &carried->flows[side];
    if (carried->family)
        return (struct pollfd){.fd = side == SERVER ? carried->fds[side] : -1, .events = POLLOUT};
    if (flow->done)
        return (struct pollfd){.fd = -1};
    return flow->start < flow->end ? (struct pollfd){.fd = carried->fds[!side], .events = POLLOUT}
                                   : (struct pollfd){.fd = carried->fds[side], .events = POLLIN};
}

/* False when it is over. */
static bool attend(struct carried *carried, const struct pollfd fds[SIDES])
{
    if (carried->family)
        return !fds[SERVER].revents || hear_server(carried);
    for (int side = 0; side < SIDES; side++)
        if (fds[side].revents)
            move(&carried->flows[side], carried->fds[side], carried->fds[!side]);
    return !carried->flows[VISITOR].done || !carried->flows[SERVER].done;
}

static void wait_at_door(struct forwarder *self)
{
    self->door = platform_connect_nofollow(PLACE_GATE_DOOR "/" DOOR_NAME);
    if (self->door >= 0 &&
        (write(self->door, &(char){DOOR_INBOUND}, 1) != 1 || !fd_set_nonblocking(self->door)))
        fd_close(&self->door);
}

static void take_visitor(struct forwarder *self, size_t source)
{
    unsigned char index = (unsigned char)source;
    OWNED_FD int visitor =
        self->is_gated ? fd_move(&self->door) : inlet_accept(self->inlets->listeners[source]);
    if (visitor >= 0 && (!self->is_gated || read(visitor, &index, 1) == 1) &&
        index < self->inlets->ports.count)
        carry(self, fd_move(&visitor), index);
}

static void turn(struct forwarder *self)
{
    static struct pollfd fds[PORTS_MAX + SIDES * CARRIED_MAX];
    if (self->is_gated && self->door < 0)
        wait_at_door(self);
    size_t sources = self->is_gated ? 1 : self->inlets->ports.count;
    for (size_t i = 0; i < sources; i++) {
        int fd = self->is_gated ? self->door : self->inlets->listeners[i];
        fds[i] = (struct pollfd){.fd = self->count < CARRIED_MAX ? fd : -1, .events = POLLIN};
    }
    struct pollfd *pairs = fds + sources;
    for (size_t i = 0; i < SIDES * self->count; i++)
        pairs[i] = wants(self->carried[i / SIDES], (int)(i % SIDES));
    poll(fds, sources + SIDES * self->count, self->is_gated && self->door < 0 ? RETRY_DOOR_MS : -1);
    for (size_t i = self->count; i-- > 0;)
        if (!attend(self->carried[i], pairs + SIDES * i))
            drop(self, i);
    for (size_t i = 0; i < sources && self->count < CARRIED_MAX; i++)
        if (fds[i].revents)
            take_visitor(self, i);
}

void forwarder_run(const struct inlets *inlets)
{
    static struct forwarder self;
    self = (struct forwarder){.inlets = inlets, .is_gated = door_is_expected(), .door = -1};
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    (void)prctl(PR_SET_NAME, "sandbox-ports");
    for (;;)
        turn(&self);
}
