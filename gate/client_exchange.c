/* An allowed request on its way out, and its reply on the way back, both as streams. */
#include "gate/client.h"

#include <string.h>
#include <strings.h>

enum {
    STATUS_SWITCHING = 101,
    STATUS_FINAL = 200,
    STATUS_PROXY_LOGIN = 407,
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

bool client_send_request(struct client *client)
{
    struct message *request = &client->request;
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
    if (message_read_body(request, &downstream->in, &client->upstream.out, request->chunked) !=
        PROGRESS_FAILED)
        return true;
    return client_deny(client, STATUS_BAD_REQUEST, "The request's body is malformed: %s.",
                       request->fault);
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
    if (!interim || !client->request.is_http_1_0)
        add_reply_head(client);
    if (interim) {
        message_begin(reply, HTTP_RESPONSE);
        return true;
    }
    client->replying = true;
    buf_free(&client->encodings);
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
    enum progress progress =
        message_read_body(reply, &upstream->in, &client->downstream.out, replies_in_chunks(client));
    if (progress != PROGRESS_WAITING)
        return progress == PROGRESS_DONE ? finish(client) : bad_reply(client, reply->fault);
    if (!upstream->ended)
        return true;
    if (!message_ends_at_close(reply))
        return bad_reply(client, "it was cut short");
    client->cut_short = upstream->truncated;
    return client_enter(client, CLIENT_FLUSHING);
}

static bool pass_reply(struct client *client)
{
    struct peer *upstream = &client->upstream;
    bool moved = peer_fill(upstream);
    if (client->replying && client->reply.whole)
        return finish(client);
    if (!peer_has_room(&client->downstream) || (!upstream->in.len && !upstream->ended))
        return moved;
    return client->replying ? pass_reply_body(client) : read_reply_head(client);
}

bool client_exchange(struct client *client)
{
    bool moved = pass_request_body(client);
    return client->phase != CLIENT_EXCHANGING || pass_reply(client) || moved;
}
