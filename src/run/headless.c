#include "run/headless.h"

#include "base/fd.h"
#include "base/log.h"
#include "base/platform.h"
#include "os/signals.h"
#include "run/record/lock.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void become_recorder(struct sandbox *sandbox, const struct run_request *request,
                                      const struct headless_options *options, int caller)
{
    enum {
        CALLER = 3
    };
    /* Its own session, so that it survives a kill of the caller's group; and none of the caller's
     * descriptors, on whose closing somebody may be waiting. */
    setsid();
    dup2(caller, CALLER);
    platform_close_from(CALLER + 1);
    if (!fd_to_null(STDOUT_FILENO) || (!request->has_stdin && !fd_to_null(STDIN_FILENO)) ||
        !cancel_on_signals())
        _exit(STATUS_FAILED);
    if (!options->detach)
        cancel_on_fd(CALLER);
    _exit(recorder_run(sandbox, request, options, CALLER));
}

/* The recorder's next bytes, while signals go to it. 0 at its end. */
static size_t read_from_recorder(struct headless *headless, char *bytes, size_t room)
{
    for (bool passed_on = false;;) {
        struct pollfd fds[CANCEL_SOURCES + 1];
        cancel_pollfds(fds);
        fds[CANCEL_SOURCES] = (struct pollfd){.fd = headless->channel, .events = POLLIN};
        poll(fds, COUNT(fds), -1);
        if (fds[CANCEL_SOURCES].revents) {
            ssize_t got = read(headless->channel, bytes, room);
            if (got >= 0 || !fd_would_block())
                return got > 0 ? (size_t)got : 0;
        }
        if (cancel_signal() && !passed_on)
            passed_on = kill(headless->recorder, cancel_signal()) == 0;
    }
}

bool headless_start(struct sandbox *sandbox, const struct run_request *request,
                    const struct headless_options *options, struct headless *headless,
                    struct err *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
        return err_sys(err, "cannot start the recorder");
    *headless = (struct headless){.recorder = fork(), .channel = ends[0]};
    if (headless->recorder == 0) {
        close(ends[0]);
        become_recorder(sandbox, request, options, ends[1]);
    }
    fd_close(&ends[1]);
    if (headless->recorder < 0)
        return err_sys(err, "cannot start the recorder");
    /* Until the id comes, a signal simply ends us, which the recorder takes as a cancellation. */
    read_from_recorder(headless, headless->id, sizeof headless->id - 1);
    char *end = strchr(headless->id, '\n');
    headless->command_started = end && end[1];
    headless->id[end ? end - headless->id : 0] = '\0';
    return cancel_on_signals() || err_sys(err, "cannot watch for signals");
}

static int finish_lost(const struct sandbox *sandbox, const char *id)
{
    struct err err;
    OWNED_FD int runs = -1;
    OWNED_RECORD struct record record = RECORD_NONE;
    log_note("the process that recorded the run died");
    if (*id && runs_folder_open(&sandbox->layout, &runs, &err) &&
        run_lock_open_record(&sandbox->layout, runs, id, &record, &err) &&
        record_is_finished(&record))
        return (int)record_count(&record, "EXIT_CODE");
    return STATUS_FAILED;
}

int headless_wait(const struct sandbox *sandbox, struct headless *headless)
{
    char byte;
    do {
        if (headless->command_started && !cancel_signal())
            return 0;
        headless->command_started = read_from_recorder(headless, &byte, 1);
    } while (headless->command_started);
    int status = -1;
    while (waitpid(headless->recorder, &status, 0) < 0 && errno == EINTR)
        continue;
    fd_close(&headless->channel);
    return WIFEXITED(status) ? WEXITSTATUS(status) : finish_lost(sandbox, headless->id);
}
