#include "entrypoint/run/output_filters.h"

#include "base/fd.h"
#include "base/strs.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    STARTING_TICKS = 5 /* of CPU time, in 1/100 s */
};

/* Without CAP_SYS_PTRACE, only a process's own user may look at its descriptors. */
static int open_stdin_if_pipe(pid_t pid, struct stat *info)
{
    OWNED char *folder = str_fmt("/proc/%d", (int)pid);
    OWNED char *path = str_fmt("%s/fd/0", folder);
    if (stat(folder, info) < 0)
        return -1;
    gid_t gid = (gid_t)setfsgid(info->st_gid);
    uid_t uid = (uid_t)setfsuid(info->st_uid);
    OWNED_FD int handle = open(path, O_PATH | O_CLOEXEC);
    setfsuid(uid);
    setfsgid(gid);
    if (handle < 0 || fstat(handle, info) < 0)
        return -1;
    OWNED char *own = str_fmt("/proc/self/fd/%d", handle);
    errno = 0;
    return S_ISFIFO(info->st_mode) ? open(own, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
}

/* -1 unless the branch is a filter. sudo's own descriptors are hidden, and so are its child's
 * until that has started the program. */
static int open_input(const struct branch *branch, ino_t own_stdin, bool *is_hidden)
{
    struct stat info;
    OWNED_FD int input = open_stdin_if_pipe(branch->pid, &info);
    if (input < 0 && errno == EACCES && branch->child)
        input = open_stdin_if_pipe(branch->child, &info);
    *is_hidden = input < 0 && errno == EACCES;
    return input >= 0 && info.st_ino != own_stdin ? fd_move(&input) : -1;
}

/* A named pipe shows no hang-up to a reader that came after its last writer. tee(2) tells, once the
 * pipe is empty, and takes nothing out of it. */
static bool has_no_writer(int input)
{
    struct pollfd state = {.fd = input};
    int ends[2];
    if (poll(&state, 1, 0) > 0)
        return true;
    if (!fd_pipe(ends))
        return false;
    bool is_at_end = tee(input, ends[1], 1, SPLICE_F_NONBLOCK) == 0;
    close(ends[0]);
    close(ends[1]);
    return is_at_end;
}

static void add_filter(struct filters *filters, const struct branch *branch, int input)
{
    int unread = 0;
    ioctl(input, FIONREAD, &unread);
    filters->count += branch->size;
    filters->has_finishing |= has_no_writer(input);
    filters->has_busy |= branch->is_running || unread > 0;
    filters->progress += branch->cpu_ticks + branch->pid - unread;
    memcpy(filters->name, branch->name, sizeof filters->name);
}

static bool is_starting(const struct branch *branch, bool is_hidden)
{
    return (is_hidden && str_eq(branch->name, "sudo")) ||
           (branch->is_running && branch->cpu_ticks < STARTING_TICKS);
}

void filters_find(ino_t own_stdin, struct filters *filters)
{
    size_t count;
    OWNED struct branch *branches = tree_branches(getpid(), &count);
    filters_free(filters);
    filters->others = mem_resize(NULL, count + 1, sizeof *filters->others);
    for (const struct branch *branch = branches; branch < branches + count; branch++) {
        bool is_hidden;
        OWNED_FD int input = open_input(branch, own_stdin, &is_hidden);
        if (input >= 0) {
            add_filter(filters, branch, input);
            continue;
        }
        filters->others[filters->other_count++] = branch->pid;
        filters->is_unsettled |= is_starting(branch, is_hidden);
    }
}

void filters_free(struct filters *filters)
{
    free(filters->others);
    *filters = (struct filters){0};
}

size_t filters_signal_others(const struct filters *filters, int signal_number)
{
    size_t signalled = filters->other_count;
    for (size_t i = 0; i < filters->other_count; i++) {
        signalled += tree_signal(filters->others[i], signal_number);
        kill(filters->others[i], signal_number);
        kill(filters->others[i], SIGCONT);
    }
    return signalled;
}
