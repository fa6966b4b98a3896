/* Shared by the files of this folder. */
#pragma once

#include "backend/kubernetes/kubernetes.h"

#define SANDBOX_CONTAINER "sandbox"
#define GATE_CONTAINER "gate"
#define LABELS_ANNOTATION "sandbox.labels" /* a label's value takes only 63 plain characters */

/* proxy.c. A proxy ends when nobody has used it for a while. */

void proxy_note_use(const struct engine *engine);
int proxy_hold(const struct engine *engine); /* for as long as the descriptor is open */
char *proxy_last_error(const struct engine *engine);

/* api.c */

struct api_call {
    const char *method;
    const char *path; /* from the namespace, unless it starts with a slash */
    json_t *body;     /* optional */
    long tolerate;    /* a status that is no failure, and gives no reply */
    /* Optional, for a watch. False ends it, which is no failure. */
    bool (*on_event)(void *context, json_t *event);
    void *context;
};
bool api_call(const struct engine *engine, const struct api_call *call, json_t **reply,
              struct err *err);
bool api_failure(const struct engine *engine, long status, const char *body,
                 struct err *err); /* false */

/* pod_spec.c */

char *pod_name(const char *container);
json_t *pod_make(const struct container_spec *spec);
/* The first place where a pod's spec is not the one that was asked for, or NULL. */
char *pod_find_unasked(json_t *asked, json_t *given);

/* pods.c */

/* *pod stays NULL if there is none. */
bool pod_get(const struct engine *engine, const char *name, json_t **pod, struct err *err);
bool pod_is_lost(json_t *pod); /* deleted or evicted, and with it its files */
bool pod_is_running(json_t *pod);

/* exec.c */

bool exec_connect(const struct engine *engine, const char *name, enum relay_kind kind,
                  struct conn *conn, struct err *err);
