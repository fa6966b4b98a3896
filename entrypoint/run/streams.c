#include "entrypoint/run/supervise.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    POLL_CONN,
    POLL_INPUT,
    POLL_OUTPUTS
};
enum {
    CHUNK = 16 << 10,
    BUSY_PIPE = 32 << 10,
    TERMINAL_BACKLOG_MAX = 1 << 20
};

bool streams_are_sending(const struct streams_pump *pump)
{
    return pump->conn->out.len || pump->body_left;
}

static bool owes_credit(const struct streams_pump *pump)
{
    return pump->pinged || pump->credit >= STDIN_WINDOW / 2;
}

static bool is_terminal(const struct streams_pump *pump, size_t output)
{
    return pump->has_terminal && output == 0;
}

void streams_pollfds(const struct streams_pump *pump, struct pollfd *fds)
{
    bool has_more = streams_are_sending(pump) || pump->draining || owes_credit(pump) ||
                    pump->gate_is_down || pump->is_suspended;
    fds[POLL_CONN] = (struct pollfd){.fd = pump->host_gone ? -1 : pump->conn->fd,
                                     .events = has_more ? POLLIN | POLLOUT : POLLIN};
    fds[POLL_INPUT] =
        (struct pollfd){.fd = pump->input.len ? pump->command->input : -1, .events = POLLOUT};
    for (size_t i = 0; i < 2; i++)
        fds[POLL_OUTPUTS + i] = (struct pollfd){
            .fd = streams_are_sending(pump) ? -1 : pump->command->outputs[i], .events = POLLIN};
}

void streams_lose_host(struct streams_pump *pump)
{
    pump->host_gone = true;
    pump->draining = false;
    pump->body_left = 0;
    buf_free(&pump->conn->out);
    buf_free(&pump->input);
    fd_close(&pump->command->input);
}

static void feed_command(struct streams_pump *pump)
{
    if (pump->input.len) {
        ssize_t wrote = write(pump->command->input, pump->input.data, pump->input.len);
        if (wrote > 0) {
            buf_drop(&pump->input, (size_t)wrote);
            pump->credit += (size_t)wrote;
        } else if (!fd_would_block()) {
            buf_free(&pump->input);
            pump->input_ended = true;
        }
    }
    if (pump->input_ended && !pump->input.len)
        fd_close(&pump->command->input);
}

void streams_take_input(struct streams_pump *pump, const struct frame *frame)
{
    if (pump->command->input >= 0 && pump->input.len <= STDIN_WINDOW)
        buf_add_bytes(&pump->input, frame->bytes, frame->length);
    pump->input_ended = pump->input_ended || frame->length == 0;
    feed_command(pump);
}

static size_t waiting_in(int pipe)
{
    int count = 0;
    return pipe >= 0 && ioctl(pipe, FIONREAD, &count) == 0 ? (size_t)count : 0;
}

/* Large buffers halve the cost of bulk output, but count against a limit, so only a busy pipe gets
 * one. */
static void enlarge(struct streams_pump *pump, size_t output)
{
    int size = 4 * FRAME_DATA_MAX;
    pump->enlarged[output] = true;
    fcntl(pump->command->outputs[output], F_SETPIPE_SZ, size);
    setsockopt(pump->conn->fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
}

/* Starts one frame of an output, and returns its length. */
static size_t start_frame(struct streams_pump *pump, size_t output)
{
    enum frame_type type = output == 0 ? FRAME_STDOUT : FRAME_STDERR;
    int *from = &pump->command->outputs[output];
    size_t waiting = pump->host_gone || is_terminal(pump, output) ? 0 : waiting_in(*from);
    if (waiting > CHUNK) {
        if (waiting >= BUSY_PIPE && !pump->enlarged[output])
            enlarge(pump, output);
        pump->body_from = *from;
        pump->body_left = waiting < FRAME_DATA_MAX ? waiting : FRAME_DATA_MAX;
        frame_add_head(&pump->conn->out, type, pump->body_left);
        return pump->body_left;
    }
    char chunk[CHUNK];
    ssize_t got = read(*from, chunk, sizeof chunk);
    if (got > 0 && !pump->host_gone)
        frame_add(&pump->conn->out, type, chunk, (size_t)got);
    if (got == 0 || (got < 0 && !fd_would_block()))
        fd_close(from);
    return got > 0 ? (size_t)got : 0;
}

static bool has_unread(int fd)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) > 0;
}

static void start_next_frame(struct streams_pump *pump, const struct pollfd *fds)
{
    if (owes_credit(pump)) {
        OWNED_BUF struct buf payload = {0};
        field_add_count(&payload, "bytes", (int64_t)pump->credit);
        if (!pump->host_gone)
            conn_queue(pump->conn, FRAME_CREDIT, &payload);
        pump->credit = 0;
        pump->pinged = false;
    }
    if (pump->gate_is_down && !pump->host_gone)
        conn_queue(pump->conn, FRAME_GATE_DOWN, NULL);
    pump->gate_is_down = false;
    /* After what the command wrote to put the terminal in order. */
    if (pump->is_suspended && !has_unread(pump->command->outputs[0])) {
        if (!pump->host_gone)
            conn_queue(pump->conn, FRAME_SUSPENDED, NULL);
        pump->is_suspended = false;
    }
    for (size_t turn = 0; turn < 2 && !pump->body_left; turn++) {
        size_t output = pump->next_output++ % 2, *left = &pump->drain_left[output];
        if (pump->draining ? !*left : !fds[POLL_OUTPUTS + output].revents)
            continue;
        size_t length = start_frame(pump, output);
        pump->output_bytes += length;
        *left = length && length < *left ? *left - length : 0;
    }
}

static bool send_some(struct streams_pump *pump)
{
    if (!conn_flush(pump->conn))
        return false;
    if (pump->conn->out.len || !pump->body_left)
        return true;
    ssize_t moved =
        splice(pump->body_from, NULL, pump->conn->fd, NULL, pump->body_left, SPLICE_F_NONBLOCK);
    if (moved > 0)
        pump->body_left -= (size_t)moved;
    return moved > 0 || (moved < 0 && fd_would_block());
}

void streams_move(struct streams_pump *pump, const struct pollfd *fds)
{
    if (fds[POLL_CONN].revents & ~POLLOUT)
        conn_fill(pump->conn);
    if (fds[POLL_INPUT].revents)
        feed_command(pump);
    if (!streams_are_sending(pump))
        start_next_frame(pump, fds);
    if (!send_some(pump))
        pump->conn->ended = true;
}

void streams_begin_drain(struct streams_pump *pump)
{
    pump->draining = !pump->host_gone;
    for (size_t i = 0; i < 2; i++)
        pump->drain_left[i] =
            is_terminal(pump, i) ? TERMINAL_BACKLOG_MAX : waiting_in(pump->command->outputs[i]);
}

bool streams_drained(const struct streams_pump *pump)
{
    bool has_more = streams_are_sending(pump) || pump->gate_is_down || pump->drain_left[0] ||
                    pump->drain_left[1];
    return pump->host_gone || !has_more;
}
