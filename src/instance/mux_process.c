/* The process that keeps a container's shared connection. It starts as a new program with no
 * token in its environment, and only moves bytes. */
#include "instance/mux.h"

#include "protocol/mux.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    IDLE_MINUTES = 5,
    CHECK_MS = 2000,
    SETTINGS_MS = 20000,
    /* Together less than a command waits for an answer, so that the next one gets a new stream. */
    PING_EVERY_MS = 10000,
    ANSWER_MS = 10000,
    PODMAN_ANSWER_MS = 1000, /* a paused container gives none */
    LAST_WRITE_MS = 60 * 60000,
    LOCAL_WINDOW = 256 << 10,
    REMOTE_WINDOW = 1 << 20, /* a window is the most that one round trip carries */
    OPEN_FILES = 8192
};

#define SYMBOL(name) {#name, &library.name},

static bool has_operands(char *const *argv, size_t count, struct err *err)
{
    while (count && *argv++)
        count--;
    return (!count && fcntl(MUX_LISTENER_FD, F_GETFD) >= 0) ||
           err_usage(err, "that option is for this program's own use");
}

/* The operands: the container, engine_add_words's two, the API version, ssh's program and folder,
 * the engine's kind, and our socket's path if it is bound. */
static int open_stream(char *const *argv, struct err *err)
{
    OWNED_ARENA struct arena arena = {0};
    OWNED_CONN struct conn conn = CONN_CLOSED;
    struct endpoint endpoint = {0};
    int64_t api_minor = 0;
    if (!*argv[1] && !endpoint_choose(&arena, &endpoint, err))
        return -1;
    (void)parse_count(argv[3], INT16_MAX, &api_minor);
    struct engine engine = {&docker_backend, .remote = endpoint.remote,
                            .api_minor = (int)api_minor};
    (void)snprintf(engine.socket, sizeof engine.socket, "%s", argv[1]);
    engine.remote.ssh_program = argv[4];
    engine.remote.ssh_folder = argv[5];
    (void)engine_from_words(argv + 1, &engine);
    if (!engine.backend->connect(&engine, argv[0], RELAY_SHARED, &conn, err))
        return -1;
    return fcntl(conn.fd, F_DUPFD, MUX_STREAM_FD + 1);
}

bool mux_connect_main(char *const *argv, struct err *err)
{
    if (!has_operands(argv, 7, err))
        return false;
    OWNED char *program = platform_own_path();
    OWNED_FD int stream = open_stream(argv, err);
    if (program && stream >= 0 && dup2(stream, MUX_STREAM_FD) >= 0) {
        platform_close_from(MUX_STREAM_FD + 1);
        execl(program, program, MUX_OPTION, argv[0], *argv[1] && !*argv[2] ? "local" : "remote",
              argv[6], argv[7], NULL);
    }
    if (argv[7])
        unlink(argv[7]);
    return stream >= 0 && err_sys(err, "cannot start the connection's process");
}

struct process {
    struct mux mux;
    const char *path; /* NULL once it takes no more commands */
    ino_t inode;
    int listener;
    int64_t used_at_s; /* by the wall's clock, which goes on while a laptop sleeps */
    int64_t check_at, ping_at;
    bool is_podman;
    int64_t accept_at; /* not 0 while a command waits for the answer to a ping */
};

static ino_t inode_of(const char *path)
{
    struct stat info;
    return path && lstat(path, &info) == 0 ? info.st_ino : 0;
}

/* The next command starts another process. Those that are connected go on. */
static void stop_listening(struct process *self)
{
    if (self->path && inode_of(self->path) == self->inode)
        unlink(self->path);
    self->path = NULL;
    fd_close(&self->listener);
}

static void greet(struct process *self, int client)
{
    if (fd_set_nonblocking(client) && write(client, &(char){MUX_GREETING}, 1) == 1)
        mux_add(&self->mux, client);
    else
        close(client);
}

static bool is_idle(const struct process *self)
{
    return clock_wall_s() - self->used_at_s > (int64_t)IDLE_MINUTES * 60;
}

