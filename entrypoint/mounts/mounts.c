/* Checks and watches the mounts, and tells the shims about them. */
#include "entrypoint/mounts/mounts.h"

#include "entrypoint/process/process.h"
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
    OWNED_FD int handle = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    OWNED char *about = str_fmt("/proc/self/fdinfo/%d", handle);
    OWNED_BUF struct buf text = BUF_CAPPED(4096);
    const char *line = handle >= 0 && file_read(about, &text, ERR_IGNORED)
                           ? strstr(buf_str(&text), "mnt_id:")
                           : NULL;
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

bool mounts_is_empty(const char *path)
{
    struct stat info;
    OWNED_FD int folder = dir_open(path, ERR_IGNORED);
    OWNED_STRS struct strs names = {0};
    if (folder >= 0)
        return dir_list(folder, &names, ERR_IGNORED) && !names.count;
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

/* A mount covers a name in one case only, and a disk that ignores case answers to the others. */
static bool holds_in_other_case(const char *expectation, const char *target, bool is_hidden)
{
    for (size_t length = 1; target[length - 1]; length++) {
        OWNED char *part =
            target[length] == '/' || !target[length] ? str_ndup(target, length) : NULL;
        OWNED char *other = part ? path_other_case(part) : NULL;
        OWNED char *path = other ? str_fmt("%s%s", other, target + length) : NULL;
        if (path && file_exists(AT_FDCWD, path) && !is_as_expected(expectation, path) &&
            !(is_hidden && mounts_is_empty(path)))
            return false;
        if (!target[length])
            break;
    }
    return true;
}

static void report_target(struct buf *report, const char *key, const char *target)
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
                report_target(report, "respelled", target);
        } else if (str_eq(key, "empty") ? file_exists(AT_FDCWD, target) && !mounts_is_empty(target)
                                        : !is_as_expected(line, target)) {
            report_target(report, "broken", target);
        }
    }
}

void mounts_check(const struct frame *request, struct buf *report)
{
    static const char *const keys[] = {"mount", "empty", "respell_hidden", "respell"};
    field_add_count(report, "mounts_checked", 1);
    field_add_count(report, "idle", tree_count_programs() == 0);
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

static void mounts_watch_repository(const char *path)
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

/* Worktrees and virtual environments hold absolute host paths; a link makes those work inside.
 * Where the image has something at that path, nothing is done. */
static bool link_host_path(const char *host_path, const char *target)
{
    if (host_path[0] != '/' || path_below("/workspace", host_path) || !path_is_dir(target) ||
        !mounts_is_mount_point(target))
        return false;
    OWNED char *parent = path_parent(host_path);
    OWNED_FD int folder = dir_make(parent, 0755, ERR_IGNORED);
    if (folder >= 0 && symlinkat(target, folder, path_name(host_path)) == 0)
        return true;
    OWNED char *real = realpath(host_path, NULL);
    return str_eq(real, target);
}

static bool link_host_paths(const struct frame *setup, int info_dir, struct err *err)
{
    OWNED_STRS struct strs sources = {0};
    OWNED_STRS struct strs targets = {0};
    OWNED_BUF struct buf linked = {0};
    field_all(setup, "bind_source", &sources);
    field_all(setup, "bind_target", &targets);
    (void)link_host_path(field_text(setup, "workspace"), PATH_WORKSPACE);
    (void)link_host_path(field_text(setup, "projects"), PATH_PROJECTS);
    for (size_t i = 0; i < sources.count && i < targets.count; i++) {
        if (!link_host_path(sources.items[i], targets.items[i]))
            continue;
        field_add(&linked, "source", sources.items[i]);
        field_add(&linked, "target", targets.items[i]);
    }
    return file_publish(info_dir, path_name(PATH_HOST_PATHS), &linked, 0644, err);
}

/* `git worktree prune` drops the record of a worktree whose .git it cannot see, so each of the
 * host's that is not mounted gets an empty one. A read-only record would make `git gc` fail. */
static void stand_in_for_worktrees(const struct frame *setup)
{
    OWNED_STRS struct strs worktrees = {0};
    OWNED_FD int root = dir_open("/", ERR_IGNORED);
    field_all(setup, "worktree", &worktrees);
    for (size_t i = 0; root >= 0 && i < worktrees.count; i++) {
        const char *path = worktrees.items[i];
        OWNED_FD int folder =
            path_below("/workspace", path) ? -1 : dir_make_beneath(root, path, 0755, ERR_IGNORED);
        if (folder >= 0)
            (void)file_write_new(folder, ".git", &(struct buf){0}, 0444, ERR_IGNORED);
    }
}

/* A link named for the folder's device and inode, to the top of the bind that it is in. */
static bool link_folder_id(int info_dir, const char *kind, const char *path, const char *bind)
{
    struct stat info;
    if (lstat(path, &info) < 0)
        return false;
    OWNED char *name = str_fmt("%s%llu:%llu", kind, (unsigned long long)info.st_dev,
                               (unsigned long long)info.st_ino);
    return symlinkat(bind, info_dir, name) == 0;
}

static bool record_hooks_mounts(const struct frame *setup, int info_dir, struct err *err)
{
    OWNED_STRS struct strs hooks = {0};
    OWNED_STRS struct strs binds = {0};
    OWNED_STRS struct strs repositories = {0};
    field_all(setup, "hooks", &hooks);
    field_all(setup, "hooks_bind", &binds);
    field_all(setup, "hooks_repository", &repositories);
    if (!hooks.count)
        return true;
    OWNED_FD int folder = dir_make_beneath(info_dir, path_name(PATH_HOOKS_MOUNTS), 0755, err);
    if (folder < 0)
        return false;
    for (size_t i = 0; i < hooks.count && i < binds.count && i < repositories.count; i++) {
        if (!link_folder_id(folder, "", hooks.items[i], binds.items[i]))
            continue;
        mounts_watch_repository(repositories.items[i]);
        (void)link_folder_id(folder, PATH_REPOSITORY_NOTE, repositories.items[i], binds.items[i]);
        OWNED char *parent = path_parent(hooks.items[i]);
        if (strstr(hooks.items[i], ".git/"))
            (void)link_folder_id(folder, PATH_REPOSITORY_NOTE, parent, binds.items[i]);
    }
    return true;
}

bool shim_info_write(const struct frame *setup, struct err *err)
{
    OWNED_FD int info_dir = dir_make(PATH_MOUNTS, 0755, err);
    if (info_dir < 0 || !link_host_paths(setup, info_dir, err) ||
        !record_hooks_mounts(setup, info_dir, err))
        return false;
    stand_in_for_worktrees(setup);
    return !field_count(setup, "hides_files") ||
           file_publish(info_dir, path_name(PATH_HIDES_FILES), &(struct buf){0}, 0644, err);
}
