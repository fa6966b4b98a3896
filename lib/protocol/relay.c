/* One TCP connection over a control connection. Each direction waits only for its own reader. */
#include "protocol/protocol.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    CHUNK = 64 << 10
};

struct relay {
    struct conn *conn;
    int socket;
    struct frame unwritten;
    bool reads, writes; /* of the socket: that direction has not ended */
    bool drops;         /* the socket takes no more, and may still have a reply for us */
};

/* False if the peer is gone. An empty frame ends its direction. */
static bool take_frames(struct relay *self)
{
    for (struct frame frame; !self->unwritten.length;) {
        if (!conn_next(self->conn, &frame))
            return !self->conn->ended;
        if (frame.type != FRAME_TCP_DATA)
            return false;
        if (!frame.length) {
            self->writes = false;
            (void)shutdown(self->socket, SHUT_WR);
        } else if (!self->drops) {
            self->unwritten = frame;
        }
    }
    return true;
}

static void write_socket(struct relay *self)
{
    ssize_t wrote = write(self->socket, self->unwritten.bytes, self->unwritten.length);
    if (wrote > 0) {
        self->unwritten.bytes += wrote;
        self->unwritten.length -= (size_t)wrote;
    } else if (!fd_would_block()) {
        self->unwritten.length = 0;
        self->drops = true;
    }
}

static void read_socket(struct relay *self)
{
    char chunk[CHUNK];
    ssize_t got = read(self->socket, chunk, sizeof chunk);
    if (got < 0 && fd_would_block())
        return;
    self->reads = got > 0;
    frame_add(&self->conn->out, FRAME_TCP_DATA, chunk, got > 0 ? (size_t)got : 0);
}

static struct pollfd wait_for(int fd, bool in, bool out)
{
    return (struct pollfd){.fd = in || out ? fd : -1,
                           .events = (short)((in ? POLLIN : 0) | (out ? POLLOUT : 0))};
}

void conn_relay(struct conn *conn, int socket)
{
    struct relay self = {.conn = conn, .socket = socket, .reads = true, .writes = true};
    while (take_frames(&self)) {
        if (!conn_flush(conn))
            self.reads = false;
        bool has_input = self.unwritten.length != 0, has_output = conn->out.len != 0;
        if (!self.reads && !has_output && !has_input && (!self.writes || self.drops))
            return;
        struct pollfd fds[] = {wait_for(conn->fd, !has_input, has_output),
                               wait_for(socket, self.reads && !has_output, has_input)};
        poll(fds, COUNT(fds), -1);
        if (fds[0].revents & ~POLLOUT && !has_input)
            conn_fill(conn);
        if (fds[1].revents && has_input)
            write_socket(&self);
        if (fds[1].revents & ~POLLOUT && self.reads && !has_output)
            read_socket(&self);
    }
}
