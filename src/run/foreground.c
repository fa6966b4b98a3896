/* A command on the caller's own streams and terminal: `exec`, and the shell of `up`. */
#include "run/run.h"

#include <errno.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

/* A small process restores the terminal, so that it happens even if we are killed. */
struct terminal {
    pid_t restorer; /* 0 while the terminal is not ours */
    int pipe_fd;
};

/* Leaves the alternate screen; shows the cursor; ends colours, mouse reports, bracketed paste and
 * application keys. */
#define RESET_SCREEN                                                                             \
    "\033[?1047l\033[?25h\033[0m\033[?1000l\033[?1002l\033[?1003l\033[?1006l\033[?2004l\033[?1l" \
    "\033>\r\n"

struct terminal_size terminal_size(void)
{
    struct winsize size = {0};
    ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
    if (!size.ws_row || !size.ws_col)
        return (struct terminal_size){24, 80};
    return (struct terminal_size){size.ws_row, size.ws_col};
}

static _Noreturn void restore_at_eof(const struct termios *before, const struct termios *raw,
                                     int pipe_fd)
{
    enum {
        PIPE_FD = 3
    };
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    setpgid(0, 0);
    dup2(pipe_fd, PIPE_FD);
    platform_close_from(PIPE_FD + 1);
    char byte;
    bool ended_by_itself = read(PIPE_FD, &byte, 1) == 1;
    /* If we were killed, the user's shell may already have set modes of its own. */
    struct termios now;
    if (tcgetattr(STDIN_FILENO, &now) == 0 && now.c_oflag == raw->c_oflag &&
        (now.c_lflag & ISIG) == 0)
        tcsetattr(STDIN_FILENO, TCSANOW, before);
    if (!ended_by_itself)
        (void)fd_write_all(STDOUT_FILENO, RESET_SCREEN, sizeof RESET_SCREEN - 1);
    _exit(0);
}

static bool terminal_make_raw(struct terminal *terminal, struct err *err)
{
    struct termios before;
    int ends[2];
    if (tcgetattr(STDIN_FILENO, &before) < 0 || !fd_pipe(ends))
        return err_sys(err, "cannot use the terminal");
    struct termios raw = before;
    cfmakeraw(&raw);
    pid_t restorer = fork();
    if (restorer == 0) {
        close(ends[1]);
        restore_at_eof(&before, &raw, ends[0]);
    }
    fd_close(&ends[0]);
    if (restorer < 0) {
        fd_close(&ends[1]);
        return err_sys(err, "cannot use the terminal");
    }
    setpgid(restorer, restorer); /* whichever of us runs first, a kill of our group misses it */
    *terminal = (struct terminal){restorer, ends[1]};
    return tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0 || err_sys(err, "cannot use the terminal");
}

/* After a command that did not end by itself, the screen modes that it set are undone too. */
static void terminal_restore(struct terminal *terminal, bool ended_by_itself)
{
    if (!terminal->restorer)
        return;
    if (ended_by_itself)
        (void)fd_write_all(terminal->pipe_fd, "", 1);
    fd_close(&terminal->pipe_fd);
    while (waitpid(terminal->restorer, NULL, 0) < 0 && errno == EINTR)
        continue;
    terminal->restorer = 0;
}

enum {
    NOTES_MAX = 10,
    NOTE_MAX = 8192
};

struct foreground {
    const struct dispatch *dispatch;
    const struct run_request *request;
    struct gate_restarts gate;
    struct terminal terminal;
    int64_t timeout_at;
    struct strs notes; /* shown once the terminal is back */
};

