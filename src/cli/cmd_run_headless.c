#include "cli/run_flags.h"

#include <unistd.h>

static const struct option artifact = {"artifact", 0, "GLOB",
                                       "Keep matching files of the working folder; repeatable"};
static const struct option use_stdin = {"stdin", 0, NULL,
                                        "Give it your stdin, which is else closed"};
static const struct option tee_option = {"tee", 0, NULL, "Copy its output to stderr"};
static const struct option detach = {"detach", 0, NULL, "Return once it has started"};

static bool check_glob(const char *glob, struct err *err)
{
    if (run_flags_path_is_below(glob))
        return true;
    err_usage(err, "--artifact: \"%.200s\" is not a pattern below the working folder", glob);
    return err_hint(err, "Give a relative one with no \"..\", such as 'reports/**/*.xml'.");
}

static bool run(const struct args *args, int *status, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_REQUEST struct run_request request = {.has_stdin = args_has(args, &use_stdin)};
    OWNED_SCRATCH_REQUEST struct scratch_request order = {0};
    struct headless_options options = {args_has(args, &tee_option), args_has(args, &detach),
                                       args_has(args, &option_scratch) ? &order : NULL};
    if (options.scratch && args_has(args, &option_in))
        return err_usage(
            err, "give --scratch for a new scratch sandbox or --in for one that exists, not both");
    if (!options.scratch && args_has(args, &option_agent_settings))
        return err_usage(err, "--agent-settings needs --scratch");
    if (options.detach && (options.tee || (request.has_stdin && isatty(STDIN_FILENO)))) {
        err_usage(err, "a detached run cannot use --tee, or a terminal as --stdin");
        return err_hint(err, "Follow it with `sandbox runs logs -f ID`.");
    }
    args_all(args, &artifact, &request.artifacts);
    for (size_t i = 0; i < request.artifacts.count; i++)
        if (!check_glob(request.artifacts.items[i], err))
            return false;
    return run_flags_read(args, &sandbox, &request, err) &&
           (!options.scratch || scratch_flags_request(args, NULL, &sandbox, &order, err)) &&
           run_recorded(args, &sandbox, &request, &options, status, err);
}

const struct command cmd_run_headless = {
    .name = "run-headless",
    .operands = "CMD [ARG...]",
    .summary = "Run a command and keep a whole record of it",
    .details = "Prints the run's folder as it starts, and exits with the command's status.\n"
               "The record is whole once its exit_code file exists. What the command leaves\n"
               "running is ended, as is all of it if you are killed.\n",
    .options = OPTIONS(RUN_FLAGS, &artifact, &use_stdin, &tee_option, &detach, &option_scratch,
                       &option_agent_settings, &option_json),
    .least = 1,
    .most = INT_MAX,
    .runs_command = true,
    .run = run,
};
