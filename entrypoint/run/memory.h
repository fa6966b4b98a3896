/* Processes that the kernel killed for lack of memory, on either version of cgroups. */
#pragma once

#include <stdint.h>

#define PLACE_CGROUP "/sys/fs/cgroup"

struct memory_events {
    int64_t kills;      /* for any lack of memory, the machine's too */
    int64_t limit_hits; /* cgroup v2: how often the container's own limit was the cause */
};

struct memory_events memory_events_read(const char *cgroup);

/* Why a process has been killed since then, as a sentence; NULL if none has. */
const char *memory_kill_reason(const char *cgroup, struct memory_events before);
