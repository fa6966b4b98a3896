/* A client's phases and timeouts, and the answers that the gate gives itself. */
#include "gate/client.h"

#include <string.h>
#include <unistd.h>

enum {
    REASON_MAX = 600,
    TURNS = 16, /* then the others get theirs */
};

void client_log(struct client *client, const char *outcome, const char *masked, const char *why)
{
    struct gate *gate = client->gate;
    bool writes = client->write.is_write && str_eq(outcome, "allowed");
    struct decision decision = {.outcome = outcome,
                                .target = &client->target,
                                .method = client->request.method,
                                .path = client->path,
                                .masked = masked,
                                .reason = why,
                                .write = writes ? &client->write : NULL};
    OWNED_JSON json_t *entry = access_log_write(&gate->access_log, &gate->vault, &decision);
    if (str_eq(outcome, "refused"))
        refusals_add(&gate->refusals, &gate->rules.egress, &client->target, entry);
    if (writes)
        client->write_number = ++gate->write_count;
    control_publish(gate, entry, writes ? client->write_number : 0);
}

void client_end_write(struct client *client, int status)
{
    struct gate *gate = client->gate;
    OWNED_STRS struct strs refs = {0};
    if (!client->write_number)
        return;
    github_pushed_refs(&client->push_start, &refs);
    OWNED_JSON json_t *reply =
        json_pack("{s:o*,s:o*}", "status", status ? json_integer(status) : NULL, "refs",
                  access_log_filter(&gate->access_log, &gate->vault, &refs));
    control_publish_reply(gate, client->write_number, reply);
    client->write_number = 0;
}

static const char *outcome_of(int status)
{
    return status < STATUS_BAD_GATEWAY ? "refused" : "failed";
}

/* git shows only plain text; gh and git-lfs show only a JSON message. */
static bool wants_json(const struct client *client)
{
    enum github_host kind = client->path ? github_host_of(client->target.host) : GITHUB_ELSEWHERE;
    return kind == GITHUB_API || kind == GITHUB_UPLOADS ||
           (kind != GITHUB_ELSEWHERE && strstr(client->path, "/info/lfs/"));
}

static void buf_add_answer(struct buf *out, const struct client *client, int status,
                           const char *why, bool closes)
{
    OWNED char *text = str_fmt("sandbox: %s", why);
    OWNED_JSON json_t *json =
        wants_json(client) ? json_pack("{s:o}", "message", json_text(text)) : NULL;
    OWNED_BUF struct buf body = {0};
    if (json)
        buf_add_json(&body, json, 0);
    buf_addf(&body, "%s\n", json ? "" : text);

    /* Of a refused CONNECT, most clients show the status line at best. */
    buf_addf(out, "HTTP/1.1 %d ", status);
    for (size_t i = 0; text[i] && i < REASON_MAX; i++)
        buf_add_bytes(out, text[i] >= ' ' && text[i] <= '~' ? text + i : "?", 1);
    buf_addf(out, "\r\nX-Sandbox-Gate: %s\r\nContent-Type: %s; charset=utf-8\r\n",
             outcome_of(status), json ? "application/json" : "text/plain");
    buf_addf(out, "Content-Length: %zu\r\nCache-Control: no-store\r\n%s\r\n", body.len,
             closes ? "Connection: close\r\n" : "");
    if (!str_eq(client->request.method, "HEAD"))
        buf_add(out, body.data);
}

bool client_answer(struct client *client, int status, const char *why)
{
    const struct message *request = &client->request;
    bool keeps_alive = request->whole && request->keeps_alive && !client_connects(client) &&
                       !request->is_websocket && status != STATUS_BAD_REQUEST &&
                       !client->pending_refusal.len;
    buf_add_answer(&client->downstream.out, client, status, why, !keeps_alive);
    if (client->phase == CLIENT_DIALLING || client->phase == CLIENT_EXCHANGING)
        client_drop_upstream(client);
    return keeps_alive ? client_next_request(client) : client_enter(client, CLIENT_FLUSHING);
}

