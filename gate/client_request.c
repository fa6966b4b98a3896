/* From a request's first byte to its verdict. Nothing is resolved or sent before that. */
#include "gate/client.h"

#include "protocol/paths.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Where a request is going. Every name that it gives must agree. */

bool client_connects(const struct client *client)
{
    return str_eq(client->request.method, "CONNECT");
}

static int parse_connect_target(struct client *client, const char **why)
{
    const struct message *request = &client->request;
    *why = "A CONNECT has HOST:PORT and no body, and never comes inside another.";
    if (client->downstream.tls || request->has_body ||
        !authority_parse(buf_str(&request->line), request->line.len, 0, &client->target) ||
        !client->target.port)
        return STATUS_BAD_REQUEST;
    return 0;
}

static bool is_plain_text(const char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text <= ' ' || *text == '#')
            return false;
    return true;
}

/* Returns what follows the authority, if there is one; NULL for any other form. */
static const char *split_url(const char *url, bool in_tls, struct authority *named)
{
    const char *scheme = in_tls ? "https://" : "http://";
    if (!is_plain_text(url))
        return NULL;
    if (strncasecmp(url, scheme, strlen(scheme)) != 0)
        return in_tls && *url == '/' ? url : NULL;
    url += strlen(scheme);
    size_t length = strcspn(url, "/?");
    return authority_parse(url, length, in_tls ? 443 : 80, named) ? url + length : NULL;
}

static int check_host_header(const struct client *client, const char **why)
{
    const struct message *request = &client->request;
    const char *text = message_header(request, "Host");
    struct authority host;
    if (!text && request->is_http_1_0)
        return 0;
    *why = "A request needs exactly one Host header, with HOST[:PORT].";
    if (!text || message_count(request, "Host") > 1 ||
        !authority_parse(text, strlen(text), client->downstream.tls ? 443 : 80, &host))
        return STATUS_BAD_REQUEST;
    *why = "The Host header names another host than the one that the request goes to.";
    return authority_equal(&host, &client->target) ? 0 : STATUS_FORBIDDEN;
}

/* Sets target and path from the request. Returns 0, or the status of the refusal. */
static int client_parse_target(struct client *client, const char **why)
{
    if (client_connects(client))
        return parse_connect_target(client, why);
    bool in_tls = client->downstream.tls;
    struct authority named = client->target;
    const char *rest = split_url(buf_str(&client->request.line), in_tls, &named);
    *why = in_tls
               ? "The request's target is not a path."
               : "This is the sandbox's proxy. It takes CONNECT, or a request for an http:// URL.";
    if (!rest)
        return STATUS_BAD_REQUEST;
    client->path = str_fmt("%s%s", *rest == '/' ? "" : "/", rest);
    if (!in_tls)
        client->target = named;
    *why = "The URL names another host than the one that the request goes to.";
    return authority_equal(&named, &client->target) ? check_host_header(client, why)
                                                    : STATUS_FORBIDDEN;
}

/* The verdict. */

#define ESTABLISHED "HTTP/1.1 200 Connection established\r\n\r\n"

static bool is_github(const struct client *client)
{
    return github_host_of(client->target.host) != GITHUB_ELSEWHERE;
}

static bool needs_inspection(const struct client *client)
{
    return is_github(client) || vault_serves(&client->gate->vault, &client->target);
}

static bool may_reach(const struct client *client, const struct authority *target, struct buf *why)
{
    bool in_tls = client->downstream.tls || client_connects(client);
    const struct egress *egress = &client->gate->rules.egress;
    if (!github_check_connection(target->host, target->port, in_tls, why))
        return false;
    return (client->answer == ANSWER_ONCE && authority_equal(target, &client->target) &&
            egress_judge(egress, target) == EGRESS_UNLISTED) ||
           egress_allows(egress, target, why);
}

static bool uses_agents_login(const struct client *client)
{
    const struct message *request = &client->request;
    for (size_t i = 0; client->downstream.tls && i < request->names.count; i++) {
        OWNED_BUF struct buf unused = {0};
        const char *secret = vault_swap(&client->gate->vault, &client->target,
                                        request->names.items[i], request->values.items[i], &unused);
        if (secret && agent_from_name(secret) != AGENT_COUNT)
            return true;
    }
    return false;
}

static enum github_verdict check_request(const struct client *client, bool with_body,
                                         struct github_write *write, struct buf *why)
{
    if (uses_agents_login(client) &&
        !agent_route_allowed(client->target.host, client->request.method, client->path,
                             &client->gate->rules.agent_permits, why))
        return GITHUB_REFUSE;
    if (!is_github(client))
        return GITHUB_ALLOW;
    const struct rules *rules = &client->gate->rules;
    const struct message *request = &client->request;
    struct github_header headers[LIMIT_HEADERS];
    for (size_t i = 0; i < request->names.count; i++)
        headers[i] = (struct github_header){request->names.items[i], request->values.items[i]};
    struct github_wall wall = {&rules->owners, &rules->permits, rules->account,
                               vault_placeholder(&client->gate->vault, VAULT_GITHUB)};
    struct github_request asked = {.host = client->target.host,
                                   .method = request->method,
                                   .target = client->path,
                                   .headers = headers,
                                   .header_count = request->names.count,
                                   .has_body = request->has_body,
                                   .body = with_body ? buf_str(&client->held) : NULL,
                                   .body_length = with_body ? client->held.len : 0,
                                   .write = write};
    return github_check_request(&wall, &asked, why);
}

