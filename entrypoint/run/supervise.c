/* Waits for a command and its output filters, and ends its process tree. */
#include "entrypoint/run/supervise.h"

#include "entrypoint/egress/egress.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* A filter is a process that a command left behind with a pipe as its stdin, as `exec > >(tee log)`
 * does. It still has some of the command's output to write, and ends by itself after that. */

struct filters {
    bool is_unsettled;         /* a process has only just started, and may yet become one */
    size_t count;              /* of their processes */
    bool has_finishing;        /* nothing can write to its pipe any more */
    bool has_busy;             /* it runs, or has input to read */
    int64_t progress;          /* changes whenever one reads or computes */
    char name[TREE_NAME_SIZE]; /* of one of them */
    pid_t *others;             /* the caller's children that are no filters */
    size_t other_count;
};

enum {
    STARTING_TICKS = 5 /* of CPU time, in 1/100 s */
};

/* Without CAP_SYS_PTRACE, only a process's own user may look at its descriptors. */
static int open_stdin_if_pipe(pid_t pid, struct stat *info)
{
    OWNED char *folder = str_fmt("/proc/%d", (int)pid);
    OWNED char *path = str_fmt("%s/fd/0", folder);
    if (stat(folder, info) < 0)
        return -1;
    gid_t gid = (gid_t)setfsgid(info->st_gid);
    uid_t uid = (uid_t)setfsuid(info->st_uid);
    OWNED_FD int handle = open(path, O_PATH | O_CLOEXEC);
    setfsuid(uid);
    setfsgid(gid);
    if (handle < 0 || fstat(handle, info) < 0)
        return -1;
    OWNED char *own = str_fmt("/proc/self/fd/%d", handle);
    errno = 0;
    return S_ISFIFO(info->st_mode) ? open(own, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
}

/* -1 unless the branch is a filter. sudo's own descriptors are hidden, and so are its child's
 * until that has started the program. */
static int open_input(const struct branch *branch, ino_t own_stdin, bool *is_hidden)
{
    struct stat info;
    OWNED_FD int input = open_stdin_if_pipe(branch->pid, &info);
    if (input < 0 && errno == EACCES && branch->child)
        input = open_stdin_if_pipe(branch->child, &info);
    *is_hidden = input < 0 && errno == EACCES;
    return input >= 0 && info.st_ino != own_stdin ? fd_move(&input) : -1;
}

/* A named pipe shows no hang-up to a reader that came after its last writer. tee(2) tells, once the
 * pipe is empty, and takes nothing out of it. */
static bool has_no_writer(int input)
{
    struct pollfd state = {.fd = input};
    int ends[2];
    if (poll(&state, 1, 0) > 0)
        return true;
    if (!fd_pipe(ends))
        return false;
    bool is_at_end = tee(input, ends[1], 1, SPLICE_F_NONBLOCK) == 0;
    close(ends[0]);
    close(ends[1]);
    return is_at_end;
}

static void add_filter(struct filters *filters, const struct branch *branch, int input)
{
    int unread = 0;
    ioctl(input, FIONREAD, &unread);
    filters->count += branch->size;
    filters->has_finishing |= has_no_writer(input);
    filters->has_busy |= branch->is_running || unread > 0;
    filters->progress += branch->cpu_ticks + branch->pid - unread;
    memcpy(filters->name, branch->name, sizeof filters->name);
}

static bool is_starting(const struct branch *branch, bool is_hidden)
{
    return (is_hidden && str_eq(branch->name, "sudo")) ||
           (branch->is_running && branch->cpu_ticks < STARTING_TICKS);
}

static void filters_free(struct filters *filters)
{
    free(filters->others);
    *filters = (struct filters){0};
}

/* Looks at the caller's children. own_stdin is the inode of the pipe that the command was given. */
static void filters_find(ino_t own_stdin, struct filters *filters)
{
    size_t count;
    OWNED struct branch *branches = tree_branches(getpid(), &count);
    filters_free(filters);
    filters->others = mem_resize(NULL, count + 1, sizeof *filters->others);
    for (const struct branch *branch = branches; branch < branches + count; branch++) {
        bool is_hidden;
        OWNED_FD int input = open_input(branch, own_stdin, &is_hidden);
        if (input >= 0) {
            add_filter(filters, branch, input);
            continue;
        }
        filters->others[filters->other_count++] = branch->pid;
        filters->is_unsettled |= is_starting(branch, is_hidden);
    }
}

/* Signals the others, with all that is below them. Returns how many processes that was. */
static size_t filters_signal_others(const struct filters *filters, int signal_number)
{
    size_t signalled = filters->other_count;
    for (size_t i = 0; i < filters->other_count; i++) {
        signalled += tree_signal(filters->others[i], signal_number);
        kill(filters->others[i], signal_number);
        kill(filters->others[i], SIGCONT);
    }
    return signalled;
}

/* A tree that forks as it is being killed needs more than one round. */
enum {
    KILL_AGAIN_MS = 20
};
enum {
    FILTER_CHECK_MS = 10,
    FILTER_QUIET_MS = 5000, /* a filter that does nothing for so long is taken for a daemon */
    FILTER_TOTAL_MS = 60000,
    FILTER_FED_MS = 2000 /* for one that a leftover of `exec` goes on writing to */
};
/* The user of a shell notices a lost network, and an idle shell should cost little. */
enum {
    GATE_CHECK_MS = 1000,
    GATE_CHECK_INTERACTIVE_MS = 10000,
    PORT_CHECK_MS = 1000
};

static size_t end_tree(struct supervisor *self)
{
    if (self->kill_at)
        return 0;
    self->kill_at = clock_ms() + KILL_GRACE_MS;
    if (state_is_stopping()) /* PID 1 has signalled everyone */
        return 0;
    if (self->only_hung_up) {
        kill(-self->streams.command->pid, SIGHUP);
        kill(-self->streams.command->pid, SIGCONT);
        return 0;
    }
    if (self->request->is_session)
        tree_hang_up(getpid());
    return tree_signal(getpid(), SIGTERM);
}

static void cut_short(struct supervisor *self, enum run_outcome outcome, int status,
                      const char *reason)
{
    if ((self->command_ended && !self->awaits_filters) || self->cut_short)
        return;
    self->cut_short = true;
    self->timeout_at = 0;
    run_result_set(&self->result, outcome, status, reason);
    end_tree(self);
}

static void cancel(struct supervisor *self, int64_t signal_number)
{
    /* Closing a shell's window hangs it up, as ssh would, and tmux inside lives on. */
    if (!self->cut_short)
        self->only_hung_up =
            self->request->ssh_host_key || (self->request->is_session && signal_number == SIGHUP);
    cut_short(self, OUTCOME_CANCELLED, STATUS_SIGNAL + (int)(signal_number & 0x7f), "");
}

static void record_exit(struct supervisor *self, int status)
{
    if (!self->cut_short && WIFSIGNALED(status))
        run_result_set(&self->result, OUTCOME_SIGNALLED, STATUS_SIGNAL + WTERMSIG(status), "");
    else if (!self->cut_short)
        run_result_set(&self->result, OUTCOME_EXITED, WEXITSTATUS(status), "");
    self->command_ended = true;
    self->awaits_filters = !self->cut_short && self->request->mode != RUN_SHELL;
    if (self->only_hung_up)
        self->kill_at = 0;
}

static void reap(struct supervisor *self)
{
    struct signalfd_siginfo pending[8];
    while (read(self->signals, pending, sizeof pending) == sizeof pending)
        continue;
    if (state_is_stopping())
        cut_short(self, OUTCOME_LOST, STATUS_FAILED, "the sandbox was stopped");
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0) {
        if (pid != self->streams.command->pid || self->command_ended)
            continue;
        if (!WIFSTOPPED(status))
            record_exit(self, status);
        else if (self->streams.command->is_job)
            self->streams.is_suspended = true;
    }
    self->has_children = pid == 0;
}

