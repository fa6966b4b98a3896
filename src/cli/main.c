#include "cli/command.h"

#include "base/fd.h"
#include "base/log.h"
#include "base/platform.h"
#include "cli/complete.h"
#include "cli/help.h"
#include "cli/output.h"
#include "cli/scratch_flags.h"
#include "protocol/run.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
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

static void print_candidates(char *const *words)
{
    OWNED_STRS struct strs credentials = {0};
    complete_words(words, &credentials);
    for (size_t i = 0; i < credentials.count; i++) {
        print_text(credentials.items[i]);
        print_text("\n");
    }
}

static bool run(char *const *argv, struct args *args, int *status, struct err *err)
{
    if (!argv[0] || str_eq(argv[0], "--help") || str_eq(argv[0], "-h"))
        help_overview();
    else if (str_eq(argv[0], "--version"))
        print_line("sandbox " SANDBOX_VERSION);
    else if (str_eq(argv[0], "--complete"))
        print_candidates(argv + 1);
    else if (!args_parse(argv, args, err))
        return false;
    else if (args->wants_help)
        help_command(args->command);
    else
        return args->command->run(args, status, err);
    *status = argv[0] ? 0 : ERR_USAGE;
    return true;
}

int main(int argc, char **argv)
{
    OWNED_ARGS struct args args = {0};
    struct err err, unwritten;
    int status = 0;
    prepare_process();
    bool ok = run(argv + (argc > 0), &args, &status, &err);
    if (!ok)
        scratch_flags_adapt_hint(&args, &err);
    bool written = output_flush(&unwritten);
    if (ok && written)
        return status;
    if (!ok || unwritten.cause != EPIPE)
        log_error(ok ? &unwritten : &err);
    if (!ok && err.kind != ERR_FAILURE)
        return (int)err.kind;
    if (status)
        return status;
    return args.command && args.command->runs_command ? STATUS_FAILED : ERR_FAILURE;
}