static bool is_one_file(int one, int other)
{
    struct stat a, b;
    return fstat(one, &a) == 0 && fstat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

void foreground_prepare(struct run_request *request)
{
    struct terminal_size size = terminal_size();
    /* In the background, as under timeout(1), taking the terminal would stop us. */
    pid_t owner = tcgetpgrp(STDIN_FILENO);
    request->has_stdin = true;
    request->has_terminal =
        isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && (owner <= 0 || owner == getpgrp());
    request->separate_stderr = !isatty(STDERR_FILENO) && request->mode != RUN_SHELL;
    request->joins_outputs = !request->has_terminal && is_one_file(STDOUT_FILENO, STDERR_FILENO);
    request->rows = size.rows;
    request->columns = size.columns;
}

/* Until now a signal simply ended us, and PID 1 takes a lost connection as a cancellation. */
static bool on_started(void *context, const struct frame *frame, struct err *err)
{
    (void)frame;
    struct foreground *self = context;
    self->timeout_at = run_stream_timeout_at(self->request);
    (void)signal(SIGTTIN, SIG_IGN); /* in the background, a terminal reads as ended */
    if (!cancel_on_signals())
        return err_sys(err, "cannot watch for signals");
    cancel_request(SIGWINCH); /* the window may have changed while the sandbox came up */
    return !self->request->has_terminal || terminal_make_raw(&self->terminal, err);
}

/* The command has stopped itself, so we do too. Where no shell could resume us, the system ignores
 * the signal and the command goes straight on. */
static bool suspend(struct foreground *self, struct err *err)
{
    terminal_restore(&self->terminal, true);
    kill(0, SIGTSTP);
    cancel_request(SIGWINCH);
    return terminal_make_raw(&self->terminal, err);
}

static bool on_output(void *context, const struct frame *frame, struct err *err)
{
    struct foreground *self = context;
    OWNED char *note = NULL;
    if (frame->type == FRAME_SUSPENDED && self->request->has_terminal)
        return suspend(self, err);
    if (frame->type == FRAME_NOTE)
        note = str_ndup(frame->bytes, frame->length < NOTE_MAX ? frame->length : NOTE_MAX);
    if (frame->type == FRAME_GATE_DOWN)
        note = gate_restart(self->dispatch->sandbox, &self->dispatch->cache, &self->gate);
    if (note && self->notes.count < NOTES_MAX)
        strs_add(&self->notes, note);
    if (frame->type != FRAME_STDOUT && frame->type != FRAME_STDERR)
        return true;
    if (run_stream_write(frame->type == FRAME_STDOUT ? STDOUT_FILENO : STDERR_FILENO, frame->bytes,
                         frame->length, self->timeout_at, err))
        return true;
    if (err->cause == EPIPE || (err->cause == EIO && self->request->has_terminal))
        cancel_request(err->cause == EPIPE ? SIGPIPE : SIGHUP);
    return false;
}

bool foreground_run(struct dispatch *dispatch, int *status, struct err *err)
{
    struct foreground self = {.dispatch = dispatch, .request = dispatch->request};
    struct run_result result = {0};
    struct run_callbacks callbacks = {.started = on_started,
                                      .output = on_output,
                                      .context = &self,
                                      .address = &dispatch->cache.address};
    bool ran = dispatch_run(dispatch, &callbacks, &result, err);
    terminal_restore(&self.terminal, result.outcome == OUTCOME_EXITED);
    run_stream_drop_stuck_stderr(&result);
    OWNED char *sentence = summary_sentence(&result);
    const struct run_request *request = dispatch->request;
    for (size_t i = 0; i < self.notes.count; i++)
        log_warning("%s", self.notes.items[i]);
    if (*sentence)
        log_note("%s", sentence);
    if (request->mode == RUN_SHELL && result.outcome == OUTCOME_NOT_STARTED &&
        result.status == STATUS_NOT_FOUND)
        log_note("to install that shell, run `sandbox config add SANDBOX_PACKAGES %s`, then "
                 "`sandbox up --recreate`",
                 request->argv.items[0]);
    strs_free(&self.notes);
    if (ran)
        *status = result.status;
    dispatch->outcome = result.outcome;
    return ran;
}
