#include "os/os.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    ERRORS_MAX = 1 << 20,
    CANCEL_CHECK_MS = 200
};

static _Noreturn void become(const struct proc *proc, int output, int errors)
{
    (void)signal(SIGPIPE, SIG_DFL);
    /* Away from the current folder, which may be a repository that a container has written. */
    if (dup2(output, STDOUT_FILENO) >= 0 && fd_to_null(STDIN_FILENO) &&
        (errors < 0 ? fd_to_null(STDERR_FILENO) : dup2(errors, STDERR_FILENO) >= 0) &&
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
        become(proc, ends[1], -1);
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

static void read_both(int fds[2], struct buf *into[2], int64_t deadline)
{
    while ((fds[0] >= 0 || fds[1] >= 0) && clock_left_ms(deadline) && !cancel_signal()) {
        struct pollfd ready[] = {{fds[0], POLLIN, 0}, {fds[1], POLLIN, 0}};
        poll(ready, COUNT(ready), CANCEL_CHECK_MS);
        for (size_t i = 0; i < COUNT(ready); i++) {
            char chunk[4096];
            ssize_t got = ready[i].revents ? read(fds[i], chunk, sizeof chunk) : 0;
            buf_add_bytes(into[i], chunk, got > 0 ? (size_t)got : 0);
            if (ready[i].revents && got <= 0)
                fd_close(&fds[i]);
        }
    }
    fd_close(&fds[0]);
    fd_close(&fds[1]);
}

bool proc_run(const struct proc *proc, struct buf *output, struct err *err)
{
    OWNED_BUF struct buf errors = BUF_CAPPED(ERRORS_MAX);
    OWNED_STRS struct strs lines = {0};
    int out[2] = {-1, -1}, said[2] = {-1, -1};
    pid_t child = fd_pipe(out) && fd_pipe(said) ? fork() : -1;
    if (child == 0)
        become(proc, out[1], said[1]);
    if (child < 0)
        err_sys(err, "cannot run %s", proc->argv[0]);
    fd_close(&out[1]);
    fd_close(&said[1]);
    int64_t deadline = clock_ms() + proc->timeout_ms;
    read_both((int[]){out[0], said[0]}, (struct buf *[]){output, &errors}, deadline);
    if (child < 0 || succeeds_by(child, cancel_signal() ? clock_ms() : deadline))
        return child > 0;
    strs_split(&lines, buf_str(&errors), "\r\n");
    return err_set(err, "%s: %.1000s", path_name(proc->argv[0]),
                   lines.count ? lines.items[lines.count - 1]
                               : "it failed, or did not end in time");
}

pid_t proc_fork_daemon(int kept)
{
    pid_t child = proc_fork_orphan();
    if (child != 0)
        return child;
    setsid();
    cancel_reset();
    cancel_restore_signals();
    if (kept >= 0 && (dup2(kept, PROC_KEPT_FD) < 0 || fcntl(PROC_KEPT_FD, F_SETFD, 0) < 0))
        _exit(1);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (!fd_to_null(fd))
            _exit(1);
    platform_close_from(PROC_KEPT_FD + (kept >= 0));
    return 0;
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
