/* The control channel. docs/dev/protocol.md describes the conversations. */
#pragma once

#include "entrypoint/process/process.h"

/* The control channel has two sockets: one in the host's folder, and one for the relay. */

enum {
    SOCKETS = 2
};

/* A socket that this container does not have is -1. */
bool sockets_listen(struct user user, int listeners[SOCKETS], struct err *err);

/* The engine transport: the host starts this with an exec, and it joins its stdin and stdout to
 * PID 1's socket. */
bool sockets_relay(bool to_pod, struct err *err);
bool mux_serve(bool to_pod, struct err *err); /* the same, for many connections at once */

#define RELAY_SOCKET PATH_PRIVATE "/" SOCKET_NAME

/* PID 1 may not be listening yet, if something other than the host tool started it. */
bool sockets_await(struct err *err);
void sockets_linger_for_podman(void);

/* Stopping by itself. The first four are for a session, and the rest for PID 1. */

int idle_begin_session(void); /* a lock to hold until it ends, or -1 */
void idle_end_session(void);
void idle_set_up(const struct frame *setup);
void idle_after_reading(void); /* one that was started only to read its files stops again soon */
int64_t idle_next_look(void);  /* a deadline; 0 for never */
bool idle_should_stop(void);

/* Serves one connection of the control channel, in a child of PID 1. */
void session_serve(int connection, struct user user, int signals);
