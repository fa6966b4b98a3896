/* The commands of recorded runs. */
#include "cli/cli.h"

#include <unistd.h>

static const struct option artifact = {"artifact", 0, "GLOB",
                                       "Keep matching files of the working folder; repeatable"};
static const struct option use_stdin = {"stdin", 0, NULL,
                                        "Give it your stdin, which is else closed"};
static const struct option tee_option = {"tee", 0, NULL, "Copy its output to stderr"};
static const struct option detach = {"detach", 0, NULL, "Return once it has started"};
static const struct option option_scratch = {"scratch", 0, NULL,
                                             "Use a new scratch sandbox, and keep only its work"};
static const struct option keep = {"keep", 0, NULL, "Keep that scratch sandbox too"};
static const struct option outcome = {"outcome", 0, "OUTCOME",
                                      "Only those that are running, exited, lost...; repeatable"};
static const struct option any = {"any", 0, NULL, "Only until one has ended, and print its id"};
static const struct option wait_timeout = {"timeout", 0, "DURATION",
                                           "Give up after that, with status 124"};
static const struct option tail = {"tail", 0, "N", "Only the last N lines of each log"};
static const struct option since_byte = {"since-byte", 0, "N",
                                         "Skip the first N bytes that it wrote to each"};
static const struct option only_stdout = {"stdout", 0, NULL, "Only its stdout"};
static const struct option only_stderr = {"stderr", 0, NULL, "Only its stderr"};
static const struct option folder = {"workdir", 'w', "DIR", "Test this folder of the checkout"};
static const struct option follow = {"follow", 'f', NULL, "Keep printing until the run ends"};
static const struct option older_than = {"older-than", 0, "DURATION",
                                         "How long ago they must have ended; required"};

static void print_folder(const char *path)
{
    print_line("%s", path);
    (void)output_flush(ERR_IGNORED); /* main reports it, when the run is over */
}

static bool run_headless(const struct args *args, struct op *op, struct err *err)
{
    OWNED_HEADLESS_REQUEST struct headless_request request = {
        .has_stdin = args_has(args, &use_stdin),
        .tee = args_has(args, &tee_option),
        .detach = args_has(args, &detach),
        .new_scratch = args_has(args, &option_scratch),
        .keep = args_has(args, &keep),
        .name = args_last(args, &option_name),
        .started = op->is_json ? NULL : print_folder};
    if (request.new_scratch && args_has(args, &option_in))
        return err_usage(
            err, "give --scratch for a new scratch sandbox or --in for one that exists, not both");
    for (const struct option *const *option = OPTIONS(SCRATCH_FLAGS, &keep); *option; option++)
        if (!request.new_scratch && args_has(args, *option))
            return err_usage(err, "--%s needs --scratch", (*option)->name);
    if (request.detach && (request.tee || (request.has_stdin && isatty(STDIN_FILENO)))) {
        err_usage(err, "a detached run cannot use --tee, or a terminal as --stdin");
        return err_hint(err, "Follow it with `sandbox runs logs -f ID`.");
    }
    args_all(args, &artifact, &request.artifacts);
    args_all(args, &option_label, &request.labels);
    return args_read_scratch(args, &request.scratch, err) &&
           args_read_command(args, &request.command, err) && op_run_headless(op, &request, err);
}

static bool test_repo(const struct args *args, struct op *op, struct err *err)
{
    OWNED_HEADLESS_REQUEST struct headless_request request = {
        .tee = true, .started = op->is_json ? NULL : print_folder};
    return args_read_command(args, &request.command, err) && op_test_repo(op, &request, err);
}

static bool list(const struct args *args, struct op *op, struct err *err)
{
    struct runs_filter filter = {0};
    args_all(args, &option_label_filter, &filter.labels);
    args_all(args, &outcome, &filter.outcomes);
    bool ok = op_runs_list(op, &filter, err);
    strs_free(&filter.labels);
    strs_free(&filter.outcomes);
    return ok;
}

static void print_list(const struct args *args, const struct op *op)
{
    static const struct column columns[] = {
        {"RUN", "run_id"},     {"OUTCOME", "outcome"}, {"STATUS", "exit_code"},
        {"MS", "duration_ms"}, {"NAME", "name"},       {"COMMAND", "command"},
    };
    (void)args;
    print_table(op, op->result, columns, COUNT(columns));
}

static bool show(const struct args *args, struct op *op, struct err *err)
{
    return op_runs_show(op, args->operands.items[0], err);
}

static void print_fact(const char *key, json_t *value)
{
    OWNED_BUF struct buf text = {0};
    buf_add_json(&text, value, 0);
    print_line("%-14s %s", key, json_is_string(value) ? json_string_value(value) : text.data);
}

static void print_record(const struct args *args, const struct op *op)
{
    (void)args;
    const char *key;
    json_t *value;
    json_object_foreach (op->result, key, value) {
        for (size_t i = 0; i < json_array_size(value); i++)
            print_fact(key, json_array_get(value, i));
        if (!json_is_null(value) && !json_is_array(value) &&
            (!json_is_object(value) || json_object_size(value)))
            print_fact(key, value);
    }
}

