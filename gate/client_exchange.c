/* An allowed request on its way out, and its reply on the way back, both as streams. */
#include "gate/client.h"

#include <fnmatch.h>
#include <poll.h>
#include <string.h>
#include <strings.h>

enum {
    STATUS_SWITCHING = 101,
    STATUS_FINAL = 200,
    STATUS_PARTIAL = 206,
    STATUS_PROXY_LOGIN = 407,
    PUSH_START_MAX = 16 << 10,
    PUSH_PROBE_BYTES = 4, /* what git sends before a large push, to try its login */
};

static void add_request_line(struct client *client)
{
    struct buf *out = &client->upstream.out;
    struct authority host = client->target;
    if (host.port == (client->upstream.tls ? 443 : 80))
        host.port = 0;
    bool to_proxy = client->dial.by_proxy && !client->upstream.tls;
    buf_addf(out, "%s %s", client->request.method, to_proxy ? "http://" : "");
    if (to_proxy)
        buf_add_authority(out, &host);
    buf_addf(out, "%s HTTP/1.1\r\nHost: ", client->path);
    buf_add_authority(out, &host);
    buf_add(out, "\r\n");
    if (!to_proxy)
        return;
    const struct upstream_proxy *proxy = &client->gate->rules.proxies.http;
    size_t before = out->len;
    buf_add_proxy_credentials(out, proxy, &client->dial.proxy);
    client->sent_proxy_auth = out->len > before;
    if (client->sent_proxy_auth) {
        secret_encodings_add(&client->encodings, secret_open(proxy->credentials));
        secret_close(proxy->credentials);
    }
}

/* Returns the name of the secret that went in, if one did. */
static const char *add_request_headers(struct client *client)
{
    const struct message *request = &client->request;
    struct buf *out = &client->upstream.out;
    const char *masked = NULL;
    for (size_t i = 0; i < request->names.count; i++) {
        const char *name = request->names.items[i], *value = request->values.items[i];
        if (strcasecmp(name, "Host") == 0)
            continue;
        buf_addf(out, "%s: ", name);
        size_t start = out->len;
        const char *secret = client->upstream.tls ? vault_swap(&client->gate->vault,
                                                               &client->target, name, value, out)
                                                  : NULL;
        /* The base64 of USER:PASSWORD has encodings of its own. */
        if (secret && str_starts(buf_str(out) + start, "Basic "))
            secret_encodings_add(&client->encodings, buf_str(out) + start + strlen("Basic "));
        buf_addf(out, "%s\r\n", secret ? "" : value);
        masked = secret ? secret : masked;
    }
    return masked;
}

/* So that the reply can be searched for the secret. A range of a compressed body could not be. */
static void ask_for_readable_reply(struct message *request)
{
    const char *accepted = message_header(request, "Accept-Encoding");
    bool takes_gzip = accepted && strcasestr(accepted, "gzip") && !message_header(request, "Range");
    if (accepted)
        message_set(request, "Accept-Encoding", takes_gzip ? "gzip" : "identity");
    message_drop(request, "Sec-WebSocket-Extensions");
}

static bool is_push(const struct client *client)
{
    return client->write.is_write && strcasestr(client->path, "/git-receive-pack");
}

static bool has_hung_up(const struct client *client)
{
    return poll(&(struct pollfd){.fd = client->downstream.fd, .events = POLLRDHUP}, 1, 0) > 0;
}

bool client_send_request(struct client *client)
{
    struct message *request = &client->request;
    if (is_push(client) && request->length == PUSH_PROBE_BYTES)
        client->write.is_write = false;
    /* Its run may have ended, and its receipt would then lack it. */
    if (client->write.is_write && has_hung_up(client))
        return client_enter(client, CLIENT_GONE);
    if (vault_serves(&client->gate->vault, &client->target))
        ask_for_readable_reply(request);
    if (client->holds_body) {
        request->chunked = false;
        request->has_length = true;
        request->length = client->held.len;
    }
    add_request_line(client);
    const char *masked = add_request_headers(client);
    buf_add_head_end(&client->upstream.out, request, request->chunked);
    buf_add_bytes(&client->upstream.out, client->held.data, client->held.len);
    client_log(client, "allowed", masked, NULL);
    /* Taken now, since the secret may be replaced before the reply comes. */
    vault_secret_encodings(&client->gate->vault, &client->target, &client->encodings);
    message_begin(&client->reply, HTTP_RESPONSE);
    return client_enter(client, CLIENT_EXCHANGING);
}

