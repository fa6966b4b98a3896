/* A company's proxy, between the gate and the world. */
#pragma once

#include "base/secret.h"
#include "policy/authority.h"

struct upstream_proxy {
    bool is_set;
    struct authority at;
    struct secret *credentials; /* in base64, or NULL */
};

struct upstream_proxies {
    struct upstream_proxy http, https;
    char *no_proxy;
};
#define OWNED_UPSTREAM_PROXIES CLEANUP(upstream_proxies_free)

/* From the values of the usual variables. An error never repeats them. */
bool upstream_proxies_load(struct upstream_proxies *proxies, const char *http, const char *https,
                           const char *no_proxy, struct err *err);
void upstream_proxies_free(struct upstream_proxies *proxies);

/* NULL for a target that is reached directly. */
const struct upstream_proxy *upstream_proxy_for(const struct upstream_proxies *proxies,
                                                const struct authority *target, bool is_plain);
/* Adds a header line, if these credentials are meant for the proxy at `reached`. */
void buf_add_proxy_credentials(struct buf *out, const struct upstream_proxy *proxy,
                               const struct authority *reached);
