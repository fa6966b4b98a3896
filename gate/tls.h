/* The gate's certificates and TLS contexts. */
#pragma once

#include "policy/policy.h"
#include "protocol/paths.h"

#include <openssl/ssl.h>

/* The sandbox's own certificate authority. Its key and name follow from a seed, so that programs
 * which trusted one gate trust the next. */

struct ca;

struct ca *ca_new(const unsigned char seed[GATE_SEED_BYTES], struct err *err);
void ca_free(struct ca *ca);

bool ca_has_seed(const struct ca *ca, const unsigned char seed[GATE_SEED_BYTES]);
const char *ca_pem(const struct ca *ca);

/* TLS toward the sandbox and toward the world. Both are set up at first use, because reading the
 * trusted certificates takes longer than all the rest of the gate's start. */

struct tls_contexts {
    char *certificates; /* in PEM: those that upstream servers must chain to */
    SSL_CTX *downstream, *upstream;
};

/* For connections from now on. */
void tls_trust(struct tls_contexts *contexts, const char *certificates);

/* Each gives NULL on failure. The handshake fails unless the other side's name is the target's,
 * which must outlive it. */
SSL *tls_for_client(struct tls_contexts *contexts, struct ca *ca, struct authority *target);
SSL *tls_for_server(struct tls_contexts *contexts, const struct authority *target);
bool tls_name_was_wrong(const SSL *toward_client);
void tls_contexts_free(struct tls_contexts *contexts);
