/* Processes that the kernel killed for lack of memory, on either version of cgroups. */
#pragma once

#include <stdint.h>

#define PATH_CGROUP "/sys/fs/cgroup"

struct oom_events {
    int64_t kills;      /* for any lack of memory, the machine's too */
    int64_t limit_hits; /* cgroup v2: how often the container's own limit was the cause */
};

struct oom_events oom_events_read(const char *cgroup);

/* Why a process has been killed since then, as a sentence; NULL if none has. */
const char *oom_kill_reason(const char *cgroup, struct oom_events before);
