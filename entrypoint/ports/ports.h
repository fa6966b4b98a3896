/* The sandbox's side of the ports that the host forwards. */
#pragma once

#include "entrypoint/process/process.h"

/* Answers CONNECT: joins the connection to a port of the sandbox's own localhost. */
bool connect_serve(struct conn *conn, const struct frame *request, struct err *err);
/* Answers PORTS: takes note of those that are forwarded, and lists those that listen. */
void ports_serve(struct conn *conn, const struct frame *request);

struct port_set {
    uint16_t items[PORTS_MAX];
    size_t count;
};

struct port_watch {
    struct port_set before; /* a port that a test holds for a moment is not worth a line */
};

/* Says once, on a shell's terminal, how to reach each port that has begun to listen. With
 * is_session, a terminal that the caller leads counts as a shell's. */
void port_watch_check(struct port_watch *watch, bool is_session);
