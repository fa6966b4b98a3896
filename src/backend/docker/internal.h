/* Shared by the files of this folder. */
#pragma once

#include "backend/docker/docker.h"

#define REMOTE_TLS_HINT                                                                        \
    "Set DOCKER_TLS_VERIFY=1 with ca.pem, cert.pem and key.pem in DOCKER_CERT_PATH, give the " \
    "Docker context those files, or use ssh://USER@HOST."

/* {target: source} of a container's binds, as they were asked for. An engine in a virtual machine
 * reports its own paths, which on WSL have nothing of ours in them. */
#define LABEL_BINDS "sandbox.binds"

enum {
    ENGINE_CALL_TIMEOUT_S = 120
};

/* For an endpoint that is not remote, the sockets to try: the chosen one, else the usual ones. */
void endpoint_sockets(const struct endpoint *endpoint, struct strs *sockets);

/* has_tls must already be set. No part of the result can be taken for an option or for shell. */
bool remote_read_address(const char *bytes, size_t length, struct arena *arena,
                         struct remote_engine *remote, struct err *err);

/* Refuses a way that others could read or impersonate: credentials travel on it. */
bool remote_check_private(const struct remote_engine *remote, struct err *err);

void remote_set_target(const struct remote_engine *remote, struct http_request *request);

/* After a request that got no reply: whether it never reached the engine, and should be made again.
 * If not, err is improved on. Attempts count from 1. The fault is for a first request: after that,
 * the certificates are known to be good. */
bool remote_recover(const struct remote_engine *remote, enum http_fault fault, int attempt,
                    struct err *err);

/* Gives each connection of the request an ssh, which never prompts and ends when it is closed. */
void ssh_set_target(const struct remote_engine *remote, struct http_request *request);
/* As remote_recover. It waits for a busy server, and on a terminal lets ssh ask for a password or
 * about a new host key. Otherwise err gets ssh's last message, and a hint. */
bool ssh_recover(const struct remote_engine *remote, int attempt, struct err *err);

struct engine_call {
    const char *method;
    const char *path;   /* after the version, already encoded */
    const json_t *body; /* optional */
    int tolerate[2];    /* statuses beside 2xx and 304 that are no failure, and give no reply */
    long status;        /* filled in */
    bool copies_files;  /* so it may take long */
};

/* reply is optional, and is owned by the caller. */
bool engine_call(const struct engine *engine, struct engine_call *call, json_t **reply,
                 struct err *err);

/* For a call with needs of its own. It fills in the request's address. */
bool engine_send(const struct engine *engine, const char *path, struct http_request *request,
                 struct http_reply *reply, struct err *err);
bool engine_failure(const struct http_reply *reply, struct err *err); /* always false */
bool engine_bad_reply(struct err *err);                               /* likewise */

/* POSTs, and returns the non-blocking stream that the engine then switches to. */
int engine_hijack(const struct engine *engine, const char *path, const char *json, struct err *err);

/* *object stays NULL if the engine has none. A reply without key is garbled, and a failure. */
bool engine_get(const struct engine *engine, const char *path, const char *key, json_t **object,
                struct err *err);
/* Appends "&name=" and the value, which it takes over. */
void engine_add_parameter(struct buf *path, const char *name, json_t *value);
void engine_read_labels(json_t *object, struct strs *labels);
json_t *engine_json_map(const struct strs *assignments); /* of NAME=VALUE */

bool docker_create(const struct engine *engine, const struct container_spec *spec, struct err *err);
/* Rewrites a request so that it means to Podman what it meant to Docker, or refuses. */
bool podman_adapt(json_t *request, struct err *err);

/* Turns the engine's stream of build messages into a line for each step, and a clear failure. */

enum {
    BUILD_TAIL_LINES = 25
};

struct build_log {
    struct buf message; /* the JSON object that is still arriving */
    struct buf line;    /* the line of output that is still arriving */
    struct buf step;
    struct buf tail[BUILD_TAIL_LINES]; /* a ring of the current step's last lines */
    size_t tail_count;
    struct buf failure;
    struct buf image_id;
    struct strs steps; /* those of BuildKit that were shown */
    const char *hint;  /* optional: for any failure */
    long long last_shown_ms;
    bool quiet;
};
#define OWNED_BUILD_LOG CLEANUP(build_log_free)

bool build_log_feed(void *log, const char *bytes, size_t length);
/* A failed step still ends with HTTP status 200: only the messages tell. */
bool build_log_finish(struct build_log *log, struct err *err);
void build_log_free(struct build_log *log);
