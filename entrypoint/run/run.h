/* Running a command for the host. */
#pragma once

#include "entrypoint/process/process.h"

#include <stdint.h>

/* Answers RUN, from the guard to the EXIT frame. signals is a signalfd that has SIGCHLD. */
bool run_serve(struct conn *conn, const struct frame *frame, struct user user, int signals,
               struct err *err);

/* Makes the request one for `sshd -i`, whose sessions get env. env becomes sshd's own. */
bool sshd_prepare(struct run_request *request, struct strs *env, struct user user, struct err *err);
void sshd_clean_up(const struct run_request *request); /* nothing unless it was such a request */

/* The working folder from before the command, which could put a link in its place. */
struct workdir {
    int fd;
    char *real_path;
};
#define OWNED_WORKDIR CLEANUP(workdir_close)

struct workdir workdir_open(const struct run_request *request);
void workdir_close(struct workdir *workdir);

/* Sends the regular files below the working folder that match the request's globs, and counts in
 * result those that it leaves out. No link is followed. Returns false if the host is gone. */
bool artifacts_send(struct conn *conn, const struct run_request *request,
                    const struct workdir *workdir, struct run_result *result);

/* Processes that the kernel killed for lack of memory, on either version of cgroups. */

#define PATH_CGROUP "/sys/fs/cgroup"

struct oom_events {
    int64_t kills;      /* for any lack of memory, the machine's too */
    int64_t limit_hits; /* cgroup v2: how often the container's own limit was the cause */
};

struct oom_events oom_events_read(const char *cgroup);

/* Why a process has been killed since then, as a sentence; NULL if none has. */
const char *oom_kill_reason(const char *cgroup, struct oom_events before);
