/* Waits for a pod to run, and says why it does not. Each round reads the pod afresh and watches it
 * from there, so a watch that has expired or was cut loses nothing. */
#include "backend/kubernetes/internal.h"

#include <string.h>

enum {
    START_MINUTES = 15,
    ROUND_S = 4,
    /* An autoscaler looks for such pods every ten seconds. */
    UNSCHEDULABLE_MS = 12000,
    OUTAGE_MS = 60000,
    PAUSE_MS = 500
};

struct awaiting {
    const struct engine *engine;
    const char *name;
    int64_t restarts;
    json_t *pod;
    int64_t unschedulable_since;
    struct strs said;
};

static void awaiting_free(struct awaiting *self)
{
    json_release(&self->pod);
    strs_free(&self->said);
}

static bool fail(struct err *err, const char *what, const char *reason, const char *hint)
{
    err_set(err, "%s: %.1500s", what, reason);
    err_code(err, CODE_POD_NOT_STARTED);
    return err_hint(err, "%s", hint);
}

static void say_once(struct awaiting *self, const char *what, const char *reason)
{
    if (strs_has(&self->said, what))
        return;
    strs_add(&self->said, what);
    log_note("%s: %.1000s", what, reason);
}

static bool explain_end(json_t *status, struct err *err)
{
    json_t *end = json_at(status, json_at(status, "state.terminated") ? "state.terminated"
                                                                      : "lastState.terminated");
    const char *text = json_text_at(end, json_at(end, "message") ? "message" : "reason");
    for (const char *next; (next = strstr(text, "sandbox: "));)
        text = next + strlen("sandbox: ");
    OWNED char *line = str_ndup(text, strcspn(text, "\n"));
    text += strlen(line) + strspn(text + strlen(line), "\n ");
    OWNED char *hint = str_ndup(text, strcspn(text, "\n"));
    fail(err, "the pod's container ended", line,
         *hint ? hint : "`kubectl describe pod` says more.");
    err->kind = str_starts(line, "refusing ") ? ERR_REFUSED : err->kind;
    return false;
}

static bool check_containers(const struct awaiting *self, struct err *err)
{
    size_t i;
    json_t *status;
    json_array_foreach (json_at(self->pod, "status.containerStatuses"), i, status) {
        const char *reason = json_text_at(status, "state.waiting.reason"),
                   *message = json_text_at(status, "state.waiting.message");
        if (str_matches_any("ErrImage* ImagePullBackOff InvalidImageName", reason, 0) &&
            !strstr(message, "QPS exceeded")) {
            fail(err, "the node cannot pull the image", message,
                 "The nodes have to reach SANDBOX_REGISTRY. For a private one, give the "
                 "namespace's default service account an imagePullSecret.");
            err->cause = POD_PULL_FAILED;
            return false;
        }
        if (str_matches_any("*Error", reason, 0))
            return fail(err, "the node cannot start the pod", message,
                        "`kubectl describe pod` says more.");
        if (json_count_at(status, "restartCount") + (json_at(status, "state.terminated") != NULL) >
            self->restarts)
            return explain_end(status, err);
    }
    return true;
}

static bool check(const struct awaiting *self, struct err *err)
{
    if (!pod_is_lost(self->pod))
        return check_containers(self, err);
    const char *message = json_text_at(self->pod, "status.message");
    return fail(err, "the pod has ended", *message ? message : "it was deleted", "Try again.");
}

static const char *why_unschedulable(json_t *pod)
{
    size_t i;
    json_t *condition;
    json_array_foreach (json_at(pod, "status.conditions"), i, condition)
        if (str_eq(json_text_at(condition, "reason"), "Unschedulable"))
            return json_text_at(condition, "message");
    return NULL;
}

