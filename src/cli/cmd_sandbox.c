/* The commands of everyday work. */
#include "cli/cli.h"

static const struct option no_attach = {"no-attach", 0, NULL, "Return when it is ready; no shell"};
static const struct option recreate = {"recreate", 0, NULL,
                                       "Replace the container, to apply changed settings"};
static const struct option publish = {"publish", 'p', "[HOSTPORT:]PORT",
                                      "Reach a server inside at localhost; repeatable"};
static const struct option option_yes = {"yes", 'y', NULL,
                                         "Do not ask before ending what runs inside"};

static void print_ready(const struct op *op)
{
    size_t i;
    json_t *port;
    log_note("%s", op->summary);
    json_array_foreach (json_at(op->result, "ports"), i, port)
        log_note("http://localhost:%lld leads to port %lld inside",
                 (long long)json_count_at(port, "host"), (long long)json_count_at(port, "inside"));
}

static bool up(const struct args *args, struct op *op, struct err *err)
{
    bool attach = !args_has(args, &no_attach);
    if (attach && op->is_json) {
        op->is_json = false; /* stdout is the shell's */
        return err_usage(err, "--json needs --no-attach");
    }
    struct up_request request = {.recreate = args_has(args, &recreate),
                                 .yes = args_has(args, &option_yes),
                                 .ready = attach ? print_ready : NULL};
    args_all(args, &publish, &request.ports);
    bool ok = args_read_command(args, &request.command, err) && op_up(op, &request, err);
    command_request_free(&request.command);
    strs_free(&request.ports);
    return ok;
}

static void print_up(const struct args *args, const struct op *op)
{
    if (args_has(args, &no_attach))
        print_ready(op);
}

static bool exec(const struct args *args, struct op *op, struct err *err)
{
    OWNED_COMMAND_REQUEST struct command_request command = {0};
    return args_read_command(args, &command, err) && op_exec(op, &command, err);
}

static bool save(const struct args *args, struct op *op, struct err *err)
{
    (void)args;
    return op_save(op, err);
}

static bool down(const struct args *args, struct op *op, struct err *err)
{
    return op_down(op, args_has(args, &option_yes), err);
}

const struct command sandbox_commands[] = {
    {
        .name = "up",
        .summary = "Start the sandbox and open a shell in it",
        .details = "Builds the image if it is missing or its inputs changed, verifies the GitHub\n"
                   "token and pipes it in. The first `up` pins the workspace to that account.\n"
                   "Variables from -e reach every later command, until the container stops.\n"
                   "Ports from -p stay published until `down` or --recreate.\n",
        .options = OPTIONS(&no_attach, &recreate, &option_yes, &option_env, &publish, &option_json),
        .run = up,
        .print = print_up,
    },
    {
        .name = "exec",
        .operands = "CMD [ARG...]",
        .summary = "Run a command in the sandbox, on your own streams",
        .details = "Brings the sandbox up if it is down, and exits with the command's status.\n"
                   "What the command leaves running stays, unless it is cancelled or times out.\n",
        .options = OPTIONS(RUN_FLAGS),
        .least = 1,
        .most = INT_MAX,
        .runs_command = true,
        .run = exec,
    },
    {
        .name = "save",
        .summary = "Autosave now what was installed and typed",
        .options = OPTIONS(&option_json),
        .run = save,
    },
    {
        .name = "down",
        .summary = "Autosave, then stop and remove the container",
        .details =
            "The volumes, the home and the inbox stay. What apt installed goes, and the\n"
            "autosave's replay.sh brings it back. It names what still runs inside, and on a\n"
            "terminal asks before it ends that.\n",
        .options = OPTIONS(&option_yes, &option_json),
        .run = down,
    },
    {0},
};
