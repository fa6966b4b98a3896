/* Where the gate and the sandbox meet. docs/protocol.md describes the conversations. */
#pragma once

#include "protocol/paths.h"

#define PATH_PACKAGE_HOSTS "/etc/sandbox/package-hosts" /* @packages, one HOST:PORT to a line */

/* One volume, which the gate may write and the sandbox may not. */
#define PATH_GATE_VOLUME "/var/lib/sandbox-gate" /* in the gate */
#define PATH_GATE_HANDOFF PATH_PRIVATE "/gate"   /* in the sandbox */
#define HANDOFF_SOCKET_NAME "door"
#define GATE_LOG_NAME "log"

/* The sandbox has no network. PID 1 listens on this port of its loopback and hands the socket
 * over a Unix socket, so that the gate accepts on it with no copy in between. */
#define GATE_PORT 3128
#define GATE_PROXY "http://127.0.0.1:3128"

enum handoff_message {
    HANDOFF_PROXY = 'P',    /* from PID 1, with the listening socket */
    HANDOFF_ACCEPTED = 'A', /* from the gate */
    HANDOFF_INBOUND = 'I',  /* from the forwarder, which then waits for a published port's index */
};

enum {
    GATE_SEED_BYTES = 32
};
