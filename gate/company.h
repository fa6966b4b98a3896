/* A company's proxy, between the gate and the world. */
#pragma once

#include "base/secret.h"
#include "policy/authority.h"

struct company_proxy {
    bool is_set;
    struct authority at;
    struct secret *credentials; /* in base64, or NULL */
};

struct company {
    struct company_proxy http, https;
    char *no_proxy;
};
#define OWNED_COMPANY CLEANUP(company_free)

/* From the values of the usual variables. An error never repeats them. */
bool company_load(struct company *company, const char *http, const char *https,
                  const char *no_proxy, struct err *err);
void company_free(struct company *company);

/* NULL for a target that is reached directly. */
const struct company_proxy *company_proxy_for(const struct company *company,
                                              const struct authority *target, bool is_plain);
/* Adds a header line, if these credentials are meant for the proxy at `reached`. */
void buf_add_proxy_credentials(struct buf *out, const struct company_proxy *proxy,
                               const struct authority *reached);
