/* A pod's folders and control socket, and the requests that only a pod gets. */
#include "entrypoint/pod/pod.h"

#include "protocol/paths.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define SEEDED "/workspace/.seeded"

enum {
    HOST_TIMEOUT_MS = 60000,
    FILES_CHANGED = 1 /* tar's status */
};

static const struct sockaddr_un control = {AF_UNIX, "\0sandbox-control"};

bool pod_is_ours(void)
{
    return getenv(VAR_POD) != NULL;
}

/* Unlike a volume, an emptyDir does not start with the image's files. */
static bool seed_workspace(struct err *err)
{
    OWNED_BUF struct buf unused = {0};
    if (file_exists(AT_FDCWD, SEEDED))
        return true;
    if (tool_capture(WORDS("/usr/bin/find", PATH_POD_SEED, "-mindepth", "1", "-maxdepth", "1",
                           "-exec", "/bin/cp", "-a", "-t", "/workspace", "{}", "+"),
                     &unused) != 0)
        return err_set(err,
                       "cannot copy the image's files to /workspace; the node's disk may be full");
    OWNED_FD int top = dir_open("/workspace", err);
    return top >= 0 && file_write_new(top, path_name(SEEDED), &(struct buf){0}, 0444, err);
}

/* Unlike a tmpfs, it outlives a restart of the container. */
static void empty_runtime_folder(void)
{
    OWNED_FD int folder = dir_open(PATH_RUNTIME, ERR_IGNORED);
    OWNED_STRS struct strs names = {0};
    if (folder >= 0)
        (void)dir_list(folder, &names, ERR_IGNORED);
    for (size_t i = 0; i < names.count; i++)
        if (!str_eq(names.items[i], path_name(PATH_PRIVATE)))
            (void)dir_remove_tree(folder, names.items[i], ERR_IGNORED);
}

bool pod_prepare(struct err *err)
{
    if (getenv(VAR_NETWORK) && !socket_filter_install(err))
        return false;
    empty_runtime_folder();
    OWNED_FD int for_locks = dir_make(PATH_PRIVATE, 0700, err);
    return for_locks >= 0 && seed_workspace(err);
}

int pod_listen(struct err *err)
{
    OWNED_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && bind(fd, (const struct sockaddr *)&control, sizeof control) == 0 &&
        listen(fd, SOMAXCONN) == 0)
        return fd_move(&fd);
    err_sys(err, "cannot listen for the host");
    return -1;
}

int pod_dial(void)
{
    OWNED_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return fd >= 0 && connect(fd, (const struct sockaddr *)&control, sizeof control) == 0
               ? fd_move(&fd)
               : -1;
}

bool pod_peer_is_outside(int connection)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.pid == 0;
}

bool pod_serve_stop(struct conn *conn)
{
    state_begin_stopping();
    kill(1, SIGUSR1);
    conn_queue(conn, FRAME_DONE, NULL);
    return true;
}

bool pod_serve_archive(struct conn *conn, struct err *err)
{
    static char chunk[FRAME_DATA_MAX];
    int ends[2], status = -1;
    if (!fd_pipe(ends))
        return err_sys(err, "cannot make a pipe");
    OWNED_FD int output = ends[0];
    pid_t child = fork();
    if (child == 0)
        _exit(dup2(ends[1], STDOUT_FILENO) < 0 || !fd_to_null(STDERR_FILENO)
                  ? STATUS_FAILED
                  : tool_exec(WORDS("/bin/tar", "-C", "/", "-cf", "-", "workspace")));
    fd_close(&ends[1]);
    for (ssize_t got; (got = read(output, chunk, sizeof chunk)) > 0;) {
        frame_add(&conn->out, FRAME_FILE_DATA, chunk, (size_t)got);
        if (!conn_send(conn, clock_ms() + HOST_TIMEOUT_MS, err))
            return false;
    }
    if (child < 0 || waitpid(child, &status, 0) < 0 || !WIFEXITED(status) ||
        WEXITSTATUS(status) > FILES_CHANGED)
        return err_set(err, "tar could not read all of /workspace");
    conn_queue(conn, FRAME_DONE, NULL);
    return true;
}
