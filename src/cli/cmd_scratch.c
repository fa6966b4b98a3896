/* The commands of scratch sandboxes. */
#include "cli/cli.h"

#include <unistd.h>

static const struct option force = {"force", 'f', NULL,
                                    "Even while it is in use, or has unmerged work"};
static const struct option abandoned = {"abandoned", 0, NULL,
                                        "All that killed callers left behind"};
static const struct option count = {"count", 0, "N", "Make that many"};
static const struct option names = {"name-status", 0, NULL, "Only list the files"};
static const struct option trust = {"trust", 0, NULL,
                                    "Also write files that the host would execute"};

static bool create(const struct args *args, struct op *op, struct err *err)
{
    OWNED_STRS struct strs agents = {0};
    args_all(args, &option_agent_settings, &agents);
    struct scratch_options options = {.repository =
                                          args->operands.count ? args->operands.items[0] : NULL,
                                      .snapshot = args_last(args, &option_from),
                                      .agents = agents};
    return op_scratch_create(op, &options, err);
}

static bool fork_one(const struct args *args, struct op *op, struct err *err)
{
    return op_scratch_fork(op, args->operands.items[0], args_last(args, &count), err);
}

static void print_ids(const struct args *args, const struct op *op)
{
    size_t i;
    json_t *id;
    (void)args;
    json_array_foreach (json_at(op->result, "ids"), i, id)
        print_line("%s", json_string_value(id));
}

static bool restore(const struct args *args, struct op *op, struct err *err)
{
    return op_scratch_restore(op, args->operands.items[0], args->operands.items[1], err);
}

static bool list(const struct args *args, struct op *op, struct err *err)
{
    (void)args;
    return op_scratch_list(op, err);
}

static void print_list(const struct args *args, const struct op *op)
{
    static const struct column columns[] = {
        {"ID", "id"}, {"STATE", "state"}, {"CREATED", "created"}, {"REPOSITORY", "repository"}};
    (void)args;
    print_table(op, op->result, columns, COUNT(columns));
}

static bool attach(const struct args *args, struct op *op, struct err *err)
{
    OWNED_COMMAND_REQUEST struct command_request command = {0};
    if (!args_read_command(args, &command, err))
        return false;
    command.scratch_id = args->operands.items[0];
    strs_remove(&command.argv, command.scratch_id);
    if (str_eq(args->operands.items[1], "--"))
        strs_remove(&command.argv, "--");
    return op_scratch_attach(op, &command, err);
}

static bool print_exactly(void *context, const char *bytes, size_t length)
{
    (void)context;
    return print_bytes(bytes, length);
}

static bool print_escaped(void *context, const char *bytes, size_t length)
{
    OWNED_BUF struct buf text = {0};
    buf_add_printable_lines(&text, bytes, length);
    return print_exactly(context, buf_str(&text), text.len);
}

static bool diff(const struct args *args, struct op *op, struct err *err)
{
    patch_sink *write = op->is_json ? NULL : isatty(STDOUT_FILENO) ? print_escaped : print_exactly;
    return op_scratch_diff(op, args->operands.items[0], args_has(args, &names), write, err);
}

static void print_names(const struct args *args, const struct op *op)
{
    size_t i;
    json_t *file;
    if (args_has(args, &names))
        json_array_foreach (json_at(op->result, "files"), i, file)
            print_line("%-8s  %s", json_text_at(file, "status"), json_text_at(file, "path"));
}

static bool merge(const struct args *args, struct op *op, struct err *err)
{
    return op_scratch_merge(op, args->operands.items[0], args_has(args, &trust), err);
}

static bool destroy(const struct args *args, struct op *op, struct err *err)
{
    if (!args->operands.count && !args_has(args, &abandoned))
        return err_usage(err, "scratch destroy needs ID... or --abandoned");
    return op_scratch_destroy(op, &args->operands, args_has(args, &abandoned),
                              args_has(args, &force), err);
}

static void print_destroyed(const struct args *args, const struct op *op)
{
    size_t i;
    json_t *id;
    (void)args;
    json_array_foreach (json_at(op->result, "destroyed"), i, id)
        print_line("destroyed %s", json_string_value(id));
}

const struct command scratch_commands[] = {
    {
        .name = "scratch",
        .summary = "Work with scratch sandboxes; alone, list them",
        .details =
            "A scratch sandbox has a private clone, a fresh home and the gate, and no mount\n"
            "from the host. Run commands in it with `exec --in ID` or `run-headless --in ID`.\n",
        .options = OPTIONS(&option_json),
        .run = list,
        .print = print_list,
    },
    {
        .name = "scratch create",
        .operands = "[REPO]",
        .summary = "Make one from a repository, and print its id",
        .details =
            "REPO is a folder, by default the current one. The clone has HEAD with your\n"
            "uncommitted and untracked changes, and no ignored files, hooks or git config.\n",
        .options = OPTIONS(&option_from, &option_agent_settings, &option_json),
        .most = 1,
        .run = create,
    },
    {
        .name = "scratch fork",
        .operands = "ID",
        .summary = "Make another with the same files, and print its id",
        .details = "The clone, the home and the system are copied; processes and logins are not.\n",
        .options = OPTIONS(&count, &option_json),
        .least = 1,
        .most = 1,
        .run = fork_one,
        .print = print_ids,
    },
    {
        .name = "scratch restore",
        .operands = "ID SNAPSHOT",
        .summary = "Roll its files back to a snapshot",
        .details =
            "What runs there is ended. Its files are first kept as another snapshot, and its\n"
            "unmerged work as a patch.\n",
        .options = OPTIONS(&option_json),
        .least = 2,
        .most = 2,
        .run = restore,
    },
    {
        .name = "scratch list",
        .summary = "List them, with what killed callers left behind",
        .options = OPTIONS(&option_json),
        .run = list,
        .print = print_list,
    },
    {
        .name = "scratch attach",
        .operands = "ID [CMD [ARG...]]",
        .summary = "Start or rejoin a command or shell in tmux inside",
        .details = "Leave with Ctrl-b d, or by closing the terminal: the command goes on.\n",
        .options = OPTIONS(&option_workdir, &option_env),
        .least = 1,
        .most = INT_MAX,
        .runs_command = true,
        .run = attach,
    },
    {
        .name = "scratch diff",
        .operands = "ID",
        .summary = "Show what was changed inside, committed or not",
        .details = "On a terminal, control characters are escaped. Elsewhere it prints the exact\n"
                   "patch, for `git apply`.\n",
        .options = OPTIONS(&names, &option_json),
        .least = 1,
        .most = 1,
        .run = diff,
        .print = print_names,
    },
    {
        .name = "scratch merge",
        .operands = "ID",
        .summary = "Bring the work back as the branch sandbox/ID, and merge it",
        .details =
            "After a conflict, or with a dirty tree, your files stay as they were, the branch\n"
            "stays too, and the status is 1. It also stops at the branch, with status 77, if\n"
            "the work has a file that the host would execute, unless you agree.\n",
        .options = OPTIONS(&trust, &option_json),
        .least = 1,
        .most = 1,
        .run = merge,
    },
    {
        .name = "scratch destroy",
        .operands = "ID...",
        .summary = "Remove one, unless it is in use or has unmerged work",
        .options = OPTIONS(&force, &abandoned, &option_json),
        .most = SIZE_MAX,
        .run = destroy,
        .print = print_destroyed,
    },
    {0},
};
