/* HTTP requests, through libcurl. */
#pragma once

#include "base/secret.h"
#include "base/strs.h"

/* Paths of PEM files, each optional. */
struct http_tls {
    const char *authority; /* trusted in place of the system's */
    const char *certificate, *key;
    bool unverified;
};

struct http_request {
    const char *method;
    const char *url;
    const char *unix_socket;    /* optional */
    const char *const *headers; /* optional; NULL-terminated */
    struct secret *bearer;      /* optional */
    const struct buf *body;     /* optional */
    const int *body_file;       /* optional; a regular file, sent whole in place of body */
    const char *extra_ca_file;  /* optional; trusted beside the system's authorities */
    const struct http_tls *tls; /* optional */
    /* Optional. Called for each new connection; false fails the request. */
    bool (*before_connect)(const void *connect_context);
    const void *connect_context;
    bool keep_connection; /* for this process's next such request, which must go the same way */
    bool no_proxy;
    int timeout_s; /* for the whole request; 0 for none */
    int silence_s; /* for a request that may take long, but not in silence; 0 for none */
    /* Optional. Gets a successful reply's body as it comes; false ends the transfer. */
    bool (*stream)(void *context, const char *bytes, size_t length);
    void *context;
};

/* Why no reply came. */
enum http_fault {
    HTTP_FAULT_OTHER,
    HTTP_FAULT_CUT_OFF,
    HTTP_FAULT_PEER_UNVERIFIED,
    HTTP_FAULT_TLS_FILES,
};

struct http_reply {
    long status;
    struct strs headers; /* name=value, with the name in lower case */
    struct buf body;
    enum http_fault fault;
};
#define OWNED_REPLY CLEANUP(http_reply_free)

/* False only if no whole reply came. Redirects are not followed. */
bool http_send(const struct http_request *request, struct http_reply *reply, struct err *err);
void http_reply_free(struct http_reply *reply);

/* A socket to the request's address, for a protocol that takes over from HTTP. Under TLS it is
 * plain all the same, and a shutdown of its writing side reaches the peer. */
int http_connect(const struct http_request *request, struct err *err);

bool http_load(struct err *err); /* every other call does so by itself */

struct http_url {
    const char *host, *port, *path; /* an IPv6 address keeps its brackets; port may be "" */
};
bool http_parse_url(const char *text, struct pool *pool, struct http_url *url, struct err *err);
