/* The gate: one thread, one event loop. docs/gate.md says what it does. */
#pragma once

#include "gate/access_log.h"
#include "gate/limits.h"
#include "gate/resolver.h"
#include "gate/rules.h"
#include "gate/tls.h"
#include "protocol/port_listener.h"

#include <sys/queue.h>
#include <sys/types.h>

struct gate {
    const char *root; /* comes before every path; empty in the image */
    struct event_base *base;
    struct timeouts timeouts;
    struct rules rules;
    struct vault vault;
    struct access_log access_log;
    struct tls_contexts tls;
    struct resolver resolver;
    int64_t resolver_down_until;

    LIST_HEAD(, client) clients;
    size_t client_count;
    size_t held_bytes;

    LIST_HEAD(, controller) controllers;
    struct event *handoff;
    size_t handoff_connections;
    struct event *proxy; /* on the sandbox's listening socket, once that has come */

    struct port_listeners port_listeners;
    struct event *listener_events[PORTS_MAX];
    struct event *waiting; /* on the forwarder's connection for the next visitor */
    size_t port_connection_count;
};

bool gate_open(struct gate *gate, const char *root, struct err *err);
void gate_close(struct gate *gate); /* of one that opened, and never listened */
/* Calls `ready` with the gate whenever a connection waits at this Unix socket. */
struct event *gate_listen(struct gate *gate, const char *socket_path, mode_t mode,
                          event_callback_fn ready, struct err *err);
/* Frees an event, and closes its descriptor. */
void event_discard(struct event **event);

bool control_listen(struct gate *gate, struct err *err);
bool handoff_listen(struct gate *gate, struct err *err);
bool published_ports_listen(struct gate *gate, struct err *err);
void published_ports_keep_waiting(struct gate *gate, int fd); /* takes fd */

void client_accept(struct gate *gate, int fd); /* takes fd, which must not block */
/* Ends each connection that the present rules and secrets would not have let begin. */
void clients_recheck(struct gate *gate);
void clients_end(struct gate *gate);
