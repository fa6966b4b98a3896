#include "entrypoint/shim/shim.h"

#include "base/encode.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/path.h"
#include "entrypoint/process/ancestry.h"
#include "entrypoint/run/blocking.h"
#include "policy/block/block.h"
#include "protocol/paths.h"
#include "protocol/run.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void gather_rules(const struct strs *ancestors, struct strs *rules)
{
    for (size_t i = 0; i < ancestors->count; i++) {
        struct err none;
        OWNED char *path = str_fmt(PATH_BLOCK "/%s" BLOCKING_RULES, ancestors->items[i]);
        OWNED_BUF struct buf text = BUF_CAPPED(FRAME_REQUEST_MAX);
        if (file_read(path, &text, &none))
            strs_split(rules, buf_str(&text), "\n");
    }
}

static char *judge(const struct strs *rules, const char *program, char *const *argv)
{
    OWNED_STRS struct strs args = {0};
    if (!str_eq(program, "git") || !str_starts(path_name(argv[0]), "git-"))
        return block_match(rules, program, argv + 1);
    /* git-push is git push. */
    strs_add(&args, path_name(argv[0]) + strlen("git-"));
    for (size_t i = 1; argv[i]; i++)
        strs_add(&args, argv[i]);
    return block_match(rules, program, args.items);
}

static bool deny_if_blocked(const char *program, char *const *argv)
{
    OWNED_STRS struct strs ancestors = {0};
    OWNED_STRS struct strs rules = {0};
    ancestry_ancestors(&ancestors);
    gather_rules(&ancestors, &rules);
    OWNED char *denied = rules.count ? judge(&rules, program, argv) : NULL;
    if (!denied)
        return false;
    (void)signal(SIGPIPE, SIG_IGN);
    denial_log(&ancestors, denied, argv);
    OWNED_BUF struct buf line = {0};
    buf_add(&line, "[BLOCKED] ");
    buf_add_printable(&line, denied, strlen(denied));
    buf_add(&line, " access denied\n");
    (void)fd_write_all(STDERR_FILENO, line.data, line.len);
    return true;
}

int shim_cannot_run(const char *name)
{
    struct err err;
    bool is_missing = errno == ENOENT;
    if (is_missing)
        err_set(&err, "%.200s: command not found", name);
    else
        err_sys(&err, "%.200s", name);
    log_error(&err);
    return is_missing ? STATUS_NOT_FOUND : STATUS_NOT_RUNNABLE;
}

/* Has sudo start us again, to put the shims back on the path that it sets. */
static void through_sudo(char *const *argv, struct strs *rewritten)
{
    const char *shims = getenv(VAR_BLOCK_PATH);
    char *const *command = shims ? block_sudo_command(argv + 1) : NULL;
    strs_add(rewritten, *argv);
    while (*++argv) {
        if (argv == command) {
            strs_split(rewritten, PATH_SHIM " --path", " ");
            strs_add(rewritten, shims);
        }
        strs_add(rewritten, *argv);
    }
}

int shim_resume(char *const *args)
{
    const char *path = getenv("PATH");
    OWNED char *longer = str_fmt("%s:%s", args[1], path ? path : "/usr/bin:/bin");
    setenv("PATH", longer, 1);
    execvp(args[2], args + 2);
    return shim_cannot_run(args[2]);
}

void shim_preload_rmdir(void)
{
    const char *others = getenv("LD_PRELOAD");
    OWNED char *all = str_fmt(PATH_RMDIR_LIBRARY ":%s", others ? others : "");
    if (access(PATH_HOOKS_MOUNTS, F_OK) == 0)
        setenv("LD_PRELOAD", all, 1);
}

int shim_run(const char *program, const char *real, char *const *argv)
{
    if (deny_if_blocked(program, argv))
        return STATUS_NOT_RUNNABLE;
    if (real && str_eq(program, "git"))
        return shim_git(real, argv);
    if (real) {
        execv(real, argv);
        return shim_cannot_run(program);
    }
    OWNED char *found = blocking_find_program(getenv("PATH"), program);
    OWNED_STRS struct strs passed = {0};
    errno = ENOENT;
    if (found && str_eq(program, "sudo")) {
        through_sudo(argv, &passed);
        execv(found, passed.items);
    } else if (found) {
        /* Python, for one, finds its own files by this name, and must not find the shim. */
        strs_add(&passed, found);
        for (size_t i = 1; argv[i]; i++)
            strs_add(&passed, argv[i]);
        execvp(found, passed.items);
    }
    return shim_cannot_run(program);
}
