/* Published ports. The sandbox keeps one connection waiting at the door, and the gate joins the
 * next visitor from the host to it. No descriptor goes inward. */
#include "base/fd.h"
#include "gate/gate.h"
#include "gate/tunnel.h"

enum {
    TURNS = 16
};

struct visit {
    struct gate *gate;
    struct peer outside, inside;
    struct tunnel_lane inward, outward;
    struct event *again;
};

/* Visitors wait in the kernel's queue while the sandbox has nothing waiting. */
static void admit_if_ready(struct gate *gate)
{
    bool ready = gate->waiting && gate->visit_count < LIMIT_VISITS;
    for (size_t i = 0; i < gate->inlets.ports.count; i++)
        (void)(ready ? event_add(gate->inlet_events[i], NULL) : event_del(gate->inlet_events[i]));
}

static void relay(int fd, short events, void *argument)
{
    (void)fd, (void)events;
    struct visit *visit = argument;
    bool moved = true;
    for (int turn = 0; moved && turn < TURNS; turn++) {
        moved = tunnel_lane_move(&visit->inward, visit->outside.fd, visit->inside.fd);
        moved |= tunnel_lane_move(&visit->outward, visit->inside.fd, visit->outside.fd);
    }
    if (moved)
        evtimer_add(visit->again, &(struct timeval){0});
    if (!visit->inward.done || !visit->outward.done)
        return;
    peer_close(&visit->outside);
    peer_close(&visit->inside);
    event_free(visit->again);
    visit->gate->visit_count--;
    admit_if_ready(visit->gate);
    free(visit);
}

static void start_visit(struct gate *gate, int outside, int inside)
{
    struct visit *visit = mem_alloc(sizeof *visit);
    struct waker waker = {gate->base, relay, visit};
    visit->gate = gate;
    visit->again = evtimer_new(gate->base, relay, visit);
    if (!visit->again)
        abort();
    peer_open(&visit->outside, outside, &waker);
    peer_open(&visit->inside, inside, &waker);
    gate->visit_count++;
}

static void accept_visitor(int listener, short events, void *argument)
{
    (void)events;
    struct gate *gate = argument;
    OWNED_FD int outside = inlet_accept(listener);
    if (outside < 0)
        return;
    unsigned char index = 0;
    while (gate->inlets.listeners[index] != listener)
        index++;
    OWNED_FD int inside = event_get_fd(gate->waiting);
    event_free(gate->waiting);
    gate->waiting = NULL;
    if (send(inside, &index, 1, MSG_NOSIGNAL) == 1)
        start_visit(gate, fd_move(&outside), fd_move(&inside));
    admit_if_ready(gate);
}

static void lose_waiting(int fd, short events, void *argument)
{
    (void)fd, (void)events;
    struct gate *gate = argument;
    event_discard(&gate->waiting);
    admit_if_ready(gate);
}

void inbound_keep_waiting(struct gate *gate, int fd)
{
    event_discard(&gate->waiting);
    gate->waiting = event_new(gate->base, fd, EV_READ, lose_waiting, gate);
    if (!gate->waiting)
        abort();
    event_add(gate->waiting, NULL);
    admit_if_ready(gate);
}

bool inbound_listen(struct gate *gate, struct err *err)
{
    if (!inlets_load(&gate->inlets, err) || !inlets_listen(&gate->inlets, err))
        return false;
    for (size_t i = 0; i < gate->inlets.ports.count; i++) {
        gate->inlet_events[i] = event_new(gate->base, gate->inlets.listeners[i],
                                          EV_READ | EV_PERSIST, accept_visitor, gate);
        if (!gate->inlet_events[i])
            return err_sys(err, "cannot watch a published port");
    }
    return true;
}
