/* The host's connections. docs/protocol.md describes the requests. */
#include "gate/gate.h"

#include <sodium.h>
#include <string.h>
#include <unistd.h>

void rules_free(struct rules *rules)
{
    strs_free(&rules->allow);
    strs_free(&rules->hosts);
    strs_free(&rules->owners);
    strs_free(&rules->permits);
    strs_free(&rules->agent_permits);
    free(rules->account);
    egress_free(&rules->egress);
    upstream_proxies_free(&rules->proxies);
    ca_free(rules->ca);
    *rules = (struct rules){0};
}

/* The last step that can fail, since it may take the old CA away. */
static bool ensure_ca(struct rules *next, struct rules *old, const char *hex, struct err *err)
{
    unsigned char seed[GATE_SEED_BYTES];
    if (strlen(hex) != 2 * sizeof seed ||
        sodium_hex2bin(seed, sizeof seed, hex, strlen(hex), NULL, NULL, NULL) != 0)
        return err_set(err, "the gate's seed is not %zu hexadecimal digits", 2 * sizeof seed);
    if (ca_has_seed(old->ca, seed)) {
        next->ca = old->ca;
        old->ca = NULL;
    } else {
        next->ca = ca_new(seed, err);
    }
    mem_wipe(seed, sizeof seed);
    return next->ca;
}

bool rules_replace(struct rules *rules, const struct frame *frame, struct err *err)
{
    CLEANUP(rules_free) struct rules next = {.account = str_dup(field_text(frame, "account"))};
    field_all(frame, "allow", &next.allow);
    field_all(frame, "host", &next.hosts);
    field_all(frame, "owner", &next.owners);
    field_all(frame, "permit", &next.permits);
    field_all(frame, "llm_permit", &next.agent_permits);
    const char *package_hosts = field_text(frame, "package_hosts");
    if (!egress_load(&next.egress, &next.allow, &next.hosts, package_hosts, err))
        return false;
    if (!upstream_proxies_load(&next.proxies, field_text(frame, "http_proxy"),
                               field_text(frame, "https_proxy"), field_text(frame, "no_proxy"),
                               err))
        return false;
    if (!ensure_ca(&next, rules, field_text(frame, "seed"), err))
        return false;
    struct rules old = *rules;
    *rules = next;
    if (field_count(frame, "keep_proxy")) {
        rules->proxies = old.proxies;
        old.proxies = next.proxies;
    }
    next = old;
    return true;
}

enum {
    BACKLOG_MAX = 4 * LIMIT_LOG_BYTES, /* for a follower that has stopped reading */
};

struct controller {
    LIST_ENTRY(controller) link;
    struct gate *gate;
    struct conn conn;
    struct event *readable, *writable;
    bool follows;
};

static void controller_free(struct controller *controller)
{
    LIST_REMOVE(controller, link);
    event_free(controller->readable);
    event_free(controller->writable);
    conn_close(&controller->conn);
    free(controller);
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
    field_add_all(done, "allow", &gate->rules.allow);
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

static void send_log(struct controller *controller)
{
    OWNED_BUF struct buf lines = {0};
    access_log_read(&controller->gate->access_log, &lines);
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
        send_log(controller);
        controller->follows |= field_count(frame, "follow") != 0;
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
    /* The connection may stay open for long, and the request may have held a secret. */
    mem_wipe(conn->in, conn->in_start);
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
        controller_free(controller);
        return;
    }
    if (conn->ended)
        event_del(controller->readable);
    if (conn->out.len)
        event_add(controller->writable, NULL);
}

static void notify_followers(void *context, const struct buf *line)
{
    struct gate *gate = context;
    for (struct controller *at = LIST_FIRST(&gate->controllers); at; at = LIST_NEXT(at, link)) {
        if (!at->follows || at->conn.out.len > BACKLOG_MAX)
            continue;
        conn_queue(&at->conn, FRAME_STDOUT, line);
        event_add(at->writable, NULL);
    }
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
    gate->access_log.listener = notify_followers;
    gate->access_log.context = gate;
    OWNED char *private = str_fmt("%s" PATH_PRIVATE, gate->root);
    OWNED_FD int folder = dir_make(private, 0755, err);
    if (folder < 0)
        return false;
    /* The host's folder may be absent, or unable to hold a socket. The host then uses the relay. */
    (void)gate_listen(gate, PATH_CHANNEL "/" SOCKET_NAME, 0600, on_accept, err);
    /* The relay is a root with no capabilities, and nothing else runs in this container. */
    return gate_listen(gate, PATH_PRIVATE "/" SOCKET_NAME, 0666, on_accept, err);
}
