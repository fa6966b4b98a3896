/* sandbox-entrypoint [OPTION | CMD [ARG...]]: PID 1, its main loop and its stop.
 */
#include "base/platform.h"
#include "entrypoint/autosave/autosave.h"
#include "entrypoint/control/control.h"
#include "entrypoint/egress/egress.h"
#include "entrypoint/mounts/mounts.h"
#include "entrypoint/pod/pod.h"
#include "entrypoint/run/blocking.h"
#include "entrypoint/snapshot/snapshot.h"
#include "entrypoint/test_repo/test_repo.h"
#include "entrypoint/tools/tools.h"
#include "protocol/paths.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Longer than a session's own grace, so that it can still report how its command ended. */
enum {
    STOP_GRACE_MS = KILL_GRACE_MS + 500,
    STOP_POLL_MS = 5,
    KILL_ORPHANS_AGAIN_MS = 20,
    OPEN_FILES_MAX = 1 << 20
};

struct init {
    struct user user;
    int signals;
    int listeners[SOCKETS];
    int spare;             /* closes when the spare session has taken a connection; else -1 */
    pid_t command;         /* 0 when serving */
    pid_t autosave_runner; /* the periodic save, while one runs */
    bool saves;
    int64_t save_every_ms, save_at;
    int64_t kill_orphans_at; /* for what a killed session left; 0 for never */
    bool done, stops_gate;   /* the second where it stops by itself */
    int status;
};

static bool take_signals(struct init *init, struct err *err)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    init->signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
    return init->signals >= 0 || err_sys(err, "cannot take signals");
}

/* A sandbox that cannot autosave is still of use, and each save says what is wrong. */
static void begin_saving(struct init *init)
{
    struct err err;
    init->saves = mounts_is_mount_point(PATH_INBOX) && mounts_is_mount_point(PATH_RUNTIME);
    if (init->saves && !autosave_runner_begin(init->user, &err))
        log_warning("autosave cannot start: %s", err.text);
    const char *period = getenv(VAR_AUTOSAVE_SECONDS);
    if (init->saves && period && parse_duration(period, &init->save_every_ms) &&
        init->save_every_ms)
        init->save_at = clock_ms() + init->save_every_ms;
}

static pid_t fork_helper(struct init *init)
{
    pid_t pid = fork();
    for (size_t i = 0; pid == 0 && i < SOCKETS; i++)
        fd_close(&init->listeners[i]);
    return pid;
}

static void save_in_background(struct init *init)
{
    init->save_at = clock_ms() + init->save_every_ms;
    if (init->autosave_runner > 0)
        return;
    init->autosave_runner = fork_helper(init);
    if (init->autosave_runner == 0) {
        autosave_runner_save_and_print(init->user, false);
        _exit(0);
    }
}

static void list_inputs(const struct init *init, bool accepts, struct pollfd fds[1 + SOCKETS])
{
    fds[0] = (struct pollfd){.fd = init->signals, .events = POLLIN};
    for (size_t i = 0; i < SOCKETS; i++)
        fds[1 + i] = (struct pollfd){.fd = accepts ? init->listeners[i] : -1, .events = POLLIN};
}

static void accept_session(struct init *init, int listener)
{
    OWNED_FD int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (connection < 0)
        return;
    pid_t pid = fork_helper(init);
    if (pid == 0) {
        session_serve(connection, init->user, init->signals);
        _exit(0);
    }
    if (pid < 0) {
        struct err err;
        OWNED_BUF struct buf frame = {0};
        err_sys(&err, "the sandbox cannot start another process");
        err_hint(&err,
                 "End some of its processes, or run `sandbox config set SANDBOX_PIDS NUMBER`.");
        frame_add_error(&frame, &err);
        (void)fd_write_all(connection, frame.data, frame.len);
    }
}

