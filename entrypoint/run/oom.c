#include "entrypoint/run/oom.h"

#include "base/fs.h"
#include "base/path.h"

#include <stdlib.h>
#include <string.h>

/* The number after label, which starts a line; 0 if there is none. */
static int64_t read_number(const char *cgroup, const char *file, const char *label)
{
    struct err missing;
    OWNED char *path = path_join(cgroup, file);
    OWNED char *wanted = str_fmt("\n%s", label);
    OWNED_BUF struct buf text = BUF_CAPPED(4096);
    buf_add_char(&text, '\n');
    const char *line = file_read(path, &text, &missing) ? strstr(text.data, wanted) : NULL;
    return line ? strtoll(line + strlen(wanted), NULL, 10) : 0;
}

struct oom_events oom_events_read(const char *cgroup)
{
    return (struct oom_events){
        .kills = read_number(cgroup, "memory.events", "oom_kill ") +
                 read_number(cgroup, "memory/memory.oom_control", "oom_kill "),
        .limit_hits = read_number(cgroup, "memory.events", "oom "),
    };
}

/* Version 1 does not count that, but knows the most that was ever in use. */
static bool reached_v1_limit(const char *cgroup)
{
    int64_t limit = read_number(cgroup, "memory/memory.limit_in_bytes", "");
    return limit && read_number(cgroup, "memory/memory.max_usage_in_bytes", "") >= limit / 10 * 9;
}

const char *oom_kill_reason(const char *cgroup, struct oom_events before)
{
    struct oom_events now = oom_events_read(cgroup);
    if (now.kills <= before.kills)
        return NULL;
    if (now.limit_hits > before.limit_hits || reached_v1_limit(cgroup))
        return "the memory limit killed a process; SANDBOX_MEMORY sets it";
    return "the engine's machine ran out of memory, and its kernel killed a process; give it "
           "more, or run less at once";
}