static bool start_dialling(struct client *client, enum dial_kind kind)
{
    client->reuses_upstream = client->upstream.fd >= 0 && kind != DIAL_TUNNEL &&
                              authority_equal(&client->dial.target, &client->target);
    if (client->reuses_upstream)
        return client_send_request(client);
    client_drop_upstream(client);
    dial_begin(&client->dial, client->gate, &client->target, kind, &client->waker);
    return client_enter(client, CLIENT_DIALLING);
}

static bool start_tunnel(struct client *client)
{
    client_log(client, "allowed", NULL, NULL);
    buf_add(&client->downstream.out, ESTABLISHED);
    buf_add_bytes(&client->downstream.out, client->upstream.in.data, client->upstream.in.len);
    buf_add_bytes(&client->upstream.out, client->downstream.in.data, client->downstream.in.len);
    buf_free(&client->downstream.in);
    buf_free(&client->upstream.in);
    return client_enter(client, CLIENT_TUNNELLING);
}

static bool start_tls(struct client *client)
{
    client_drop_upstream(client);
    buf_add(&client->downstream.out, ESTABLISHED);
    return client_enter(client, CLIENT_HANDSHAKING);
}

/* git hides all of a refused CONNECT, but prints a 403 from the server as an error. Other clients
 * get no such answer, since curl, for one, would take it for the download and exit with 0. */
static bool refuse(struct client *client, const char *why)
{
    const char *user_agent = message_header(&client->request, "User-Agent");
    if (!client_connects(client) || !user_agent || !str_starts(user_agent, "git/"))
        return client_deny(client, STATUS_FORBIDDEN, "%s", why);
    client_log(client, "refused", NULL, why);
    buf_add(&client->pending_refusal, why);
    return start_tls(client);
}

bool client_dial(struct client *client)
{
    struct dial *dial = &client->dial;
    enum progress progress = dial_step(dial, &client->upstream);
    if (progress == PROGRESS_DONE)
        return client_connects(client) ? start_tunnel(client) : client_send_request(client);
    if (progress == PROGRESS_WAITING)
        return false;
    return dial->refused ? refuse(client, buf_str(&dial->why))
                         : client_deny(client, STATUS_BAD_GATEWAY, "%s", buf_str(&dial->why));
}

bool client_handshake(struct client *client)
{
    struct gate *gate = client->gate;
    if (client->downstream.out.len)
        return false;
    const char *cause = "no certificate could be made";
    SSL *tls = client->downstream.tls;
    if (!tls && (tls = tls_for_client(&gate->tls, gate->rules.ca, &client->target)))
        peer_start_tls(&client->downstream, tls);
    enum progress progress = tls ? peer_handshake(&client->downstream, &cause) : PROGRESS_FAILED;
    if (progress != PROGRESS_FAILED)
        return progress == PROGRESS_DONE && client_next_request(client);
    OWNED char *why = str_fmt("The client's TLS handshake with the gate failed: %s.", cause);
    if (tls && tls_name_was_wrong(tls))
        client_log(client, "refused", NULL, "The TLS name is not the host of the CONNECT.");
    else
        client_log(client, "failed", NULL, why);
    return client_enter(client, CLIENT_GONE);
}

static bool refuse_long_body(struct client *client)
{
    return client_deny(client, STATUS_BODY_TOO_LARGE,
                       "The gate must read this request's body, and reads at most %d MiB.",
                       GITHUB_BODY_MAX >> 20);
}

static bool start_holding(struct client *client)
{
    if (client->request.length > GITHUB_BODY_MAX)
        return refuse_long_body(client);
    const char *expects = message_header(&client->request, "Expect");
    if (expects && strcasecmp(expects, "100-continue") == 0 && !client->request.is_http_1_0)
        buf_add(&client->downstream.out, "HTTP/1.1 100 Continue\r\n\r\n");
    message_drop(&client->request, "Expect");
    client->holds_body = true;
    client->held = BUF_CAPPED(GITHUB_BODY_MAX);
    return client_enter(client, CLIENT_HOLDING_BODY);
}

static bool decide(struct client *client)
{
    OWNED_BUF struct buf why = {0};
    enum github_verdict verdict = check_request(client, client->holds_body, &client->write, &why);
    if (verdict == GITHUB_ALLOW)
        return start_dialling(client, client->downstream.tls ? DIAL_TLS : DIAL_PLAIN);
    if (verdict == GITHUB_NEEDS_BODY && !client->holds_body)
        return start_holding(client);
    return refuse(client, buf_str(&why));
}

