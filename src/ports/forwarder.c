/* The process that listens on one port. It holds no token, forks for each connection, and ends with
 * its sandbox. A lock on a file in the state folder shows that it lives, and gives its pid. */
#include "ports/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LISTENER_FD = 3,
    LOCK_FD = 4,
    READY_FD = 5,
    SPARE_FD = 10,
    CONNECTIONS_MAX = 256,
    CHECK_MS = 3000,
    POD_CHECK_MS = 60000,
    CHECKS_TO_END = 2, /* a restart of the container takes less */
    FULL_POLL_MS = 10,
    STOP_TIMEOUT_MS = 2000,
    REBIND_TRIES = 20,
};

static char *lock_path(const struct sandbox *sandbox, unsigned host_port)
{
    OWNED char *state = state_folder();
    return str_fmt("%s/forwarders/%s-%u", state, sandbox_key(sandbox).text, host_port);
}

static pid_t holder_of(const char *path)
{
    struct flock range = {.l_type = F_WRLCK};
    OWNED_FD int file = open(path, O_RDONLY | O_CLOEXEC);
    return file >= 0 && fcntl(file, F_GETLK, &range) == 0 && range.l_type != F_UNLCK ? range.l_pid
                                                                                     : 0;
}

bool forwarder_is_running(const struct sandbox *sandbox, unsigned host_port)
{
    OWNED char *path = lock_path(sandbox, host_port);
    return holder_of(path) != 0;
}

void forwarder_stop(const struct sandbox *sandbox, unsigned host_port)
{
    OWNED char *path = lock_path(sandbox, host_port);
    pid_t pid = holder_of(path);
    if (pid > 1)
        kill(-pid, SIGKILL);
    for (int64_t deadline = clock_ms() + STOP_TIMEOUT_MS;
         pid > 1 && holder_of(path) && clock_left_ms(deadline);)
        clock_sleep_ms(1);
    unlink(path);
}

static int bind_to(in_addr_t host, unsigned port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr = {htonl(host)}};
    OWNED_FD int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return -1;
    return fd_move(&fd);
}

static int listen_on(const struct sandbox *sandbox, struct published_port port, struct err *err)
{
    /* BSD lets loopback be bound beside a listener on all addresses. */
    int any = PLATFORM_IS_MACOS ? bind_to(INADDR_ANY, port.host) : -1;
    bool is_shadowed = PLATFORM_IS_MACOS && any < 0 && errno == EADDRINUSE;
    fd_close(&any);
    OWNED_FD int fd = is_shadowed ? -1 : bind_to(INADDR_LOOPBACK, port.host);
    if (fd >= 0 && fd_set_nonblocking(fd) && listen(fd, SOMAXCONN) == 0)
        return fd_move(&fd);
    const char *id = sandbox->names.scratch;
    bool is_taken = errno == EADDRINUSE;
    if (is_taken) {
        err_set(err, "port %u is taken on the host", port.host);
        err_code(err, CODE_PORT_TAKEN);
    } else {
        err_sys(err, "cannot listen on port %u of the host", port.host);
    }
    OWNED char *flag = sandbox_flag_text(id, sandbox->layout.is_devcontainer);
    err_hint(err, "%shoose another, as in `sandbox ports add %s%u:%u`.",
             is_taken ? "End the program or sandbox that has it, or c" : "C", flag,
             !is_taken ? port.host % 1024 + 8000 : port.host % UINT16_MAX + 1, port.inside);
    return -1;
}

bool forwarder_check_free(const struct sandbox *sandbox, struct published_port port,
                          struct err *err)
{
    if (forwarder_is_running(sandbox, port.host))
        return true;
    OWNED_FD int listener = listen_on(sandbox, port, err);
    return listener >= 0;
}

