/* Starting programs: a run's command on pipes or a terminal, and tools such as git. */
#include "entrypoint/process/process.h"

#include "base/platform.h"
#include "entrypoint/tools/tools.h"
#include "protocol/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

/* Each standard stream: the command's end, and ours. */
struct stdio {
    int theirs[3], ours[3];
};

static void stdio_close(struct stdio *stdio)
{
    for (size_t i = 0; i < 3; i++) {
        fd_close(&stdio->theirs[i]);
        fd_close(&stdio->ours[i]);
    }
}

void terminal_resize(int terminal, int64_t rows, int64_t columns)
{
    struct winsize size = {.ws_row = (unsigned short)rows, .ws_col = (unsigned short)columns};
    ioctl(terminal, TIOCSWINSZ, &size);
}

static bool open_terminal(const struct run_request *request, struct stdio *stdio)
{
    struct termios modes;
    if (openpty(&stdio->ours[1], &stdio->theirs[1], NULL, NULL, NULL) < 0 ||
        tcgetattr(stdio->theirs[1], &modes) < 0)
        return false;
    modes.c_iflag |= IUTF8;
    tcsetattr(stdio->theirs[1], TCSANOW, &modes);
    terminal_resize(stdio->ours[1], request->rows, request->columns);
    stdio->ours[0] = dup(stdio->ours[1]);
    stdio->theirs[0] = dup(stdio->theirs[1]);
    if (!request->separate_stderr)
        stdio->theirs[2] = dup(stdio->theirs[1]);
    return true;
}

static bool stdio_open(const struct run_request *request, struct user user, struct stdio *stdio)
{
    if (request->has_terminal && !open_terminal(request, stdio))
        return false;
    for (size_t i = request->has_stdin || request->has_terminal ? 0 : 1; i < 3; i++) {
        if (i == 2 && stdio->theirs[i] < 0 && request->joins_outputs)
            stdio->theirs[i] = dup(stdio->theirs[1]);

        if (stdio->theirs[i] < 0) {
            int ends[2];
            if (!fd_pipe(ends))
                return false;
            stdio->theirs[i] = ends[i != 0];
            stdio->ours[i] = ends[i == 0];
        }
        /* Opening /dev/stderr by name checks the owner. */
        if (fchown(stdio->theirs[i], user.uid, user.gid) < 0 ||
            (stdio->ours[i] >= 0 && !fd_set_nonblocking(stdio->ours[i])))
            return false;
    }
    return true;
}

/* It may be one that the folder's mise.toml names, and that is not installed yet. */
static void exec_as_repository_tool(char *const *argv)
{
    OWNED_STRS struct strs files = {0};
    OWNED_STRS struct strs words = {0};
    tools_find_files(NULL, &files);
    strs_split(&words, PATH_SHIM " --not-found", " ");
    for (size_t i = 0; argv[i]; i++)
        strs_add(&words, argv[i]);
    if (files.count && !strchr(argv[0], ' '))
        execv(PATH_SHIM, words.items);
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
        exec_as_repository_tool(argv);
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

static bool stdio_attach(const struct run_request *request, const struct stdio *stdio)
{
    if (stdio->theirs[0] < 0 && !fd_to_null(STDIN_FILENO))
        return false;
    for (int i = 0; i < 3; i++)
        if (stdio->theirs[i] >= 0 && dup2(stdio->theirs[i], i) < 0)
            return false;
    if (is_job(request))
        return setpgid(0, 0) == 0 && tcsetpgrp(STDIN_FILENO, getpid()) == 0;
    return request->has_terminal ? lead_terminal(STDIN_FILENO) : setsid() >= 0;
}

static int start_in_folder(const struct run_request *request, struct user user, struct err *err)
{
    tools_offer_here();
    umask(request->umask);
    return spawn_exec(user, request->argv.items, err);
}

/* Reports a failure on `report`, which closes by itself when the command starts. */
static _Noreturn void exec_in_child(const struct run_request *request, const struct strs *env,
                                    struct user user, const struct stdio *stdio, int report)
{
    enum {
        REPORT = 3
    };
    struct err err;
    int status = STATUS_FAILED;
    environ = env->items;
    bool prepared = stdio_attach(request, stdio) && dup3(report, REPORT, O_CLOEXEC) >= 0;
    if (prepared) {
        report = REPORT;
        platform_close_from(REPORT + 1);
    }
    if (!prepared || !user_become(user))
        err_sys(&err, "cannot prepare the command");
    else if (chdir(request->workdir) < 0)
        err_sys(&err, "cannot enter the working folder %.300s", request->workdir);
    else
        status = start_in_folder(request, user, &err);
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
    CLEANUP(stdio_close) struct stdio stdio = {{-1, -1, -1}, {-1, -1, -1}};
    int ends[2];
    if (!stdio_open(request, user, &stdio) ||
        (is_job(request) && !lead_terminal(stdio.theirs[0])) || !fd_pipe(ends))
        return cannot_start(result);
    OWNED_FD int report = ends[0];
    pid_t pid = fork();
    if (pid == 0)
        exec_in_child(request, env, user, &stdio, ends[1]);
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
        .input = fd_move(&stdio.ours[0]),
        .outputs = {fd_move(&stdio.ours[1]), fd_move(&stdio.ours[2])},
    };
    return true;
}

char *tool_find(const char *path, const char *name)
{
    OWNED_STRS struct strs folders = {0};
    strs_split(&folders, path ? path : "", ":");
    for (size_t i = 0; i < folders.count; i++) {
        OWNED char *program = path_join(folders.items[i], name);
        if (access(program, X_OK) == 0 && !path_is_dir(program))
            return str_dup(program);
    }
    return NULL;
}

bool tool_exists(const char *name)
{
    OWNED char *found = tool_find(getenv("PATH"), name);
    return found != NULL;
}

int tool_exec(const char *const *argv)
{
    struct err err;
    OWNED_BUF struct buf line = {0};
    buf_add_shell_words(&line, (char *const *)argv);
    log_note("+ %s", line.data);
    int status = spawn_exec((struct user){getuid(), getgid()}, (char *const *)argv, &err);
    log_error(&err);
    return status;
}

static int status_of(pid_t child, const char *name)
{
    int status;
    if (child > 0 && waitpid(child, &status, 0) == child)
        return WIFSIGNALED(status) ? STATUS_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
    struct err err;
    err_sys(&err, "cannot run %s", name);
    log_error(&err);
    return STATUS_FAILED;
}

int tool_run(const char *const *argv)
{
    pid_t child = fork();
    if (child == 0)
        _exit(tool_exec(argv));
    return status_of(child, argv[0]);
}

int tool_capture(const char *const *argv, struct buf *out)
{
    int ends[2] = {-1, -1};
    pid_t child = fd_pipe(ends) ? fork() : -1;
    if (child == 0)
        _exit(dup2(ends[1], STDOUT_FILENO) < 0 || !fd_to_null(STDERR_FILENO) ? STATUS_FAILED
                                                                             : tool_exec(argv));
    fd_close(&ends[1]);
    if (child > 0)
        (void)fd_read_all(ends[0], out);
    fd_close(&ends[0]);
    return status_of(child, argv[0]);
}
