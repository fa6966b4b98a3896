#include "entrypoint/supervise.h"

#include "base/clock.h"
#include "base/fd.h"
#include "entrypoint/state.h"
#include "entrypoint/tree.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* A tree that forks as it is being killed needs more than one round. */
enum {
    KILL_AGAIN_MS = 20
};

static size_t end_tree(struct supervisor *self)
{
    if (self->kill_at)
        return 0;
    self->kill_at = clock_ms() + KILL_GRACE_MS;
    if (state_is_stopping()) /* PID 1 has signalled everyone */
        return 0;
    if (self->request->mode == RUN_SHELL)
        tree_hang_up(getpid());
    return self->only_hung_up ? 0 : tree_signal(getpid(), SIGTERM);
}

static void cut_short(struct supervisor *self, enum outcome outcome, int status, const char *reason)
{
    if (self->command_ended || self->cut_short)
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
        self->only_hung_up = self->request->mode == RUN_SHELL && signal_number == SIGHUP;
    cut_short(self, OUTCOME_CANCELLED, STATUS_SIGNAL + (int)(signal_number & 0x7f), "");
}

static void note_end(struct supervisor *self, int status)
{
    if (!self->cut_short && WIFSIGNALED(status))
        run_result_set(&self->result, OUTCOME_SIGNALLED, STATUS_SIGNAL + WTERMSIG(status), "");
    else if (!self->cut_short)
        run_result_set(&self->result, OUTCOME_EXITED, WEXITSTATUS(status), "");
    self->command_ended = true;
    self->timeout_at = 0;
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
    bool ended_before = self->command_ended;
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
        if (pid == self->streams.command->pid && !self->command_ended)
            note_end(self, status);
    self->has_children = pid == 0;
    if (self->command_ended && !ended_before && self->has_children &&
        self->request->mode == RUN_HEADLESS)
        self->result.leftovers = (int64_t)end_tree(self);
}

static void obey_host(struct supervisor *self)
{
    struct streams_pump *streams = &self->streams;
    struct frame frame;
    while (!streams->host_gone && link_next(streams->link, &frame)) {
        if (frame.type == FRAME_STDIN)
            streams_take_input(streams, &frame);
        else if (frame.type == FRAME_RESIZE)
            terminal_resize(streams->command->outputs[0], field_count(&frame, "rows"),
                            field_count(&frame, "columns"));
        else if (frame.type == FRAME_PING)
            streams->pinged = true;
        else if (frame.type == FRAME_CANCEL)
            cancel(self, field_count(&frame, "signal"));
    }
    if (streams->link->ended && !streams->host_gone) {
        streams_lose_host(streams);
        cancel(self, SIGKILL);
    }
}

static void keep_deadlines(struct supervisor *self)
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

static void step(struct supervisor *self)
{
    struct pollfd fds[STREAMS_POLLFDS + 1];
    streams_pollfds(&self->streams, fds);
    fds[STREAMS_POLLFDS] = (struct pollfd){.fd = self->signals, .events = POLLIN};
    poll(fds, COUNT(fds), clock_left_ms(self->kill_at ? self->kill_at : self->timeout_at));
    streams_move(&self->streams, fds);
    obey_host(self);
    if (fds[STREAMS_POLLFDS].revents)
        reap(self);
    keep_deadlines(self);
}

void supervise_run(struct supervisor *self)
{
    self->has_children = true;
    if (self->request->timeout_ms)
        self->timeout_at = clock_ms() + self->request->timeout_ms;
    obey_host(self);
    while (!self->command_ended || (self->kill_at && self->has_children))
        step(self);
    self->kill_at = 0;
    streams_begin_drain(&self->streams);
    while (!streams_drained(&self->streams))
        step(self);
}

void supervise_leftovers(struct supervisor *self)
{
    streams_lose_host(&self->streams);
    link_close(self->streams.link);
    while (self->has_children)
        step(self);
}