static void handle_host_frames(struct supervisor *self)
{
    struct streams_pump *streams = &self->streams;
    struct frame frame;
    while (!streams->host_gone && conn_next(streams->conn, &frame)) {
        if (frame.type == FRAME_STDIN)
            streams_take_input(streams, &frame);
        else if (frame.type == FRAME_RESIZE)
            terminal_resize(streams->command->outputs[0], field_count(&frame, "rows"),
                            field_count(&frame, "columns"));
        else if (frame.type == FRAME_PING)
            streams->pinged = true;
        else if (frame.type == FRAME_CONTINUE && !self->command_ended)
            kill(-streams->command->pid, SIGCONT);
        else if (frame.type == FRAME_CANCEL)
            cancel(self, field_count(&frame, "signal"));
    }
    if (streams->conn->ended && !streams->host_gone) {
        streams_lose_host(streams);
        cancel(self, SIGKILL);
    }
}

static void check_deadlines(struct supervisor *self)
{
    if (clock_left_ms(self->timeout_at) == 0)
        cut_short(self, OUTCOME_TIMEOUT, STATUS_TIMEOUT, "");
    if (clock_left_ms(self->kill_at) != 0)
        return;
    if (self->only_hung_up)
        kill(-self->streams.command->pid, SIGKILL);
    else
        tree_signal(getpid(), SIGKILL);
    self->kill_at = clock_ms() + KILL_AGAIN_MS;
}

