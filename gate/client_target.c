/* Where a request is going. Every name that it gives must agree. */
#include "gate/client.h"

#include <string.h>
#include <strings.h>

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
    if (!text && request->is_old)
        return 0;
    *why = "A request needs exactly one Host header, with HOST[:PORT].";
    if (!text || message_count(request, "Host") > 1 ||
        !authority_parse(text, strlen(text), client->downstream.tls ? 443 : 80, &host))
        return STATUS_BAD_REQUEST;
    *why = "The Host header names another host than the one that the request goes to.";
    return authority_equal(&host, &client->target) ? 0 : STATUS_FORBIDDEN;
}

int client_parse_target(struct client *client, const char **why)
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