/* Some reasons are only among the events. Without the right to list them, we go without. */
static bool check_events(struct awaiting *self, struct err *err)
{
    OWNED char *path = str_fmt("events?fieldSelector=involvedObject.uid%%3D%s",
                               json_text_at(self->pod, "metadata.uid"));
    OWNED_JSON json_t *events = NULL;
    bool node_is_coming = false;
    size_t i;
    json_t *event;
    (void)api_call(self->engine, &(struct api_call){.method = "GET", .path = path}, &events,
                   ERR_IGNORED);
    json_array_foreach (json_at(events, "items"), i, event) {
        const char *reason = json_text_at(event, "reason"),
                   *message = json_text_at(event, "message");
        node_is_coming |= str_matches_any("TriggeredScaleUp Nominated", reason, 0);
        if (str_eq(reason, "FailedCreatePodSandBox") && strstr(message, "no runtime for"))
            return fail(err, "the node cannot start the pod", message,
                        "Choose another with `sandbox config set SANDBOX_RUNTIME NAME`.");
        if (str_matches_any("FailedCreatePodSandBox FailedMount TriggeredScaleUp Nominated", reason,
                            0))
            say_once(self, reason, message);
    }
    const char *why = why_unschedulable(self->pod);
    if (!why || node_is_coming)
        return true;
    say_once(self, "no node takes the pod yet", why);
    if (!self->unschedulable_since)
        self->unschedulable_since = clock_ms() - (int64_t)ROUND_S * 1000;
    return clock_ms() - self->unschedulable_since < UNSCHEDULABLE_MS ||
           fail(err, "no node takes the pod", why,
                "Destroy a scratch sandbox, or ask for less with `sandbox config set "
                "SANDBOX_MEMORY SIZE` or SANDBOX_CPUS.");
}

static bool take_event(void *context, json_t *event)
{
    struct awaiting *self = context;
    if (!str_eq(json_text_at(event, "object.kind"), "Pod"))
        return false;
    json_decref(self->pod);
    self->pod = str_eq(json_text_at(event, "type"), "DELETED")
                    ? NULL
                    : json_incref(json_at(event, "object"));
    return check(self, ERR_IGNORED) && !pod_is_running(self->pod);
}

static bool watch_for_a_round(struct awaiting *self, struct err *err)
{
    json_release(&self->pod);
    self->pod = NULL;
    if (!pod_get(self->engine, self->name, &self->pod, err))
        return false;
    if (!check(self, ERR_IGNORED) || pod_is_running(self->pod))
        return true;
    OWNED char *path = str_fmt(
        "pods?watch=1&timeoutSeconds=%d&fieldSelector=metadata.name%%3D%s&resourceVersion=%s",
        ROUND_S, json_text_at(self->pod, "metadata.name"),
        json_text_at(self->pod, "metadata.resourceVersion"));
    return api_call(
        self->engine,
        &(struct api_call){"GET", path, .tolerate = 410, .on_event = take_event, .context = self},
        NULL, err);
}

bool pod_await(const struct engine *engine, const char *name, int64_t restarts, struct err *err)
{
    CLEANUP(awaiting_free)
    struct awaiting self = {.engine = engine, .name = name, .restarts = restarts};
    int64_t deadline = clock_ms() + (int64_t)START_MINUTES * 60000, answered_at = clock_ms();
    while (clock_left_ms(deadline) && !cancel_signal()) {
        int64_t not_before = clock_ms() + PAUSE_MS;
        if (watch_for_a_round(&self, err)) {
            answered_at = clock_ms();
            if (!check(&self, err) || pod_is_running(self.pod))
                return check(&self, err);
            if (!check_events(&self, err))
                return false;
        } else if (!err->is_transient || clock_ms() - answered_at > OUTAGE_MS) {
            err->is_transient = false;
            return false;
        }
        clock_sleep_ms(clock_left_ms(not_before));
    }
    return fail(err, "the pod did not start",
                cancel_signal() ? "cancelled" : "not within 15 minutes",
                "`kubectl get events` may say why.");
}