static void schedule_gate_check(struct supervisor *self)
{
    bool is_interactive = self->request->mode != RUN_HEADLESS;
    self->gate_check_at = clock_ms() + (is_interactive ? GATE_CHECK_INTERACTIVE_MS : GATE_CHECK_MS);
}

static void check_gate(struct supervisor *self)
{
    if (clock_left_ms(self->gate_check_at) != 0)
        return;
    schedule_gate_check(self);
    self->streams.gate_is_down = !state_is_stopping() && !handoff_is_open();
}

static void check_ports(struct supervisor *self)
{
    if (clock_left_ms(self->port_check_at) != 0)
        return;
    port_watch_check(&self->port_watch, self->request->is_session);
    self->port_check_at = clock_ms() + PORT_CHECK_MS;
}

static int wait_ms(const struct supervisor *self)
{
    const int64_t deadlines[] = {self->kill_at ? self->kill_at : self->timeout_at,
                                 self->gate_check_at, self->filter_check_at, self->port_check_at};
    int64_t first = 0;
    for (size_t i = 0; i < COUNT(deadlines); i++)
        if (deadlines[i] && (!first || deadlines[i] < first))
            first = deadlines[i];
    return clock_left_ms(first);
}

static void step(struct supervisor *self)
{
    struct pollfd fds[STREAMS_POLLFDS + 1];
    streams_pollfds(&self->streams, fds);
    fds[STREAMS_POLLFDS] = (struct pollfd){.fd = self->signals, .events = POLLIN};
    poll(fds, COUNT(fds), wait_ms(self));
    streams_move(&self->streams, fds);
    handle_host_frames(self);
    if (fds[STREAMS_POLLFDS].revents)
        reap(self);
    check_deadlines(self);
    check_gate(self);
    check_ports(self);
}

struct filter_wait {
    ino_t own_stdin;
    struct filters seen;
    int64_t began, active_at;
    int64_t kill_others_at; /* 0 until they have had their TERM */
    size_t output_bytes;
    bool gave_up;
};

static void note_progress(const struct supervisor *self, struct filter_wait *wait)
{
    int64_t progress_before = wait->seen.progress;
    filters_find(wait->own_stdin, &wait->seen);
    bool has_output = self->streams.output_bytes != wait->output_bytes;
    bool is_held_up = !has_output && streams_are_sending(&self->streams);
    if (is_held_up) /* by the host's reader, whose time does not count */
        wait->began += clock_ms() - wait->active_at;
    if (has_output || is_held_up || wait->seen.progress != progress_before)
        wait->active_at = clock_ms();
    wait->output_bytes = self->streams.output_bytes;
}

