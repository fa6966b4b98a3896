/* sandbox-block [--block RULE]... [--] CMD [ARG...]
 *
 * This process passes signals on, and ends as CMD does. Its child, a subreaper, starts CMD and
 * holds the rules for as long as anything that CMD started is running. */
#include "base/platform.h"
#include "entrypoint/run/blocking.h"
#include "entrypoint/shim/shim.h"
#include "protocol/protocol.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define USAGE "sandbox-block [--block RULE]... [--] CMD [ARG...]"

struct wrapper_job {
    struct strs rules;
    char *const *command;
    sigset_t callers_mask;
    int signals;
};

/* From the reaper to its parent. */
struct exit_report {
    int status;
    int reaper_stays;
};

static int report(const struct err *err)
{
    log_error(err);
    return err->kind == ERR_FAILURE ? STATUS_FAILED : (int)err->kind;
}

static bool read_arguments(char *const *args, struct wrapper_job *job, struct err *err)
{
    for (; *args; args++) {
        if (str_starts(*args, "--block="))
            strs_add(&job->rules, *args + strlen("--block="));
        else if (str_eq(*args, "--block") && args[1])
            strs_add(&job->rules, *++args);
        else
            break;
    }
    if (!job->rules.count)
        strs_add(&job->rules, "git");
    bool is_ended = str_eq(*args, "--");
    job->command = args + is_ended;
    if (*job->command && (is_ended || **job->command != '-'))
        return true;
    err_usage(err, "usage: " USAGE);
    return err_hint(err, "It denies git to CMD, or what the rules name.");
}

static bool take_signal(int signals, struct signalfd_siginfo *info)
{
    return read(signals, info, sizeof *info) == sizeof *info;
}

/* The parent sends signals' numbers, and gets CMD's status. If it is killed, so is CMD. */
static void watch(const struct wrapper_job *job, pid_t command, int parent)
{
    for (pid_t ended = 0; ended >= 0;) {
        struct pollfd fds[] = {{job->signals, POLLIN, 0}, {command ? parent : -1, POLLIN, 0}};
        struct signalfd_siginfo info;
        int status, number;
        struct exit_report exit_report = {.status = -1};
        poll(fds, COUNT(fds), -1);
        (void)take_signal(job->signals, &info);
        if (fds[1].revents && read(parent, &number, sizeof number) == sizeof number) {
            kill(command, number);
        } else if (fds[1].revents) {
            kill(command, SIGKILL);
            command = 0;
        }
        while ((ended = waitpid(-1, &status, WNOHANG)) > 0)
            exit_report.status = ended == command ? status : exit_report.status;
        if (exit_report.status == -1)
            continue;
        exit_report.reaper_stays = ended == 0;
        (void)fd_write_all(parent, &exit_report, sizeof exit_report);
        command = 0;
    }
}

/* Whoever reads CMD's output must not wait for us to close it. */
static void close_all_but(int one, int other)
{
    int last = one > other ? one : other;
    platform_close_from(last + 1);
    for (int fd = 0; fd < last; fd++)
        if (fd != one && fd != other)
            close(fd);
}

static int run_reaper(const struct wrapper_job *job, int parent)
{
    struct err err;
    OWNED_BLOCKING struct blocking blocking = {0};
    OWNED_STRS struct strs env = {0};
    for (char **variable = environ; *variable; variable++)
        strs_add(&env, *variable);
    if (!blocking_begin(&blocking, &job->rules, &env, &err))
        return report(&err);
    pid_t command = prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 ? fork() : -1;
    if (command == 0) {
        environ = env.items ? env.items : environ;
        sigprocmask(SIG_SETMASK, &job->callers_mask, NULL);
        execvp(job->command[0], job->command);
        _exit(shim_cannot_run(job->command[0]));
    }
    if (command < 0) {
        err_sys(&err, "cannot start %.200s", job->command[0]);
        return report(&err);
    }
    close_all_but(parent, job->signals);
    watch(job, command, parent);
    return 0;
}

/* The terminal's signals reach CMD directly, so they are not passed on. */
static int await_status(int signals, pid_t reaper, int to_reaper)
{
    struct pollfd fds[] = {{signals, POLLIN, 0}, {to_reaper, POLLIN, 0}};
    struct signalfd_siginfo info;
    while (poll(fds, COUNT(fds), -1) < 0 || !fds[1].revents) {
        if (!take_signal(signals, &info) || info.ssi_signo == SIGCHLD || info.ssi_code == SI_KERNEL)
            continue;
        int number = (int)info.ssi_signo;
        (void)send(to_reaper, &number, sizeof number, MSG_NOSIGNAL);
    }
    struct exit_report exit_report = {.status = W_EXITCODE(STATUS_FAILED, 0)};
    bool has_report = read(to_reaper, &exit_report, sizeof exit_report) == sizeof exit_report;
    if (!exit_report.reaper_stays)
        waitpid(reaper, has_report ? NULL : &exit_report.status, 0);
    return exit_report.status;
}

int shim_exit_like(int status)
{
    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, WTERMSIG(status));
    prctl(PR_SET_DUMPABLE, 0);
    (void)signal(WTERMSIG(status), SIG_DFL);
    (void)raise(WTERMSIG(status));
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    return STATUS_SIGNAL + WTERMSIG(status);
}

static bool take_over_signals(struct wrapper_job *job)
{
    static const int taken[] = {SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT,
                                SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT(taken); i++)
        sigaddset(&set, taken[i]);
    (void)signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &set, &job->callers_mask);
    job->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    return job->signals >= 0;
}

int wrapper_run(char *const *args)
{
    static struct wrapper_job job;
    struct err err;
    int ends[2];
    if (!read_arguments(args, &job, &err))
        return report(&err);
    bool ready =
        take_over_signals(&job) && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
    pid_t reaper = ready ? fork() : -1;
    if (reaper < 0) {
        err_sys(&err, "cannot start %.200s", job.command[0]);
        return report(&err);
    }
    close(ends[reaper != 0]);
    if (reaper == 0)
        _exit(run_reaper(&job, ends[1]));
    close_all_but(ends[0], job.signals);
    return shim_exit_like(await_status(job.signals, reaper, ends[0]));
}
