/* Carries each connection to a published port on to the sandbox's own localhost. */
#pragma once

#include "protocol/port_listener.h"

/* For PID 1, which holds the listeners so that a forwarder can be replaced. */
bool forwarder_prepare(struct port_listeners *port_listeners, struct err *err);
_Noreturn void forwarder_run(const struct port_listeners *port_listeners);
