#include "entrypoint/verify/probe.h"

#include "base/fs.h"
#include "entrypoint/mounts/mounts.h"
#include "entrypoint/process/shared_state.h"
#include "protocol/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PROBE_TIMEOUT_MS = 10000,
    OUTPUT_MAX = 16 << 10,
    CAPABILITY_BITS = 61
};

static void probe_secrets(struct buf *report)
{
    struct err ignored;
    OWNED_FD int folder = dir_open(PATH_SECRETS, &ignored);
    field_add_count(report, "secrets_in_memory", folder >= 0 && mounts_is_tmpfs(folder));
    field_add_count(report, "secrets_empty", is_empty(PATH_SECRETS));
    OWNED_STRS struct strs piped = {0};
    state_get(STATE_SECRETS, &piped);
    field_add_all(report, "secret", &piped);
}

static void probe_capabilities(struct buf *report)
{
    int64_t bits = 0;
    for (int bit = 0; bit < CAPABILITY_BITS; bit++)
        bits |= (int64_t)(prctl(PR_CAPBSET_READ, bit) == 1) << bit;
    field_add_count(report, "capabilities", bits);
}

static void probe_gh_logins(struct buf *report)
{
    static const char key[] = "oauth_token:";
    struct err ignored;
    OWNED_BUF struct buf hosts = BUF_CAPPED(OUTPUT_MAX);
    if (!file_read(PATH_GH_CONFIG "/hosts.yml", &hosts, &ignored) && ignored.cause != ENOENT)
        field_add(report, "token", "unreadable");
    for (const char *at = buf_str(&hosts); (at = strstr(at, key));) {
        at += strlen(key);
        at += strspn(at, " \t\"'");
        OWNED char *token = str_ndup(at, strcspn(at, " \t\r\n\"'"));
        field_add(report, "token", token);
    }
}

void probe_program(struct buf *report, const char *key, char *const *argv)
{
    OWNED_STRS struct strs env = {0};
    OWNED_BUF struct buf output = BUF_CAPPED(OUTPUT_MAX);
    int ends[2];
    state_base_env(&env);
    pid_t child = fd_pipe(ends) ? fork() : -1;
    if (child == 0) {
        if (dup2(ends[1], STDOUT_FILENO) >= 0 && fd_to_null(STDERR_FILENO) && chdir("/") == 0)
            execve(argv[0], argv, env.items);
        _exit(1);
    }
    if (child < 0)
        return;
    fd_close(&ends[1]);
    (void)fd_read_all(ends[0], &output);
    fd_close(&ends[0]);
    waitpid(child, NULL, 0);
    field_add(report, key, buf_str(&output));
}

/* What a command gets is settled when it is executed, so one is. */
static void probe_confinement(struct buf *report)
{
    if (!getenv(VAR_STRICT))
        return;
    probe_program(report, "status", (char *[]){"/bin/cat", "/proc/self/status", NULL});
    probe_program(report, "sudo", (char *[]){"/usr/bin/sudo", "-n", "/bin/echo", "root", NULL});
}

static int do_nothing(void *unused)
{
    (void)unused;
    return 0;
}

/* In a namespace of its own, a command could remove or rename what a mount covers in ours. */
static void probe_namespaces(struct buf *report)
{
    static _Alignas(16) char stack[64 << 10];
    int status = 0;
    pid_t cloned = clone(do_nothing, stack + sizeof stack, CLONE_NEWUSER | SIGCHLD, NULL);
    if (cloned > 0)
        waitpid(cloned, NULL, 0);
    pid_t child = fork();
    if (child == 0)
        _exit(unshare(CLONE_NEWUSER) == 0 || unshare(CLONE_NEWNS) == 0);
    if (child > 0 && waitpid(child, &status, 0) == child)
        field_add(report, "namespaces", cloned < 0 && status == 0 ? "refused" : "allowed");
}

static bool probe_as_user(void *context, struct buf *report, struct err *err)
{
    const struct frame *request = context;
    (void)err;
    probe_gh_logins(report);
    probe_program(report, "author", (char *[]){"/usr/bin/git", "var", "GIT_AUTHOR_IDENT", NULL});
    probe_program(report, "committer",
                  (char *[]){"/usr/bin/git", "var", "GIT_COMMITTER_IDENT", NULL});
    probe_program(
        report, "helpers",
        (char *[]){"/usr/bin/git", "config", "--get-regexp", "^credential.*helper$", NULL});
    probe_processes(field_text(request, "refuse"), report);
    probe_network(request, report);
    probe_confinement(report);
    probe_namespaces(report);
    return true;
}

bool probe_serve(struct conn *conn, const struct frame *request, struct user user, struct err *err)
{
    OWNED_BUF struct buf report = BUF_CAPPED(FRAME_DATA_MAX);
    struct frame fields = *request;
    mounts_check(request, &report);
    if (field_count(request, "only_mounts")) {
        conn_queue(conn, FRAME_DONE, &report);
        return true;
    }
    probe_secrets(&report);
    probe_capabilities(&report);
    probe_sockets(request, &report);
    probe_processes(field_text(request, "refuse"), &report);
    if (!user_call(user, probe_as_user, &fields, PROBE_TIMEOUT_MS, &report, err))
        return err_context(err, "probing as the user");
    if (report.overflowed)
        return err_set(err, "the probes found more than they can report");
    conn_queue(conn, FRAME_DONE, &report);
    return true;
}
