#include "entrypoint/test_repo/tool.h"

#include "base/encode.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/path.h"
#include "entrypoint/process/spawn.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

bool tool_exists(const char *name)
{
    const char *path = getenv("PATH");
    OWNED_STRS struct strs folders = {0};
    strs_split(&folders, path ? path : "", ":");
    for (size_t i = 0; i < folders.count; i++) {
        OWNED char *program = path_join(folders.items[i], name);
        if (access(program, X_OK) == 0 && !path_is_dir(program))
            return true;
    }
    return false;
}

int tool_exec(const char *const *argv)
{
    struct err err;
    OWNED_BUF struct buf line = {0};
    buf_add_shell_words(&line, (char *const *)argv);
    log_note("+ %s", line.data);
    int status = spawn_exec((struct user){getuid(), getgid()}, (char *const *)argv, &err);
    log_error(&err);
    return status;
}

static int status_of(pid_t child, const char *name)
{
    int status;
    if (child > 0 && waitpid(child, &status, 0) == child)
        return WIFSIGNALED(status) ? STATUS_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
    struct err err;
    err_sys(&err, "cannot run %s", name);
    log_error(&err);
    return STATUS_FAILED;
}

int tool_run(const char *const *argv)
{
    pid_t child = fork();
    if (child == 0)
        _exit(tool_exec(argv));
    return status_of(child, argv[0]);
}

int tool_capture(const char *const *argv, struct buf *out)
{
    int ends[2] = {-1, -1};
    pid_t child = fd_pipe(ends) ? fork() : -1;
    if (child == 0)
        _exit(dup2(ends[1], STDOUT_FILENO) < 0 || !fd_to_null(STDERR_FILENO) ? STATUS_FAILED
                                                                             : tool_exec(argv));
    fd_close(&ends[1]);
    if (child > 0)
        (void)fd_read_all(ends[0], out);
    fd_close(&ends[0]);
    return status_of(child, argv[0]);
}
