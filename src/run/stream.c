#include "run/run.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

/* PID 1 keeps the real deadlines. These only stop us waiting for one that is frozen. */
enum {
    START_TIMEOUT_MS = 30000,
    END_TIMEOUT_MS = 15000,
    CANCELLED_WRITE_MS = 200
};
/* A stream through the engine can stall and stay open. Its silence is counted in ticks, so that
 * time spent asleep or waiting for our reader is not held against it. */
enum {
    PING_AFTER_TICKS = 20000 / RUN_STREAM_TICK_MS,
    STALL_MS = 120000,
    STALLED_AFTER_TICKS = STALL_MS / RUN_STREAM_TICK_MS,
    RESUME_AFTER_TICKS = PING_AFTER_TICKS + 2,
    RESUMES_MAX = 3 /* with no frame in between */
};
enum {
    POLL_CONN = CANCEL_SOURCES,
    POLL_INPUT,
    POLL_COUNT
};

struct stream_state {
    struct conn *conn;
    const struct run_request *request;
    const struct run_callbacks *callbacks;
    struct run_result *result;
    bool started, reading, cancel_sent, output_failed;
    int silent_ticks, resumes;
    int64_t offset; /* of the next frame */
    struct err output_error;
    size_t credit;
    int64_t deadline, tick_at; /* 0 for never */
};

/* How much is sure not to block once poll has said yes. */
static size_t safe_length(int fd, size_t length)
{
    struct stat info;
    bool never_blocks =
        length <= PIPE_BUF || (fstat(fd, &info) == 0 &&
                               (S_ISREG(info.st_mode) || (S_ISCHR(info.st_mode) && !isatty(fd))));
    return never_blocks ? length : PIPE_BUF;
}

static bool await_reader(int fd, int64_t timeout_at)
{
    struct pollfd fds[CANCEL_SOURCES + 1];
    struct pollfd *out = &fds[CANCEL_SOURCES];
    *out = (struct pollfd){.fd = fd, .events = POLLOUT};
    if (platform_poll(out, 1, 0) > 0)
        return true;
    while (!cancel_signal() && clock_left_ms(timeout_at) != 0) {
        cancel_pollfds(fds);
        if (platform_poll(fds, COUNT(fds), clock_left_ms(timeout_at)) > 0 && out->revents)
            return true;
    }
    if (platform_poll(out, 1, cancel_signal() ? CANCELLED_WRITE_MS : KILL_GRACE_MS) != 0)
        return true;
    errno = ETIMEDOUT;
    return false;
}

bool run_stream_write(int fd, const char *bytes, size_t length, int64_t timeout_at, struct err *err)
{
    for (size_t most = safe_length(fd, length); length;) {
        ssize_t wrote =
            await_reader(fd, timeout_at) ? write(fd, bytes, length < most ? length : most) : -1;
        if (wrote < 0 && !fd_would_block())
            return err_sys(err, "cannot write the output");
        bytes += wrote > 0 ? (size_t)wrote : 0;
        length -= wrote > 0 ? (size_t)wrote : 0;
    }
    return true;
}

int64_t run_stream_timeout_at(const struct run_request *request)
{
    return request->timeout_ms ? clock_ms() + request->timeout_ms : 0;
}

void run_stream_drop_stuck_stderr(const struct run_result *result)
{
    struct pollfd out = {.fd = STDERR_FILENO, .events = POLLOUT};
    if ((result->outcome == OUTCOME_TIMEOUT || cancel_signal()) &&
        platform_poll(&out, 1, CANCELLED_WRITE_MS) == 0)
        (void)fd_to_null(STDERR_FILENO);
}

static void forward_requests(struct stream_state *self)
{
    int signal_number = cancel_signal();
    OWNED_BUF struct buf payload = {0};
    if (!self->started) {
        if (signal_number && clock_left_ms(self->deadline) > KILL_GRACE_MS)
            self->deadline = clock_ms() + KILL_GRACE_MS;
        return;
    }
    if ((signal_number || self->output_failed) && !self->cancel_sent) {
        field_add_count(&payload, "signal", signal_number ? signal_number : SIGTERM);
        conn_queue(self->conn, FRAME_CANCEL, &payload);
        self->cancel_sent = true;
        self->tick_at = 0;
        self->deadline = clock_ms() + END_TIMEOUT_MS;
    } else if (cancel_resized() && self->request->has_terminal) {
        struct terminal_size size = terminal_size();
        field_add_count(&payload, "rows", size.rows);
        field_add_count(&payload, "columns", size.columns);
        conn_queue(self->conn, FRAME_RESIZE, &payload);
    }
}

