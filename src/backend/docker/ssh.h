/* Connections through the user's own ssh, which runs `docker system dial-stdio` over there. They
 * share a login, which ssh keeps for a minute after the last of them. */
#pragma once

#include "backend/docker/remote.h"

/* Gives each connection of the request an ssh, which never prompts and ends when it is closed. */
void ssh_set_target(const struct remote_engine *remote, struct http_request *request);

/* A private folder with a path short enough for sockets: the one wanted, if that will do. */
char *ssh_make_folder(const char *wanted, struct err *err);

/* As remote_recover. It waits for a busy server, and on a terminal lets ssh ask for a password or
 * about a new host key. Otherwise err gets what the latest ssh said, and a cure. */
bool ssh_recover(const struct remote_engine *remote, int attempt, struct err *err);
