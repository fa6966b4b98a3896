/* Commands share one stream through the engine to each container, as with ssh's ControlPersist. A
 * process of its own keeps it: docs/dev/protocol.md says when that starts and ends. */
#pragma once

#include "instance/instance.h"

#define MUX_CONNECT_OPTION "--mux-connect"
#define MUX_OPTION "--mux"

/* A control connection, or -1 if none can be shared. The caller then connects by itself, and so
 * learns why. */
int mux_connect(const struct sandbox_address *to);

/* Removes the sockets of processes that were killed. */
void mux_remove_dead_sockets(void);

/* The process's two programs. The second has none of the libraries that connecting takes. */
bool mux_connect_main(char *const *argv, struct err *err);
bool mux_main(char *const *argv, struct err *err);

/* Between mux_connect and that process. */
enum {
    MUX_CLIENT_FD = 3, /* of the command that started it */
    MUX_LISTENER_FD = 4,
    MUX_STREAM_FD = 5,
    MUX_GREETING = '+'
};
