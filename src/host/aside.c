#include "host/aside.h"

#include "base/fd.h"

#include <errno.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

struct outcome {
    bool ok;
    struct err err;
};

bool aside_start(struct aside *aside, aside_work *work, void *context, struct err *err)
{
    int ends[2];
    if (!fd_pipe(ends))
        return err_sys(err, "cannot make a pipe");
    OWNED_FD int ours = ends[0];
    OWNED_FD int theirs = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return err_sys(err, "cannot start a process");
    if (pid == 0) {
        struct outcome outcome = {0};
        outcome.ok = work(context, &outcome.err);
        _exit(!fd_write_all(theirs, &outcome, sizeof outcome));
    }
    *aside = (struct aside){pid, fd_move(&ours)};
    return true;
}

/* By its size and not to the end of input: a program that the work started may outlive it. */
static bool read_outcome(int report, struct outcome *outcome)
{
    for (size_t have = 0; have < sizeof *outcome;) {
        ssize_t got = read(report, (char *)outcome + have, sizeof *outcome - have);
        if (got == 0 || (got < 0 && errno != EINTR))
            return false;
        have += got > 0 ? (size_t)got : 0;
    }
    return true;
}

bool aside_finish(struct aside *aside, struct err *err)
{
    if (!aside->pid)
        return true;
    struct outcome outcome;
    bool reported = read_outcome(aside->report, &outcome);
    fd_close(&aside->report);
    while (waitpid(aside->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    aside->pid = 0;
    if (!reported)
        return err_set(err, "a process of ours was killed");
    if (!outcome.ok)
        *err = outcome.err;
    return outcome.ok;
}

void aside_abandon(struct aside *aside)
{
    struct err ignored;
    (void)aside_finish(aside, &ignored);
}
