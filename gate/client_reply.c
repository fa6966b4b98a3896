/* What the gate says itself, to the client and to the log. */
#include "gate/client.h"

#include "base/json.h"
#include "policy/github/wall.h"

#include <string.h>

enum {
    REASON_MAX = 600
};

void client_log(struct client *client, const char *outcome, const char *masked, const char *why)
{
    struct decision decision = {.outcome = outcome,
                                .target = &client->target,
                                .method = client->request.method,
                                .path = client->path,
                                .masked = masked,
                                .reason = why};
    access_log_write(&client->gate->access_log, &client->gate->vault, &decision);
}

static const char *outcome_of(int status)
{
    return status < STATUS_BAD_GATEWAY ? "refused" : "failed";
}

/* git shows only plain text; gh and git-lfs show only a JSON message. */
static bool wants_json(const struct client *client)
{
    enum github_host kind = client->path ? github_host_of(client->target.host) : GITHUB_ELSEWHERE;
    return kind == GITHUB_API || kind == GITHUB_UPLOADS ||
           (kind != GITHUB_ELSEWHERE && strstr(client->path, "/info/lfs/"));
}

void buf_add_answer(struct buf *out, const struct client *client, int status, const char *why,
                    bool closes)
{
    OWNED char *text = str_fmt("sandbox: %s", why);
    OWNED_JSON json_t *json =
        wants_json(client) ? json_pack("{s:o}", "message", json_text(text)) : NULL;
    OWNED_BUF struct buf body = {0};
    if (json)
        buf_add_json(&body, json, 0);
    buf_addf(&body, "%s\n", json ? "" : text);

    /* Of a refused CONNECT, most clients show the status line at best. */
    buf_addf(out, "HTTP/1.1 %d ", status);
    for (size_t i = 0; text[i] && i < REASON_MAX; i++)
        buf_add_bytes(out, text[i] >= ' ' && text[i] <= '~' ? text + i : "?", 1);
    buf_addf(out, "\r\nX-Sandbox-Gate: %s\r\nContent-Type: %s; charset=utf-8\r\n",
             outcome_of(status), json ? "application/json" : "text/plain");
    buf_addf(out, "Content-Length: %zu\r\nCache-Control: no-store\r\n%s\r\n", body.len,
             closes ? "Connection: close\r\n" : "");
    if (!str_eq(client->request.method, "HEAD"))
        buf_add(out, body.data);
}

bool client_answer(struct client *client, int status, const char *why)
{
    const struct message *request = &client->request;
    bool goes_on = request->whole && request->keeps_alive && !client_connects(client) &&
                   !request->is_websocket && status != STATUS_BAD_REQUEST &&
                   !client->pending_refusal.len;
    buf_add_answer(&client->downstream.out, client, status, why, !goes_on);
    if (client->phase == CLIENT_DIALLING || client->phase == CLIENT_EXCHANGING)
        client_drop_upstream(client);
    return goes_on ? client_next_request(client) : client_enter(client, CLIENT_FLUSHING);
}

bool client_deny(struct client *client, int status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    OWNED char *why = str_vfmt(format, args);
    va_end(args);
    client_log(client, outcome_of(status), NULL, why);
    if (!client->replying)
        return client_answer(client, status, why);
    client->cut_short = true;
    return client_enter(client, CLIENT_FLUSHING);
}
