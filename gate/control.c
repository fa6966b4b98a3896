/* The host's connections. docs/protocol.md describes the requests. */
#include "base/fs.h"
#include "gate/gate.h"
#include "policy/llm.h"
#include "protocol/link.h"

#include <string.h>
#include <unistd.h>

enum {
    PACKAGE_HOSTS_MAX = 64 << 10,
    BACKLOG_MAX = 4 * LIMIT_LOG_BYTES, /* for a follower that has stopped reading */
};

struct controller {
    LIST_ENTRY(controller) others;
    struct gate *gate;
    struct link link;
    struct event *readable, *writable;
    bool follows;
};

static void dismiss(struct controller *controller)
{
    LIST_REMOVE(controller, others);
    event_free(controller->readable);
    event_free(controller->writable);
    link_close(&controller->link);
    free(controller);
}

static bool set_rules(struct gate *gate, const struct frame *frame, struct buf *done,
                      struct err *err)
{
    OWNED char *path = str_fmt("%s" PLACE_PACKAGE_HOSTS, gate->root);
    OWNED_BUF struct buf package_hosts = BUF_CAPPED(PACKAGE_HOSTS_MAX);
    if (!file_read(path, &package_hosts, err) ||
        !rules_replace(&gate->rules, frame, buf_str(&package_hosts), err))
        return false;
    clients_review(gate);
    field_add(done, "authority", issuer_pem(gate->rules.issuer));
    for (size_t i = 0; i < gate->vault.count; i++)
        field_add(done, "secret", gate->vault.entries[i].name);
    return gate->door || gate_open_door(gate, err);
}

static bool set_secret(struct gate *gate, const struct frame *frame, struct err *err)
{
    OWNED_STRS struct strs hosts = {0};
    field_all(frame, "host", &hosts);
    if (!vault_put(&gate->vault, field_text(frame, "name"), field_text(frame, "placeholder"),
                   &hosts, field_text(frame, "value"), err))
        return false;
    clients_review(gate);
    return true;
}

static void describe(const struct gate *gate, struct buf *done)
{
    field_add_count(done, "door", gate->proxy != NULL);
    field_add_all(done, "allow", &gate->rules.allow);
    field_add_all(done, "owner", &gate->rules.owners);
    field_add_all(done, "permit", &gate->rules.permits);
    field_add_all(done, "llm_permit", &gate->rules.llm_permits);
    for (size_t i = 0; i < gate->vault.count; i++) {
        const struct vault_entry *entry = &gate->vault.entries[i];
        OWNED char *text =
            str_fmt("%s %s %s", entry->name, secret_digest(entry->value).hex, entry->placeholder);
        field_add(done, "secret", text);
        if (llm_named(entry->name) == LLM_COUNT || !entry->host_count)
            continue;
        OWNED char *agent = str_fmt("%s %s", entry->hosts[0].host, entry->placeholder);
        field_add(done, "agent", agent);
    }
}

static void send_log(struct controller *controller)
{
    OWNED_BUF struct buf lines = {0};
    journal_read(&controller->gate->journal, &lines);
    for (size_t at = 0, length = 0; at < lines.len; at += length) {
        const char *start = lines.data + at;
        size_t most = lines.len - at < FRAME_DATA_MAX ? lines.len - at : FRAME_DATA_MAX;
        const char *last = memrchr(start, '\n', most);
        length = last ? (size_t)(last - start) + 1 : most;
        frame_add(&controller->link.out, FRAME_STDOUT, start, length);
    }
}

static bool obey(struct controller *controller, const struct frame *frame, struct buf *done,
                 struct err *err)
{
    if (field_count(frame, "version") != WIRE_VERSION) {
        err_set(err, "the gate speaks another version of the protocol");
        return err_cure(err, "Run `sandbox up --recreate`.");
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
    struct link *link = &controller->link;
    struct err err;
    OWNED_BUF struct buf done = {0};
    if (!obey(controller, frame, &done, &err))
        frame_add_error(&link->out, &err);
    else if (frame->type != FRAME_GATE_LOG || !controller->follows)
        link_queue(link, FRAME_DONE, &done);
    /* The connection may stay open for long, and the request may have held a secret. */
    mem_wipe(link->in, link->in_start);
}

static void attend(int fd, short events, void *argument)
{
    (void)fd;
    struct controller *controller = argument;
    struct link *link = &controller->link;
    if (events & EV_READ)
        link_fill(link);
    for (struct frame frame; link_next(link, &frame);)
        answer(controller, &frame);
    if (!link_flush(link) || (link->ended && !link->out.len)) {
        dismiss(controller);
        return;
    }
    if (link->ended)
        event_del(controller->readable);
    if (link->out.len)
        event_add(controller->writable, NULL);
}

static void tell_followers(void *context, const struct buf *line)
{
    struct gate *gate = context;
    for (struct controller *at = LIST_FIRST(&gate->controllers); at; at = LIST_NEXT(at, others)) {
        if (!at->follows || at->link.out.len > BACKLOG_MAX)
            continue;
        link_queue(&at->link, FRAME_STDOUT, line);
        event_add(at->writable, NULL);
    }
}

static void welcome(int listener, short events, void *argument)
{
    (void)events;
    struct gate *gate = argument;
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0)
        return;
    struct controller *controller = mem_alloc(sizeof *controller);
    controller->gate = gate;
    controller->link = link_from(fd, FRAME_REQUEST_MAX, false);
    controller->readable = event_new(gate->base, fd, EV_READ | EV_PERSIST, attend, controller);
    controller->writable = event_new(gate->base, fd, EV_WRITE, attend, controller);
    if (!controller->readable || !controller->writable)
        abort();
    LIST_INSERT_HEAD(&gate->controllers, controller, others);
    if (event_add(controller->readable, NULL) < 0)
        dismiss(controller);
}

bool control_listen(struct gate *gate, struct err *err)
{
    gate->journal.listener = tell_followers;
    gate->journal.context = gate;
    OWNED char *private = str_fmt("%s" PLACE_PRIVATE, gate->root);
    OWNED_FD int folder = dir_make(private, 0755, err);
    if (folder < 0)
        return false;
    /* The host's folder may be absent, or unable to hold a socket. The host then uses the relay. */
    (void)gate_listen(gate, PLACE_CHANNEL "/" SOCKET_NAME, 0600, welcome, err);
    /* The relay is a root with no capabilities, and nothing else runs in this container. */
    return gate_listen(gate, PLACE_PRIVATE "/" SOCKET_NAME, 0666, welcome, err);
}
