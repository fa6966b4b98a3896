/* Gathers the facts that the host's `verify` judges. */
#include "entrypoint/verify/probe.h"

#include "entrypoint/egress/egress.h"
#include "entrypoint/mounts/mounts.h"
#include "entrypoint/pod/pod.h"
#include "protocol/paths.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <ifaddrs.h>
#include <mntent.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PROBE_TIMEOUT_MS = 10000,
    OUTPUT_MAX = 16 << 10,
    CAPABILITY_BITS = 61,
    ENVIRON_MAX = 4 << 20,
    REPORTED_MAX = 20,
    NEAR_DEPTH = 3,
    DEPTH_MAX = 64,
    SEARCH_TIMEOUT_MS = 15000,
};

/* Adds what a program prints, run with the variables that a command would have. */
static void probe_program(struct buf *report, const char *key, const char *const *argv)
{
    OWNED_STRS struct strs env = {0};
    OWNED_BUF struct buf output = BUF_CAPPED(OUTPUT_MAX);
    char **own_env = environ;
    state_base_env(&env);
    environ = env.items;
    int status = tool_capture(argv, &output);
    environ = own_env;
    if (status != STATUS_FAILED)
        field_add(report, key, buf_str(&output));
}

/* Variables and sockets that lead to the host. */

/* How editors and `docker exec -e` hand the host's credentials in. */
static const char *const forwarding_variables[] = {
    "SSH_AUTH_SOCK", "REMOTE_CONTAINERS_IPC", "VSCODE_GIT_ASKPASS_MAIN", "VSCODE_GIT_IPC_HANDLE",
    "GH_TOKEN",
};

static const char *const socket_globs[] = {
    "/run/docker.sock",       "/run/docker-host.sock",  "/run/podman/podman.sock",
    "/run/containerd/*.sock", "/run/host-services/*",   "/run/user/*/keyring/ssh",
    "/tmp/ssh-*/agent.*",     "/tmp/vscode-ssh-auth-*", "/tmp/vscode-remote-containers-ipc-*",
    "/tmp/vscode-git-*",
};

static void report_once(struct strs *reported, struct buf *report, const char *key,
                        const char *name)
{
    if (reported->count >= REPORTED_MAX || strs_has(reported, name))
        return;
    strs_add(reported, name);
    field_add(report, key, name);
}

static void probe_variable(const char *patterns, const char *assignment, struct strs *reported,
                           struct buf *report)
{
    size_t length = strcspn(assignment, "=");
    char *name = str_ndup(assignment, length < 200 ? length : 200);
    if (!env_guard_check(patterns, (char *[]){name, NULL}, ERR_IGNORED))
        report_once(reported, report, "refused_variable", name);
    for (size_t i = 0; i < COUNT(forwarding_variables); i++)
        if (str_eq(name, forwarding_variables[i]) && assignment[length] && assignment[length + 1])
            report_once(reported, report, "forwarded", name);
    free(name);
}

/* Adds a field for each way in that an editor or a `docker exec` has opened. Called both as root
 * and as the user, since each may read only its own processes. */
static void probe_processes(const char *refuse_patterns, struct buf *report)
{
    OWNED_FD int proc = dir_open("/proc", ERR_IGNORED);
    OWNED_STRS struct strs names = {0};
    OWNED_STRS struct strs reported = {0};
    if (proc < 0 || !dir_list(proc, &names, ERR_IGNORED))
        return;
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *path = str_fmt("/proc/%s/environ", names.items[i]);
        OWNED_BUF struct buf env = BUF_CAPPED(ENVIRON_MAX);
        if (!isdigit((unsigned char)*names.items[i]) || !file_read(path, &env, ERR_IGNORED))
            continue;
        for (size_t at = 0; at < env.len; at += strlen(env.data + at) + 1)
            probe_variable(refuse_patterns, env.data + at, &reported, report);
    }
}

static bool is_socket(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISSOCK(info.st_mode);
}

