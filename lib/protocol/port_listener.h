/* Where the engine delivers a published port: in the sandbox's container, or else in the gate's. */
#pragma once

#include "policy/ports.h"

#define VAR_PORTS "SANDBOX_PORTS"

struct port_listeners {
    struct ports ports;
    int listeners[PORTS_MAX];
};

bool port_listeners_load(struct port_listeners *published, struct err *err); /* VAR_PORTS */
bool port_listeners_listen(struct port_listeners *published, struct err *err);
/* A connection that does not block, or -1. One from another container is dropped. */
int port_listener_accept(int listener);
