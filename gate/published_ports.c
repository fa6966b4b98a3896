/* Published ports. The sandbox keeps one connection waiting at the door, and the gate joins the
 * next visitor from the host to it. No descriptor goes inward. */
#include "base/fd.h"
#include "gate/gate.h"
#include "gate/tunnel.h"

enum {
    TURNS = 16
};

struct port_connection {
    struct gate *gate;
    struct peer outside, inside;
    struct tunnel_direction inward, outward;
    struct event *again;
};

/* Visitors wait in the kernel's queue while the sandbox has nothing waiting. */
static void admit_if_ready(struct gate *gate)
{
    bool ready = gate->waiting && gate->port_connection_count < LIMIT_PORT_CONNECTIONS;
    for (size_t i = 0; i < gate->port_listeners.ports.count; i++)
        (void)(ready ? event_add(gate->listener_events[i], NULL)
                     : event_del(gate->listener_events[i]));
}

static void relay(int fd, short events, void *argument)
{
    (void)fd, (void)events;
    struct port_connection *port_connection = argument;
    bool moved = true;
    for (int turn = 0; moved && turn < TURNS; turn++) {
        moved = tunnel_direction_move(&port_connection->inward, port_connection->outside.fd,
                                      port_connection->inside.fd);
        moved |= tunnel_direction_move(&port_connection->outward, port_connection->inside.fd,
                                       port_connection->outside.fd);
    }
    if (moved)
        evtimer_add(port_connection->again, &(struct timeval){0});
    if (!port_connection->inward.done || !port_connection->outward.done)
        return;
    peer_close(&port_connection->outside);
    peer_close(&port_connection->inside);
    event_free(port_connection->again);
    port_connection->gate->port_connection_count--;
    admit_if_ready(port_connection->gate);
    free(port_connection);
}

static void start_port_connection(struct gate *gate, int outside, int inside)
{
    struct port_connection *port_connection = mem_alloc(sizeof *port_connection);
    struct waker waker = {gate->base, relay, port_connection};
    port_connection->gate = gate;
    port_connection->again = evtimer_new(gate->base, relay, port_connection);
    if (!port_connection->again)
        abort();
    peer_open(&port_connection->outside, outside, &waker);
    peer_open(&port_connection->inside, inside, &waker);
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
    while (gate->port_listeners.listeners[index] != listener)
        index++;
    OWNED_FD int inside = event_get_fd(gate->waiting);
    event_free(gate->waiting);
    gate->waiting = NULL;
    if (send(inside, &index, 1, MSG_NOSIGNAL) == 1)
        start_port_connection(gate, fd_move(&outside), fd_move(&inside));
    admit_if_ready(gate);
}

static void lose_waiting(int fd, short events, void *argument)
{
    (void)fd, (void)events;
    struct gate *gate = argument;
    event_discard(&gate->waiting);
    admit_if_ready(gate);
}

void published_ports_keep_waiting(struct gate *gate, int fd)
{
    event_discard(&gate->waiting);
    gate->waiting = event_new(gate->base, fd, EV_READ, lose_waiting, gate);
    if (!gate->waiting)
        abort();
    event_add(gate->waiting, NULL);
    admit_if_ready(gate);
}

bool published_ports_listen(struct gate *gate, struct err *err)
{
    if (!port_listeners_load(&gate->port_listeners, err) ||
        !port_listeners_listen(&gate->port_listeners, err))
        return false;
    for (size_t i = 0; i < gate->port_listeners.ports.count; i++) {
        gate->listener_events[i] = event_new(gate->base, gate->port_listeners.listeners[i],
                                             EV_READ | EV_PERSIST, accept_connection, gate);
        if (!gate->listener_events[i])
            return err_sys(err, "cannot watch a published port");
    }
    return true;
}
