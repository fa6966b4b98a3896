/* Starts one command as the user, on pipes or on a terminal of its own. */
#pragma once

#include "entrypoint/process/user.h"
#include "protocol/run.h"

struct command {
    pid_t pid;
    bool is_job;    /* of a terminal that the caller now leads */
    int input;      /* -1 if the command has no stdin */
    int outputs[2]; /* stdout or the terminal, and stderr; -1 once closed */
};

/* On failure, result says why the command did not start. Our ends do not block. */
bool spawn(const struct run_request *request, const struct strs *env, struct user user,
           struct command *command, struct run_result *result);

/* In a child: becomes the user and then argv. Returns the status for a failure, with err set. */
int spawn_exec(struct user user, char *const *argv, struct err *err);

void terminal_resize(int terminal, int64_t rows, int64_t columns);
