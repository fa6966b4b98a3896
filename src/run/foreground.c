#include "run/foreground.h"

#include "base/log.h"
#include "os/signals.h"
#include "run/gate_restart.h"
#include "run/record/summary.h"
#include "run/terminal.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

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

void foreground_prepare(struct run_request *request)
{
    struct terminal_size size = terminal_size();
    /* In the background, as under timeout(1), taking the terminal would stop us. */
    pid_t owner = tcgetpgrp(STDIN_FILENO);
    request->has_stdin = true;
    request->has_terminal =
        isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && (owner <= 0 || owner == getpgrp());
    request->separate_stderr = !isatty(STDERR_FILENO) && request->mode != RUN_SHELL;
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

static bool on_output(void *context, const struct frame *frame, struct err *err)
{
    struct foreground *self = context;
    OWNED char *note = NULL;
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
    for (size_t i = 0; i < self.notes.count; i++)
        log_warning("%s", self.notes.items[i]);
    if (*sentence)
        log_note("%s", sentence);
    strs_free(&self.notes);
    if (ran)
        *status = result.status;
    return ran;
}
