#include "backend/docker/remote.h"

#include "backend/docker/ssh.h"
#include "base/parse.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>

#define NAME "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

enum {
    ADDRESS_MAX = 1024
};

/* The address is not quoted back, in case it holds a password. */
static bool reject(struct err *err, const char *problem)
{
    err_set(err, "%s", problem);
    return err_hint(err, "Write unix://PATH, tcp://HOST[:PORT] or ssh://[USER@]HOST[:PORT].");
}

static bool is_word(const char *text, const char *alphabet)
{
    return *text != '-' && !text[strspn(text, alphabet)];
}

static bool read_host(char *text, struct remote_engine *remote, struct err *err)
{
    bool is_bracketed = *text == '[';
    char *end = text + strcspn(text, is_bracketed ? "]" : ":");
    if (is_bracketed && *end != ']')
        return reject(err, "its host lacks a ]");
    if (is_bracketed)
        *end++ = '\0';
    int64_t port = 0;
    if (*end && (*end != ':' || !parse_count(end + 1, UINT16_MAX, &port) || !port))
        return reject(err, "its port is not a number from 1 to 65535");
    remote->port = *end ? end + 1 : "";
    *end = '\0';
    remote->host = *text || remote->kind == REMOTE_SSH ? text + is_bracketed : "localhost";

    struct in6_addr six;
    struct in_addr four;
    if (is_bracketed ? inet_pton(AF_INET6, remote->host, &six) != 1
                     : !*remote->host || !is_word(remote->host, NAME))
        return reject(err, "its host is neither a name nor an address");
    remote->is_loopback = is_bracketed ? IN6_IS_ADDR_LOOPBACK(&six)
                                       : !strcasecmp(remote->host, "localhost") ||
                                             (inet_pton(AF_INET, remote->host, &four) == 1 &&
                                              str_starts(remote->host, "127."));
    return true;
}

static bool read_authority(char *text, struct remote_engine *remote, struct err *err)
{
    char *at = strrchr(text, '@');
    remote->user = at ? text : "";
    if (!at)
        return read_host(text, remote, err);
    *at = '\0';
    if (remote->kind != REMOTE_SSH || strchr(text, ':'))
        return reject(err, "an address takes no password, and only ssh:// takes a user");
    if (!*text || !is_word(text, NAME "@+"))
        return reject(err, "its user is not a login name");
    return read_host(at + 1, remote, err);
}

static const char *make_url(struct pool *pool, const struct remote_engine *remote)
{
    if (remote->kind == REMOTE_SSH)
        return "http://engine";
    bool is_six = strchr(remote->host, ':') != NULL;
    const char *usual_port = remote->has_tls ? "2376" : "2375";
    return pool_fmt(pool, "http%s://%s%s%s:%s%s", remote->has_tls ? "s" : "", is_six ? "[" : "",
                    remote->host, is_six ? "]" : "", *remote->port ? remote->port : usual_port,
                    remote->path);
}

bool remote_read_address(const char *bytes, size_t length, struct pool *pool,
                         struct remote_engine *remote, struct err *err)
{
    if (length > ADDRESS_MAX || memchr(bytes, '\0', length))
        return reject(err, "it is too long, or is not text");
    char *text = pool_keep(pool, str_ndup(bytes, length));
    char *after_scheme = strstr(text, "://");
    struct remote_engine parsed = *remote;
    parsed.kind = str_starts(text, "ssh://") ? REMOTE_SSH : REMOTE_TCP;
    if (after_scheme ? parsed.kind != REMOTE_SSH && !str_starts(text, "tcp://") : *text == '/')
        return reject(err, "it does not start with unix://, tcp:// or ssh://");
    text = after_scheme ? after_scheme + strlen("://") : text;

    char *slash = text + strcspn(text, "/");
    char *path = pool_keep(pool, str_dup(slash));
    *slash = '\0';
    while (str_ends(path, "/"))
        path[strlen(path) - 1] = '\0';
    if (!is_word(path, NAME "/"))
        return reject(err, "its path may hold only letters, digits and ._-/");
    if (!read_authority(text, &parsed, err))
        return false;
    parsed.path = path;
    parsed.has_tls = parsed.has_tls && parsed.kind == REMOTE_TCP;
    parsed.url = make_url(pool, &parsed);
    *remote = parsed;
    return true;
}

bool remote_check_private(const struct remote_engine *remote, struct err *err)
{
    if (remote->kind != REMOTE_TCP || remote->is_loopback ||
        (remote->has_tls && !remote->tls.unverified))
        return true;
    err_refuse(err, "to use the engine on %s %s: your code and credentials would travel that way",
               remote->host,
               remote->has_tls ? "without verifying its certificate" : "without encryption");
    return err_hint(err, REMOTE_TLS_HINT);
}

void remote_set_target(const struct remote_engine *remote, struct http_request *request)
{
    request->keep_connection = true;
    request->no_proxy = remote->is_loopback;
    request->tls = remote->has_tls ? &remote->tls : NULL;
    if (remote->kind == REMOTE_SSH)
        ssh_set_target(remote, request);
}

bool remote_recover(const struct remote_engine *remote, enum http_fault fault, int attempt,
                    struct err *err)
{
    if (remote->kind == REMOTE_NONE || *err->hint)
        return false;
    if (remote->kind == REMOTE_SSH)
        return ssh_recover(remote, attempt, err);
    if (fault == HTTP_FAULT_PEER_UNVERIFIED)
        return err_hint(err,
                        "Its certificate must name %s, be in date, and come from the authority in "
                        "%s/ca.pem.",
                        remote->host, remote->tls_folder);
    if (fault == HTTP_FAULT_TLS_FILES)
        return err_hint(err,
                        "ca.pem, cert.pem and key.pem in %s must be readable PEM files, and the "
                        "key the certificate's, with no passphrase.",
                        remote->tls_folder);
    /* An engine that turns a client down may reset the connection before its alert is read. */
    if (remote->has_tls && fault == HTTP_FAULT_CUT_OFF)
        return err_hint(err,
                        "It wants a cert.pem and key.pem in %s from an authority that it trusts.",
                        remote->tls_folder);
    return err_hint(err,
                    "Check that the machine is in reach, and that its engine listens there %s TLS.",
                    remote->has_tls ? "with" : "without");
}
