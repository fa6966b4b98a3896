/* Finds the process that keeps a container's shared connection, or starts it. */
#include "instance/mux.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define FOLDER "connections"

enum {
    KEY_LENGTH = 16,
    GREETING_MS = 3000,
    FIRST_GREETING_MS = 30000,
    SPARE_FD = 10
};

static struct sockaddr_un socket_in(const char *folder, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path, "%.73s/%.28s", folder, name);
    return address;
}

/* Which container, then which version of this program. */
static char *socket_name(const struct sandbox_address *address)
{
    const struct remote_engine *remote = &address->engine.remote;
    OWNED char *state = state_folder();
    OWNED char *container = str_fmt("%s %s %s %s", state, address->engine.socket,
                                    remote->kind ? remote->host : "", address->container_id);
    OWNED char *version = str_fmt(SANDBOX_VERSION " %s", embedded_checksum);
    return str_fmt("%.*s-%.8s", KEY_LENGTH, state_key(container).text, state_key(version).text);
}

static int connect_to(const struct sockaddr_un *address)
{
    OWNED_FD int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (fd < 0 || fcntl(fd, F_SETFD, FD_CLOEXEC) < 0 || !fd_set_nonblocking(fd) ||
        connect(fd, (const struct sockaddr *)address, sizeof *address) < 0)
        return -1;
    return fd_move(&fd);
}

/* Also those of other versions for the container of own. A process whose socket is gone ends with
 * its last command. */
static void remove_sockets(const char *path, const char *own)
{
    OWNED_DIR_ITER struct dir_iter iter = {0};
    if (!dir_iter_open(&iter, AT_FDCWD, path))
        return;
    for (const struct dirent *entry; (entry = dir_iter_next(&iter));) {
        struct sockaddr_un address = socket_in(path, entry->d_name);
        OWNED_FD int fd = connect_to(&address);
        if ((fd < 0 && errno == ECONNREFUSED) ||
            (strncmp(entry->d_name, own, KEY_LENGTH) == 0 && !str_eq(entry->d_name, own)))
            unlink(address.sun_path);
    }
}

void mux_remove_dead_sockets(void)
{
    OWNED char *folder = state_socket_folder(FOLDER, ERR_IGNORED);
    if (folder)
        remove_sockets(folder, "");
}

static bool is_greeted(int fd, int timeout_ms)
{
    char greeting;
    return cancel_await(fd, POLLIN, clock_ms() + timeout_ms, ERR_IGNORED) &&
           read(fd, &greeting, 1) == 1;
}

/* If another has just taken the name, this one serves only the command that started it. */
static _Noreturn void become_mux(struct strs *argv, const struct sockaddr_un *address, int client)
{
    OWNED_STRS struct strs env = {0};
    env_for_daemon(&env);
    int moved = fcntl(client, F_DUPFD, SPARE_FD);
    bool ok = setsid() >= 0 && chdir("/") == 0 && dup2(moved, MUX_CLIENT_FD) >= 0;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        ok = ok && fd_to_null(fd);
    platform_close_from(MUX_CLIENT_FD + 1);
    if (!ok || socket(AF_UNIX, SOCK_STREAM, 0) != MUX_LISTENER_FD)
        _exit(1);
    if (bind(MUX_LISTENER_FD, (const struct sockaddr *)address, sizeof *address) == 0 &&
        listen(MUX_LISTENER_FD, SOMAXCONN) == 0)
        strs_add(argv, address->sun_path);
    execve(argv->items[0], argv->items, env.items);
    _exit(1);
}

static int start(const struct sandbox_address *to, const struct sockaddr_un *address)
{
    const struct engine *engine = &to->engine;
    bool is_ssh = engine->remote.kind == REMOTE_SSH;
    OWNED_STRS struct strs argv = {0};
    OWNED char *program = platform_own_path();
    int ends[2];
    if (!program || (is_ssh && !engine->remote.ssh_program) ||
        socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
        return -1;
    OWNED_FD int ours = ends[0];
    strs_add(&argv, program);
    strs_add(&argv, MUX_CONNECT_OPTION);
    strs_add(&argv, to->container_id);
    engine_add_words(engine, &argv);
    strs_addf(&argv, "%d", engine->api_minor);
    strs_add(&argv, is_ssh ? engine->remote.ssh_program : "");
    strs_add(&argv, is_ssh ? engine->remote.ssh_folder : "");
    strs_add(&argv, engine->is_podman ? "podman" : "other");
    if (proc_fork_orphan() == 0)
        become_mux(&argv, address, ends[1]);
    fd_close(&ends[1]);
    bool ok = fcntl(ours, F_SETFD, FD_CLOEXEC) == 0 && fd_set_nonblocking(ours) &&
              is_greeted(ours, FIRST_GREETING_MS);
    return ok ? fd_move(&ours) : -1;
}

int mux_connect(const struct sandbox_address *to)
{
    OWNED char *folder = state_socket_folder(FOLDER, ERR_IGNORED);
    OWNED char *name = socket_name(to);
    if (!folder)
        return -1;
    struct sockaddr_un address = socket_in(folder, name);
    OWNED_FD int fd = connect_to(&address);
    if (fd >= 0 && is_greeted(fd, GREETING_MS))
        return fd_move(&fd);
    if (cancel_signal())
        return -1;
    if (fd >= 0)
        unlink(address.sun_path);
    remove_sockets(folder, name);
    return start(to, &address);
}