static bool pass_request_body(struct client *client)
{
    struct message *request = &client->request;
    struct peer *downstream = &client->downstream;
    bool moved = peer_fill(downstream);
    /* A held body counts against the limit until its copy has gone out. */
    if (!client->upstream.out.len)
        client_release_body(client);
    /* Over plain TCP, a client may close its half and still wait for the reply. */
    if (downstream->write_closed || downstream->truncated ||
        (downstream->ended && !downstream->in.len && (downstream->tls || !request->whole)))
        return client_enter(client, CLIENT_GONE);
    if (request->whole || !downstream->in.len || !peer_has_room(&client->upstream))
        return moved;
    OWNED_BUF struct buf piece = {0};
    if (message_read_body(request, &downstream->in, &piece) == PROGRESS_FAILED)
        return client_deny(client, STATUS_BAD_REQUEST, "The request's body is malformed: %s.",
                           request->fault);
    if (is_push(client) && client->push_start.len < PUSH_START_MAX)
        buf_add_bytes(&client->push_start, buf_str(&piece), piece.len);
    buf_add_body(&client->upstream.out, &piece, request->chunked, request->whole);
    return true;
}

static bool shows_secret(const struct client *client, const char *text)
{
    size_t length;
    return secret_encodings_find(&client->encodings, text, &length);
}

static bool replies_in_chunks(const struct client *client)
{
    return client->reply.has_body && client->reply.chunked && !client->request.is_http_1_0;
}

static bool keeps_alive(const struct client *client)
{
    return client->request.keeps_alive && client->request.whole &&
           !message_ends_at_close(&client->reply);
}

static void add_reply_head(struct client *client)
{
    const struct message *reply = &client->reply;
    struct buf *out = &client->downstream.out;
    const char *reason = buf_str(&reply->line);
    buf_addf(out, "HTTP/1.1 %d %s\r\n", reply->status, shows_secret(client, reason) ? "" : reason);
    for (size_t i = 0; i < reply->names.count; i++) {
        const char *name = reply->names.items[i], *value = reply->values.items[i];
        if (!shows_secret(client, name) && !shows_secret(client, value))
            buf_addf(out, "%s: %s\r\n", name, value);
    }
    if (reply->status >= STATUS_FINAL && !keeps_alive(client))
        buf_add(out, "Connection: close\r\n");
    buf_add_head_end(out, reply, replies_in_chunks(client));
}

static bool bad_reply(struct client *client, const char *fault)
{
    return client_deny(client, STATUS_BAD_GATEWAY, "The reply from %s cannot be used: %s.",
                       client->target.host, fault);
}

/* An error page may be the proxy's own, and some of those quote the request with its password. */
static bool withhold_page(struct client *client)
{
    static const char page[] = "sandbox: The gate withholds the upstream proxy's error pages.\n";
    struct message *reply = &client->reply;
    message_skip_body(reply);
    message_drop(reply, "Content-Encoding");
    message_drop(reply, "Content-Type");
    reply->keeps_alive = false;
    reply->has_length = true;
    reply->length = strlen(page);
    add_reply_head(client);
    buf_add(&client->downstream.out, page);
    client->replying = true;
    return true;
}

/* The body goes on decompressed. False if that cannot be done. */
static bool make_readable(struct client *client)
{
    struct message *reply = &client->reply;
    const char *coding = message_header(reply, "Content-Encoding");
    if (!coding || !reply->has_body || !*coding || strcasecmp(coding, "identity") == 0)
        return message_count(reply, "Content-Encoding") <= 1;
    if (message_count(reply, "Content-Encoding") > 1 || reply->status == STATUS_PARTIAL ||
        !str_matches_any("gzip x-gzip deflate", coding, FNM_CASEFOLD))
        return false;
    message_drop(reply, "Content-Encoding");
    reply->chunked = reply->chunked || reply->has_length;
    reply->has_length = false;
    body_filter_inflate(&client->filter);
    return true;
}

static bool filters_body(const struct client *client)
{
    return client->encodings.len && client->upstream.tls;
}

