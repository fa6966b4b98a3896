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
    pid_t keeper; /* 0 while the terminal is not ours */
    int lifeline;
};

bool terminal_take(struct terminal *terminal, struct err *err);

/* After a command that did not end by itself, the screen modes that it set are undone too. */
void terminal_give_back(struct terminal *terminal, bool ended_by_itself);
