/* TLS toward the sandbox and toward the world. Both are set up at first use, because reading the
 * system's certificates takes longer than all the rest of the gate's start. */
#pragma once

#include "gate/ca.h"

struct tls_contexts {
    char *certificates; /* in PEM: those that upstream servers must chain to */
    SSL_CTX *inward, *outward;
};

/* For connections from now on. */
void tls_trust(struct tls_contexts *contexts, const char *certificates);

/* Each gives NULL on failure. The handshake fails unless the other side's name is the target's,
 * which must outlive it. */
SSL *tls_for_client(struct tls_contexts *contexts, struct ca *ca, struct authority *target);
SSL *tls_for_server(struct tls_contexts *contexts, const struct authority *target);
bool tls_name_was_wrong(const SSL *toward_client);
void tls_contexts_free(struct tls_contexts *contexts);
