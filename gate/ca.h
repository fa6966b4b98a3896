/* The sandbox's own certificate authority. Its key and name follow from a seed, so that programs
 * which trusted one gate trust the next. */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "policy/authority.h"
#include "protocol/gate.h"

#include <openssl/ssl.h>

struct ca;

struct ca *ca_new(const unsigned char seed[GATE_SEED_BYTES], struct err *err);
void ca_free(struct ca *ca);

bool ca_has_seed(const struct ca *ca, const unsigned char seed[GATE_SEED_BYTES]);
const char *ca_pem(const struct ca *ca);
/* Gives tls a key and a certificate for the host. */
bool ca_issue_certificate(struct ca *ca, const struct authority *host, SSL *tls);