/* A listener outside the container has no process id in here. Nothing is sent to it. */
static bool leads_outside(const char *path)
{
    OWNED_FD int handle = open(path, O_PATH | O_CLOEXEC);
    OWNED_FD int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct ucred peer;
    socklen_t size = sizeof peer;
    (void)snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", handle);
    return connect(connection, (struct sockaddr *)&address, sizeof address) == 0 &&
           getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.pid == 0;
}

struct search {
    struct strs *reported;
    struct buf *report;
    int64_t deadline;
};

static bool search_folder(struct search *search, const char *path, int depth_left)
{
    DIR *folder = depth_left ? opendir(path) : NULL;
    bool in_time = clock_left_ms(search->deadline) != 0;
    for (const struct dirent *entry; folder && in_time && (entry = readdir(folder));) {
        const char *name = entry->d_name;
        /* git's own file system monitor listens in .git. */
        if (entry->d_type == DT_REG || entry->d_type == DT_LNK || str_eq(name, ".") ||
            str_eq(name, "..") || str_eq(name, ".git") || str_eq(name, "node_modules"))
            continue;
        OWNED char *inner = path_join(path, name);
        if (entry->d_type == DT_DIR || !is_socket(inner))
            in_time = search_folder(search, inner, depth_left - 1);
        else if (str_ends(name, "docker.sock") || leads_outside(inner))
            report_once(search->reported, search->report, "socket", inner);
    }
    if (folder)
        closedir(folder);
    return in_time;
}

static void search_mounts(struct search *search, const struct frame *request, const char *key,
                          int depth)
{
    OWNED_STRS struct strs targets = {0};
    field_all(request, key, &targets);
    for (size_t i = 0; i < targets.count; i++)
        if (!search_folder(search, targets.items[i], depth))
            field_add(search->report, "sockets_cut", targets.items[i]);
}

static void probe_sockets(const struct frame *request, struct buf *report)
{
    OWNED_STRS struct strs reported = {0};
    struct search search = {&reported, report, clock_ms() + SEARCH_TIMEOUT_MS};
    search_mounts(&search, request, "sockets_near", NEAR_DEPTH);
    search_mounts(&search, request, "sockets_in", DEPTH_MAX);
    for (size_t i = 0; i < COUNT(socket_globs); i++) {
        glob_t found = {0};
        glob(socket_globs[i], 0, NULL, &found);
        for (size_t k = 0; k < found.gl_pathc; k++)
            if (is_socket(found.gl_pathv[k]))
                report_once(&reported, report, "socket", found.gl_pathv[k]);
        globfree(&found);
    }
    FILE *table = setmntent("/proc/self/mounts", "re");
    for (const struct mntent *mount; table && (mount = getmntent(table));)
        if (is_socket(mount->mnt_dir))
            report_once(&reported, report, "socket", mount->mnt_dir);
    if (table)
        endmntent(table);
}

/* The network. */

static void probe_interfaces(struct buf *report)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) < 0) {
        field_add(report, "interface", "one that cannot be listed");
        return;
    }
    for (const struct ifaddrs *one = all; one; one = one->ifa_next)
        if (one->ifa_flags & IFF_UP && !(one->ifa_flags & IFF_LOOPBACK))
            field_add(report, "interface", one->ifa_name);
    freeifaddrs(all);
}

/* The gate must refuse it before it looks the host up. */
static void try_url(const char *key, const char *url, const char *header, struct buf *report)
{
    probe_program(report, key,
                  WORDS("/usr/bin/curl", "--disable", "--silent", "--max-time", "4", "--proxy",
                        GATE_PROXY, "--noproxy", "", "--dump-header", "-", "--output", "/dev/null",
                        "--header", header, "--url", url));
}

/* Each trial is "URL PLACEHOLDER". */
static void try_logins(const struct frame *request, struct buf *report)
{
    OWNED_STRS struct strs trials = {0};
    field_all(request, "stray_login", &trials);
    for (size_t i = 0; i < trials.count; i++) {
        size_t length = strcspn(trials.items[i], " ");
        OWNED char *url = str_ndup(trials.items[i], length);
        OWNED char *header = str_fmt("Authorization: Bearer%s", trials.items[i] + length);
        try_url("stray_login", url, header, report);
    }
}

