/* The gate: one thread, one event loop. docs/gate.md says what it does. */
#pragma once

#include "gate/limits.h"
#include "gate/peer.h"
#include "gate/tls.h"
#include "gate/vault.h"
#include "protocol/protocol.h"

#include <sys/queue.h>
#include <sys/types.h>

/* The log of decisions: JSON lines in two files of bounded size. */

struct decision {
    const char *outcome; /* allowed, refused or failed */
    const struct authority *target;
    const char *method, *path, *masked, *reason; /* each may be NULL */
};

struct access_log {
    int folder, file;
    size_t size;
    struct redactor *redactor;
    /* Called with each new line. */
    void (*listener)(void *context, const struct buf *line);
    void *context;
};

bool access_log_open(struct access_log *log, const char *folder, struct err *err);
void access_log_close(struct access_log *log);
void access_log_write(struct access_log *log, const struct vault *vault,
                      const struct decision *decision);
void access_log_read(const struct access_log *log, struct buf *lines); /* the oldest first */

/* The C library's resolver, on threads, so that a slow name holds up nobody else. */

enum {
    ADDRESSES_MAX = 16
};

struct addresses {
    struct address items[ADDRESSES_MAX];
    size_t count;
};

struct resolver {
    int answers[2]; /* a pipe, through which each thread hands its lookup back */
    struct event *event;
    size_t running;
};

struct lookup;

bool resolver_open(struct resolver *resolver, struct event_base *base, struct err *err);
void resolver_close(struct resolver *resolver);

/* A company's proxy, between the gate and the world. */

struct upstream_proxy {
    bool is_set;
    struct authority at;
    struct secret *credentials; /* in base64, or NULL */
};

struct upstream_proxies {
    struct upstream_proxy http, https;
    char *no_proxy;
};
#define OWNED_UPSTREAM_PROXIES CLEANUP(upstream_proxies_free)

/* From the values of the usual variables. An error never repeats them. */
bool upstream_proxies_load(struct upstream_proxies *proxies, const char *http, const char *https,
                           const char *no_proxy, struct err *err);
void upstream_proxies_free(struct upstream_proxies *proxies);

/* Adds a header line, if these credentials are meant for the proxy at `reached`. */
void buf_add_proxy_credentials(struct buf *out, const struct upstream_proxy *proxy,
                               const struct authority *reached);

/* What the host last told the gate. */

struct rules {
    struct strs allow, hosts, owners, permits, agent_permits;
    char *account;
    struct egress egress;
    struct upstream_proxies proxies;
    struct ca *ca; /* NULL until the first rules come */
};

/* From a GATE_RULES frame. On failure, the old rules stay. */
bool rules_replace(struct rules *rules, const struct frame *frame, struct err *err);
void rules_free(struct rules *rules);

/* The gate as a whole. */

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

void client_accept(struct gate *gate, int fd); /* takes fd, which must not block */
/* Ends each connection that the present rules and secrets would not have let begin. */
void clients_recheck(struct gate *gate);
void clients_end(struct gate *gate);