static bool logs(const struct args *args, struct op *op, struct err *err)
{
    (void)op;
    bool both = args_has(args, &only_stdout) == args_has(args, &only_stderr);
    struct logs_request request = {args->operands.items[0],
                                   {both || args_has(args, &only_stdout) ? STDOUT_FILENO : -1,
                                    both || args_has(args, &only_stderr) ? STDERR_FILENO : -1},
                                   args_has(args, &follow),
                                   .lines = -1};
    if (args_has(args, &tail) && args_has(args, &since_byte))
        return err_usage(err, "give --tail or --since-byte, not both");
    return args_read_count(args, &tail, &request.lines, err) &&
           args_read_count(args, &since_byte, &request.offset, err) && op_runs_logs(&request, err);
}

static bool wait_for(const struct args *args, struct op *op, struct err *err)
{
    struct wait_request request = {.runs = &args->operands, .any = args_has(args, &any)};
    return args_read_duration(args, &wait_timeout, &request.timeout_ms, err) &&
           op_runs_wait(op, &request, err);
}

static void print_warnings(json_t *record)
{
    size_t i;
    json_t *warning;
    json_array_foreach (json_at(record, "warnings"), i, warning)
        log_warning("%s", json_string_value(warning));
}

static void print_ended(const struct args *args, const struct op *op)
{
    size_t i;
    json_t *record;
    if (json_is_object(op->result))
        print_warnings(op->result);
    json_array_foreach (op->result, i, record)
        print_warnings(record);
    if (args_has(args, &any))
        print_line("%s", json_text_at(op->result, "run_id"));
}

static bool cancel(const struct args *args, struct op *op, struct err *err)
{
    return op_runs_cancel(op, args->operands.items[0], err);
}

static bool prune(const struct args *args, struct op *op, struct err *err)
{
    const char *age = args_last(args, &older_than);
    int64_t age_ms;
    if (age && parse_duration(age, &age_ms))
        return op_runs_prune(op, age_ms, err);
    err_usage(err, "runs prune needs --older-than with a duration");
    return err_hint(err, "Write one such as 90s, 2h or 7d.");
}

const struct command run_commands[] = {
    {
        .name = "run-headless",
        .operands = "CMD [ARG...]",
        .summary = "Run a command and keep a whole record of it",
        .details = "Prints the run's folder as it starts, and exits with the command's status.\n"
                   "The record is whole once its exit_code file exists. What the command leaves\n"
                   "running is ended, as is all of it if you are killed and it has no name.\n",
        .options = OPTIONS(RUN_FLAGS, &option_here, &artifact, &use_stdin, &tee_option, &detach,
                           &option_name, &option_label, &option_scratch, SCRATCH_FLAGS, &keep,
                           &option_devcontainer, &option_json),
        .least = 1,
        .most = INT_MAX,
        .runs_command = true,
        .run = run_headless,
    },
    {
        .name = "runs",
        .summary = "Work with recorded runs; alone, list them",
        .details = "An ID is a run's name, its id or the start of that, or its folder.\n",
        .options = OPTIONS(&option_label_filter, &outcome, &option_json),
        .run = list,
        .print = print_list,
    },
    {
        .name = "runs list",
        .summary = "List the runs, oldest first",
        .options = OPTIONS(&option_label_filter, &outcome, &option_json),
        .run = list,
        .print = print_list,
    },
    {
        .name = "runs show",
        .summary = "Show a run's record",
        .options = OPTIONS(&option_json),
        .operands = "ID",
        .least = 1,
        .most = 1,
        .run = show,
        .print = print_record,
    },
    {
        .name = "runs logs",
        .summary = "Print a run's stdout and stderr on your own",
        .options = OPTIONS(&follow, &tail, &since_byte, &only_stdout, &only_stderr),
        .operands = "ID",
        .least = 1,
        .most = 1,
        .run = logs,
    },
    {
        .name = "runs wait",
        .summary = "Wait for runs, and exit with the first status that is not 0",
        .details = "If there is no such run, the status is 125.\n",
        .options = OPTIONS(&any, &wait_timeout, &option_json),
        .operands = "ID...",
        .least = 1,
        .most = SIZE_MAX,
        .run = wait_for,
        .print = print_ended,
    },
    {
        .name = "runs cancel",
        .summary = "End a run's whole process tree, and wait for its record",
        .options = OPTIONS(&option_json),
        .operands = "ID",
        .least = 1,
        .most = 1,
        .run = cancel,
    },
    {
        .name = "runs prune",
        .summary = "Remove finished runs that are older than a duration",
        .options = OPTIONS(&older_than, &option_json),
        .run = prune,
    },
    {
        .name = "test-repo",
        .operands = "NAME | OWNER/NAME | URL | FOLDER",
        .summary = "Clone a repository, install what it needs and run its tests",
        .details = "A checkout of it in the workspace or the projects folder is tested as it is.\n"
                   "A bare NAME is the pinned account's, and `.` is the current folder. It knows\n"
                   "npm, pnpm, Yarn, uv, Python, cargo, go, make, CMake and Meson. Exits with the\n"
                   "tests' status, and keeps a record of the run.\n",
        .options = OPTIONS(&folder, &option_env, &option_timeout, &option_block,
                           &option_devcontainer, &option_json),
        .least = 1,
        .most = 1,
        .runs_command = true,
        .run = test_repo,
    },
    {0},
};