bool client_deny(struct client *client, int status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    OWNED char *why = str_vfmt(format, args);
    va_end(args);
    client_log(client, outcome_of(status), NULL, why);
    if (!client->replying)
        return client_answer(client, status, why);
    client->cut_short = true;
    return client_enter(client, CLIENT_FLUSHING);
}

static int timeout_for(const struct timeouts *timeouts, enum client_phase phase)
{
    switch (phase) {
    case CLIENT_IDLE:
        return timeouts->idle;
    case CLIENT_READING_HEAD:
    case CLIENT_HANDSHAKING:
    case CLIENT_HOLDING_BODY:
        return timeouts->head;
    case CLIENT_WAITING:
        return timeouts->answer;
    case CLIENT_DIALLING:
        return timeouts->dial;
    case CLIENT_LINGERING:
        return timeouts->linger;
    default:
        return timeouts->silence;
    }
}

bool client_enter(struct client *client, enum client_phase phase)
{
    client->phase = phase;
    client->deadline = clock_ms() + timeout_for(&client->gate->timeouts, phase);
    return true;
}

void client_release_body(struct client *client)
{
    client->gate->held_bytes -= client->held.len;
    buf_free(&client->held);
}

static void reset_request(struct client *client)
{
    client_end_write(client, 0);
    client->write.is_write = false;
    strs_free(&client->write.mutations);
    buf_free(&client->push_start);
    body_filter_free(&client->filter);
    message_free(&client->request);
    message_free(&client->reply);
    mem_release(&client->path);
    client->path = NULL;
    client_release_body(client);
    buf_free(&client->encodings);
    client->sent_proxy_auth = false;
    client->holds_body = client->reuses_upstream = client->got_reply = client->replying = false;
}

bool client_next_request(struct client *client)
{
    reset_request(client);
    message_begin(&client->request, HTTP_REQUEST);
    if (!client->downstream.tls) {
        client->target = (struct authority){0};
        client->answer = ANSWER_NONE;
    }
    return client_enter(client, CLIENT_IDLE);
}

void client_drop_upstream(struct client *client)
{
    peer_close(&client->upstream);
    dial_end(&client->dial);
}

static void client_free(struct client *client)
{
    LIST_REMOVE(client, link);
    client->gate->client_count--;
    reset_request(client);
    client_drop_upstream(client);
    tunnel_close(&client->outward);
    tunnel_close(&client->inward);
    peer_close(&client->downstream);
    buf_free(&client->pending_refusal);
    event_free(client->timer);
    free(client);
}

static bool await_request(struct client *client)
{
    peer_fill(&client->upstream);
    if (client->upstream.ended || client->upstream.in.len)
        client_drop_upstream(client);
    bool moved = peer_fill(&client->downstream);
    if (client->downstream.in.len)
        return peer_has_room(&client->downstream) && client_enter(client, CLIENT_READING_HEAD);
    return client->downstream.ended ? client_enter(client, CLIENT_FLUSHING) : moved;
}

static bool relay_tunnel(struct client *client)
{
    struct peer *downstream = &client->downstream, *upstream = &client->upstream;
    bool moved = !upstream->out.len && tunnel_move(&client->outward, downstream->fd, upstream->fd);
    moved |= !downstream->out.len && tunnel_move(&client->inward, upstream->fd, downstream->fd);
    return client->outward.done && client->inward.done ? client_enter(client, CLIENT_GONE) : moved;
}

static bool discard_input(struct client *client)
{
    buf_truncate(&client->downstream.in, 0);
    return peer_fill(&client->downstream);
}

