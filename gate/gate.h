/* The gate: one thread, one event loop. docs/dev/gate.md says what it does. */
#pragma once

#include "gate/limits.h"
#include "gate/peer.h"
#include "gate/tls.h"
#include "gate/vault.h"
#include "policy/github/wall.h"
#include "protocol/protocol.h"

#include <sys/queue.h>
#include <sys/types.h>

/* The log of decisions: JSON lines in two files of bounded size. */

struct decision {
    const char *outcome; /* allowed, refused or failed */
    const struct authority *target;
    const char *method, *path, *masked, *reason; /* each may be NULL */
    const struct github_write *write;            /* optional */
};

struct access_log {
    int folder, file;
    size_t size;
    int64_t refused_at; /* no refusal so far has a later `time_us` */
    struct redactor *redactor;
};

bool access_log_open(struct access_log *log, const char *folder, struct err *err);
void access_log_close(struct access_log *log);
void access_log_read_refusals(const struct access_log *log, int64_t after, struct buf *lines);
/* Returns the line's object, which shows no secret. */
json_t *access_log_write(struct access_log *log, const struct vault *vault,
                         const struct decision *decision);
json_t *access_log_filter(struct access_log *log, const struct vault *vault,
                          const struct strs *texts); /* an array of them, as a line would have it */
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
    TAILQ_HEAD(, cached_name) names;
    size_t name_count;
};

struct lookup;

bool resolver_open(struct resolver *resolver, struct event_base *base, struct err *err);
void resolver_close(struct resolver *resolver);
void resolver_forget(struct resolver *resolver, const char *host); /* its addresses do not answer */

/* NULL while too many are running. It wakes the caller only if it is not done at once. */
struct lookup *lookup_start(struct resolver *resolver, const char *host, const struct waker *waker);
enum progress lookup_result(const struct lookup *lookup, struct addresses *found,
                            const char **cause);
void lookup_end(struct lookup **lookup); /* at any time */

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
    struct egress_settings lists; /* without its two texts */
    struct strs owners, permits, agent_permits;
    char *account;
    struct egress egress;
    struct upstream_proxies proxies;
    struct ca *ca; /* NULL until the first rules come */
};

/* From a GATE_RULES frame. On failure, the old rules stay. */
bool rules_replace(struct rules *rules, const struct frame *frame, struct err *err);
void rules_free(struct rules *rules);

/* What was refused, by host, for `net pending` and the shell's prompt. */

struct refusal {
    struct authority target;
    json_t *entry; /* the log's latest */
    bool was_unlisted;
    int64_t count, last_at;
};

struct refusals {
    struct refusal *items;
    size_t count;
    int64_t dropped; /* hosts that made room for others */
};

void refusals_add(struct refusals *refusals, const struct egress *egress,
                  const struct authority *target, json_t *entry);
/* Those since that time on the wall clock which no rule has settled, the latest first. */
json_t *refusals_list(const struct refusals *refusals, const struct egress *egress, int64_t after);
void refusals_free(struct refusals *refusals);

/* What the recorder of one run is told, as it happens: each host once, and each write on GitHub. */

struct run_receipt {
    char *run;    /* NULL until it begins */
    json_t *seen; /* its keys are the hosts that were told */
    size_t reached, refused, writes;
    int64_t first_write; /* the number of the first that is this run's */
    int64_t left_out;
};

/* The line to send for an entry of the log, or NULL. write is its number, or 0 if it is none. */
json_t *run_receipt_add(struct run_receipt *receipt, json_t *entry, int64_t write);
void run_receipt_free(struct run_receipt *receipt);

/* The gate as a whole. */

struct gate {
    const char *root; /* comes before every path; empty in the image */
    struct event_base *base;
    struct timeouts timeouts;
    struct rules rules;
    struct vault vault;
    struct access_log access_log;
    struct refusals refusals;
    int64_t write_count;
    struct tls_contexts tls;
    struct resolver resolver;
    int64_t resolver_down_until;

    LIST_HEAD(, client) clients;
    size_t client_count;
    size_t held_bytes;

    LIST_HEAD(, controller) controllers;
    struct controller *watcher; /* `net watch`, while it runs */
    struct authority question;  /* what it was last asked, until it answers; else the port is 0 */
    int64_t waiting_count;      /* how many clients have ever waited, which orders them */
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
/* Tells those who follow the log, and the runs' recorders. */
void control_publish(struct gate *gate, json_t *entry, int64_t write);
void control_publish_reply(struct gate *gate, int64_t write, json_t *reply);
bool control_is_watched(const struct gate *gate); /* by a recorded run, or by `net watch` */
void control_ask(struct gate *gate); /* the watcher, if a client waits and no question is open */
bool handoff_listen(struct gate *gate, struct err *err);

void client_accept(struct gate *gate, int fd); /* takes fd, which must not block */
/* Ends each connection that the present rules and secrets would not have let begin. */
void clients_recheck(struct gate *gate);
/* The target of the client that has waited longest for the user; NULL if none waits. */
const struct authority *clients_next_question(const struct gate *gate);
/* Ends the wait of those for the target, or with NULL of all. */
void clients_answer(struct gate *gate, const struct authority *target, bool is_allowed);
void clients_end(struct gate *gate);