/* A daemon that holds a filter's pipe open would keep it from ending. */
static void end_others(struct supervisor *self, struct filter_wait *wait)
{
    if (!wait->kill_others_at) {
        self->result.leftovers = (int64_t)filters_signal_others(&wait->seen, SIGTERM);
        wait->kill_others_at = clock_ms() + KILL_GRACE_MS;
    } else if (self->result.leftovers && clock_left_ms(wait->kill_others_at) == 0) {
        filters_signal_others(&wait->seen, SIGKILL);
    }
}

static bool is_worth_waiting(struct supervisor *self, struct filter_wait *wait)
{
    const struct filters *filters = &wait->seen;
    note_progress(self, wait);
    int64_t waited = clock_ms() - wait->began;
    if (filters->is_unsettled && waited < FILTER_FED_MS)
        return true;
    if (!filters->count)
        return false;
    if (self->request->mode == RUN_HEADLESS)
        end_others(self, wait);
    else if (!filters->has_finishing)
        return filters->has_busy && waited < FILTER_FED_MS;
    wait->gave_up = clock_ms() - wait->active_at > FILTER_QUIET_MS || waited > FILTER_TOTAL_MS;
    return !wait->gave_up;
}

/* What `exec` leaves stays, so it is of interest only while it can write to us. */
static bool may_have_filters(const struct supervisor *self)
{
    const int *outputs = self->streams.command->outputs;
    if (!self->has_children || self->cut_short)
        return false;
    return self->request->mode == RUN_HEADLESS || outputs[0] >= 0 || outputs[1] >= 0;
}

static void await_filters(struct supervisor *self, struct filter_wait *wait)
{
    self->filter_check_at = wait->began = wait->active_at = clock_ms();
    while (may_have_filters(self)) {
        if (clock_left_ms(self->filter_check_at) == 0) {
            if (!is_worth_waiting(self, wait))
                break;
            self->filter_check_at = clock_ms() + FILTER_CHECK_MS;
        }
        step(self);
    }
    self->filter_check_at = 0;
    self->awaits_filters = false;
}

static void end_leftovers(struct supervisor *self, const struct filter_wait *wait)
{
    if (!self->has_children || self->cut_short)
        return;
    if (self->streams.command->is_job) /* as the end of a terminal's leader does */
        kill(-self->streams.command->pid, SIGHUP);
    if (self->request->mode != RUN_HEADLESS)
        return;
    size_t ended = end_tree(self);
    self->result.leftovers += (int64_t)(wait->kill_others_at ? wait->seen.count : ended);
}

static void report_filter(struct supervisor *self, const char *name)
{
    OWNED_BUF struct buf note = {0};
    buf_addf(&note, "%s reads a pipe and did not end after the command; its further output is lost",
             name);
    conn_queue(self->streams.conn, FRAME_NOTE, &note);
}

void supervise_run(struct supervisor *self)
{
    struct stat input;
    struct filter_wait wait = {0};
    if (fstat(self->streams.command->input, &input) == 0)
        wait.own_stdin = input.st_ino;
    self->has_children = true;
    if (self->request->timeout_ms)
        self->timeout_at = clock_ms() + self->request->timeout_ms;
    if (handoff_is_expected())
        schedule_gate_check(self);
    if (self->request->has_terminal || self->request->is_session)
        self->port_check_at = clock_ms() + PORT_CHECK_MS;
    handle_host_frames(self);
    while (!self->command_ended)
        step(self);
    self->port_check_at = 0;
    if (self->awaits_filters)
        await_filters(self, &wait);
    self->timeout_at = self->gate_check_at = 0;
    end_leftovers(self, &wait);
    while (self->kill_at && self->has_children)
        step(self);
    self->kill_at = 0;
    /* Even a run that ends before the next check must say why it had no network. */
    self->streams.gate_is_down = handoff_is_expected() && self->request->mode == RUN_HEADLESS &&
                                 !self->cut_short && !handoff_is_open();
    streams_begin_drain(&self->streams);
    while (!streams_drained(&self->streams))
        step(self);
    if (wait.gave_up && !self->streams.host_gone)
        report_filter(self, wait.seen.name);
    filters_free(&wait.seen);
}

void supervise_leftovers(struct supervisor *self)
{
    streams_lose_host(&self->streams);
    conn_close(self->streams.conn);
    while (self->has_children)
        step(self);
}
