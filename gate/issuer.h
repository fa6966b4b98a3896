/* The sandbox's own certificate authority. Its key and name follow from a seed, so that programs
 * which trusted one gate trust the next. */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "policy/authority.h"
#include "protocol/gate.h"

#include <openssl/ssl.h>

struct issuer;

struct issuer *issuer_new(const unsigned char seed[GATE_SEED_BYTES], struct err *err);
void issuer_free(struct issuer *issuer);

bool issuer_has_seed(const struct issuer *issuer, const unsigned char seed[GATE_SEED_BYTES]);
const char *issuer_pem(const struct issuer *issuer);
/* Gives tls a key and a certificate for the host. */
bool issuer_equip(struct issuer *issuer, const struct authority *host, SSL *tls);