static bool flush(struct client *client)
{
    client_drop_upstream(client);
    client_release_body(client);
    if (client->downstream.out.len)
        return discard_input(client);
    /* Without TLS, only a reset tells a cut reply from one that ends with the connection. */
    if (client->cut_short && !client->downstream.tls) {
        struct linger reset = {.l_onoff = 1};
        (void)setsockopt(client->downstream.fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
        return client_enter(client, CLIENT_GONE);
    }
    peer_shutdown(&client->downstream, !client->cut_short);
    return client_enter(client, CLIENT_LINGERING);
}

static bool linger(struct client *client)
{
    return client->downstream.ended ? client_enter(client, CLIENT_GONE) : discard_input(client);
}

static const struct {
    bool (*step)(struct client *client);
    bool traffic_renews; /* else the deadline is for the phase as a whole */
} phases[] = {
    [CLIENT_IDLE] = {await_request, true},
    [CLIENT_READING_HEAD] = {client_read_head, false},
    [CLIENT_HANDSHAKING] = {client_handshake, false},
    [CLIENT_WAITING] = {client_wait, false},
    [CLIENT_HOLDING_BODY] = {client_hold_body, false},
    [CLIENT_DIALLING] = {client_dial, false},
    [CLIENT_EXCHANGING] = {client_exchange, true},
    [CLIENT_TUNNELLING] = {relay_tunnel, true},
    [CLIENT_UPGRADED] = {client_relay_upgraded, true},
    [CLIENT_FLUSHING] = {flush, false},
    [CLIENT_LINGERING] = {linger, false},
};

static bool time_out(struct client *client)
{
    const struct timeouts *timeouts = &client->gate->timeouts;
    if (client->phase == CLIENT_READING_HEAD || client->phase == CLIENT_HOLDING_BODY)
        return client_deny(client, STATUS_HEAD_TIMEOUT, "The request took over %d s to arrive.",
                           timeouts->head / 1000);
    if (client->phase == CLIENT_WAITING) {
        client->answer = ANSWER_NO;
        return client_route(client);
    }
    if (client->phase == CLIENT_DIALLING) {
        dial_time_out(&client->dial);
        return client_deny(client, STATUS_GATEWAY_TIMEOUT, "%s", buf_str(&client->dial.why));
    }
    if (client->phase == CLIENT_EXCHANGING && !client->replying)
        return client_deny(client, STATUS_GATEWAY_TIMEOUT, "%s sent nothing for %d s.",
                           client->target.host, timeouts->silence / 1000);
    if (client->phase == CLIENT_IDLE)
        peer_shutdown(&client->downstream, !client->downstream.out.len);
    return client_enter(client, CLIENT_GONE);
}

static bool take_turn(struct client *client)
{
    enum client_phase phase = client->phase;
    bool moved = phases[phase].step(client);
    moved |= peer_flush(&client->downstream);
    moved |= peer_flush(&client->upstream);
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
        peer_free_buffers(&client->downstream);
        peer_free_buffers(&client->upstream);
    }
    evtimer_add(client->timer, (&(struct timeval){ms / 1000, ms % 1000 * 1000}));
}

static void reject_busy(struct gate *gate, int fd)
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

void client_accept(struct gate *gate, int fd)
{
    if (gate->client_count == LIMIT_CLIENTS) {
        reject_busy(gate, fd);
        return;
    }
    struct client *client = mem_alloc(sizeof *client);
    client->gate = gate;
    client->waker = (struct waker){gate->base, advance, client};
    client->timer = evtimer_new(gate->base, advance, client);
    if (!client->timer)
        abort();
    client->upstream = PEER_CLOSED;
    peer_open(&client->downstream, fd, &client->waker);
    LIST_INSERT_HEAD(&gate->clients, client, link);
    gate->client_count++;
    client_next_request(client);
    advance(-1, 0, client);
}

void clients_recheck(struct gate *gate)
{
    for (struct client *next = LIST_FIRST(&gate->clients), *client; (client = next);) {
        next = LIST_NEXT(client, link);
        OWNED_BUF struct buf why = {0};
        if (client->phase == CLIENT_WAITING) /* the new rules may answer it */
            event_active(client->timer, EV_TIMEOUT, 0);
        if (client_is_still_allowed(client, &why))
            continue;
        if (client->phase < CLIENT_HOLDING_BODY) { /* its next request gets the refusal */
            client_drop_upstream(client);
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
