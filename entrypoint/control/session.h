#pragma once

#include "entrypoint/process/user.h"

/* Serves one connection of the control channel, in a child of PID 1. */
void session_serve(int connection, struct user user, int signals);