static bool refuse_malformed(struct client *client)
{
    if (client->request.too_large)
        return client_deny(client, STATUS_HEAD_TOO_LARGE,
                           "A request's head may have at most %d KiB and %d headers.",
                           LIMIT_HEAD_BYTES >> 10, LIMIT_HEADERS);
    return client_deny(client, STATUS_BAD_REQUEST, "The request is malformed or ambiguous: %s.",
                       client->request.fault);
}

/* Using up a full buffer is a change too: more may wait in the socket, and no edge will say so. */
static bool has_input(struct client *client)
{
    return peer_fill(&client->downstream) || client->downstream.in.len;
}

bool client_hold_body(struct client *client)
{
    bool moved = has_input(client);
    size_t before = client->held.len;
    enum progress progress =
        message_read_body(&client->request, &client->downstream.in, &client->held);
    client->gate->held_bytes += client->held.len - before;
    if (progress == PROGRESS_FAILED)
        return refuse_malformed(client);
    if (client->held.overflowed)
        return refuse_long_body(client);
    if (client->gate->held_bytes > LIMIT_HELD_BYTES)
        return client_deny(client, STATUS_BUSY, "The gate holds at most %d MiB of bodies at once.",
                           LIMIT_HELD_BYTES >> 20);
    if (progress == PROGRESS_DONE)
        return decide(client);
    return client->downstream.ended ? client_enter(client, CLIENT_GONE) : moved;
}

static const char *find_refusal(const struct client *client)
{
    const struct message *request = &client->request;
    if (str_eq(request->method, "TRACE"))
        return "The gate passes no TRACE, whose reply would repeat the credentials.";
    if (message_count(request, "Authorization") > 1)
        return "The request has more than one Authorization header.";
    if (request->is_websocket && is_github(client))
        return "The gate passes no WebSocket to GitHub, since it could not judge what that "
               "carries.";
    if (request->is_websocket && (request->has_body || !str_eq(request->method, "GET")))
        return "A WebSocket starts with a GET that has no body.";
    return NULL;
}

bool client_route(struct client *client)
{
    OWNED_BUF struct buf why = {0};
    if (!may_reach(client, &client->target, &why))
        return client_may_wait(client) ? client_begin_waiting(client)
                                       : refuse(client, buf_str(&why));
    if (client_connects(client))
        return needs_inspection(client) ? start_tls(client) : start_dialling(client, DIAL_TUNNEL);
    const char *problem = find_refusal(client);
    return problem ? refuse(client, problem) : decide(client);
}

/* For a shell's prompt. The sandbox learns nothing from it but what it was told already. */
static bool list_refusals(struct client *client, const char *after)
{
    struct gate *gate = client->gate;
    OWNED_JSON json_t *list =
        refusals_list(&gate->refusals, &gate->rules.egress, strtoll(after, NULL, 10));
    buf_add(&client->downstream.out, "HTTP/1.0 200 OK\r\n\r\n");
    buf_add_json(&client->downstream.out, list, JSON_COMPACT);
    return client_enter(client, CLIENT_FLUSHING);
}

static bool route_request(struct client *client)
{
    const char *problem = NULL, *line = buf_str(&client->request.line);
    if (!client->downstream.tls && str_starts(line, GATE_REFUSALS_PATH))
        return list_refusals(client, line + strlen(GATE_REFUSALS_PATH));
    int status = client_parse_target(client, &problem);
    if (client->pending_refusal.len)
        return client_answer(client, STATUS_FORBIDDEN, client->pending_refusal.data);
    return status ? client_deny(client, status, "%s", problem) : client_route(client);
}

bool client_read_head(struct client *client)
{
    bool moved = has_input(client);
    enum progress progress = message_read_head(&client->request, &client->downstream.in);
    if (progress != PROGRESS_WAITING)
        return progress == PROGRESS_DONE ? route_request(client) : refuse_malformed(client);
    return client->downstream.ended ? client_enter(client, CLIENT_FLUSHING) : moved;
}

bool client_is_still_allowed(const struct client *client, struct buf *why)
{
    enum client_phase phase = client->phase;
    if (!dial_is_still_allowed(&client->dial, why))
        return false;
    if (phase < CLIENT_HOLDING_BODY || phase > CLIENT_UPGRADED)
        return !client->dial.gate || may_reach(client, &client->dial.target, why);
    if (!may_reach(client, &client->target, why))
        return false;
    if (client_connects(client) && needs_inspection(client)) {
        buf_add(why, "The host now has a masked credential, so its tunnel was closed.");
        return false;
    }
    /* A request that has all gone out is past stopping. */
    if (phase == CLIENT_EXCHANGING && client->request.whole)
        return true;
    return check_request(client, client->holds_body && client->request.whole, NULL, why) !=
           GITHUB_REFUSE;
}