static void probe_masked_variables(const struct frame *request, struct buf *report)
{
    OWNED_STRS struct strs names = {0};
    OWNED_STRS struct strs env = {0};
    field_all(request, "masked", &names);
    state_base_env(&env);
    for (size_t i = 0; i < names.count; i++)
        if (strs_value(&env, names.items[i]))
            field_add(report, "masked", strs_value(&env, names.items[i]));
}

static void probe_network(const struct frame *request, struct buf *report)
{
    const char *leak = pod_is_ours() ? socket_filter_probe() : NULL;
    if (leak)
        field_add(report, "interface", leak);
    if (!pod_is_ours())
        probe_interfaces(report);
    if (!handoff_is_expected())
        return;
    try_url("stray_request", field_text(request, "stray_request"), "Authorization:", report);
    try_url("stray_push", field_text(request, "stray_push"), "Authorization:", report);
    try_logins(request, report);
    probe_masked_variables(request, report);
}

/* Credentials, git's identity and privileges. */

static void probe_secrets(struct buf *report)
{
    OWNED_FD int folder = dir_open(PATH_SECRETS, ERR_IGNORED);
    field_add_count(report, "secrets_in_memory", folder >= 0 && mounts_is_tmpfs(folder));
    field_add_count(report, "secrets_empty", mounts_is_empty(PATH_SECRETS));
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

/* Privileges change at an exec, so they are read from a program that was just started. */
static void probe_confinement(struct buf *report)
{
    if (!getenv(VAR_STRICT) && !pod_is_ours())
        return;
    probe_program(report, "status", WORDS("/bin/cat", "/proc/self/status"));
    probe_program(report, "sudo", WORDS("/usr/bin/sudo", "-n", "/bin/echo", "root"));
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

/* In a repository whose own configuration names somebody else. git goes by the path as it is given,
 * so this one counts as in the mounted trees, and leaves no trace on the host. */
static void probe_forced_identity(struct buf *report)
{
    OWNED char *name = str_fmt(".sandbox-probe-%d", (int)getpid());
    OWNED char *option = str_fmt("--git-dir=/workspace/../tmp/%s", name);
    OWNED_FD int tmp = dir_open("/tmp", ERR_IGNORED);
    OWNED_FD int folder = dir_make_beneath(tmp, name, 0700, ERR_IGNORED);
    OWNED_BUF struct buf head = {0};
    OWNED_BUF struct buf config = {0};
    buf_add(&head, "ref: refs/heads/main\n");
    buf_add(&config,
            "[author]\nemail = other@probe.invalid\n[committer]\nemail = other@probe.invalid\n");
    if (mkdirat(folder, "objects", 0700) == 0 && mkdirat(folder, "refs", 0700) == 0 &&
        file_publish(folder, "HEAD", &head, 0600, ERR_IGNORED) &&
        file_publish(folder, "config", &config, 0600, ERR_IGNORED)) {
        probe_program(report, "author", WORDS("/usr/bin/git", option, "var", "GIT_AUTHOR_IDENT"));
        probe_program(report, "committer",
                      WORDS("/usr/bin/git", option, "var", "GIT_COMMITTER_IDENT"));
    }
    (void)dir_remove_tree(tmp, name, ERR_IGNORED);
}

static bool probe_as_user(void *context, struct buf *report, struct err *err)
{
    const struct frame *request = context;
    if (chdir("/") < 0)
        return err_sys(err, "cannot enter /");
    probe_gh_logins(report);
    field_add_count(report, "lacks_git", access(PATH_DIVERTED "/git", X_OK) < 0);
    probe_forced_identity(report);
    probe_program(report, "default_author", WORDS("/usr/bin/git", "var", "GIT_AUTHOR_IDENT"));
    probe_program(report, "helpers",
                  WORDS("/usr/bin/git", "config", "--get-regexp", "^credential.*helper$"));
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
