#include "entrypoint/process/ancestry.h"

#include "base/fd.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define DETACHED "sandbox-own"

/* The fields of /proc/PID/stat that follow the state letter. */
enum {
    PARENT = 0,
    STARTED = 18,
    FIELDS
};
enum {
    DEPTH_MAX = 4096,
    ATTEMPTS = 5
};

struct ancestor {
    pid_t parent;
    long long started;
    bool is_detached;
};

static bool look_up(pid_t pid, struct ancestor *relative)
{
    OWNED char *path = str_fmt("/proc/%d/stat", pid);
    OWNED_FD int file = open(path, O_RDONLY | O_CLOEXEC);
    char line[1024] = "";
    char *at = file >= 0 && read(file, line, sizeof line - 1) > 0 ? strrchr(line, ')') : NULL;
    if (!at || strlen(at) < 4)
        return false;
    at += 3;
    long long fields[FIELDS];
    for (size_t i = 0; i < FIELDS; i++)
        fields[i] = strtoll(at, &at, 10);
    *relative = (struct ancestor){(pid_t)fields[PARENT], fields[STARTED],
                                  strstr(line, " (" DETACHED ") ") != NULL};
    return true;
}

static char *name_of(pid_t pid, const struct ancestor *relative)
{
    return str_fmt("%d-%lld", pid, relative->started);
}

char *ancestry_own_name(void)
{
    struct ancestor own;
    return look_up(getpid(), &own) ? name_of(getpid(), &own) : NULL;
}

/* False if an ancestor ended meanwhile, which has given its children another parent. */
static bool add_ancestors(struct strs *names)
{
    struct ancestor relative = {.parent = getppid()};
    while (relative.parent > 1 && names->count < DEPTH_MAX) {
        pid_t pid = relative.parent;
        if (!look_up(pid, &relative))
            return false;
        if (relative.is_detached)
            break;
        strs_keep(names, name_of(pid, &relative));
    }
    return true;
}

void ancestry_ancestors(struct strs *names)
{
    for (int attempt = 1; !add_ancestors(names) && attempt < ATTEMPTS; attempt++)
        strs_free(names);
}

void ancestry_detach(bool detached)
{
    static char usual[16];
    if (detached)
        prctl(PR_GET_NAME, usual);
    prctl(PR_SET_NAME, detached ? DETACHED : usual);
}