static bool pass_reply_head(struct client *client)
{
    struct message *reply = &client->reply;
    bool switches = reply->status == STATUS_SWITCHING;
    if (switches && !(reply->is_websocket && client->request.is_websocket))
        return bad_reply(client, "it switches to a protocol that was not asked for");
    if (reply->status == STATUS_PROXY_LOGIN && client->dial.by_proxy && !client->upstream.tls) {
        OWNED_BUF struct buf why = {0};
        buf_add_proxy_refusal(&why, &client->dial, reply->status);
        return client_deny(client, STATUS_BAD_GATEWAY, "%s", why.data);
    }
    reply->is_websocket = switches;
    if (str_eq(client->request.method, "HEAD"))
        message_skip_body(reply);
    if (client->sent_proxy_auth && reply->status >= STATUS_BAD_REQUEST && reply->has_body)
        return withhold_page(client);
    bool interim = reply->status < STATUS_FINAL && !switches;
    if (!interim)
        client_end_write(client, reply->status);
    if (filters_body(client) && !make_readable(client))
        return bad_reply(client, "its Content-Encoding keeps the gate from looking for the secret");
    if (!interim || !client->request.is_http_1_0)
        add_reply_head(client);
    if (interim) {
        message_begin(reply, HTTP_RESPONSE);
        return true;
    }
    client->replying = true;
    return !switches || client_enter(client, CLIENT_UPGRADED);
}

static bool read_reply_head(struct client *client)
{
    struct peer *upstream = &client->upstream;
    client->got_reply |= upstream->in.len > 0;
    enum progress progress = message_read_head(&client->reply, &upstream->in);
    if (progress != PROGRESS_WAITING)
        return progress == PROGRESS_DONE ? pass_reply_head(client)
                                         : bad_reply(client, client->reply.fault);
    if (!upstream->ended)
        return true;
    /* The server dropped a kept connection just as it was used. Clients know when to try again. */
    if (client->reuses_upstream && !client->got_reply)
        return client_enter(client, CLIENT_FLUSHING);
    return bad_reply(client, "the connection closed");
}

static bool finish(struct client *client)
{
    const struct peer *upstream = &client->upstream;
    if (!keeps_alive(client))
        return client_enter(client, CLIENT_FLUSHING);
    if (!client->reply.keeps_alive || upstream->out.len || upstream->write_closed)
        client_drop_upstream(client);
    return client_next_request(client);
}

static bool pass_reply_body(struct client *client)
{
    struct message *reply = &client->reply;
    struct peer *upstream = &client->upstream;
    OWNED_BUF struct buf piece = {0};
    if (!body_filter_is_busy(&client->filter) &&
        message_read_body(reply, &upstream->in, &piece) == PROGRESS_FAILED)
        return bad_reply(client, reply->fault);
    bool has_ended = upstream->ended && !upstream->in.len;
    bool is_last = reply->whole || (has_ended && message_ends_at_close(reply));
    if (filters_body(client) &&
        !body_filter_apply(&client->filter, &client->encodings, &piece, is_last))
        return bad_reply(client, "its compression is corrupt");
    bool is_busy = body_filter_is_busy(&client->filter);
    buf_add_body(&client->downstream.out, &piece, replies_in_chunks(client),
                 reply->whole && !is_busy);
    if (is_busy || !(reply->whole || has_ended))
        return true;
    if (reply->whole)
        return finish(client);
    if (!message_ends_at_close(reply))
        return bad_reply(client, "it was cut short");
    client->cut_short = upstream->truncated;
    return client_enter(client, CLIENT_FLUSHING);
}

static bool pass_reply(struct client *client)
{
    struct peer *upstream = &client->upstream;
    bool moved = peer_fill(upstream);
    bool is_busy = body_filter_is_busy(&client->filter);
    if (client->replying && client->reply.whole && !is_busy)
        return finish(client);
    if (!peer_has_room(&client->downstream) || (!upstream->in.len && !upstream->ended && !is_busy))
        return moved;
    return client->replying ? pass_reply_body(client) : read_reply_head(client);
}

bool client_exchange(struct client *client)
{
    bool moved = pass_request_body(client);
    return client->phase != CLIENT_EXCHANGING || pass_reply(client) || moved;
}

/* A frame must not be held back, so this finds a secret only if it comes in one piece. */
bool client_relay_upgraded(struct client *client)
{
    bool moved = peer_fill(&client->downstream);
    moved |= peer_pass(&client->downstream, &client->upstream);
    moved |= peer_fill(&client->upstream);
    if (filters_body(client))
        (void)secret_encodings_overwrite(&client->encodings, &client->upstream.in);
    moved |= peer_pass(&client->upstream, &client->downstream);
    return client->downstream.write_closed ? client_enter(client, CLIENT_FLUSHING) : moved;
}
