/* Where the engine delivers a published port: in the sandbox's container, or else in the gate's. */
#pragma once

#include "policy/ports.h"

#define VAR_PORTS "SANDBOX_PORTS"

struct inlets {
    struct ports ports;
    int listeners[PORTS_MAX];
};

bool inlets_load(struct inlets *inlets, struct err *err); /* from the container's variable */
bool inlets_listen(struct inlets *inlets, struct err *err);
/* A connection that does not block, or -1. One from another container is dropped. */
int inlet_accept(int listener);
