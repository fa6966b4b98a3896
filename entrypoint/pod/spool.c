/* Stands between a recorded run and the host. The run's frames go through a file, so the run goes
 * on while the host is away, and a new connection takes them from any offset. */
#include "entrypoint/pod/pod.h"

#include "base/platform.h"
#include "entrypoint/control/control.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    SPOOL_MAX = 512 << 20,
    IN_FLIGHT_MAX = 16 << 20, /* sent, and perhaps never received */
    AHEAD_MAX = 1 << 20,      /* of a host that reads, so that the run's end is never far behind */
    STALLED_MS = 3000,
    RESUME_TIMEOUT_MS = 5000,
    CHECK_MS = 1000
};

struct spool {
    struct conn host, run; /* the second only for what goes to the run */
    int file, listener;
    int64_t size, sent, dropped; /* offsets */
    int64_t wait_ms, sent_at, ended_at;
    bool keeps_all, is_done;
};

static struct sockaddr_un address_of(const struct frame *request)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "sandbox-run-%.64s",
                   field_text(request, "resume_id"));
    return address;
}

static bool has_room(const struct spool *self)
{
    bool is_read = self->host.fd >= 0 && clock_ms() - self->sent_at < STALLED_MS;
    return self->size - self->sent < (is_read ? AHEAD_MAX : SPOOL_MAX - IN_FLIGHT_MAX);
}

/* On a full disk the run is cancelled, and its record ends early. */
static void take_from_run(struct spool *self)
{
    static char chunk[FRAME_DATA_MAX];
    ssize_t got = read(self->run.fd, chunk, sizeof chunk);
    if (got > 0 && fd_write_all(self->file, chunk, (size_t)got)) {
        self->size += got;
    } else if (got >= 0 || !fd_would_block()) {
        conn_close(&self->run);
        self->ended_at = clock_ms();
        /* After an EXIT the host reads no further. Without one, this says that none will come. */
        OWNED_BUF struct buf last = {0};
        frame_add(&last, FRAME_DONE, "", 0);
        self->size += fd_write_all(self->file, last.data, last.len) ? (int64_t)last.len : 0;
    }
}

static void drop_old(struct spool *self)
{
    int64_t until = self->keeps_all ? self->size - SPOOL_MAX : self->sent - IN_FLIGHT_MAX;
    if (until - self->dropped < AHEAD_MAX)
        return;
    (void)fallocate(self->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, self->dropped,
                    until - self->dropped);
    self->dropped = until;
}

static void talk_to_host(struct spool *self, short events)
{
    struct conn *host = &self->host;
    if (events & ~POLLOUT)
        conn_fill(host);
    for (struct frame frame; conn_next(host, &frame);) {
        self->is_done |= frame.type == FRAME_COMMIT;
        if (self->run.fd >= 0)
            frame_add(&self->run.out, frame.type, frame.bytes, frame.length);
    }
    if (!host->out.len && self->sent < self->size &&
        fd_read_at(self->file, self->sent, FRAME_DATA_MAX, &host->out)) {
        self->sent += (int64_t)host->out.len;
        self->sent_at = clock_ms();
    }
    if (!conn_flush(host) || host->ended) {
        conn_close(host);
        self->sent_at = clock_ms();
    }
}

/* A session passes on the host's connection, then its request. */
static void take_new_host(struct spool *self)
{
    OWNED_CONN struct conn session = conn_from_fd(
        accept4(self->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK), FRAME_DATA_MAX, false);
    OWNED_BUF struct buf reply = {0};
    struct frame request;
    struct err err;
    poll(&(struct pollfd){.fd = session.fd, .events = POLLIN}, 1, RESUME_TIMEOUT_MS);
    OWNED_FD int host = platform_receive_fd(session.fd, &(char){0});
    if (host < 0 || !pod_peer_is_outside(host) ||
        !conn_receive(&session, &request, clock_ms() + RESUME_TIMEOUT_MS, &err))
        return;
    int64_t offset = field_count(&request, "offset");
    conn_close(&self->host);
    self->host = conn_from_fd(fd_move(&host), FRAME_REQUEST_MAX, false);
    if (offset < self->dropped || offset > self->size) {
        err_set(&err, "the pod no longer has that part of the run's output");
        err_code(&err, CODE_NOT_FOUND);
        frame_add_error(&self->host.out, &err);
        self->is_done = true;
        return;
    }
    field_add_count(&reply, "ended_ms_ago", self->ended_at ? clock_ms() - self->ended_at : 0);
    conn_queue(&self->host, FRAME_DONE, &reply);
    self->sent = offset;
    self->sent_at = clock_ms();
}

static bool goes_on(const struct spool *self)
{
    bool is_delivered = self->ended_at && self->sent == self->size && !self->host.out.len;
    if (self->is_done || (state_is_stopping() && (is_delivered || self->host.fd < 0)))
        return false;
    return self->host.fd >= 0 || clock_ms() - self->sent_at < self->wait_ms;
}

static _Noreturn void serve(struct spool *self)
{
    while (goes_on(self)) {
        bool has_output = self->host.out.len || self->sent < self->size;
        short of_run = (short)((has_room(self) ? POLLIN : 0) | (self->run.out.len ? POLLOUT : 0));
        struct pollfd fds[] = {
            {.fd = of_run ? self->run.fd : -1, .events = of_run},
            {.fd = self->host.fd, .events = has_output ? POLLIN | POLLOUT : POLLIN},
            {.fd = self->listener, .events = POLLIN}};
        poll(fds, COUNT(fds), CHECK_MS);
        if (fds[0].revents & ~POLLOUT)
            take_from_run(self);
        if (self->host.fd >= 0)
            talk_to_host(self, fds[1].revents);
        (void)conn_flush(&self->run);
        if (fds[2].revents)
            take_new_host(self);
        drop_old(self);
    }
    (void)conn_flush(&self->host);
    idle_end_session();
    _exit(0);
}

/* The child is the spool, and falls to PID 1: it is none of the run's processes. */
bool spool_begin(struct conn *conn, const struct frame *request, int *close_lock, struct err *err)
{
    struct sockaddr_un address = address_of(request);
    OWNED_FD int file = file_create_unnamed("/workspace", err);
    OWNED_FD int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int ends[2];
    if (file < 0)
        return false;
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, 1) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return err_sys(err, "cannot keep the run's output");
    OWNED_FD int of_run = ends[0];
    OWNED_FD int of_spool = ends[1];
    pid_t spool = proc_fork_orphan();
    if (spool == 0) {
        fd_close(&of_run);
        fd_close(close_lock);
        serve(&(struct spool){*conn, conn_from_fd(of_spool, 0, false), file, listener,
                              .wait_ms = field_count(request, "resume_ms"), .sent_at = clock_ms(),
                              .keeps_all = field_count(request, "keeps_all")});
    }
    return (spool > 0 && dup3(of_run, conn->fd, O_CLOEXEC) >= 0) ||
           err_sys(err, "cannot keep the run's output");
}

bool spool_resume(struct conn *conn, const struct frame *request, struct err *err)
{
    struct sockaddr_un address = address_of(request);
    OWNED_FD int spool = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    OWNED_BUF struct buf copy = {0};
    frame_add(&copy, request->type, request->bytes, request->length);
    if (spool >= 0 && connect(spool, (struct sockaddr *)&address, sizeof address) == 0 &&
        platform_send_fd(spool, 0, conn->fd) && fd_write_all(spool, copy.data, copy.len))
        return true;
    err_set(err, "the pod no longer has the run: it was stopped, or its container restarted");
    return err_code(err, CODE_NOT_FOUND);
}