/* A stream can die in silence, as when a laptop changes networks. */
static bool is_silent(const struct mux *mux)
{
    return mux->pinged_at && clock_ms() - mux->pinged_at > ANSWER_MS;
}

static void check(struct process *self)
{
    struct mux *mux = &self->mux;
    self->check_at = clock_ms() + CHECK_MS;
    if (is_idle(self) || inode_of(self->path) != self->inode || is_silent(mux))
        stop_listening(self);
    if (clock_left_ms(self->ping_at) != 0)
        return;
    mux_ping(mux);
    self->ping_at = clock_ms() + PING_EVERY_MS;
}

/* Podman kills a container's execs at a restart, and closes their streams only after it. A command
 * that is sent into such a stream could not be told from one that ran. */
static bool may_accept(struct process *self, bool has_caller)
{
    struct mux *mux = &self->mux;
    if (!self->is_podman)
        return has_caller;
    if (has_caller) {
        mux_ping(mux);
        self->accept_at = mux->pinged_at + PODMAN_ANSWER_MS;
    }
    if (!self->accept_at || (mux->pinged_at && clock_left_ms(self->accept_at) != 0))
        return false;
    self->accept_at = 0;
    return true;
}

static void accept_commands(struct process *self)
{
    for (int client; (client = accept(self->listener, NULL, NULL)) >= 0;)
        greet(self, client);
    if (errno == EMFILE)
        stop_listening(self);
}

static void serve(struct process *self)
{
    struct mux *mux = &self->mux;
    struct pollfd listener = {.fd = -1};
    for (int64_t deadline = clock_ms() + SETTINGS_MS; !mux->has_peer;)
        if (!clock_left_ms(deadline) || !mux_turn(mux, &listener, clock_left_ms(deadline)))
            return;
    greet(self, MUX_CLIENT_FD);
    while (self->path || mux_has_sockets(mux) || (mux->count && !is_silent(mux))) {
        listener = (struct pollfd){.fd = self->accept_at || !self->path ? -1 : self->listener,
                                   .events = POLLIN};
        if (!mux_turn(mux, &listener,
                      clock_left_ms(self->accept_at ? self->accept_at : self->check_at)))
            return;
        if (mux->tunnels)
            self->used_at_s = clock_wall_s();
        if (clock_left_ms(self->check_at) == 0 || is_idle(self))
            check(self);
        if (mux->is_closing)
            stop_listening(self);
        if (may_accept(self, listener.revents) && self->path)
            accept_commands(self);
    }
}

/* The operands: the container, which is for `ps`; how far the engine is; its kind; and the path. */
bool mux_main(char *const *argv, struct err *err)
{
    static struct mux_library library;
    static const struct dynload_symbol symbols[] = {MUX_FUNCTIONS(SYMBOL)};
    struct rlimit files;
    if (!has_operands(argv, 3, err))
        return false;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max < OPEN_FILES ? files.rlim_max : OPEN_FILES;
        (void)setrlimit(RLIMIT_NOFILE, &files);
    }
    struct process self = {.path = argv[3],
                           .inode = inode_of(argv[3]),
                           .is_podman = str_eq(argv[2], "podman"),
                           .listener = MUX_LISTENER_FD,
                           .used_at_s = clock_wall_s(),
                           .check_at = clock_ms() + CHECK_MS,
                           .ping_at = clock_ms() + PING_EVERY_MS};
    struct mux_options options = {&library, MUX_STREAM_FD, MUX_STREAM_FD,
                                  str_eq(argv[1], "local") ? LOCAL_WINDOW : REMOTE_WINDOW, NULL};
    bool ok = dynload_load(PLATFORM_LIBRARY("libnghttp2", "14"), NGHTTP2_LIBDIR, symbols,
                           COUNT(symbols), err) &&
              ((fd_set_nonblocking(self.listener) && mux_start(&self.mux, options)) ||
               err_sys(err, "cannot share the connection"));
    if (ok)
        serve(&self);
    stop_listening(&self);
    close(MUX_STREAM_FD);
    while (ok && mux_drain(&self.mux, LAST_WRITE_MS))
        continue;
    mux_free(&self.mux);
    return ok;
}