/* A session that is forked before its connection comes, which takes that time off each command. */
static _Noreturn void wait_as_spare(struct init *init, int taken)
{
    struct pollfd fds[1 + SOCKETS];
    int connection = -1;
    while (connection < 0) {
        list_inputs(init, true, fds);
        poll(fds, COUNT(fds), -1);
        if (fds[0].revents) /* a signal */
            _exit(0);
        for (size_t i = 0; i < SOCKETS && connection < 0; i++)
            if (fds[1 + i].revents)
                connection = accept4(init->listeners[i], NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    }
    for (size_t i = 0; i < SOCKETS; i++)
        fd_close(&init->listeners[i]);
    fd_close(&taken);
    session_serve(connection, init->user, init->signals);
    _exit(0);
}

/* If this fails, PID 1 takes the next connection itself. */
static void start_spare(struct init *init)
{
    int ends[2];
    if (init->command || init->spare >= 0 || !fd_pipe(ends))
        return;
    pid_t pid = fork();
    if (pid == 0) {
        fd_close(&ends[0]);
        wait_as_spare(init, ends[1]);
    }
    fd_close(&ends[1]);
    init->spare = ends[0];
    if (pid < 0)
        fd_close(&init->spare);
}

static bool start_command(struct init *init, char *const *argv, struct err *err)
{
    init->command = fork();
    if (init->command != 0)
        return init->command > 0 || err_sys(err, "cannot start %s", argv[0]);
    /* In a foreground group of its own, it gets each Ctrl-C once, and not again through us. */
    if (setpgid(0, 0) == 0 && isatty(STDIN_FILENO))
        tcsetpgrp(STDIN_FILENO, getpid());
    int status = spawn_exec(init->user, argv, err);
    log_error(err);
    _exit(status);
}

static void reap(struct init *init)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (WIFSIGNALED(status) && !init->kill_orphans_at)
            init->kill_orphans_at = clock_ms();
        if (pid == init->autosave_runner)
            init->autosave_runner = 0;
        if (pid != init->command)
            continue;
        init->status = WIFSIGNALED(status) ? STATUS_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
        init->done = true;
    }
}

static void handle_signals(struct init *init)
{
    struct signalfd_siginfo info;
    while (read(init->signals, &info, sizeof info) == sizeof info) {
        int number = (int)info.ssi_signo;
        if (number == SIGCHLD)
            reap(init);
        else if (init->command && !init->done && number != SIGPIPE)
            kill(init->command, number);
        else if (number == SIGTERM || number == SIGINT)
            init->done = true;
        else if (number == SIGUSR1 && pod_is_ours())
            init->done = init->stops_gate = true;
    }
}

static void wait_for_work(struct init *init)
{
    struct pollfd fds[2 + SOCKETS];
    start_spare(init);
    list_inputs(init, init->spare < 0, fds);
    fds[1 + SOCKETS] = (struct pollfd){.fd = init->spare};
    int64_t later = init->save_at ? init->save_at : idle_next_look(); /* no sandbox has both */
    poll(fds, COUNT(fds), clock_left_ms(init->kill_orphans_at ? init->kill_orphans_at : later));
    if (fds[1 + SOCKETS].revents)
        fd_close(&init->spare);
    for (size_t i = 0; i < SOCKETS; i++)
        if (fds[1 + i].revents)
            accept_session(init, init->listeners[i]);
    if (fds[0].revents)
        handle_signals(init);
    if (clock_left_ms(init->kill_orphans_at) == 0)
        init->kill_orphans_at = tree_kill_orphans() ? clock_ms() + KILL_ORPHANS_AGAIN_MS : 0;
    if (clock_left_ms(init->save_at) == 0)
        save_in_background(init);
    if (idle_should_stop())
        init->done = init->stops_gate = true;
}

/* Shells get their hang-up, and time to act on it, before the last save. Those from `docker exec`
 * are not our children, so there is no signal to wait for. */
static void stop(struct init *init)
{
    state_begin_stopping();
    for (size_t i = 0; i < SOCKETS; i++)
        fd_close(&init->listeners[i]);
    tree_hang_up(TREE_EVERYONE);
    tree_signal(TREE_EVERYONE, SIGTERM);
    int64_t deadline = clock_ms() + STOP_GRACE_MS;
    while (tree_count(TREE_EVERYONE) && clock_left_ms(deadline)) {
        clock_sleep_ms(STOP_POLL_MS);
        reap(init);
    }
    kill(-1, SIGKILL);
    reap(init);
    if (init->saves)
        autosave_runner_save_and_print(init->user, true);
    ownership_restore(init->user);
    if (init->stops_gate)
        handoff_stop_gate();
}

static bool open_listeners(struct init *init, struct err *err)
{
    if (geteuid() != 0 && !pod_is_ours()) {
        err_set(err, "PID 1 cannot become root, so it could not end what sudo starts");
        return err_hint(err, "Turn the engine's no-new-privileges default off.");
    }
    if (!sockets_listen(init->user, init->listeners, err))
        return false;
    if (!fd_write_all(STDOUT_FILENO, INIT_LINE_READY "\n", sizeof INIT_LINE_READY))
        return err_sys(err, "cannot write to stdout");
    return true;
}

