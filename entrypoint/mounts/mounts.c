#include "entrypoint/mounts/mounts.h"

#include "base/fs.h"
#include "base/path.h"
#include "entrypoint/process/shared_state.h"
#include "entrypoint/process/tree.h"
#include "protocol/paths.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    LISTED_BYTES_MAX = FRAME_DATA_MAX / 2
};

/* Device numbers cannot tell a bind from what is around it, and statx is too new. */
static long mount_id(const char *path)
{
    struct err ignored;
    OWNED_FD int place = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    OWNED char *about = str_fmt("/proc/self/fdinfo/%d", place);
    OWNED_BUF struct buf text = BUF_CAPPED(4096);
    const char *line =
        place >= 0 && file_read(about, &text, &ignored) ? strstr(buf_str(&text), "mnt_id:") : NULL;
    return line ? strtol(line + strlen("mnt_id:"), NULL, 10) : -1;
}

bool mounts_is_mount_point(const char *path)
{
    OWNED char *parent = path_parent(path);
    long id = mount_id(path);
    return id >= 0 && id != mount_id(parent);
}

bool mounts_is_tmpfs(int fd)
{
    struct statfs info;
    return fstatfs(fd, &info) == 0 && info.f_type == TMPFS_MAGIC;
}

bool is_empty(const char *path)
{
    struct err ignored;
    struct stat info;
    OWNED_FD int folder = dir_open(path, &ignored);
    OWNED_STRS struct strs names = {0};
    if (folder >= 0)
        return dir_list(folder, &names, &ignored) && !names.count;
    return stat(path, &info) == 0 && info.st_size == 0;
}

/* For a protected path that is missing: whether its folder is mounted here at all. */
static bool could_be_made(const char *path)
{
    OWNED char *parent = path_parent(path);
    return path_is_dir(parent) && !str_eq(parent, "/") && !str_eq(parent, "/workspace");
}

/* expectation is "ro|rw DEVICE:INODE ...", with "-" for a file that the host cannot identify. */
static bool is_as_expected(const char *expectation, const char *path)
{
    struct stat file;
    struct statvfs system;
    if (stat(path, &file) < 0 || statvfs(path, &system) < 0)
        return !could_be_made(path);
    if (str_starts(expectation, "ro ") && !(system.f_flag & ST_RDONLY))
        return false;
    OWNED char *identity =
        str_fmt(" %llu:%llu ", (unsigned long long)file.st_dev, (unsigned long long)file.st_ino);
    if (str_starts(expectation + 2, " - "))
        return mounts_is_mount_point(path) || !could_be_made(path);
    return str_starts(expectation + 2, identity);
}

/* A mount lies on one spelling of a name, and a disk that ignores case has others. */
static bool holds_in_other_case(const char *expectation, const char *target, bool is_hidden)
{
    for (size_t length = 1; target[length - 1]; length++) {
        OWNED char *part =
            target[length] == '/' || !target[length] ? str_ndup(target, length) : NULL;
        OWNED char *other = part ? path_other_case(part) : NULL;
        OWNED char *path = other ? str_fmt("%s%s", other, target + length) : NULL;
        if (path && file_exists(AT_FDCWD, path) && !is_as_expected(expectation, path) &&
            !(is_hidden && is_empty(path)))
            return false;
        if (!target[length])
            break;
    }
    return true;
}

static void list(struct buf *report, const char *key, const char *target)
{
    if (report->len < LISTED_BYTES_MAX)
        field_add(report, key, target);
    else if (report->len < LISTED_BYTES_MAX + FRAME_DATA_MAX / 4)
        field_add_count(report, "cut", 1);
}

static void check_each(const struct frame *request, const char *key, struct buf *report)
{
    OWNED_STRS struct strs lines = {0};
    field_all(request, key, &lines);
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i], *target = strchr(line, '/');
        if (!target)
            continue;
        if (str_starts(key, "respell")) {
            if (!holds_in_other_case(line, target, str_eq(key, "respell_hidden")))
                list(report, "respelled", target);
        } else if (str_eq(key, "empty") ? file_exists(AT_FDCWD, target) && !is_empty(target)
                                        : !is_as_expected(line, target)) {
            list(report, "broken", target);
        }
    }
}

void mounts_check(const struct frame *request, struct buf *report)
{
    static const char *const keys[] = {"mount", "empty", "respell_hidden", "respell"};
    field_add_count(report, "mounts_checked", 1);
    field_add_count(report, "processes", (int64_t)tree_count(TREE_EVERYONE));
    for (size_t i = 0; i < COUNT(keys); i++)
        check_each(request, keys[i], report);
}

/* Sessions share both with PID 1, so an event that one of them takes is gone for the others. */
static int mount_table = -1, repository_events = -1;

bool mounts_watch_begin(struct err *err)
{
    mount_table = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    /* Instances are scarce. Without one, the host removes what is left at `up` and `down`. */
    if (mounts_is_mount_point(PATH_WORKSPACE))
        repository_events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    return mount_table >= 0 || err_sys(err, "cannot watch the mounts");
}

void mounts_watch_repository(const char *path)
{
    OWNED char *dot_git = path_join(path, ".git");
    OWNED char *objects = path_join(dot_git, "objects");
    (void)inotify_add_watch(repository_events, path, IN_MOVE_SELF);
    if (inotify_add_watch(repository_events, objects, IN_DELETE_SELF) < 0)
        (void)inotify_add_watch(repository_events, dot_git, IN_DELETE_SELF);
}

static bool take_events(void)
{
    char events[4096];
    struct pollfd fds[] = {{.fd = mount_table, .events = POLLPRI},
                           {.fd = repository_events, .events = POLLIN}};
    bool any = poll(fds, COUNT(fds), 0) > 0;
    while (fds[1].revents && read(repository_events, events, sizeof events) > 0)
        continue;
    return any;
}

int64_t mounts_change_count(void)
{
    return state_count_changes(take_events);
}
