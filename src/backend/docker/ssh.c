/* Connections through the user's own ssh, which runs `docker system dial-stdio` over there. They
 * share a login, which ssh keeps for a minute after the last of them. */
#include "backend/docker/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    ACCEPT_WAIT_MS = 10000,
    STDERR_MAX = 16 << 10,
    STDERR_WAIT_MS = 500,
    BUSY_ATTEMPTS = 7,
    COMMANDS_A_LOGIN = 3, /* each holds up to three sessions, and sshd allows ten by default */
    BUSY_WAIT_MS = 300
};

enum recovery {
    GIVE_UP,
    ASK_THE_USER,
    WAIT
};

static const struct known_error {
    const char *words, *hint;
    enum recovery recovery;
} known_errors[] = {
    {"IDENTIFICATION HAS CHANGED",
     "Its host key has changed. Find out why before you drop the old one with `ssh-keygen -R`.",
     GIVE_UP},
    {"Host key verification failed",
     "Its host key is unknown. Log in once with ssh, and check the fingerprint.", ASK_THE_USER},
    {"Permission denied (",
     "Check the user, and give ssh a key that it accepts: in ~/.ssh/config, or with `ssh-add`.",
     ASK_THE_USER},
    {"Too many authentication failures", "Name its key in ~/.ssh/config, with IdentitiesOnly.",
     GIVE_UP},
    {"not found", "Install the docker CLI on that machine.", GIVE_UP},
    {"permission denied", "Over there, add the user to the group docker.", GIVE_UP},
    {"dial unix", "Start the engine on that machine.", GIVE_UP},
    {"kex_exchange_identification", "Its sshd hung up; see MaxStartups over there.", WAIT},
    {"", "Check that `ssh HOST docker version` works, and that logging in prints nothing.",
     GIVE_UP},
};

/* Of the latest connection. */
static int ssh_stderr = -1;
static pid_t connector;
static struct sockaddr_un socket_path = {.sun_family = AF_UNIX};

/* A forked child may have closed its parent's descriptor, and used the number again. */
static int take_stderr_fd(void)
{
    int fd = fd_move(&ssh_stderr);
    return connector == getpid() ? fd : -1;
}

/* Of several commands at once, each takes the first free slot, and neighbours share a login. */
static int mux_slot = -1;

static void take_mux_slot(const struct remote_engine *remote)
{
    for (int number = 0; mux_slot < 0; number++) {
        OWNED char *path = str_fmt("%s/slot-%d", remote->ssh_folder, number);
        int lock = file_open_or_create(AT_FDCWD, path, O_RDONLY, 0600); /* held until we exit */
        if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            mux_slot = number;
        else
            close(lock);
    }
}

/* Whatever the user's configuration says, no agent, display or port is forwarded, and the stream
 * stays a plain one. */
static void make_argv(const struct remote_engine *remote, bool may_ask, struct strs *argv)
{
    strs_add(argv, remote->ssh_program);
    strs_split(argv,
               "-T -a -x -oClearAllForwardings=yes -oRemoteCommand=none -oPermitLocalCommand=no "
               "-oLogLevel=ERROR -oConnectTimeout=10 -oServerAliveInterval=15",
               " ");
    if (!may_ask)
        strs_add(argv, "-oBatchMode=yes");
    OWNED char *who = str_fmt("%s@%s:%s %d", remote->user, remote->host, remote->port,
                              mux_slot / COMMANDS_A_LOGIN);
    strs_split(argv, "-oControlMaster=auto -oControlPersist=60", " ");
    strs_addf(argv, "-S%s/%.12s", remote->ssh_folder, digest_text(who).hex);
    if (*remote->user)
        strs_addf(argv, "-l%s", remote->user);
    if (*remote->port)
        strs_addf(argv, "-p%s", remote->port);
    strs_add(argv, "--");
    strs_add(argv, remote->host);
    strs_add(argv, "docker");
    if (*remote->path)
        strs_addf(argv, "--host=unix://%s", remote->path);
    strs_split(argv, "system dial-stdio", " ");
}

static _Noreturn void exec_ssh(const struct strs *argv)
{
    (void)signal(SIGPIPE, SIG_DFL);
    platform_close_from(STDERR_FILENO + 1);
    /* Away from the current folder, which may be a repository that a container has written. */
    if (chdir("/") == 0)
        execv(argv->items[0], argv->items);
    _exit(127);
}

