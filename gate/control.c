/* The host's connections. docs/dev/protocol.md describes the requests. */
#include "gate/gate.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    BACKLOG_MAX = 4 * LIMIT_LOG_BYTES, /* for a follower that has stopped reading */
    KEPT_MAX = 16,
};

struct controller {
    LIST_ENTRY(controller) link;
    struct gate *gate;
    struct conn conn;
    struct event *readable, *writable;
    bool follows;
    struct run_receipt receipt;
    /* A receipt can outlast its connection, for a run that does. */
    int64_t keep_ms, kept_until;
    struct buf lines;
};

static void controller_free(struct controller *controller)
{
    struct gate *gate = controller->gate;
    LIST_REMOVE(controller, link);
    if (gate->watcher == controller) {
        gate->watcher = NULL;
        gate->question.port = 0;
        clients_answer(gate, NULL, false);
    }
    run_receipt_free(&controller->receipt);
    buf_free(&controller->lines);
    event_free(controller->readable);
    event_free(controller->writable);
    conn_close(&controller->conn);
    free(controller);
}

static void send_line(struct controller *controller, json_t *object)
{
    OWNED_BUF struct buf line = {0};
    if (!object || controller->conn.out.len > BACKLOG_MAX) {
        controller->receipt.left_out += object != NULL;
        return;
    }
    buf_add_json(&line, object, JSON_COMPACT);
    buf_add_char(&line, '\n');
    if (controller->keep_ms)
        frame_add(&controller->lines, FRAME_STDOUT, line.data, line.len);
    if (controller->kept_until)
        return;
    conn_queue(&controller->conn, FRAME_STDOUT, &line);
    event_add(controller->writable, NULL);
}

void control_publish(struct gate *gate, json_t *entry, int64_t write)
{
    for (struct controller *at = LIST_FIRST(&gate->controllers); at; at = LIST_NEXT(at, link)) {
        OWNED_JSON json_t *line =
            at->receipt.run ? run_receipt_add(&at->receipt, entry, write) : NULL;
        send_line(at, at->follows ? entry : line);
    }
}

void control_publish_reply(struct gate *gate, int64_t write, json_t *reply)
{
    OWNED_JSON json_t *line = json_pack("{s:I,s:O}", "number", (json_int_t)write, "reply", reply);
    for (struct controller *at = LIST_FIRST(&gate->controllers); at; at = LIST_NEXT(at, link)) {
        int64_t index = write - at->receipt.first_write;
        if (at->receipt.run && index >= 0 && index < (int64_t)at->receipt.writes)
            send_line(at, line);
    }
}

bool control_is_watched(const struct gate *gate)
{
    for (struct controller *at = LIST_FIRST(&gate->controllers); at; at = LIST_NEXT(at, link))
        if ((at->receipt.run && (!at->kept_until || clock_left_ms(at->kept_until))) ||
            at == gate->watcher)
            return true;
    return false;
}

static void send_overlap(struct controller *controller, const struct controller *other)
{
    OWNED_JSON json_t *line = json_pack("{s:o}", "overlap", json_text(other->receipt.run));
    send_line(controller, line);
}

/* Takes over the run's earlier receipt, and drops those that nobody came back for. */
static bool take_kept_receipt(struct controller *controller, const char *run)
{
    size_t kept = 0;
    for (struct controller *at = LIST_FIRST(&controller->gate->controllers), *next; at; at = next) {
        next = LIST_NEXT(at, link);
        bool is_same = at->keep_ms && str_eq(at->receipt.run, run);
        if (is_same) {
            controller->receipt = at->receipt;
            controller->lines = at->lines;
            at->receipt = (struct run_receipt){0};
            at->lines = (struct buf){0};
        }
        if (is_same || (at->kept_until && (++kept > KEPT_MAX || !clock_left_ms(at->kept_until))))
            controller_free(at);
    }
    buf_add_bytes(&controller->conn.out, buf_str(&controller->lines), controller->lines.len);
    return controller->receipt.run != NULL;
}

/* The first GATE_RECEIPT request starts the run's receipt. The answer to a later one comes after
 * all lines so far. */
