/* Reaching PID 1: by its socket where the engine shares our kernel, else through the engine. */
#pragma once

#include "backend/docker/engine.h"
#include "protocol/conn.h"

struct sandbox_address {
    struct engine engine;
    char container_id[80];
    char image_id[96];
    char channel[96]; /* the name of the socket's folder; empty if there is none */
};

struct sandbox_address channel_address_of(const struct engine *engine, json_t *container);

/* transport is SANDBOX_TRANSPORT's value. */
bool channel_open(const struct sandbox_address *address, const char *transport, struct conn *conn,
                  struct err *err);
bool channel_open_socket(const struct sandbox_address *address, struct conn *conn, struct err *err);

/* Sends what is queued, and takes the reply, which must be DONE. */
bool channel_request(struct conn *conn, struct frame *done, struct err *err);

char *channel_folder(const char *name);
bool channel_folder_make(const char *name, struct err *err);
void channel_folder_remove(const char *name);
