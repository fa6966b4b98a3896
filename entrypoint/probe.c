#include "entrypoint/probe.h"

#include "base/fs.h"
#include "entrypoint/mounts.h"
#include "entrypoint/state.h"
#include "wire/places.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PROBE_TIMEOUT_MS = 10000,
    OUTPUT_MAX = 16 << 10,
    BREACHES_MAX = 100,
    CAPABILITY_BITS = 61
};

static bool is_empty(const char *path)
{
    struct err ignored;
    struct stat info;
    OWNED_FD int folder = dir_open(path, &ignored);
    OWNED_STRS struct strs names = {0};
    if (folder >= 0)
        return dir_list(folder, &names, &ignored) && !names.count;
    return stat(path, &info) == 0 && info.st_size == 0;
}

/* As root, so that only the mount can be what refuses. */
static bool stands(const char *protection, const char *target)
{
    if (!file_exists(AT_FDCWD, target))
        return !could_be_made(target);
    if (str_starts(protection, "pinned "))
        return is_mount_point(target);
    return access(target, W_OK) < 0 && errno == EROFS &&
           (!str_starts(protection, "hidden ") || is_empty(target));
}

/* Each is "pinned|read-only|hidden WALL TARGET". */
static void probe_walls(const struct frame *request, struct buf *report)
{
    OWNED_STRS struct strs walls = {0};
    OWNED_STRS struct strs reported = {0};
    field_all(request, "wall", &walls);
    for (size_t i = 0; i < walls.count; i++) {
        const char *wall = walls.items[i], *target = strchr(wall, '/');
        if (!target || stands(wall, target))
            continue;
        /* Past the limit, still one for each wall. */
        OWNED char *kind = str_ndup(wall, (size_t)(target - wall));
        if (reported.count < BREACHES_MAX || !strs_has(&reported, kind))
            field_add(report, "breach", wall);
        strs_add(&reported, kind);
    }
}

static void probe_secrets(struct buf *report)
{
    struct err ignored;
    OWNED_FD int folder = dir_open(PLACE_SECRETS, &ignored);
    field_add_count(report, "secrets_in_memory", folder >= 0 && is_tmpfs(folder));
    field_add_count(report, "secrets_empty", is_empty(PLACE_SECRETS));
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
    if (!file_read(PLACE_GH_CONFIG "/hosts.yml", &hosts, &ignored) && ignored.cause != ENOENT)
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
    return true;
}

bool probe_serve(struct link *link, const struct frame *request, struct user user, struct err *err)
{
    OWNED_BUF struct buf report = BUF_CAPPED(FRAME_DATA_MAX);
    struct frame fields = *request;
    probe_walls(request, &report);
    probe_secrets(&report);
    probe_capabilities(&report);
    probe_sockets(&report);
    probe_processes(field_text(request, "refuse"), &report);
    if (!user_call(user, probe_as_user, &fields, PROBE_TIMEOUT_MS, &report, err))
        return err_context(err, "probing as the user");
    if (report.overflowed)
        return err_set(err, "the probes found more than they can report");
    link_queue(link, FRAME_DONE, &report);
    return true;
}