static void forward_input(struct stream_state *self)
{
    char chunk[64 << 10];
    ssize_t got = read(self->callbacks->input, chunk,
                       self->credit < sizeof chunk ? self->credit : sizeof chunk);
    /* What killed the caller may have killed its source too: that is no end of input. */
    if ((got < 0 && fd_would_block()) || (got <= 0 && cancel_signal()))
        return;
    self->reading = got > 0;
    self->credit -= got > 0 ? (size_t)got : 0;
    if (self->reading || !self->request->has_terminal)
        frame_add(&self->conn->out, FRAME_STDIN, chunk, got > 0 ? (size_t)got : 0);
    else
        cancel_request(SIGHUP); /* a raw terminal has no end of input but its closing */
}

/* As during an export of its volumes. */
static bool is_paused(const struct sandbox_address *address)
{
    OWNED_CONTAINER struct container_info container = {0};
    return address &&
           container_inspect(&address->engine, address->container_id, &container, ERR_IGNORED) &&
           container.state == CONTAINER_PAUSED;
}

static void tick(struct stream_state *self)
{
    if (clock_left_ms(self->tick_at) != 0)
        return;
    if (self->callbacks->tick)
        self->callbacks->tick(self->callbacks->tick_context);
    if (self->conn->may_stall && ++self->silent_ticks == PING_AFTER_TICKS)
        conn_queue(self->conn, FRAME_PING, NULL);
    if (self->silent_ticks > PING_AFTER_TICKS && !self->callbacks->resume &&
        is_paused(self->callbacks->address))
        self->silent_ticks = PING_AFTER_TICKS;
    self->tick_at = clock_ms() + RUN_STREAM_TICK_MS;
}

static bool wait_for_work(struct stream_state *self)
{
    struct pollfd fds[POLL_COUNT];
    tick(self);
    if (self->silent_ticks > (self->callbacks->resume ? RESUME_AFTER_TICKS : STALLED_AFTER_TICKS))
        return false;
    forward_requests(self);
    (void)conn_flush(self->conn); /* a peer that is gone shows as the end of its frames */
    cancel_pollfds(fds);
    fds[POLL_CONN] = (struct pollfd){.fd = self->conn->fd,
                                     .events = self->conn->out.len ? POLLIN | POLLOUT : POLLIN};
    bool wants_input = self->reading && self->credit && !self->cancel_sent;
    fds[POLL_INPUT] =
        (struct pollfd){.fd = wants_input ? self->callbacks->input : -1, .events = POLLIN};
    bool ticks_first = self->tick_at && (!self->deadline || self->tick_at < self->deadline);
    if (platform_poll(fds, COUNT(fds),
                      clock_left_ms(ticks_first ? self->tick_at : self->deadline)) == 0)
        return ticks_first;
    if (fds[POLL_CONN].revents & ~POLLOUT)
        conn_fill(self->conn);
    if (fds[POLL_INPUT].revents)
        forward_input(self);
    return true;
}

static void begin(struct stream_state *self, const struct frame *frame)
{
    int64_t timeout_at = run_stream_timeout_at(self->request);
    self->started = true;
    self->reading = self->request->has_stdin;
    self->credit = STDIN_WINDOW;

    self->tick_at = clock_ms() + RUN_STREAM_TICK_MS;
    self->deadline = timeout_at ? timeout_at + END_TIMEOUT_MS : 0;
    self->output_failed =
        !self->callbacks->started(self->callbacks->context, frame, &self->output_error);
}

static void take_frame(struct stream_state *self, const struct frame *frame)
{
    self->silent_ticks = self->resumes = 0;
    self->offset += FRAME_HEAD + (int64_t)frame->length;
    if (frame->type == FRAME_STARTED && !self->started) {
        begin(self, frame);
    } else if (frame->type == FRAME_CREDIT) {
        size_t given = (size_t)field_count(frame, "bytes");
        self->credit = given < STDIN_WINDOW - self->credit ? self->credit + given : STDIN_WINDOW;
    } else if (self->started && !self->output_failed) {
        int64_t began = clock_ms();
        self->output_failed =
            !self->callbacks->output(self->callbacks->context, frame, &self->output_error);
        if (self->deadline) /* a slow reader of ours is not the sandbox's silence */
            self->deadline += clock_ms() - began;
    }
    if (frame->type == FRAME_SUSPENDED) /* we have been resumed by now */
        conn_queue(self->conn, FRAME_CONTINUE, NULL);
    /* What a pod has kept may take long to come. */
    bool is_catching_up = self->callbacks->resume && clock_left_ms(self->deadline) < END_TIMEOUT_MS;
    if (self->deadline && (frame->type == FRAME_FILE_DATA || is_catching_up))
        self->deadline = clock_ms() + END_TIMEOUT_MS;
}

