#include "os/os.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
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

enum {
    OUTPUT_MAX = 256 << 20
};

static _Noreturn void perform(enum job_kind kind, job_work *work, void *context, int reply)
{
    struct buf output = {0}, frame = {0};
    struct err err = {0};
    if (kind == JOB_DETACHED) {
        setsid();
        cancel_reset();
    }
    if (work(context, &output, &err))
        frame_add(&frame, FRAME_DONE, output.data, output.len);
    else /* whole, since the reader is this very program */
        frame_add(&frame, FRAME_ERROR, &err, sizeof err);
    _exit(!fd_write_all(reply, frame.data, frame.len));
}

bool job_start(struct job *job, enum job_kind kind, job_work *work, void *context, struct err *err)
{
    int ends[2];
    if (!fd_pipe(ends))
        return err_sys(err, "cannot make a pipe");
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        perform(kind, work, context, ends[1]);
    }
    fd_close(&ends[1]);
    *job = (struct job){
        .pid = pid > 0 ? pid : 0, .kind = kind, .conn = conn_from_fd(ends[0], OUTPUT_MAX, false)};
    return pid > 0 || err_sys(err, "cannot start a process");
}

static void reap(struct job *job)
{
    while (job->pid && waitpid(job->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    job->pid = 0;
}

bool job_finish(struct job *job, struct buf *output, struct err *err)
{
    if (!job->pid)
        return true;
    struct frame reply;
    bool answered = conn_receive(&job->conn, &reply, 0, err);
    reap(job);
    if (!answered)
        return err_set(err, "a helper process died");
    if (reply.type != FRAME_DONE) {
        memcpy(err, reply.bytes, sizeof *err);
        return false;
    }
    if (output)
        buf_add_bytes(output, reply.bytes, reply.length);
    return true;
}

void job_release(struct job *job)
{
    if (job->kind == JOB_ATTACHED)
        (void)job_finish(job, NULL, ERR_IGNORED);
    else if (job->pid)
        kill(job->pid, SIGKILL);
    reap(job);
    conn_close(&job->conn);
}

bool job_run(job_work *work, void *context, struct buf *output, struct err *err)
{
    OWNED_JOB struct job job = JOB_NONE;
    return job_start(&job, JOB_DETACHED, work, context, err) && job_finish(&job, output, err);
}
