/* HOST[:PORT], as a CONNECT target, a Host header or a URL has it. */
#pragma once

#include "base/buf.h"
#include "policy/address.h"

enum {
    AUTHORITY_HOST_MAX = 253,
    AUTHORITY_MAX = AUTHORITY_HOST_MAX + sizeof ".:65535" - 1,
};

/* Two spellings of one host give the same `host`. Resolve and connect by it, not by the input. */
struct authority {
    char host[AUTHORITY_HOST_MAX + 1]; /* lower case, no final dot, no brackets */
    unsigned port;
    bool is_address;
    struct address address;
};

/* Refuses all that two readers could take differently: a user, a zone, escapes, non-ASCII, and
 * addresses such as 0x7f.1 or 2130706433. With no port in the text, `port` is default_port. */
bool authority_parse(const char *bytes, size_t length, unsigned default_port,
                     struct authority *authority);
bool authority_equal(const struct authority *a, const struct authority *b);
/* HOST:PORT or [IPv6]:PORT; no port if it is 0. */
void buf_add_authority(struct buf *out, const struct authority *authority);

bool authority_is_subdomain(const char *host,
                            const char *domain); /* at any depth; not domain itself */