static enum run_stream_status finish(const struct stream_state *self, struct run_result result)
{
    if (self->output_failed && cancel_signal())
        run_result_set(&result, OUTCOME_CANCELLED, STATUS_SIGNAL + cancel_signal(), "");
    else if (self->output_failed && self->output_error.cause == ETIMEDOUT &&
             self->request->mode != RUN_HEADLESS)
        run_result_set(&result, OUTCOME_TIMEOUT, STATUS_TIMEOUT, "");
    else if (self->output_failed)
        run_result_set(&result, OUTCOME_LOST, STATUS_FAILED, self->output_error.text);
    *self->result = result;
    return RUN_STREAM_DONE;
}

static enum run_stream_status cut_off(const struct stream_state *self, const char *how,
                                      struct err *err)
{
    /* In a pod the command goes on without us, so it may have run. */
    if (!self->started && !self->callbacks->resume) {
        err_set(err, "the sandbox %s before the command started", how);
        err_code(err, CODE_NOT_RUNNING);
        err_hint(err, "Run `sandbox up` to repair it, then try again.");
        return RUN_STREAM_FAILED;
    }
    OWNED char *reason =
        str_fmt("the sandbox %s %s", how,
                self->started ? "while the command ran" : "after the command was sent");
    run_result_set(self->result, OUTCOME_LOST, STATUS_FAILED, reason);
    return RUN_STREAM_DONE;
}

/* An engine that cannot start the relay says why in plain text, where the first frame would be. */
static bool relay_never_ran(const struct conn *conn)
{
    bool is_text = conn->has_engine_framing && conn->in_end - conn->in_start >= FRAME_HEAD;
    for (size_t i = 0; is_text && i < FRAME_HEAD; i++)
        is_text = conn->in[conn->in_start + i] >= ' ' && conn->in[conn->in_start + i] <= '~';
    return is_text;
}

static bool resume(struct stream_state *self, struct err *err)
{
    const struct run_callbacks *callbacks = self->callbacks;
    if (!callbacks->resume || ++self->resumes > RESUMES_MAX ||
        !callbacks->resume(callbacks->resume_context, self->conn, self->offset, err))
        return false;
    self->silent_ticks = 0;
    self->cancel_sent = false;
    if (self->deadline && clock_left_ms(self->deadline) < END_TIMEOUT_MS)
        self->deadline = clock_ms() + END_TIMEOUT_MS;
    return true;
}

/* False while the run goes on. */
static bool take_frames(struct stream_state *self, enum run_stream_status *status, struct err *err)
{
    for (struct frame frame; conn_next(self->conn, &frame);) {
        if (frame.type == FRAME_EXIT) {
            *status = finish(self, run_result_decode(&frame));
        } else if (frame.type == FRAME_DONE && self->callbacks->resume) {
            *status = cut_off(self, "lost the command's process", err);
        } else if (frame.type == FRAME_STALE && !self->started) {
            *status = RUN_STREAM_STALE;
        } else if (frame.type == FRAME_ERROR && !self->started) {
            frame_read_error(&frame, err);
            *status = RUN_STREAM_FAILED;
        } else {
            take_frame(self, &frame);
            continue;
        }
        return true;
    }
    return false;
}

enum run_stream_status run_stream(struct conn *conn, const struct run_request *request,
                                  const struct run_callbacks *callbacks, struct run_result *result,
                                  struct err *err)
{
    struct stream_state self = {.conn = conn,
                                .request = request,
                                .callbacks = callbacks,
                                .result = result,
                                .deadline = clock_ms() + START_TIMEOUT_MS};
    enum run_stream_status status;
    struct err why = {0};
    while (!take_frames(&self, &status, err)) {
        bool has_ended = conn->ended;
        if ((!has_ended && wait_for_work(&self)) || resume(&self, &why))
            continue;
        if (has_ended && !self.started && relay_never_ran(conn))
            return RUN_STREAM_STALE;
        OWNED char *how =
            *why.text && callbacks->resume ? str_fmt("was cut off (%.300s)", why.text) : NULL;
        return cut_off(&self,
                       how         ? how
                       : has_ended ? "or its engine went away"
                                   : "stopped answering",
                       err);
    }
    return status;
}