static void serve_receipt(struct controller *controller, const struct frame *frame,
                          struct buf *done)
{
    struct gate *gate = controller->gate;
    if (!controller->receipt.run)
        field_add_count(done, "is_whole", take_kept_receipt(controller, field_text(frame, "run")));
    controller->keep_ms = field_count(frame, "keep_ms");
    field_add_count(done, "left_out", controller->receipt.left_out);
    if (controller->receipt.run)
        return;
    controller->receipt = (struct run_receipt){.run = str_dup(field_text(frame, "run")),
                                               .seen = json_object(),
                                               .first_write = gate->write_count + 1};
    for (struct controller *at = LIST_FIRST(&gate->controllers); at; at = LIST_NEXT(at, link)) {
        if (!at->receipt.run || str_eq(at->receipt.run, controller->receipt.run))
            continue;
        send_overlap(at, controller);
        send_overlap(controller, at);
    }
}

static void send_pending(struct controller *controller, struct buf *done)
{
    struct gate *gate = controller->gate;
    OWNED_JSON json_t *list = refusals_list(&gate->refusals, &gate->rules.egress, 0);
    for (size_t i = 0; i < json_array_size(list); i++)
        send_line(controller, json_array_get(list, i));
    field_add_count(done, "dropped", gate->refusals.dropped);
}

void control_ask(struct gate *gate)
{
    const struct authority *target =
        gate->watcher && !gate->question.port ? clients_next_question(gate) : NULL;
    if (!target)
        return;
    OWNED char *item = egress_item_for(*target);
    OWNED_BUF struct buf fields = {0};
    gate->question = *target;
    field_add(&fields, "item", item);
    conn_queue(&gate->watcher->conn, FRAME_QUESTION, &fields);
    event_add(gate->watcher->writable, NULL);
}

static bool begin_watching(struct controller *controller, struct err *err)
{
    if (controller->gate->watcher) {
        err_set(err, "another `sandbox net watch` is answering for this sandbox");
        err_code(err, CODE_BUSY);
        return err_hint(err, "Answer there, or end it.");
    }
    controller->gate->watcher = controller;
    return true;
}

static bool take_answer(struct controller *controller, const struct frame *frame, struct err *err)
{
    struct gate *gate = controller->gate;
    if (gate->watcher != controller || !gate->question.port)
        return err_set(err, "the gate asked no question");
    clients_answer(gate, &gate->question, field_count(frame, "allow") != 0);
    gate->question.port = 0;
    return true;
}

static bool set_rules(struct gate *gate, const struct frame *frame, struct buf *done,
                      struct err *err)
{
    if (!rules_replace(&gate->rules, frame, err))
        return false;
    tls_trust(&gate->tls, field_text(frame, "certificates"));
    clients_recheck(gate);
    field_add(done, "authority", ca_pem(gate->rules.ca));
    for (size_t i = 0; i < gate->vault.count; i++)
        field_add(done, "secret", gate->vault.entries[i].name);
    return gate->handoff || handoff_listen(gate, err);
}

static bool set_secret(struct gate *gate, const struct frame *frame, struct err *err)
{
    OWNED_STRS struct strs hosts = {0};
    field_all(frame, "host", &hosts);
    if (!vault_put(&gate->vault, field_text(frame, "name"), field_text(frame, "placeholder"),
                   &hosts, field_text(frame, "value"), err))
        return false;
    clients_recheck(gate);
    return true;
}

static void describe(const struct gate *gate, struct buf *done)
{
    field_add_count(done, "door", gate->proxy != NULL);
    field_add_all(done, "allow", &gate->rules.lists.allow);
    field_add_all(done, "deny", &gate->rules.lists.deny);
    field_add_all(done, "owner", &gate->rules.owners);
    field_add_all(done, "permit", &gate->rules.permits);
    field_add_all(done, "llm_permit", &gate->rules.agent_permits);
    for (size_t i = 0; i < gate->vault.count; i++) {
        const struct vault_entry *entry = &gate->vault.entries[i];
        OWNED char *text =
            str_fmt("%s %s %s", entry->name, secret_digest(entry->value).hex, entry->placeholder);
        field_add(done, "secret", text);
        if (agent_from_name(entry->name) == AGENT_COUNT || !entry->host_count)
            continue;
        OWNED char *agent = str_fmt("%s %s", entry->hosts[0].host, entry->placeholder);
        field_add(done, "agent", agent);
    }
}

