/* The control channel's two doors: a socket in the host's folder, and one for the relay. */
#pragma once

#include "entrypoint/process/user.h"

enum {
    SOCKETS = 2
};

/* A door that this container does not have is -1. */
bool sockets_listen(struct user user, int listeners[SOCKETS], struct err *err);

/* The engine transport: the host starts this with an exec, and it joins its stdin and stdout to
 * PID 1's socket. */
bool sockets_relay(struct err *err);
