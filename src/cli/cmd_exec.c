#include "cli/run_flags.h"

#include "run/foreground.h"

static bool run(const struct args *args, int *status, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_REQUEST struct run_request request = {.mode = RUN_EXEC};
    if (!run_flags_read(args, &sandbox, &request, err))
        return false;
    foreground_prepare(&request);
    return foreground_run(&(struct dispatch){.sandbox = &sandbox, .request = &request}, status,
                          err);
}

const struct command cmd_exec = {
    .name = "exec",
    .operands = "CMD [ARG...]",
    .summary = "Run a command in the sandbox, on your own streams",
    .details = "Brings the sandbox up if it is down, and exits with the command's status.\n"
               "What the command leaves running stays, unless it is cancelled or times out.\n",
    .options = OPTIONS(RUN_FLAGS),
    .least = 1,
    .most = INT_MAX,
    .runs_command = true,
    .run = run,
};
