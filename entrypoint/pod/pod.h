/* What differs in a pod. PID 1 is not root there, and shares its network with the gate. */
#pragma once

#include "entrypoint/process/process.h"

bool pod_is_ours(void); /* this container is one of a pod's two */

/* Before anything is forked: the folders, and unless the network is open, its wall. */
bool pod_prepare(struct err *err);

/* The control socket has no file, which a command could remove or replace. */
int pod_listen(struct err *err);
int pod_dial(void);
bool pod_peer_is_outside(int connection); /* in another container */

/* From now on, PID 1 and all that it starts get no socket that reaches beyond loopback. */
bool socket_filter_install(struct err *err);
/* Tries to get such a socket. Returns what worked, or NULL. */
const char *socket_filter_probe(void);

/* A recorded run whose frames wait in a file while the host is away. */

/* Afterwards conn leads to the spool's process, which has the host's connection. */
bool spool_begin(struct conn *conn, const struct frame *request, int *close_lock, struct err *err);
bool spool_resume(struct conn *conn, const struct frame *request, struct err *err);

/* What an engine would do from outside. */
bool pod_serve_stop(struct conn *conn);
bool pod_serve_archive(struct conn *conn, struct err *err);
