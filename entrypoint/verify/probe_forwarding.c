#include "entrypoint/verify/probe.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/path.h"
#include "policy/env_guard.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

enum {
    ENVIRON_MAX = 4 << 20,
    REPORTED_MAX = 20,
    NEAR_DEPTH = 3,
    DEPTH_MAX = 64,
    SEARCH_TIMEOUT_MS = 15000
};

/* How editors and `docker exec -e` hand the host's credentials in. */
static const char *const forwarding_variables[] = {
    "SSH_AUTH_SOCK", "REMOTE_CONTAINERS_IPC", "VSCODE_GIT_ASKPASS_MAIN", "VSCODE_GIT_IPC_HANDLE",
    "GH_TOKEN",
};

static const char *const socket_folders[] = {
    "/run/docker.sock",       "/run/docker-host.sock",  "/run/podman/podman.sock",
    "/run/containerd/*.sock", "/run/host-services/*",   "/run/user/*/keyring/ssh",
    "/tmp/ssh-*/agent.*",     "/tmp/vscode-ssh-auth-*", "/tmp/vscode-remote-containers-ipc-*",
    "/tmp/vscode-git-*",
};

static void note_once(struct strs *noted, struct buf *report, const char *key, const char *name)
{
    if (noted->count >= REPORTED_MAX || strs_has(noted, name))
        return;
    strs_add(noted, name);
    field_add(report, key, name);
}

static void probe_variable(const char *patterns, const char *assignment, struct strs *noted,
                           struct buf *report)
{
    struct err ignored;
    size_t length = strcspn(assignment, "=");
    char *name = str_ndup(assignment, length < 200 ? length : 200);
    if (!env_guard_check(patterns, (char *[]){name, NULL}, &ignored))
        note_once(noted, report, "refused_variable", name);
    for (size_t i = 0; i < COUNT(forwarding_variables); i++)
        if (str_eq(name, forwarding_variables[i]) && assignment[length] && assignment[length + 1])
            note_once(noted, report, "forwarded", name);
    free(name);
}

void probe_processes(const char *refuse_patterns, struct buf *report)
{
    struct err ignored;
    OWNED_FD int proc = dir_open("/proc", &ignored);
    OWNED_STRS struct strs names = {0};
    OWNED_STRS struct strs noted = {0};
    if (proc < 0 || !dir_list(proc, &names, &ignored))
        return;
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *path = str_fmt("/proc/%s/environ", names.items[i]);
        OWNED_BUF struct buf env = BUF_CAPPED(ENVIRON_MAX);
        if (!isdigit((unsigned char)*names.items[i]) || !file_read(path, &env, &ignored))
            continue;
        for (size_t at = 0; at < env.len; at += strlen(env.data + at) + 1)
            probe_variable(refuse_patterns, env.data + at, &noted, report);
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
    OWNED_FD int place = open(path, O_PATH | O_CLOEXEC);
    OWNED_FD int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct ucred peer;
    socklen_t size = sizeof peer;
    (void)snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", place);
    return connect(connection, (struct sockaddr *)&address, sizeof address) == 0 &&
           getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.pid == 0;
}

struct search {
    struct strs *noted;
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
            note_once(search->noted, search->report, "socket", inner);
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

void probe_sockets(const struct frame *request, struct buf *report)
{
    OWNED_STRS struct strs noted = {0};
    struct search search = {&noted, report, clock_ms() + SEARCH_TIMEOUT_MS};
    search_mounts(&search, request, "sockets_near", NEAR_DEPTH);
    search_mounts(&search, request, "sockets_in", DEPTH_MAX);
    for (size_t i = 0; i < COUNT(socket_folders); i++) {
        glob_t found = {0};
        glob(socket_folders[i], 0, NULL, &found);
        for (size_t k = 0; k < found.gl_pathc; k++)
            if (is_socket(found.gl_pathv[k]))
                note_once(&noted, report, "socket", found.gl_pathv[k]);
        globfree(&found);
    }
    FILE *table = setmntent("/proc/self/mounts", "re");
    for (const struct mntent *mount; table && (mount = getmntent(table));)
        if (is_socket(mount->mnt_dir))
            note_once(&noted, report, "socket", mount->mnt_dir);
    if (table)
        endmntent(table);
}
