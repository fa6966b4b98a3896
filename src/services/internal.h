/* Shared by the files of this folder. */
#pragma once

#include "services/services.h"

struct starting {
    const struct sandbox *sandbox;
    const struct container_info *beside;
    json_t *service;
    const char *container;
    bool is_alone;      /* no other can be about to open a port */
    struct strs before; /* the ports that listened before it started */
};
void health_listening(const struct starting *self, struct strs *ports);
bool health_await(const struct starting *self, struct err *err);
