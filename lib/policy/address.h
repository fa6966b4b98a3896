/* IP addresses, and which of them lead somewhere other than the internet. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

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
