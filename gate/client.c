#include "gate/client.h"

#include "base/clock.h"
#include "base/fd.h"

#include <unistd.h>

enum {
    TURNS = 16 /* then the others get theirs */
};

static int patience_for(const struct patience *patience, enum client_phase phase)
{
    switch (phase) {
    case CLIENT_IDLE:
        return patience->idle;
    case CLIENT_READING_HEAD:
    case CLIENT_SHAKING_HANDS:
    case CLIENT_HOLDING_BODY:
        return patience->head;
    case CLIENT_DIALLING:
        return patience->dial;
    case CLIENT_LINGERING:
        return patience->linger;
    default:
        return patience->silence;
    }
}

bool client_enter(struct client *client, enum client_phase phase)
{
    client->phase = phase;
    client->deadline = clock_ms() + patience_for(&client->gate->patience, phase);
    return true;
}

void client_release_body(struct client *client)
{
    client->gate->held_bytes -= client->held.len;
    buf_free(&client->held);
}

static void forget_request(struct client *client)
{
    message_free(&client->request);
    message_free(&client->reply);
    mem_release(&client->path);
    client->path = NULL;
    client_release_body(client);
    buf_free(&client->spellings);
    client->sent_proxy_login = false;
    client->holds_body = client->reuses_far = client->heard_reply = client->replying = false;
}

bool client_next_request(struct client *client)
{
    forget_request(client);
    message_begin(&client->request, HTTP_REQUEST);
    if (!client->near.tls)
        client->target = (struct authority){0};
    return client_enter(client, CLIENT_IDLE);
}

void client_drop_far(struct client *client)
{
    peer_close(&client->far);
    dial_end(&client->dial);
}

static void client_free(struct client *client)
{
    LIST_REMOVE(client, others);
    client->gate->client_count--;
    forget_request(client);
    client_drop_far(client);
    tunnel_lane_close(&client->outward);
    tunnel_lane_close(&client->inward);
    peer_close(&client->near);
    buf_free(&client->standing_refusal);
    event_free(client->timer);
    free(client);
}

static bool await_request(struct client *client)
{
    peer_fill(&client->far);
    if (client->far.ended || client->far.in.len)
        client_drop_far(client);
    bool moved = peer_fill(&client->near);
    if (client->near.in.len)
        return peer_has_room(&client->near) && client_enter(client, CLIENT_READING_HEAD);
    return client->near.ended ? client_enter(client, CLIENT_FLUSHING) : moved;
}

static bool tunnel(struct client *client)
{
    struct peer *near = &client->near, *far = &client->far;
    bool moved = !far->out.len && tunnel_lane_move(&client->outward, near->fd, far->fd);
    moved |= !near->out.len && tunnel_lane_move(&client->inward, far->fd, near->fd);
    return client->outward.done && client->inward.done ? client_enter(client, CLIENT_GONE) : moved;
}

static bool relay_upgraded(struct client *client)
{
    bool moved = peer_pass(&client->near, &client->far);
    moved |= peer_pass(&client->far, &client->near);
    return client->near.deaf ? client_enter(client, CLIENT_FLUSHING) : moved;
}

static bool discard_input(struct client *client)
{
    buf_truncate(&client->near.in, 0);
    return peer_fill(&client->near);
}

static bool flush(struct client *client)
{
    client_drop_far(client);
    client_release_body(client);
    if (client->near.out.len)
        return discard_input(client);
    peer_shut(&client->near, !client->cut_short);
    return client_enter(client, CLIENT_LINGERING);
}

static bool linger(struct client *client)
{
    return client->near.ended ? client_enter(client, CLIENT_GONE) : discard_input(client);
}

static const struct {
    bool (*step)(struct client *client);
    bool traffic_renews; /* else the deadline is for the phase as a whole */
} phases[] = {
    [CLIENT_IDLE] = {await_request, true},
    [CLIENT_READING_HEAD] = {client_read_head, false},
    [CLIENT_SHAKING_HANDS] = {client_shake_hands, false},
    [CLIENT_HOLDING_BODY] = {client_hold_body, false},
    [CLIENT_DIALLING] = {client_dial, false},
    [CLIENT_EXCHANGING] = {client_exchange, true},
    [CLIENT_TUNNELLING] = {tunnel, true},
    [CLIENT_UPGRADED] = {relay_upgraded, true},
    [CLIENT_FLUSHING] = {flush, false},
    [CLIENT_LINGERING] = {linger, false},
};

