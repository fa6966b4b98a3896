/* The values of SANDBOX_NETWORK. */
#pragma once

#include <stdbool.h>

/* Each lets less through than the one before. */
enum network {
    NETWORK_OPEN,
    NETWORK_ALLOWLIST,
    NETWORK_NONE,
    NETWORK_COUNT
};

const char *network_name(enum network network);
enum network network_from_name(const char *name); /* "" is open; NETWORK_COUNT if there is none */

/* Whether NAME or NAME=VALUE tells programs of a proxy. */
bool network_is_proxy_variable(const char *assignment);
