/* The caller's side of a recorded run. */
#include "run/run.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void become_recorder(struct sandbox *sandbox, const struct run_request *request,
                                      const struct headless_options *options, int caller)
{
    enum {
        CALLER = 3
    };
    /* Its own session, so that it survives a kill of the caller's group; and none of the caller's
     * descriptors, on whose closing somebody may be waiting. */
    setsid();
    cancel_reset();
    dup2(caller, CALLER);
    platform_close_from(CALLER + 1);
    if (!fd_to_null(STDOUT_FILENO) || (!request->has_stdin && !fd_to_null(STDIN_FILENO)) ||
        !cancel_on_signals())
        _exit(STATUS_FAILED);
    /* A named run can be found again, so it outlives its caller, unless that is its input. */
    if (!options->detach && (!options->name || request->has_stdin))
        cancel_on_fd(CALLER);
    _exit(recorder_run(sandbox, request, options, CALLER));
}

/* The recorder's next frame, while signals go to it. False at its end. */
static bool next_frame(struct headless *headless, struct frame *frame)
{
    for (bool passed_on = false; !conn_next(&headless->conn, frame);) {
        struct pollfd fds[CANCEL_SOURCES + 1];
        if (headless->conn.ended)
            return false;
        if (cancel_signal() && !passed_on)
            passed_on = kill(headless->recorder, cancel_signal()) == 0;
        cancel_pollfds(fds);
        fds[CANCEL_SOURCES] = (struct pollfd){.fd = headless->conn.fd, .events = POLLIN};
        poll(fds, COUNT(fds), -1);
        if (fds[CANCEL_SOURCES].revents)
            conn_fill(&headless->conn);
    }
    return true;
}

bool headless_start(struct sandbox *sandbox, const struct run_request *request,
                    const struct headless_options *options, struct headless *headless,
                    struct err *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
        return err_sys(err, "cannot start the recorder");
    *headless =
        (struct headless){.recorder = fork(), .conn = conn_from_fd(ends[0], FRAME_DATA_MAX, false)};
    if (headless->recorder == 0) {
        close(ends[0]);
        become_recorder(sandbox, request, options, ends[1]);
    }
    fd_close(&ends[1]);
    if (headless->recorder < 0)
        return err_sys(err, "cannot start the recorder");
    /* Until the id comes, a signal simply ends us, which the recorder takes as a cancellation. */
    struct frame frame = {0};
    if (!next_frame(headless, &frame) ||
        (frame.type != FRAME_RUN_ID && frame.type != FRAME_RUN_EXISTS)) {
        err_set(err, "the process that records the run died");
        if (frame.type == FRAME_ERROR)
            memcpy(err, frame.bytes, sizeof *err);
        conn_close(&headless->conn);
        return false;
    }
    (void)snprintf(headless->id, sizeof headless->id, "%.*s", (int)frame.length, frame.bytes);
    headless->existed = frame.type == FRAME_RUN_EXISTS;
    if (headless->existed)
        conn_close(&headless->conn);
    return headless->existed || cancel_on_signals() || err_sys(err, "cannot watch for signals");
}

static int finish_lost(const struct sandbox *sandbox, const char *id)
{
    struct err err;
    OWNED_FD int runs = -1;
    OWNED_RECORD struct record record = RECORD_NONE;
    log_note("the process that recorded the run died");
    if (runs_folder_open(&sandbox->layout, &runs, &err) &&
        run_lock_open_record(&sandbox->layout, runs, id, &record, &err) &&
        record_is_finished(&record))
        return (int)record_count(&record, "EXIT_CODE");
    return STATUS_FAILED;
}

bool headless_wait(const struct sandbox *sandbox, struct headless *headless, int *status,
                   struct err *err)
{
    bool ok = true, is_detached = false;
    for (struct frame frame; !is_detached && next_frame(headless, &frame);) {
        is_detached = frame.type == FRAME_STARTED && !cancel_signal();
        ok = frame.type != FRAME_ERROR;
        if (!ok)
            memcpy(err, frame.bytes, sizeof *err);
    }
    conn_close(&headless->conn);
    int ended = -1;
    while (!is_detached && waitpid(headless->recorder, &ended, 0) < 0 && errno == EINTR)
        continue;
    *status = is_detached        ? 0
              : WIFEXITED(ended) ? WEXITSTATUS(ended)
                                 : finish_lost(sandbox, headless->id);
    return ok;
}
