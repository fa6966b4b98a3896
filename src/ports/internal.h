#pragma once

#include "ports/ports.h"

bool forwarder_is_running(const struct sandbox *sandbox, unsigned host_port);
/* Replaces one that leads elsewhere. */
bool forwarder_ensure(const struct sandbox *sandbox, const struct sandbox_address *address,
                      struct published_port port, struct err *err);
void forwarder_stop(const struct sandbox *sandbox, unsigned host_port); /* with its connections */
/* Whether a forwarder could listen there now. */
bool forwarder_check_free(const struct sandbox *sandbox, struct published_port port,
                          struct err *err);
