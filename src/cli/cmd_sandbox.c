/* The commands of everyday work. */
#include "cli/cli.h"

#include <unistd.h>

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
    json_array_foreach (json_at(op->result, "ports"), i, port) {
        OWNED char *line = port_sentence(port);
        if (json_is_true(json_at(port, "open")))
            log_note("%s", line);
    }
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
    if (attach && isatty(STDIN_FILENO))
        request.command.start = START_HERE_IF_MOUNTED;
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

static bool shell(const struct args *args, struct op *op, struct err *err)
{
    /* A command in another folder than was meant could do harm. A shell shows where it is. */
    bool needs_here =
        args->operands.count && !args_has(args, &option_in) && !args_has(args, &option_workdir);
    OWNED_COMMAND_REQUEST struct command_request command = {
        .start = needs_here ? START_HERE : START_HERE_IF_MOUNTED};
    return args_read_command(args, &command, err) && op_shell(op, &command, err);
}

static bool status(const struct args *args, struct op *op, struct err *err)
{
    (void)args;
    return op_status(op, err);
}

/* A line for each row up to a limit, so that all fits on one screen. */
static void print_rows(const char *title, json_t *rows, char *(*describe)(json_t *row))
{
    enum {
        SHOWN = 5
    };
    size_t count = json_array_size(rows);
    if (!count)
        print_line("%-10s none", title);
    for (size_t i = 0; i < count && i < SHOWN; i++) {
        OWNED char *text = describe(json_array_get(rows, i));
        print_line("%-10s %s", i ? "" : title, text);
    }
    if (count > SHOWN)
        print_line("%-10s and %zu more", "", count - SHOWN);
}

static char *describe_run(json_t *row)
{
    return str_fmt("%s  %.60s", json_text_at(row, "run_id"), json_text_at(row, "command"));
}

static char *describe_scratch(json_t *row)
{
    return str_fmt("%s  %s  %s", json_text_at(row, "id"), json_text_at(row, "state"),
                   json_text_at(row, "repository"));
}

static void print_status(const struct args *args, const struct op *op)
{
    (void)args;
    json_t *all = op->result;
    const char *account = json_text_at(all, "account.login");
    OWNED_STRS struct strs programs = {0};
    json_to_strs(json_at(all, "programs"), &programs);
    OWNED char *running = strs_join_some(&programs);
    print_line("workspace  %s", json_text_at(all, "workspace"));
    print_line("account    %s, committing as %s", *account ? account : "none yet",
               json_text_at(all, "git_email"));
    print_line("sandbox    %s is %s", json_text_at(all, "container"), json_text_at(all, "state"));
    print_line("network    %s%s", json_text_at(all, "network"),
               json_is_true(json_at(all, "strict")) ? ", in strict mode" : "");
    print_line("programs   %s", *running ? running : "none");
    print_rows("ports", json_at(all, "ports"), port_sentence);
    print_rows("runs", json_at(all, "runs"), describe_run);
    print_rows("scratch", json_at(all, "scratch"), describe_scratch);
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
                   "Ports from -p are remembered, as by `ports add`. On a terminal, the shell\n"
                   "opens in the current folder.\n",
        .options = OPTIONS(&no_attach, &recreate, &option_yes, &option_env, &publish,
                           &option_devcontainer, &option_json),
        .run = up,
        .print = print_up,
    },
    {
        .name = "shell",
        .operands = "[CMD [ARG...]]",
        .summary = "Open a shell, or run a command, in the current folder",
        .details = "Brings the sandbox up if it is down. SANDBOX_SHELL chooses the shell. Closing\n"
                   "the window only hangs it up, so tmux inside lives on.\n",
        .options = OPTIONS(RUN_FLAGS, &option_devcontainer),
        .most = INT_MAX,
        .runs_command = true,
        .run = shell,
    },
    {
        .name = "exec",
        .operands = "CMD [ARG...]",
        .summary = "Run a command in the sandbox, on your own streams",
        .details = "Brings the sandbox up if it is down, and exits with the command's status.\n"
                   "What the command leaves running stays, unless it is cancelled or times out.\n",
        .options = OPTIONS(RUN_FLAGS, &option_here, &option_devcontainer),
        .least = 1,
        .most = INT_MAX,
        .runs_command = true,
        .run = exec,
    },
    {
        .name = "status",
        .summary = "Show what runs for this workspace, and as whom",
        .options = OPTIONS(&option_devcontainer, &option_json),
        .run = status,
        .print = print_status,
    },
    {
        .name = "save",
        .summary = "Autosave now what was installed and typed",
        .options = OPTIONS(&option_devcontainer, &option_json),
        .run = save,
    },
    {
        .name = "down",
        .summary = "Autosave, then stop and remove the container",
        .details = "The volumes, the home and the inbox stay. What apt installed goes, unless you\n"
                   "run `sandbox keep`. It names what still runs inside, and on a terminal asks\n"
                   "before it ends that.\n",
        .options = OPTIONS(&option_yes, &option_devcontainer, &option_json),
        .run = down,
    },
    {0},
};
