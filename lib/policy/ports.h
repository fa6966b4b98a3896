/* Published ports. A forwarder takes each one's connections on a port of its own, listen_port,
 * so that the server inside is free to listen on any of its addresses. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#include <stdint.h>

enum {
    PORTS_MAX = 64
};

struct ports {
    struct published_port {
        unsigned host, inside, listen_port;
    } items[PORTS_MAX]; /* in the order of the host's ports */
    size_t count;
};

/* Checks an item of SANDBOX_PORTS, [HOSTPORT:]PORT. */
bool ports_check_item(char *item, struct err *err);
/* Items with spaces or commas between them. Writes *ports only on success. */
bool ports_parse(const char *bytes, size_t length, struct ports *ports, struct err *err);
char *ports_text(const struct ports *ports); /* the same for any spelling and order */

/* Whether peer is another container on our network, by the kernel's table of IPv4 routes. The host
 * comes from a gateway, from afar, or from our own address. Addresses are in network order. */
bool ports_is_neighbour(const char *routes, uint32_t peer, uint32_t own);
