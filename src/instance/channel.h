/* Reaching PID 1: by its socket where the engine shares our kernel, else through the engine. */
#pragma once

#include "backend/docker/engine.h"
#include "protocol/link.h"

struct route {
    struct engine engine;
    char container_id[80];
    char image_id[96];
    char channel[96]; /* the name of the socket's folder; empty if there is none */
};

struct route route_to(const struct engine *engine, json_t *container);

/* transport is SANDBOX_TRANSPORT's value. */
bool channel_open(const struct route *route, const char *transport, struct link *link,
                  struct err *err);
bool channel_open_socket(const struct route *route, struct link *link, struct err *err);

/* Sends what is queued, and takes the reply, which must be DONE. */
bool channel_ask(struct link *link, struct frame *done, struct err *err);

char *channel_folder(const char *name);
bool channel_folder_make(const char *name, struct err *err);
void channel_folder_remove(const char *name);
