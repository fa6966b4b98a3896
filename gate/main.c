/* sandbox-gate [--root FOLDER]. With a folder, it runs outside a container, beneath that. */
#include "base/platform.h"
#include "gate/gate.h"

#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    TRIM_BYTES = 4 << 20,
};

/* As PID 1, the gate would otherwise ignore these. It has nothing to save. */
static void exit_on_signal(int number)
{
    (void)number;
    _exit(0);
}

static bool prepare_process(struct err *err)
{
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0 || !platform_seal_memory())
        return err_sys(err, "cannot keep the gate's memory private");
    /* Docker's snap cannot start a container with this already set. */
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return err_sys(err, "cannot give up the gate's privileges");
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    /* Buffers come and go with each burst of traffic, and lookups need no arenas of their own. */
    mallopt(M_TRIM_THRESHOLD, TRIM_BYTES);
    mallopt(M_ARENA_MAX, 1);
    umask(022);
    /* A dropped query is sent again sooner and more often, within the usual ten seconds. */
    setenv("RES_OPTIONS", "timeout:2 attempts:5", 0);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGTERM, exit_on_signal);
    (void)signal(SIGINT, exit_on_signal);
    return true;
}

static bool serve(const char *root, struct err *err)
{
    static struct gate gate;
    if (!prepare_process(err) || !gate_open(&gate, root, err) || !control_listen(&gate, err))
        return false;
    if (!fd_write_all(STDOUT_FILENO, INIT_LINE_READY "\n", sizeof INIT_LINE_READY))
        return err_sys(err, "cannot write to stdout");
    event_base_dispatch(gate.base);
    return err_sys(err, "the gate cannot wait for connections");
}

int main(int argc, char **argv)
{
    struct err err;
    if (argc == 1 || (argc == 3 && str_eq(argv[1], "--root")))
        serve(argc == 3 ? argv[2] : "", &err);
    else
        err_usage(&err, "usage: sandbox-gate [--root FOLDER]");
    log_error(&err);
    return (int)err.kind;
}
