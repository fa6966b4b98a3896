/* The host's terminal, while a command has it. */
#pragma once

#include "base/err.h"

#include <sys/types.h>

struct terminal_size {
    int rows, columns;
};
struct terminal_size terminal_size(void);

/* A small process restores the terminal, so that it happens even if we are killed. */
struct terminal {
    pid_t restorer; /* 0 while the terminal is not ours */
    int pipe_fd;
};

bool terminal_make_raw(struct terminal *terminal, struct err *err);

/* After a command that did not end by itself, the screen modes that it set are undone too. */
void terminal_restore(struct terminal *terminal, bool ended_by_itself);
