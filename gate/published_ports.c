/* Published ports. The sandbox keeps one connection waiting at the hand-off socket, and the gate
 * joins the host's next client to it. No descriptor goes inward. */
#include "gate/gate.h"

enum {
    TURNS = 16
};

struct port_connection {
    struct gate *gate;
    struct peer outside, inside;
    struct tunnel inward, outward;
    struct event *again;
};

/* Clients wait in the kernel's queue while the sandbox has nothing waiting. */
static void admit_if_ready(struct gate *gate)
{
    bool ready = gate->forwarder && gate->port_connection_count < LIMIT_PORT_CONNECTIONS;
    for (size_t i = 0; i < gate->published.ports.count; i++)
        (void)(ready ? event_add(gate->listener_events[i], NULL)
                     : event_del(gate->listener_events[i]));
}

static void relay(int fd, short events, void *argument)
{
    (void)fd, (void)events;
    struct port_connection *connection = argument;
    bool moved = true;
    for (int turn = 0; moved && turn < TURNS; turn++) {
        moved = tunnel_move(&connection->inward, connection->outside.fd, connection->inside.fd);
        moved |= tunnel_move(&connection->outward, connection->inside.fd, connection->outside.fd);
    }
    if (moved)
        evtimer_add(connection->again, &(struct timeval){0});
    if (!connection->inward.done || !connection->outward.done)
        return;
    peer_close(&connection->outside);
    peer_close(&connection->inside);
    event_free(connection->again);
    connection->gate->port_connection_count--;
    admit_if_ready(connection->gate);
    free(connection);
}

static void start_port_connection(struct gate *gate, int outside, int inside)
{
    struct port_connection *connection = mem_alloc(sizeof *connection);
    struct waker waker = {gate->base, relay, connection};
    connection->gate = gate;
    connection->again = evtimer_new(gate->base, relay, connection);
    if (!connection->again)
        abort();
    peer_open(&connection->outside, outside, &waker);
    peer_open(&connection->inside, inside, &waker);
    gate->port_connection_count++;
}

static void accept_connection(int listener, short events, void *argument)
{
    (void)events;
    struct gate *gate = argument;
    OWNED_FD int outside = port_listener_accept(listener);
    if (outside < 0)
        return;
    unsigned char index = 0;
    while (gate->published.listeners[index] != listener)
        index++;
    OWNED_FD int inside = event_get_fd(gate->forwarder);
    event_free(gate->forwarder);
    gate->forwarder = NULL;
    if (send(inside, &index, 1, MSG_NOSIGNAL) == 1)
        start_port_connection(gate, fd_move(&outside), fd_move(&inside));
    admit_if_ready(gate);
}

static void on_forwarder_closed(int fd, short events, void *argument)
{
    (void)fd, (void)events;
    struct gate *gate = argument;
    event_discard(&gate->forwarder);
    admit_if_ready(gate);
}

void published_ports_set_forwarder(struct gate *gate, int fd)
{
    event_discard(&gate->forwarder);
    gate->forwarder = event_new(gate->base, fd, EV_READ, on_forwarder_closed, gate);
    if (!gate->forwarder)
        abort();
    event_add(gate->forwarder, NULL);
    admit_if_ready(gate);
}

bool published_ports_listen(struct gate *gate, struct err *err)
{
    if (!port_listeners_load(&gate->published, err) ||
        !port_listeners_listen(&gate->published, err))
        return false;
    for (size_t i = 0; i < gate->published.ports.count; i++) {
        gate->listener_events[i] = event_new(gate->base, gate->published.listeners[i],
                                             EV_READ | EV_PERSIST, accept_connection, gate);
        if (!gate->listener_events[i])
            return err_sys(err, "cannot watch a published port");
    }
    return true;
}
