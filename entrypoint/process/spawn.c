#include "entrypoint/process/spawn.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/platform.h"
#include "protocol/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

/* Each standard stream: the command's end, and ours. */
struct streams {
    int theirs[3], ours[3];
};

static void streams_close(struct streams *streams)
{
    for (size_t i = 0; i < 3; i++) {
        fd_close(&streams->theirs[i]);
        fd_close(&streams->ours[i]);
    }
}

void terminal_resize(int terminal, int64_t rows, int64_t columns)
{
    struct winsize size = {.ws_row = (unsigned short)rows, .ws_col = (unsigned short)columns};
    ioctl(terminal, TIOCSWINSZ, &size);
}

static bool open_terminal(const struct run_request *request, struct streams *streams)
{
    struct termios modes;
    if (openpty(&streams->ours[1], &streams->theirs[1], NULL, NULL, NULL) < 0 ||
        tcgetattr(streams->theirs[1], &modes) < 0)
        return false;
    modes.c_iflag |= IUTF8;
    tcsetattr(streams->theirs[1], TCSANOW, &modes);
    terminal_resize(streams->ours[1], request->rows, request->columns);
    streams->ours[0] = dup(streams->ours[1]);
    streams->theirs[0] = dup(streams->theirs[1]);
    if (!request->separate_stderr)
        streams->theirs[2] = dup(streams->theirs[1]);
    return true;
}

static bool open_streams(const struct run_request *request, struct user user,
                         struct streams *streams)
{
    if (request->has_terminal && !open_terminal(request, streams))
        return false;
    for (size_t i = request->has_stdin || request->has_terminal ? 0 : 1; i < 3; i++) {
        if (streams->theirs[i] < 0) {
            int ends[2];
            if (!fd_pipe(ends))
                return false;
            streams->theirs[i] = ends[i != 0];
            streams->ours[i] = ends[i == 0];
        }
        /* Opening /dev/stderr by name checks the owner. */
        if (fchown(streams->theirs[i], user.uid, user.gid) < 0 ||
            (streams->ours[i] >= 0 && !fd_set_nonblocking(streams->ours[i])))
            return false;
    }
    return true;
}

int spawn_exec(struct user user, char *const *argv, struct err *err)
{
    sigset_t none;
    sigemptyset(&none);
    (void)signal(SIGPIPE, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (geteuid() == 0 && !user_become(user)) {
        err_sys(err, "cannot become the user");
        return STATUS_FAILED;
    }
    execvp(argv[0], argv);
    if (errno == ENOENT && !strchr(argv[0], '/')) {
        err_set(err, "%.200s: command not found", argv[0]);
        return STATUS_NOT_FOUND;
    }
    err_sys(err, "%.200s", argv[0]);
    return err->cause == ENOENT || err->cause == ENOTDIR ? STATUS_NOT_FOUND : STATUS_NOT_RUNNABLE;
}

/* When a terminal's leader exits, the kernel hangs up its filters with what they have yet to
 * write. So under `exec` we lead it, and the command is its foreground job. */
static bool is_job(const struct run_request *request)
{
    return request->has_terminal && request->mode == RUN_EXEC;
}

static bool lead_terminal(int terminal)
{
    return setsid() >= 0 && ioctl(terminal, TIOCSCTTY, 0) == 0;
}

static bool take_streams(const struct run_request *request, const struct streams *streams)
{
    if (streams->theirs[0] < 0 && !fd_to_null(STDIN_FILENO))
        return false;
    for (int i = 0; i < 3; i++)
        if (streams->theirs[i] >= 0 && dup2(streams->theirs[i], i) < 0)
            return false;
    if (is_job(request))
        return setpgid(0, 0) == 0 && tcsetpgrp(STDIN_FILENO, getpid()) == 0;
    return request->has_terminal ? lead_terminal(STDIN_FILENO) : setsid() >= 0;
}

/* Reports a failure on `report`, which closes by itself when the command starts. */
static _Noreturn void become(const struct run_request *request, const struct strs *env,
                             struct user user, const struct streams *streams, int report)
{
    enum {
        REPORT = 3
    };
    struct err err;
    int status = STATUS_FAILED;
    environ = env->items;
    bool prepared = take_streams(request, streams) && dup3(report, REPORT, O_CLOEXEC) >= 0;
    if (prepared) {
        report = REPORT;
        platform_close_from(REPORT + 1);
    }
    if (!prepared || !user_become(user))
        err_sys(&err, "cannot prepare the command");
    else if (chdir(request->workdir) < 0)
        err_sys(&err, "cannot enter the working folder %.300s", request->workdir);
    else
        status = spawn_exec(user, request->argv.items, &err);
    struct run_result result = {0};
    run_result_set(&result, OUTCOME_NOT_STARTED, status, err.text);
    (void)fd_write_all(report, &result, sizeof result);
    _exit(status);
}

static bool cannot_start(struct run_result *result)
{
    OWNED char *reason = str_fmt("cannot start the command: %s%s", strerror(errno),
                                 errno == EAGAIN ? " (SANDBOX_PIDS may be used up)" : "");
    run_result_set(result, OUTCOME_NOT_STARTED, STATUS_FAILED, reason);
    return false;
}

bool spawn(const struct run_request *request, const struct strs *env, struct user user,
           struct command *command, struct run_result *result)
{
    CLEANUP(streams_close) struct streams streams = {{-1, -1, -1}, {-1, -1, -1}};
    int ends[2];
    if (!open_streams(request, user, &streams) ||
        (is_job(request) && !lead_terminal(streams.theirs[0])) || !fd_pipe(ends))
        return cannot_start(result);
    OWNED_FD int report = ends[0];
    pid_t pid = fork();
    if (pid == 0)
        become(request, env, user, &streams, ends[1]);
    fd_close(&ends[1]);
    if (pid < 0)
        return cannot_start(result);
    if (read(report, result, sizeof *result) > 0) {
        waitpid(pid, NULL, 0);
        return false;
    }
    *command = (struct command){
        .pid = pid,
        .is_job = is_job(request),
        .input = fd_move(&streams.ours[0]),
        .outputs = {fd_move(&streams.ours[1]), fd_move(&streams.ours[2])},
    };
    return true;
}
