/* An exec of the relay, over a WebSocket. It runs in the gate's container, out of the commands'
 * reach. A process of its own carries the stream, and gives it the framing of Docker's. */
#include "backend/kubernetes/internal.h"

#include "protocol/paths.h"

#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
#include <wslay/wslay.h>

#define WSLAY_FUNCTIONS(X) X(wslay_frame_context_init) X(wslay_frame_send) X(wslay_frame_recv)
#define SYMBOL(name) {#name, &wslay.name},

static struct {
    WSLAY_FUNCTIONS(DYNLOAD_MEMBER)
} wslay;

enum {
    UPGRADE_TIMEOUT_S = 15,
    BODY_WAIT_MS = 1000,
    CHUNK = 64 << 10,
    KEY_BYTES = 16,
    /* The first byte of a message. */
    CHANNEL_UNKNOWN = -1,
    CHANNEL_STDIN = 0,
    CHANNEL_STDOUT = 1,
    CHANNEL_STDERR = 2,
};

struct pump {
    wslay_frame_context_ptr frames;
    int caller, server;
    struct buf from_server, to_server, to_caller;
    size_t parsed;       /* of from_server */
    uint64_t frame_left; /* of the frame that is arriving */
    int channel;
    bool server_ended;
};

static ssize_t on_send(const uint8_t *bytes, size_t length, int flags, void *context)
{
    (void)flags;
    buf_add_bytes(&((struct pump *)context)->to_server, bytes, length);
    return (ssize_t)length;
}

static ssize_t on_receive(uint8_t *bytes, size_t room, int flags, void *context)
{
    (void)flags;
    struct pump *self = context;
    size_t left = self->from_server.len - self->parsed, length = left < room ? left : room;
    memcpy(bytes, buf_str(&self->from_server) + self->parsed, length);
    self->parsed += length;
    return length ? (ssize_t)length : -1;
}

static int on_mask(uint8_t *bytes, size_t length, void *context)
{
    (void)context;
    randombytes_buf(bytes, length);
    return 0;
}

static bool send_frame(struct pump *self, enum wslay_opcode opcode, const uint8_t *bytes,
                       size_t length)
{
    struct wslay_frame_iocb frame = {.fin = 1,
                                     .opcode = (uint8_t)opcode,
                                     .payload_length = length,
                                     .mask = 1,
                                     .data = bytes,
                                     .data_length = length};
    return wslay.wslay_frame_send(self->frames, &frame) == (ssize_t)length;
}

static bool read_caller(struct pump *self)
{
    static uint8_t message[1 + CHUNK] = {CHANNEL_STDIN};
    ssize_t got = read(self->caller, message + 1, CHUNK);
    if (got <= 0)
        return got < 0 && fd_would_block();
    bool ok = send_frame(self, WSLAY_BINARY_FRAME, message, (size_t)got + 1);
    mem_wipe(message + 1, (size_t)got);
    return ok;
}

/* The exec's status is passed on as stderr, to explain an early end. Only our own frames tell
 * whether all has come: the status says "success" after lost output too. */
static void take_piece(struct pump *self, const struct wslay_frame_iocb *piece)
{
    const uint8_t *bytes = piece->data;
    size_t length = piece->data_length;
    if (!self->frame_left && piece->opcode == WSLAY_BINARY_FRAME)
        self->channel = CHANNEL_UNKNOWN;
    self->frame_left = (self->frame_left ? self->frame_left : piece->payload_length) - length;
    self->server_ended |= piece->opcode == WSLAY_CONNECTION_CLOSE;
    if (piece->opcode == WSLAY_PING)
        (void)send_frame(self, WSLAY_PONG, bytes, length);
    if (wslay_is_ctrl_frame(piece->opcode) || !length)
        return;
    if (self->channel == CHANNEL_UNKNOWN) {
        self->channel = *bytes++;
        length--;
    }
    if (length)
        frame_add(
            &self->to_caller,
            (enum frame_type)(self->channel == CHANNEL_STDOUT ? CHANNEL_STDOUT : CHANNEL_STDERR),
            bytes, length);
}

static void read_server(struct pump *self)
{
    static char chunk[CHUNK];
    struct wslay_frame_iocb piece;
    ssize_t got = read(self->server, chunk, sizeof chunk), result;
    self->server_ended = got == 0 || (got < 0 && !fd_would_block());
    buf_add_bytes(&self->from_server, chunk, got > 0 ? (size_t)got : 0);
    while ((result = wslay.wslay_frame_recv(self->frames, &piece)) >= 0 ||
           (result == WSLAY_ERR_WANT_READ && self->parsed < self->from_server.len))
        if (result >= 0)
            take_piece(self, &piece);
    self->server_ended |= result != WSLAY_ERR_WANT_READ;
    buf_truncate(&self->from_server, 0);
    self->parsed = 0;
}

static bool write_some(int fd, struct buf *pending)
{
    ssize_t wrote = pending->len ? write(fd, pending->data, pending->len) : 0;
    bool is_open = wrote >= 0 || fd_would_block();
    buf_drop(pending, !is_open ? pending->len : wrote > 0 ? (size_t)wrote : 0);
    return is_open;
}

