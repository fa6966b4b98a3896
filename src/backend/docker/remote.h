/* An engine that is reached over the network: tcp://, with or without TLS, or ssh://. */
#pragma once

#include "os/http.h"

#define REMOTE_TLS_HINT                                                                        \
    "Set DOCKER_TLS_VERIFY=1 with ca.pem, cert.pem and key.pem in DOCKER_CERT_PATH, give the " \
    "Docker context those files, or use ssh://USER@HOST."

enum remote_kind {
    REMOTE_NONE,
    REMOTE_TCP,
    REMOTE_SSH
};

struct remote_engine {
    enum remote_kind kind;
    const char *user, *host, *port, *path; /* "" where the address leaves them out */
    const char *url;                       /* what the API's paths follow */
    bool is_loopback;

    bool has_tls;
    struct http_tls tls;
    const char *tls_folder;

    /* The caller's to find, since both must be out of every container's reach. */
    const char *ssh_program; /* NULL if there is none */
    const char *ssh_folder;  /* from ssh_make_folder */
};

/* has_tls must already be set. No part of the result can be taken for an option or for shell. */
bool remote_read_address(const char *bytes, size_t length, struct pool *pool,
                         struct remote_engine *remote, struct err *err);

/* Refuses a way that others could read or impersonate: credentials travel on it. */
bool remote_check_private(const struct remote_engine *remote, struct err *err);

void remote_set_target(const struct remote_engine *remote, struct http_request *request);

/* After a request that got no reply: whether it never reached the engine, and should be made again.
 * If not, err is improved on. Attempts count from 1. The fault is for a first request: after that,
 * the certificates are known to be good. */
bool remote_recover(const struct remote_engine *remote, enum http_fault fault, int attempt,
                    struct err *err);
