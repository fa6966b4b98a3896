#include "cli/cli.h"
#include "run/run.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static void prepare_process(void)
{
    /* libcurl makes copies of a token that we cannot guard. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    (void)platform_seal_memory();
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    (void)signal(SIGCHLD, SIG_DFL); /* a daemon may have left it ignored, which loses statuses */
    /* Or the next file that we open would be taken for a standard stream. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            (void)fd_to_null(fd);
    log_keep_warnings();
}

/* Also where parsing failed before it came to the option. */
static bool asks_for_json(char *const *argv)
{
    while (*argv && !str_eq(*argv, "--") && !str_eq(*argv, "--json"))
        argv++;
    return str_eq(*argv, "--json");
}

static bool run(char *const *argv, struct args *args, struct op *op, struct err *err)
{
    if (!argv[0] || str_eq(argv[0], "--help") || str_eq(argv[0], "-h")) {
        help_overview();
        op->status = argv[0] ? 0 : ERR_USAGE;
    } else if (str_eq(argv[0], "--version")) {
        print_line("sandbox " SANDBOX_VERSION);
    } else if (str_eq(argv[0], "--complete")) {
        completion_print(argv + 1);
    } else if (str_eq(argv[0], FORWARDER_OPTION)) {
        return forwarder_main(argv + 1, err);
    } else if (str_eq(argv[0], MUX_CONNECT_OPTION)) {
        return mux_connect_main(argv + 1, err);
    } else if (str_eq(argv[0], MUX_OPTION)) {
        return mux_main(argv + 1, err);
    } else if (str_eq(argv[0], CLUSTER_PROXY_OPTION)) {
        return cluster_proxy_main(argv + 1, err);
    } else if (str_eq(argv[0], LOOKUP_OPTION) && argv[1]) {
        return lookup_main(argv + 1, err);
    } else if (str_eq(argv[0], RUN_ADOPT_OPTION) && argv[1]) {
        return headless_adopt(argv[1], err);
    } else if (str_eq(argv[0], POOL_FILL_OPTION) && argv[1]) {
        return op_pool_fill(argv[1], err);
    } else if (!args_parse(argv, args, err)) {
        op->is_json = asks_for_json(argv);
        return false;
    } else if (args->wants_help) {
        help_command(args->command);
    } else {
        op->is_json = args_has(args, &option_json);
        op->devcontainer = args_last(args, &option_devcontainer);
        op->ask = prompt_is_possible() ? prompt_yes_no : NULL;
        return args->command->run(args, op, err);
    }
    return true;
}

/* `sandbox up` repairs no scratch sandbox. */
static void adapt_hint(const struct args *args, struct err *err)
{
    const char *id = args_last(args, &option_in);
    if (id && (err->code == CODE_NOT_RUNNING || err->code == CODE_NEEDS_RECREATE))
        err_hint(err,
                 "`sandbox exec --in %s true` starts and repairs it. To change its network or "
                 "strict mode, make a new scratch sandbox.",
                 id);
}

/* Without it, the command would act on the ordinary sandbox. */
static void add_flag_to_hint(struct err *err)
{
    OWNED char *hint = str_dup(err->hint);
    const char *command = strstr(hint, "`sandbox up");
    int length = command ? (int)(command - hint) + (int)strlen("`sandbox up") : 0;
    if (command && !strstr(hint, "--devcontainer"))
        err_hint(err, "%.*s --devcontainer%s", length, hint, hint + length);
}

static void render(const struct args *args, const struct op *op, const struct err *failure)
{
    if (op->is_json && (op->result || failure)) {
        OWNED_JSON json_t *json = op_to_json(op, failure);
        print_json(json);
    } else if (op->result && args->command->print) {
        args->command->print(args, op);
    } else if (op->summary) {
        print_line("%s", op->summary);
    }
}

int main(int argc, char **argv)
{
    OWNED_ARGS struct args args = {0};
    OWNED_OP struct op op = {0};
    struct err err, unwritten;
    prepare_process();
    bool ok = run(argv + (argc > 0), &args, &op, &err);
    if (!ok)
        adapt_hint(&args, &err);
    if (!ok && op.devcontainer)
        add_flag_to_hint(&err);
    render(&args, &op, ok ? NULL : &err);
    bool written = output_flush(&unwritten);
    if (ok && written)
        return op.status;
    if (!ok || unwritten.cause != EPIPE)
        log_error(ok ? &unwritten : &err);
    if (!ok && err.kind != ERR_FAILURE)
        return (int)err.kind;
    if (op.status)
        return op.status;
    return args.command && args.command->runs_command ? STATUS_FAILED : ERR_FAILURE;
}