static struct pollfd wait_for(int fd, bool reads, const struct buf *pending)
{
    return (struct pollfd){.fd = fd,
                           .events = (short)((reads ? POLLIN : 0) | (pending->len ? POLLOUT : 0))};
}

/* Neither direction waits for the other. */
static void carry(struct pump *self)
{
    while (!self->server_ended || self->to_caller.len) {
        bool needs_server = !self->server_ended && (!self->to_caller.len || self->to_server.len);
        struct pollfd fds[] = {
            wait_for(self->caller, !self->to_server.len && !self->server_ended, &self->to_caller),
            wait_for(needs_server ? self->server : -1, !self->to_caller.len, &self->to_server)};
        poll(fds, COUNT(fds), -1);
        if (fds[0].revents & ~POLLOUT && !read_caller(self))
            return;
        if (fds[1].revents & ~POLLOUT)
            read_server(self);
        (void)write_some(self->server, &self->to_server);
        if (!write_some(self->caller, &self->to_caller))
            return;
    }
}

/* It outlives a Ctrl-C, which the caller has yet to pass on, and keeps nothing else open. */
static _Noreturn void become_pump(const struct engine *engine, int caller, int server)
{
    static const struct wslay_frame_callbacks callbacks = {on_send, on_receive, on_mask};
    struct pump self = {.caller = caller, .server = server};
    setsid();
    (void)signal(SIGTERM, SIG_DFL);
    fd_close_others(caller, server);
    OWNED_FD int hold = proxy_hold(engine);
    (void)hold;
    if (wslay.wslay_frame_context_init(&self.frames, &callbacks, &self) == 0)
        carry(&self);
    _exit(0);
}

static char *make_request(const struct engine *engine, const char *name, enum relay_kind kind)
{
    OWNED char *pod = pod_name(name);
    unsigned char key[KEY_BYTES];
    char text[sodium_base64_ENCODED_LEN(KEY_BYTES, sodium_base64_VARIANT_ORIGINAL)];
    randombytes_buf(key, sizeof key);
    return str_fmt(
        "GET /api/v1/namespaces/%s/pods/%s/exec?container=" GATE_CONTAINER
        "&stdin=true&stdout=true&stderr=true&command=" PATH_ENTRYPOINT
        "&command=%s%s HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
        "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %s\r\n"
        "Sec-WebSocket-Protocol: v5.channel.k8s.io, v4.channel.k8s.io\r\n\r\n",
        engine->namespace, pod, kind == RELAY_SHARED ? "--mux" : "--relay",
        str_ends(name, GATE_SUFFIX) ? "" : "&command=" POD_OPTION,
        sodium_bin2base64(text, sizeof text, key, sizeof key, sodium_base64_VARIANT_ORIGINAL));
}

/* All but a missing right or pod may pass: a container that restarts takes no exec. */
static bool explain_refusal(const struct engine *engine, int server, const char *head,
                            struct err *err)
{
    char body[4096] = "";
    long status = strtol(head + strcspn(head, " "), NULL, 10);
    if (poll(&(struct pollfd){.fd = server, .events = POLLIN}, 1, BODY_WAIT_MS) > 0 &&
        read(server, body, sizeof body - 1) < 0)
        *body = '\0';
    return api_failure(engine, status == 400 ? 500 : status,
                       strchr(body, '{') ? strchr(body, '{') : body, err);
}

bool exec_connect(const struct engine *engine, const char *name, enum relay_kind kind,
                  struct conn *conn, struct err *err)
{
    static const struct dynload_symbol symbols[] = {WSLAY_FUNCTIONS(SYMBOL)};
    struct http_request address = {
        .url = "http://localhost/", .unix_socket = engine->socket, .timeout_s = UPGRADE_TIMEOUT_S};
    OWNED char *request = make_request(engine, name, kind);
    OWNED_BUF struct buf head = {0};
    int ends[2];
    if (!dynload_load(PLATFORM_LIBRARY("libwslay", "1"), WSLAY_LIBDIR, symbols, COUNT(symbols),
                      err))
        return false;
    proxy_note_use(engine);
    OWNED_FD int server = http_upgrade(&address, request, &head, err);
    OWNED char *why = server < 0 ? str_dup(err->text) : NULL;
    if (server < 0)
        return api_failure(engine, 0, why, err);
    if (!str_starts(head.data, "HTTP/1.1 101"))
        return explain_refusal(engine, server, head.data, err);
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
        return err_sys(err, "cannot make a socket");
    OWNED_FD int ours = ends[0];
    OWNED_FD int theirs = ends[1];
    bool is_ready = fcntl(ours, F_SETFD, FD_CLOEXEC) == 0 && fd_set_nonblocking(ours) &&
                    fd_set_nonblocking(theirs);
    pid_t pump = is_ready ? proc_fork_orphan() : -1;
    if (pump == 0)
        become_pump(engine, theirs, server);
    if (pump < 0)
        return err_sys(err, "cannot start a process");
    *conn = conn_from_fd(fd_move(&ours), FRAME_DATA_MAX, true);
    return true;
}
