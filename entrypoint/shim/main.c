/* One program under many names: the image's git, gh, rm and mv, the shims of runs and tools, and
 * the wrapper. It is apart from the entrypoint because a set-uid program loses variables such as
 * TMPDIR. */
#include "entrypoint/shim/shim.h"

#include "entrypoint/process/process.h"
#include "entrypoint/run/blocking.h"
#include "policy/block/block.h"
#include "protocol/paths.h"
#include "redact/redact.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

/* One line for each denial: in the recorded run's log if there is one, else in the inbox. */

#define APPEND (O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)

enum {
    LINE_BYTES_MAX = 2000
};

static int open_log(const struct strs *ancestors)
{
    for (size_t i = 0; i < ancestors->count; i++) {
        OWNED char *path = str_fmt(PATH_BLOCK "/%s" BLOCKING_LOG, ancestors->items[i]);
        int log = open(path, APPEND);
        if (log >= 0)
            return log;
    }
    struct stat inbox;
    int log = open(PATH_INBOX "/" BLOCKED_LOG, APPEND | O_CREAT, 0600);
    /* Under sudo too, it is the user's. */
    if (log >= 0 && geteuid() == 0 && stat(PATH_INBOX, &inbox) == 0 &&
        fchown(log, inbox.st_uid, inbox.st_gid) < 0)
        return log;
    return log;
}

static void filter_secrets(const struct buf *text, struct buf *clean)
{
    OWNED_REDACTOR struct redactor *redactor = redactor_new();
    for (char **variable = environ; variable && *variable; variable++) {
        const char *equals = strchr(*variable, '=');
        if (equals && redact_name_is_secret(*variable, (size_t)(equals - *variable)))
            redactor_add_secret(redactor, equals + 1, strlen(equals + 1));
    }
    redact_all(redactor, buf_str(text), text->len, clean);
}

/* It is cut between words, so that the host's filter still knows each for what it is. */
static void make_line(const char *denied, char *const *argv, struct buf *line)
{
    OWNED_BUF struct buf text = {0};
    OWNED_BUF struct buf clean = {0};
    buf_addf(&text, "%s [%s] ", clock_iso(clock_wall_us()).text, denied);
    buf_add_shell_words(&text, argv);
    filter_secrets(&text, &clean);
    buf_add_printable(line, buf_str(&clean), clean.len);
    if (line->len > LINE_BYTES_MAX) {
        buf_truncate(line, LINE_BYTES_MAX);
        const char *space = strrchr(line->data, ' ');
        buf_truncate(line, space ? (size_t)(space - line->data) : 0);
        buf_add(line, " ...");
    }
    buf_add_char(line, '\n');
}

static void denial_log(const struct strs *ancestors, const char *denied, char *const *argv)
{
    OWNED_FD int log = open_log(ancestors);
    OWNED_BUF struct buf line = {0};
    struct stat info;
    if (log < 0 || fstat(log, &info) < 0 || info.st_size >= BLOCKED_LOG_MAX / 2)
        return;
    make_line(denied, argv, &line);
    (void)fd_write_all(log, line.data, line.len);
}

static void gather_rules(const struct strs *ancestors, struct strs *rules)
{
    for (size_t i = 0; i < ancestors->count; i++) {
        OWNED char *path = str_fmt(PATH_BLOCK "/%s" BLOCKING_RULES, ancestors->items[i]);
        OWNED_BUF struct buf text = BUF_CAPPED(FRAME_REQUEST_MAX);
        if (file_read(path, &text, ERR_IGNORED))
            strs_split(rules, buf_str(&text), "\n");
    }
}

static char *match_rules(const struct strs *rules, const char *program, char *const *argv)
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
    OWNED char *denied = rules.count ? match_rules(&rules, program, argv) : NULL;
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

/* What the shim of sudo has it run: --path FOLDERS CMD [ARG...] */
static int shim_resume(char *const *args)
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

/* Denies the command, or runs the real program: at real, or with NULL the next on the path. */
static int shim_run(const char *program, const char *real, char *const *argv)
{
    if (deny_if_blocked(program, argv))
        return STATUS_NOT_RUNNABLE;
    if (real && str_eq(program, "git"))
        return shim_git(real, argv);
    if (real) {
        execv(real, argv);
        return shim_cannot_run(program);
    }
    OWNED char *found = shim_find_program(program, argv);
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

int main(int argc, char **argv)
{
    if (argc < 1)
        return STATUS_FAILED;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    const char *called = (const char *)getauxval(AT_EXECFN);
    called = called ? called : argv[0];
    /* The image's are hard links, so this tells them apart whatever symbolic link led here. */
    char linked[PATH_MAX] = "";
    const char *own = readlink("/proc/self/exe", linked, sizeof linked - 1) > 0 ? linked : called;
    const char *name = path_name(own);
    if (str_eq(name, "git") || str_eq(name, "gh")) {
        OWNED char *real = str_fmt(PATH_DIVERTED "/%s", name);
        if (argc == 4 && str_eq(name, "gh") && str_eq(argv[2], "git-credential") &&
            access(real, X_OK) < 0)
            return shim_credential(argv[3]);
        return shim_run(name, real, argv);
    }
    if (str_eq(name, "rm") || str_eq(name, "mv")) {
        OWNED char *real = path_join("/bin", name);
        shim_preload_rmdir();
        execv(real, argv);
        return shim_cannot_run(name);
    }
    if (!str_eq(path_name(called), path_name(PATH_SHIM)))
        return shim_run(path_name(called), NULL, argv);
    if (argc > 2 && str_eq(argv[1], "--not-found"))
        return shim_not_found(argv + 2);
    if (argc == 3 && str_eq(argv[1], "--refusals"))
        return shim_refusals(argv[2]);
    if (argc == 3 && str_eq(argv[1], "--ssh-session"))
        return shim_ssh_session(argv[2]);
    return argc > 3 && str_eq(argv[1], "--path") ? shim_resume(argv + 1) : wrapper_run(argv + 1);
}