static _Noreturn void serve_one(const struct remote_engine *remote, int listener, int stderr_pipe)
{
    OWNED_STRS struct strs argv = {0};
    make_argv(remote, false, &argv);
    /* In a session of its own it outlives a Ctrl-C, which we have yet to pass on. */
    setsid();
    struct pollfd fd = {.fd = listener, .events = POLLIN};
    int stream = poll(&fd, 1, ACCEPT_WAIT_MS) > 0 ? accept(listener, NULL, NULL) : -1;
    unlink(socket_path.sun_path);
    if (stream < 0 || dup2(stream, STDIN_FILENO) < 0 || dup2(stream, STDOUT_FILENO) < 0 ||
        dup2(stderr_pipe, STDERR_FILENO) < 0)
        _exit(127);
    exec_ssh(&argv);
}

/* libcurl 7.88 cannot be handed a socket that is already connected, so it gets one to connect to.
 */
static bool listen_once(const void *context)
{
    const struct remote_engine *remote = context;
    int output[2];
    fd_close(&(int){take_stderr_fd()});
    if (!remote->ssh_program || !fd_pipe(output))
        return false;
    ssh_stderr = output[0];
    connector = getpid();
    OWNED_FD int stderr_pipe = output[1];
    OWNED_FD int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    unlink(socket_path.sun_path);
    if (listener < 0 || bind(listener, (struct sockaddr *)&socket_path, sizeof socket_path) < 0 ||
        listen(listener, 1) < 0)
        return false;
    pid_t child = proc_fork_orphan();
    if (child == 0)
        serve_one(remote, listener, stderr_pipe);
    return child > 0;
}

void ssh_set_target(const struct remote_engine *remote, struct http_request *request)
{
    take_mux_slot(remote);
    (void)snprintf(socket_path.sun_path, sizeof socket_path.sun_path, "%s/%ld", remote->ssh_folder,
                   (long)getpid());
    request->unix_socket = socket_path.sun_path;
    request->before_connect = listen_once;
    request->connect_context = remote;
}

static void read_stderr(struct buf *output)
{
    int64_t deadline = clock_ms() + STDERR_WAIT_MS;
    OWNED_FD int from = take_stderr_fd();
    struct pollfd fd = {.fd = from, .events = POLLIN};
    while (from >= 0 && !output->overflowed && poll(&fd, 1, clock_left_ms(deadline)) > 0) {
        char chunk[1024];
        ssize_t got = read(from, chunk, sizeof chunk);
        if (got <= 0)
            break;
        buf_add_bytes(output, chunk, (size_t)got);
    }
}

static enum recovery explain(const struct remote_engine *remote, struct err *err)
{
    if (!remote->ssh_program) {
        err_set(err, "there is no ssh on the PATH, outside the workspace");
        err_hint(err, "Install OpenSSH's client.");
        return GIVE_UP;
    }
    OWNED_BUF struct buf output = BUF_CAPPED(STDERR_MAX);
    OWNED_STRS struct strs lines = {0};
    read_stderr(&output);
    strs_split(&lines, buf_str(&output), "\r\n");
    const char *last = lines.count ? lines.items[lines.count - 1] : NULL;
    if (last)
        err_set(err, "%s%.500s", str_starts(last, "ssh: ") ? "" : "ssh: ", last);
    const struct known_error *known_error = known_errors;
    while (!strstr(buf_str(&output), known_error->words))
        known_error++;
    err_hint(err, "%s", known_error->hint);
    return known_error->recovery;
}

/* The same command, so that a key which is restricted to it will do. It ends with its input, and
 * leaves the shared login behind. */
static bool log_in_on_terminal(const struct remote_engine *remote)
{
    OWNED_STRS struct strs argv = {0};
    make_argv(remote, true, &argv);
    pid_t child = fork();
    if (child == 0) {
        if (!fd_to_null(STDIN_FILENO) || !fd_to_null(STDOUT_FILENO))
            _exit(127);
        exec_ssh(&argv);
    }
    int status = -1;
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
        if (cancel_signal())
            kill(child, SIGTERM);
    return status == 0;
}

bool ssh_recover(const struct remote_engine *remote, int attempt, struct err *err)
{
    enum recovery recovery = explain(remote, err);
    if (cancel_signal())
        return false;
    if (recovery == ASK_THE_USER)
        return attempt == 1 && tcgetpgrp(STDIN_FILENO) == getpgrp() && log_in_on_terminal(remote);
    if (recovery != WAIT || attempt == BUSY_ATTEMPTS)
        return false;
    clock_sleep_ms(attempt * BUSY_WAIT_MS + getpid() % BUSY_WAIT_MS);
    return true;
}
