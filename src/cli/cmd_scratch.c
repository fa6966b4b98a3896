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
static const struct option stat_option = {"stat", 0, NULL, "Only count each file's changed lines"};
static const struct option if_exists = {"if-exists", 0, NULL,
                                        "Pass over a whole id or a name that none has"};
static const struct option dry_run = {"dry-run", 0, NULL,
                                      "Say what would happen, and change nothing"};
static const struct option expect_head = {"expect-head", 0, "COMMIT",
                                          "Refuse unless your HEAD is that commit"};
static const struct option branch = {"branch", 0, "NAME",
                                     "Make that branch, in place of sandbox/ID"};
static const struct option no_merge = {"no-merge", 0, NULL, "Only make the branch"};
static const struct option squash = {"squash", 0, NULL, "Make one commit of all the work"};
static const struct option message = {"message", 'm', "MESSAGE",
                                      "The message of the commit that HEAD gets"};

static bool create(const struct args *args, struct op *op, struct err *err)
{
    OWNED_SCRATCH_OPTIONS struct scratch_options options = {
        .repository = args->operands.count ? args->operands.items[0] : NULL};
    return args_read_scratch(args, &options, err) && op_scratch_create(op, &options, err);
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
    OWNED_STRS struct strs labels = {0};
    args_all(args, &option_label_filter, &labels);
    return op_scratch_list(op, &labels, err);
}

static void print_list(const struct args *args, const struct op *op)
{
    static const struct column columns[] = {{"ID", "id"},
                                            {"STATE", "state"},
                                            {"CREATED", "created"},
                                            {"NAME", "name"},
                                            {"REPOSITORY", "repository"}};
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
    if (args_has(args, &names) && args_has(args, &stat_option))
        return err_usage(err, "give --name-status or --stat, not both");
    enum diff_form form = args_has(args, &names)         ? DIFF_NAMES
                          : args_has(args, &stat_option) ? DIFF_STAT
                                                         : DIFF_PATCH;
    return op_scratch_diff(op, args->operands.items[0], form, write, err);
}

static void print_stat(json_t *files)
{
    size_t i;
    json_t *file;
    long long added = 0, deleted = 0;
    json_array_foreach (files, i, file) {
        long long plus = json_count_at(file, "added"), minus = json_count_at(file, "deleted");
        OWNED char *counts =
            json_at(file, "added") ? str_fmt("+%lld -%lld", plus, minus) : str_dup("binary");
        print_line("%-14s %s", counts, json_text_at(file, "path"));
        added += plus;
        deleted += minus;
    }
    if (i)
        print_line("%zu file%s changed, %lld insertion%s(+), %lld deletion%s(-)", i,
                   i == 1 ? "" : "s", added, added == 1 ? "" : "s", deleted,
                   deleted == 1 ? "" : "s");
}

static void print_names(const struct args *args, const struct op *op)
{
    size_t i;
    json_t *file;
    if (args_has(args, &stat_option))
        print_stat(json_at(op->result, "files"));
    if (args_has(args, &names))
        json_array_foreach (json_at(op->result, "files"), i, file)
            print_line("%-8s  %s", json_text_at(file, "status"), json_text_at(file, "path"));
}

static bool merge(const struct args *args, struct op *op, struct err *err)
{
    struct merge_options options = {.trusts_all = args_has(args, &trust),
                                    .is_dry_run = args_has(args, &dry_run),
                                    .only_branch = args_has(args, &no_merge),
                                    .squashes = args_has(args, &squash),
                                    .expected_head = args_last(args, &expect_head),
                                    .branch = args_last(args, &branch),
                                    .message = args_last(args, &message)};
    return op_scratch_merge(op, args->operands.items[0], options, err);
}

static bool sync_head(const struct args *args, struct op *op, struct err *err)
{
    return op_scratch_sync(op, args->operands.items[0], err);
}

static bool copy(const struct args *args, struct op *op, struct err *err)
{
    return op_cp(op, args->operands.items[0], args->operands.items[1], args_has(args, &trust), err);
}

static bool destroy(const struct args *args, struct op *op, struct err *err)
{
    if (!args->operands.count && !args_has(args, &abandoned))
        return err_usage(err, "scratch destroy needs ID... or --abandoned");
    struct destroy_request request = {&args->operands, args_has(args, &abandoned),
                                      args_has(args, &force), args_has(args, &if_exists)};
    return op_scratch_destroy(op, &request, err);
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
        .options = OPTIONS(&option_label_filter, &option_json),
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
        .options =
            OPTIONS(&option_name, &option_label, SCRATCH_FLAGS, &option_devcontainer, &option_json),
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
        .options = OPTIONS(&option_label_filter, &option_json),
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
        .options = OPTIONS(&names, &stat_option, &option_json),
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
        .options = OPTIONS(&trust, &dry_run, &expect_head, &branch, &no_merge, &squash, &message,
                           &option_json),
        .least = 1,
        .most = 1,
        .run = merge,
    },
    {
        .name = "scratch sync",
        .operands = "ID",
        .summary = "Bring your HEAD in, as the branch `host`",
        .details = "Its files and its own branch stay as they are.\n",
        .options = OPTIONS(&option_json),
        .least = 1,
        .most = 1,
        .run = sync_head,
    },
    {
        .name = "scratch destroy",
        .operands = "ID...",
        .summary = "Remove one, unless it is in use or has unmerged work",
        .options = OPTIONS(&force, &abandoned, &if_exists, &option_json),
        .most = SIZE_MAX,
        .run = destroy,
        .print = print_destroyed,
    },
    {
        .name = "cp",
        .operands = "SOURCE TARGET",
        .summary = "Copy files into or out of a scratch sandbox",
        .details = "One side is ID:PATH, where a relative PATH starts at the clone. A SOURCE that\n"
                   "ends in /. stands for what the folder holds. What comes out is untrusted.\n",
        .options = OPTIONS(&trust, &option_json),
        .least = 2,
        .most = 2,
        .run = copy,
    },
    {0},
};
