/* Requests to the API server. */
#include "backend/kubernetes/internal.h"

#include <string.h>

enum {
    CALL_TIMEOUT_S = 30,
    BUSY_MS = 120000, /* for as long as the server asks us to come back */
    BUSY_PAUSE_MS = 200,
    RETRY_AFTER_MAX_S = 30,
    EVENT_MAX = 4 << 20
};

static const struct {
    const char *words, *hint;
} hints[] = {
    {"exceeded quota", "Destroy a scratch sandbox, or have callers wait their turn with `sandbox "
                       "config set SANDBOX_SCRATCH_MAX NUMBER`."},
    {"failed quota", "Give each pod its share with `sandbox config set SANDBOX_MEMORY SIZE` and "
                     "`sandbox config set SANDBOX_CPUS NUMBER`."},
    {"RuntimeClass", "Name one of the cluster's with `sandbox config set SANDBOX_RUNTIME NAME`."},
    {"cannot ",
     "Ask for the Role in docs/cluster.md. `sandbox doctor` lists the rights that you lack."},
    {"namespaces \"", "Create it, or run `sandbox config set SANDBOX_CLUSTER CONTEXT/NAMESPACE`."},
    {"Unauthorized", "Log in, until `kubectl get pods` works with that context."},
};

bool api_failure(const struct engine *engine, long status, const char *body, struct err *err)
{
    OWNED_JSON json_t *answer = json_loads(body, JSON_DISABLE_EOF_CHECK, NULL);
    OWNED char *message = answer  ? str_dup(json_text_at(answer, "message"))
                          : *body ? str_ndup(body, strcspn(body, "\r\n"))
                                  : proxy_last_error(engine);
    err_set(err, "the cluster %s: %.1500s", answer ? "said" : "cannot be reached", message);
    for (size_t i = 0; answer && status < 500 && i < COUNT(hints); i++)
        if (strstr(message, hints[i].words))
            return err_hint(err, "%s", hints[i].hint);
    if (status && status < 500 && status != 429)
        return false;
    err_code(err, CODE_ENGINE_UNREACHABLE);
    err_hint(err, "Check that `kubectl get pods` works with that context.");
    return err_transient(err);
}

struct watch {
    const struct api_call *call;
    struct buf line;
    bool has_ended;
};

static bool take_events(void *context, const char *bytes, size_t length)
{
    struct watch *self = context;
    buf_add_bytes(&self->line, bytes, length);
    for (const char *end;
         !self->has_ended && (end = memchr(buf_str(&self->line), '\n', self->line.len));) {
        size_t size = (size_t)(end - self->line.data) + 1;
        OWNED_JSON json_t *event = json_loadb(self->line.data, size, 0, NULL);
        self->has_ended = !self->call->on_event(self->call->context, event);
        buf_drop(&self->line, size);
    }
    return !self->has_ended && !self->line.overflowed;
}

/* How long the server wants us to wait, or -1. Many pods at once conflict on their quota. */
static int pause_for(const struct http_reply *reply)
{
    const char *after = strs_value(&reply->headers, "retry-after");
    int64_t seconds = 1;
    if (reply->status == 409 && strstr(buf_str(&reply->body), "resourcequotas"))
        return BUSY_PAUSE_MS;
    if (reply->status != 429 && !(reply->status >= 500 && after))
        return -1;
    if (after && !parse_count(after, RETRY_AFTER_MAX_S, &seconds))
        seconds = RETRY_AFTER_MAX_S;
    return (int)(seconds * 1000 + clock_wall_us() % BUSY_PAUSE_MS);
}

static bool send_call(const struct engine *engine, const struct api_call *call,
                      struct http_reply *reply, struct err *err)
{
    OWNED char *url = *call->path == '/' ? str_fmt("http://localhost%s", call->path)
                                         : str_fmt("http://localhost/api/v1/namespaces/%s/%s",
                                                   engine->namespace, call->path);
    OWNED_BUF struct buf body = {0};
    struct watch watch = {call, BUF_CAPPED(EVENT_MAX), false};
    if (call->body)
        buf_add_json(&body, call->body, JSON_COMPACT);
    struct http_request request = {.method = call->method,
                                   .url = url,
                                   .unix_socket = engine->socket,
                                   .headers = ARGV("Content-Type: application/json"),
                                   .body = call->body ? &body : NULL,
                                   .timeout_s = CALL_TIMEOUT_S,
                                   .stream = call->on_event ? take_events : NULL,
                                   .context = &watch};
    proxy_note_use(engine);
    bool ok = http_send(&request, reply, err) || watch.has_ended;
    buf_free(&watch.line);
    OWNED char *why = ok ? NULL : str_dup(err->text);
    return ok || api_failure(engine, 0, why, err);
}

bool api_call(const struct engine *engine, const struct api_call *call, json_t **reply,
              struct err *err)
{
    OWNED_REPLY struct http_reply answer = {0};
    for (int64_t deadline = clock_ms() + BUSY_MS;; clock_sleep_ms(pause_for(&answer))) {
        if (!send_call(engine, call, &answer, err))
            return false;
        if (pause_for(&answer) < 0 || !clock_left_ms(deadline) || cancel_signal())
            break;
    }
    if (answer.status == call->tolerate)
        return true;
    if (answer.status / 100 != 2)
        return api_failure(engine, answer.status, buf_str(&answer.body), err);
    if (reply)
        *reply = json_from_buf(&answer.body);
    return !reply || *reply || err_set(err, "the cluster's reply is not JSON");
}

bool cluster_check_rights(const struct engine *engine, struct buf *version, struct err *err)
{
    static const char *const rights[][3] = {{"create", "pods", ""},     {"get", "pods", ""},
                                            {"list", "pods", ""},       {"watch", "pods", ""},
                                            {"delete", "pods", ""},     {"get", "pods", "exec"},
                                            {"create", "pods", "exec"}, {"list", "events", ""}};
    OWNED_JSON json_t *server = NULL;
    OWNED_STRS struct strs lacking = {0};
    if (!api_call(engine, &(struct api_call){.method = "GET", .path = "/version"}, &server, err))
        return false;
    buf_add(version, json_text_at(server, "gitVersion"));
    for (size_t i = 0; i < COUNT(rights); i++) {
        OWNED_JSON json_t *answer = NULL;
        OWNED_JSON json_t *review =
            json_pack("{s:{s:{s:s,s:s,s:s,s:s}}}", "spec", "resourceAttributes", "namespace",
                      engine->namespace, "verb", rights[i][0], "resource", rights[i][1],
                      "subresource", rights[i][2]);
        struct api_call call = {"POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
                                .body = review};
        if (!api_call(engine, &call, &answer, err))
            return false;
        if (!json_is_true(json_at(answer, "status.allowed")))
            strs_addf(&lacking, "%s %s%s%s", rights[i][0], rights[i][1], *rights[i][2] ? "/" : "",
                      rights[i][2]);
    }
    OWNED char *text = strs_join(&lacking, ", ");
    if (!lacking.count)
        return true;
    err_set(err, "in the namespace %s you may not: %s", engine->namespace, text);
    return err_hint(err, "Ask for the Role in docs/cluster.md.");
}
