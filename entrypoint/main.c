/* sandbox-entrypoint [--serve | --relay | CMD [ARG...]] */
#include "base/log.h"
#include "base/platform.h"
#include "entrypoint/control/sockets.h"
#include "entrypoint/init.h"
#include "entrypoint/process/spawn.h"
#include "entrypoint/test_repo/test_repo.h"
#include "policy/env_guard.h"
#include "protocol/paths.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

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
        return sockets_relay(&err) ? 0 : fail(&err);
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
