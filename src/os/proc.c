#include "os/proc.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/platform.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void become(const struct proc *proc, int output)
{
    (void)signal(SIGPIPE, SIG_DFL);
    /* Away from the current folder, which may be a repository that a container has written. */
    if (dup2(output, STDOUT_FILENO) >= 0 && fd_to_null(STDIN_FILENO) && fd_to_null(STDERR_FILENO) &&
        chdir("/") == 0) {
        platform_close_from(STDERR_FILENO + 1);
        execve(proc->argv[0], (char *const *)proc->argv, proc->env);
    }
    _exit(127);
}

/* A program closes its output just before it exits, so this seldom waits at all. */
static bool succeeds_by(pid_t child, int64_t deadline)
{
    int status = -1;
    while (waitpid(child, &status, WNOHANG) == 0) {
        if (clock_left_ms(deadline) == 0)
            kill(child, SIGKILL);
        clock_sleep_ms(1);
    }
    return status == 0;
}

bool proc_read_secret(const struct proc *proc, struct secret **secret, struct err *err)
{
    int ends[2];
    if (!fd_pipe(ends))
        return err_sys(err, "cannot run %s", proc->argv[0]);
    OWNED_FD int output = ends[0];
    pid_t child = fork();
    if (child == 0)
        become(proc, ends[1]);
    fd_close(&ends[1]);
    if (child < 0)
        return err_sys(err, "cannot run %s", proc->argv[0]);

    int64_t deadline = clock_ms() + proc->timeout_ms;
    struct secret *printed = secret_read(output, deadline, err);
    bool succeeded = succeeds_by(child, printed ? deadline : clock_ms());
    if (!printed)
        return err_context(err, "running %s", proc->argv[0]);
    if (!succeeded || !secret_length(printed))
        secret_free(&printed);
    *secret = printed;
    return true;
}

pid_t proc_fork_orphan(void)
{
    pid_t parent = fork();
    if (parent == 0) {
        pid_t child = fork();
        if (child != 0)
            _exit(child < 0);
    }
    if (parent <= 0)
        return parent;
    int status = 0;
    while (waitpid(parent, &status, 0) < 0 && errno == EINTR)
        continue;
    errno = EAGAIN;
    return status == 0 ? 1 : -1;
}