static bool time_out(struct client *client)
{
    const struct patience *patience = &client->gate->patience;
    if (client->phase == CLIENT_READING_HEAD || client->phase == CLIENT_HOLDING_BODY)
        return client_deny(client, STATUS_HEAD_TIMEOUT, "The request took over %d s to arrive.",
                           patience->head / 1000);
    if (client->phase == CLIENT_DIALLING) {
        dial_time_out(&client->dial);
        return client_deny(client, STATUS_GATEWAY_TIMEOUT, "%s", buf_str(&client->dial.why));
    }
    if (client->phase == CLIENT_EXCHANGING && !client->replying)
        return client_deny(client, STATUS_GATEWAY_TIMEOUT, "%s sent nothing for %d s.",
                           client->target.host, patience->silence / 1000);
    if (client->phase == CLIENT_IDLE)
        peer_shut(&client->near, !client->near.out.len);
    return client_enter(client, CLIENT_GONE);
}

static bool take_turn(struct client *client)
{
    enum client_phase phase = client->phase;
    bool moved = phases[phase].step(client);
    moved |= peer_flush(&client->near);
    moved |= peer_flush(&client->far);
    if (client->phase != phase)
        return true;
    if (moved && phases[phase].traffic_renews)
        client_enter(client, phase);
    return clock_left_ms(client->deadline) == 0 ? time_out(client) : moved;
}

static void advance(int fd, short events, void *argument)
{
    (void)fd, (void)events;
    struct client *client = argument;
    bool moved = true;
    for (int turn = 0; moved && turn < TURNS; turn++) {
        moved = take_turn(client);
        if (client->phase == CLIENT_GONE) {
            client_free(client);
            return;
        }
    }
    int64_t wake_at = client->phase == CLIENT_DIALLING ? client->dial.wake_at : 0;
    int ms = clock_left_ms(wake_at && wake_at < client->deadline ? wake_at : client->deadline);
    if (moved) {
        ms = 0;
    } else {
        peer_rest(&client->near);
        peer_rest(&client->far);
    }
    evtimer_add(client->timer, (&(struct timeval){ms / 1000, ms % 1000 * 1000}));
}

static void turn_away(struct gate *gate, int fd)
{
    OWNED char *why = str_fmt("The gate serves at most %d connections at once.", LIMIT_CLIENTS);
    struct client nobody = {.gate = gate};
    OWNED_BUF struct buf answer = {0};
    client_log(&nobody, "failed", NULL, why);
    buf_add_answer(&answer, &nobody, STATUS_BUSY, why, true);
    (void)send(fd, answer.data, answer.len, MSG_NOSIGNAL);
    (void)recv(fd, NULL, LIMIT_HEAD_BYTES, MSG_TRUNC);
    fd_close(&fd);
}

void client_admit(struct gate *gate, int fd)
{
    if (gate->client_count == LIMIT_CLIENTS) {
        turn_away(gate, fd);
        return;
    }
    struct client *client = mem_alloc(sizeof *client);
    client->gate = gate;
    client->waker = (struct waker){gate->base, advance, client};
    client->timer = evtimer_new(gate->base, advance, client);
    if (!client->timer)
        abort();
    client->far = PEER_CLOSED;
    peer_open(&client->near, fd, &client->waker);
    LIST_INSERT_HEAD(&gate->clients, client, others);
    gate->client_count++;
    client_next_request(client);
    advance(-1, 0, client);
}

void clients_review(struct gate *gate)
{
    for (struct client *next = LIST_FIRST(&gate->clients), *client; (client = next);) {
        next = LIST_NEXT(client, others);
        OWNED_BUF struct buf why = {0};
        if (client_is_still_allowed(client, &why))
            continue;
        if (client->phase < CLIENT_HOLDING_BODY) { /* its next request gets the refusal */
            client_drop_far(client);
            continue;
        }
        client_log(client, "refused", NULL, buf_str(&why));
        client_free(client);
    }
}

void clients_end(struct gate *gate)
{
    while (!LIST_EMPTY(&gate->clients))
        client_free(LIST_FIRST(&gate->clients));
}