/* A new program, so that it has nothing of our memory. The lock outlasts the exec. */
static _Noreturn void become_forwarder(const struct strs *argv, const struct strs *env,
                                       const int fds[3])
{
    int moved[3];
    bool ok = setsid() >= 0 && chdir("/") == 0;
    for (int i = 0; i < 3; i++)
        moved[i] = fcntl(fds[i], F_DUPFD, SPARE_FD);
    for (int i = 0; i < 3; i++)
        ok = ok && fd_to_null(i) && dup2(moved[i], LISTENER_FD + i) >= 0;
    platform_close_from(READY_FD + 1);
    if (ok && fcntl(READY_FD, F_SETFD, FD_CLOEXEC) == 0 &&
        fcntl(LOCK_FD, F_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0)
        execve(argv->items[0], argv->items, env->items);
    close(LOCK_FD);
    _exit(1);
}

static bool start(const struct sandbox *sandbox, const struct strs *argv, const char *path,
                  int listener, struct err *err)
{
    OWNED char *parent = path_parent(path);
    OWNED char *description = strs_join(argv, " ");
    OWNED_STRS struct strs env = {0};
    OWNED_FD int folder = dir_make(parent, 0700, err);
    OWNED_FD int lock = folder < 0 ? -1 : file_create(folder, path_name(path), 0600, err);
    int ready[2];
    if (lock < 0)
        return false;
    if (!fd_write_all(lock, description, strlen(description)) || !fd_pipe(ready))
        return err_sys(err, "cannot write %s", path);
    env_for_daemon(&env);
    strs_addf(&env, "%s=%s", setting_rows[SET_WORKSPACE].name, sandbox->layout.workspace);
    if (proc_fork_orphan() == 0)
        become_forwarder(argv, &env, (int[]){listener, lock, ready[1]});
    OWNED_BUF struct buf nothing = {0};
    fd_close(&ready[1]);
    (void)fd_read_all(ready[0], &nothing);
    fd_close(&ready[0]);
    return holder_of(path) || err_set(err, "cannot start %s", argv->items[0]);
}

bool forwarder_ensure(const struct sandbox *sandbox, const struct sandbox_address *address,
                      struct published_port port, struct err *err)
{
    OWNED char *path = lock_path(sandbox, port.host);
    OWNED_STRS struct strs argv = {0};
    OWNED_BUF struct buf running = BUF_CAPPED(8192);
    strs_add(&argv, sandbox->layout.program ? sandbox->layout.program : "sandbox");
    strs_add(&argv, FORWARDER_OPTION);
    strs_addf(&argv, "%u:%u", port.host, port.inside);
    strs_add(&argv, address->container_id);
    strs_add(&argv, address->transport == TRANSPORT_ENGINE ? "" : address->channel);
    engine_add_words(&address->engine, &argv);
    OWNED char *wanted = strs_join(&argv, " ");
    bool was_running = holder_of(path) != 0;
    if (was_running && file_read(path, &running, ERR_IGNORED) && str_eq(buf_str(&running), wanted))
        return true;
    forwarder_stop(sandbox, port.host);
    OWNED_FD int listener = listen_on(sandbox, port, err);
    /* A process's lock goes a moment before its socket. */
    for (int tries = 0; listener < 0 && tries < REBIND_TRIES; tries++) {
        clock_sleep_ms(1);
        listener = listen_on(sandbox, port, err);
    }
    return listener >= 0 && start(sandbox, &argv, path, listener, err);
}

static _Noreturn void carry(const struct sandbox_address *address, unsigned port, int client)
{
    struct conn conn = CONN_CLOSED;
    struct buf fields = {0};
    close(LISTENER_FD);
    close(LOCK_FD);
    (void)setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    field_add_count(&fields, "port", port);
    if (fd_set_nonblocking(client) && channel_open(address, &conn, ERR_IGNORED)) {
        channel_queue(&conn, FRAME_CONNECT, &fields);
        conn_relay(&conn, client);
    }
    _exit(0);
}

static bool is_still_wanted(const struct sandbox_address *address)
{
    OWNED_CONTAINER struct container_info container = {0};
    struct stat lock;
    return fstat(LOCK_FD, &lock) == 0 && lock.st_nlink &&
           container_inspect(&address->engine, address->container_id, &container, ERR_IGNORED) &&
           container_is_up(&container);
}

static void serve(const struct sandbox_address *address, unsigned port)
{
    int64_t check_at = clock_ms() + CHECK_MS;
    for (int connections = 0, misses = 0; misses < CHECKS_TO_END;) {
        bool is_full = connections == CONNECTIONS_MAX;
        struct pollfd listener = {.fd = is_full ? -1 : LISTENER_FD, .events = POLLIN};
        poll(&listener, 1, is_full ? FULL_POLL_MS : clock_left_ms(check_at));
        OWNED_FD int client = listener.revents ? accept(LISTENER_FD, NULL, NULL) : -1;
        pid_t child = client >= 0 ? fork() : -1;
        if (child == 0)
            carry(address, port, client);
        fd_close(&client);
        connections += child > 0;
        while (connections && waitpid(-1, NULL, WNOHANG) > 0)
            connections--;
        if (clock_left_ms(check_at) != 0)
            continue;
        misses = is_still_wanted(address) ? 0 : misses + 1;
        check_at = clock_ms() + (*address->engine.namespace ? POD_CHECK_MS : CHECK_MS);
    }
}

bool forwarder_main(char *const *argv, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    struct ports ports;
    if (!argv[0] || !argv[1] || !argv[2] || !argv[3] || !argv[4] ||
        fcntl(LISTENER_FD, F_SETFD, FD_CLOEXEC) < 0 || fcntl(LOCK_FD, F_SETFD, FD_CLOEXEC) < 0) {
        err_usage(err, FORWARDER_OPTION " is for this program's own use");
        return err_hint(err, "Run `sandbox ports add PORT`.");
    }
    if (!ports_parse(argv[0], strlen(argv[0]), &ports, err) ||
        (!engine_from_words(argv + 3, &sandbox.engine) && !sandbox_connect(&sandbox, err)))
        return false;
    struct sandbox_address address = {.engine = sandbox.engine};
    (void)snprintf(address.container_id, sizeof address.container_id, "%s", argv[1]);
    (void)snprintf(address.channel, sizeof address.channel, "%s", argv[2]);
    serve(&address, ports.items[0].inside);
    return true;
}
