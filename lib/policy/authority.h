/* Hosts, ports and IP addresses. */
#pragma once

#include "base/buf.h"

#include <stdbool.h>
#include <sys/socket.h>

/* IP addresses, and which of them lead somewhere other than the internet. */

/* IPv4 is held in its mapped form, ::ffff:a.b.c.d, so that an address has one value. */
struct address {
    unsigned char bytes[16];
};

enum {
    ADDRESS_BITS = 128,
    ADDRESS_V4_AT = 96, /* the bit at which an IPv4 address starts */
    ADDRESS_TEXT_SIZE = 46,
};

/* Four plain decimals, or IPv6 with no brackets and no zone. */
bool address_parse(const char *text, struct address *address);
bool address_from_socket(const struct sockaddr *socket, struct address *address);
void address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE]);
bool address_is_v4(const struct address *address);
bool address_within(const struct address *address, const struct address *network, unsigned bits);

/* NULL for a public address. Else a word such as "private", and in *bits the prefix length of
 * the block that makes it so. */
const char *address_class(const struct address *address, unsigned *bits);

/* HOST[:PORT], as a CONNECT target, a Host header or a URL has it. */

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
