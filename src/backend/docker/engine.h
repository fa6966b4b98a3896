/* The Engine API, on a Unix socket or on another machine. */
#pragma once

#include "backend/docker/endpoint.h"
#include "base/json.h"
#include "os/http.h"

/* On everything that we make. What lacks LABEL_MANAGED is never changed or removed. */
#define LABEL_MANAGED "sandbox.managed"
#define LABEL_LOGIN "sandbox.login"
#define LABEL_WORKSPACE "sandbox.workspace"
#define LABEL_INPUTS "sandbox.inputs"     /* image: the digest of what it was built from */
#define LABEL_SETTINGS "sandbox.settings" /* container: what cannot change while it exists */
#define LABEL_CHANNEL "sandbox.channel"   /* container: the name of its socket's folder */

#define ENGINE_CANNOT_MOUNT_HINT                                                               \
    "Use a scratch sandbox, which mounts nothing: `sandbox scratch create` and `--in ID`, or " \
    "`sandbox run-headless --scratch`. Or choose an engine that sees this machine's files."

enum {
    ENGINE_CALL_TIMEOUT_S = 120
};

struct engine {
    char socket[256];            /* empty if it is remote */
    struct remote_engine remote; /* borrowed from the endpoint */
    int api_minor;
    bool is_podman;
};

/* What decides how a container must be set up. */
struct engine_traits {
    bool rootless, remaps_users, selinux, docker_desktop;
    bool shares_kernel; /* so a socket in a mounted folder works, and inodes are the host's */
    char product[96];
};

bool engine_connect(const struct endpoint *endpoint, struct engine *engine, struct err *err);
bool engine_traits(const struct engine *engine, struct engine_traits *traits, struct err *err);

/* A better choice of engine, or NULL. */
const char *engine_advice(const struct engine_traits *traits, bool on_macos);

struct engine_call {
    const char *method;
    const char *path;   /* after the version, already encoded */
    const json_t *body; /* optional */
    int tolerate[2];    /* statuses beside 2xx and 304 that are no failure, and give no reply */
    long status;        /* filled in */
};

/* reply is optional, and is owned by the caller. */
bool engine_call(const struct engine *engine, struct engine_call *call, json_t **reply,
                 struct err *err);

/* Fills in the request's address. The caller frees its new URL. */
char *engine_set_target(const struct engine *engine, const char *path,
                        struct http_request *request);

/* For a call with needs of its own. It fills in the request's address. */
bool engine_send(const struct engine *engine, const char *path, struct http_request *request,
                 struct http_reply *reply, struct err *err);
bool engine_failure(const struct http_reply *reply, struct err *err); /* always false */
bool engine_bad_reply(struct err *err);                               /* likewise */

/* POSTs, and returns the non-blocking stream that the engine then switches to. */
int engine_hijack(const struct engine *engine, const char *path, const char *json, struct err *err);