/* A failure here matters only to a run with rules, which then reports it. */
static void prepare_blocking(struct user user)
{
    struct err err;
    if ((geteuid() != 0 && !pod_is_ours()) || !blocking_make_folder(&err) ||
        mounts_is_mount_point(PATH_INBOX))
        return;
    if (lchown(PATH_INBOX, user.uid, user.gid) < 0)
        log_warning("denied commands cannot be logged in " PATH_INBOX);
}

/* Newer engines start a container with a soft limit of 1,024, which large builds pass. Some have no
 * hard limit, and a program that closes every descriptor would then never finish. */
static void raise_file_limit(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return;
    files.rlim_cur = files.rlim_max < OPEN_FILES_MAX ? files.rlim_max : OPEN_FILES_MAX;
    (void)setrlimit(RLIMIT_NOFILE, &files);
}

/* A pod that ended would lose its files, and a container that ends is started again ever later. So
 * there, a stop only ends what runs and forgets the set-up. */
static bool start_again(struct init *init, struct err *err)
{
    while (wait(NULL) > 0)
        kill(-1, SIGKILL);
    fd_close(&init->spare);
    init->done = init->stops_gate = false;
    return state_create(err) && open_listeners(init, err);
}

/* PID 1. With argv it runs that one command and ends with it; with NULL it serves the control
 * channel until it is stopped. On success *status is the container's exit status. */
static bool init_run(char *const *argv, int *status, struct err *err)
{
    struct init init = {.user = user_become_root(), .listeners = {-1, -1}, .spare = -1};
    if (!take_signals(&init, err) || (pod_is_ours() && !pod_prepare(err)) || !state_create(err) ||
        !mounts_watch_begin(err))
        return false;
    if ((geteuid() == 0 || pod_is_ours()) && !user_set_up(init.user, err))
        return false;
    if (!confine_if_strict(err))
        return false;
    raise_file_limit();
    ownership_begin();
    tools_prepare(init.user.uid, init.user.gid);
    prepare_blocking(init.user);
    begin_saving(&init);
    if (argv ? !start_command(&init, argv, err) : !open_listeners(&init, err))
        return false;
    do {
        while (!init.done)
            wait_for_work(&init);
        stop(&init);
    } while (pod_is_ours() && init.stops_gate && start_again(&init, err));
    *status = init.status;
    return true;
}

static int fail(const struct err *err)
{
    log_error(err);
    return err->kind == ERR_FAILURE ? STATUS_FAILED : (int)err->kind;
}

static bool guard_own_environment(struct err *err)
{
    const char *patterns = getenv(VAR_REFUSE_PATTERNS);
    if (patterns && env_guard_is_off(patterns))
        log_warning(VAR_REFUSE_PATTERNS " is empty, so the guard on variables is off");
    return env_guard_check(patterns ? patterns : ENV_GUARD_DEFAULT_PATTERNS, environ, err);
}

int main(int argc, char **argv)
{
    struct err err;
    /* The set-uid bit is for PID 1 alone. */
    bool is_init = getpid() == 1;
    if (!is_init && (setgid(getgid()) < 0 || setuid(getuid()) < 0))
        return STATUS_FAILED;
    /* Not RLIMIT_CORE, which the commands would inherit. */
    if (!platform_seal_memory())
        return STATUS_FAILED;
    umask(022);
    if (argc < 2) {
        err_usage(&err, "usage: sandbox-entrypoint CMD [ARG...]");
        return fail(&err);
    }
    if (str_eq(argv[1], "--relay"))
        return sockets_relay(str_eq(argv[2], POD_OPTION), &err) ? 0 : fail(&err);
    if (str_eq(argv[1], "--mux")) {
        raise_file_limit();
        return mux_serve(str_eq(argv[2], POD_OPTION), &err) ? 0 : fail(&err);
    }
    if (!is_init && str_eq(argv[1], "--snapshot"))
        return snapshot_serve(&err) ? 0 : fail(&err);
    if (!is_init && str_eq(argv[1], "--test-repo"))
        return test_repo_main(argv + 2);
    if (!guard_own_environment(&err))
        return fail(&err);

    int status = 0;
    if (is_init)
        return init_run(str_eq(argv[1], "--serve") ? NULL : argv + 1, &status, &err) ? status
                                                                                     : fail(&err);
    status = spawn_exec((struct user){getuid(), getgid()}, argv + 1, &err);
    log_error(&err);
    return status;
}
