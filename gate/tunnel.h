/* One direction between two sockets, through a pipe, so that no byte enters the process. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct tunnel_pipe {
    int ends[2];
    bool is_large;
};

struct tunnel_direction {
    struct tunnel_pipe pipe; /* held only while `queued` */
    size_t queued;
    bool done;
};

/* Says whether anything changed. The end of input is passed on too. */
bool tunnel_direction_move(struct tunnel_direction *direction, int from, int to);
void tunnel_direction_close(struct tunnel_direction *direction);