static void send_log(struct controller *controller, const struct frame *frame)
{
    OWNED_BUF struct buf lines = {0};
    const struct access_log *log = &controller->gate->access_log;
    if (*field_text(frame, "refused_after"))
        access_log_read_refusals(log, field_count(frame, "refused_after"), &lines);
    else
        access_log_read(log, &lines);
    for (size_t at = 0, length = 0; at < lines.len; at += length) {
        const char *start = lines.data + at;
        size_t most = lines.len - at < FRAME_DATA_MAX ? lines.len - at : FRAME_DATA_MAX;
        const char *last = memrchr(start, '\n', most);
        length = last ? (size_t)(last - start) + 1 : most;
        frame_add(&controller->conn.out, FRAME_STDOUT, start, length);
    }
}

static bool handle_request(struct controller *controller, const struct frame *frame,
                           struct buf *done, struct err *err)
{
    if (field_count(frame, "version") != PROTOCOL_VERSION) {
        err_set(err, "the gate speaks another version of the protocol");
        err_code(err, CODE_NEEDS_RECREATE);
        return err_hint(err, "Run `sandbox up --recreate`.");
    }
    switch (frame->type) {
    case FRAME_GATE_RULES:
        return set_rules(controller->gate, frame, done, err);
    case FRAME_GATE_SECRET:
        return set_secret(controller->gate, frame, err);
    case FRAME_GATE_PROBE:
        describe(controller->gate, done);
        return true;
    case FRAME_GATE_LOG:
        send_log(controller, frame);
        controller->follows |= field_count(frame, "follow") != 0;
        return true;
    case FRAME_GATE_PENDING:
        send_pending(controller, done);
        return true;
    case FRAME_GATE_WATCH:
        return begin_watching(controller, err);
    case FRAME_GATE_ANSWER:
        return take_answer(controller, frame, err);
    case FRAME_GATE_RECEIPT:
        serve_receipt(controller, frame, done);
        return true;
    default:
        return err_set(err, "the gate knows no request of type %d", (int)frame->type);
    }
}

static void answer(struct controller *controller, const struct frame *frame)
{
    struct conn *conn = &controller->conn;
    struct err err;
    OWNED_BUF struct buf done = {0};
    if (!handle_request(controller, frame, &done, &err))
        frame_add_error(&conn->out, &err);
    else if (frame->type != FRAME_GATE_LOG || !controller->follows)
        conn_queue(conn, FRAME_DONE, &done);
    control_ask(controller->gate);
    /* The connection may stay open for long, and the request may have held a secret. */
    mem_wipe(conn->in, conn->in_start);
}

static void hang_up(struct controller *controller)
{
    if (!controller->keep_ms) {
        controller_free(controller);
        return;
    }
    controller->kept_until = clock_ms() + controller->keep_ms;
    event_del(controller->readable);
    event_del(controller->writable);
    conn_close(&controller->conn);
}

static void on_ready(int fd, short events, void *argument)
{
    (void)fd;
    struct controller *controller = argument;
    struct conn *conn = &controller->conn;
    if (events & EV_READ)
        conn_fill(conn);
    for (struct frame frame; conn_next(conn, &frame);)
        answer(controller, &frame);
    if (!conn_flush(conn) || (conn->ended && !conn->out.len)) {
        hang_up(controller);
        return;
    }
    if (conn->ended)
        event_del(controller->readable);
    if (conn->out.len)
        event_add(controller->writable, NULL);
}

static void on_accept(int listener, short events, void *argument)
{
    (void)events;
    struct gate *gate = argument;
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0)
        return;
    struct controller *controller = mem_alloc(sizeof *controller);
    controller->gate = gate;
    controller->conn = conn_from_fd(fd, FRAME_REQUEST_MAX, false);
    controller->readable = event_new(gate->base, fd, EV_READ | EV_PERSIST, on_ready, controller);
    controller->writable = event_new(gate->base, fd, EV_WRITE, on_ready, controller);
    if (!controller->readable || !controller->writable)
        abort();
    LIST_INSERT_HEAD(&gate->controllers, controller, link);
    if (event_add(controller->readable, NULL) < 0)
        controller_free(controller);
}

bool control_listen(struct gate *gate, struct err *err)
{
    OWNED char *private = str_fmt("%s" PATH_PRIVATE, gate->root);
    OWNED_FD int folder = dir_make(private, 0755, err);
    if (folder < 0)
        return false;
    /* The host's folder may be absent, or unable to hold a socket. The host then uses the relay. */
    (void)gate_listen(gate, PATH_CHANNEL "/" SOCKET_NAME, 0600, on_accept, err);
    /* The relay is a root with no capabilities, and nothing else runs in this container. */
    return gate_listen(gate, PATH_PRIVATE "/" SOCKET_NAME, 0666, on_accept, err);
}
