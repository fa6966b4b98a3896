/* A library for git, rm and mv alone. A private hooks folder is a mount point, which only the host
 * can remove, so `rm -rf REPOSITORY`, `git worktree remove` and `git clean -x` would stop at it.
 * Here, emptying it counts as removing it. A repository or git folder that then holds nothing else
 * is moved to where the host removes it.
 *
 * It calls only what both musl and older glibc export, which excludes stat and makedev. */
#include "protocol/paths.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#pragma weak dlsym /* before glibc 2.34, only in programs that link libdl */

/* So that hooks, editors and pagers do not get it. */
__attribute__((constructor)) static void leave_environment(void)
{
    static const char ours[] = PATH_RMDIR_LIBRARY ":";
    const char *all = getenv("LD_PRELOAD");
    if (!all || strncmp(all, ours, strlen(ours)) != 0)
        return;
    if (all[strlen(ours)])
        setenv("LD_PRELOAD", all + strlen(ours), 1);
    else
        unsetenv("LD_PRELOAD");
}

/* Reads the link that PID 1 named after this folder, if there is one. It leads to the folder's
 * bind. */
static bool read_bind_link(int dir, const char *path, const char *kind, char bind[PATH_MAX])
{
    struct statx info;
    char note[sizeof PATH_HOOKS_MOUNTS + 64];
    if (syscall(SYS_statx, dir, path, AT_SYMLINK_NOFOLLOW, STATX_INO, &info) < 0)
        return false;
    unsigned long long major = info.stx_dev_major, minor = info.stx_dev_minor;
    unsigned long long st_dev = (minor & 0xff) | major << 8 | (minor >> 8) << 20;
    (void)snprintf(note, sizeof note, PATH_HOOKS_MOUNTS "/%s%llu:%llu", kind, st_dev,
                   (unsigned long long)info.stx_ino);
    memset(bind, 0, PATH_MAX);
    return readlink(note, bind, PATH_MAX - 1) > 0;
}

/* Whether it is an empty private hooks folder, or holds nothing but the way to some. */
static bool is_emptied(int dir, const char *path)
{
    char bind[PATH_MAX];
    bool is_hooks = read_bind_link(dir, path, "", bind);
    int folder = openat(dir, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *stream = folder < 0 ? NULL : fdopendir(folder);
    if (!stream) {
        if (folder >= 0)
            close(folder);
        return false;
    }
    bool has_entries = false, has_others = false;
    for (const struct dirent *entry; !has_others && (entry = readdir(stream));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        has_entries = true;
        has_others = is_hooks || !is_emptied(folder, entry->d_name);
    }
    closedir(stream);
    return !has_others && (is_hooks || has_entries);
}

static bool move_away(const char *bind, int dir, const char *path)
{
    char place[PATH_MAX + 64];
    (void)snprintf(place, sizeof place, "%s/" REMOVED_FOLDER_NAME, bind);
    (void)mkdir(place, 0777);
    (void)snprintf(place, sizeof place, "%s/" REMOVED_FOLDER_NAME "/.gitignore", bind);
    FILE *ignore = fopen(place, "wxe");
    if (ignore) {
        (void)fputs("*\n", ignore);
        (void)fclose(ignore);
    }
    (void)snprintf(place, sizeof place, "%s/" REMOVED_FOLDER_NAME "/XXXXXX", bind);
    return mkdtemp(place) && renameat(dir, path, AT_FDCWD, place) == 0;
}

/* is_operand: the user named this very folder, and so has to hear that it stays. */
static int remove_entry(int dir, const char *path, int flags, bool is_operand)
{
    static int (*next)(int, const char *, int);
    void *found = next || !dlsym ? NULL : dlsym(RTLD_NEXT, "unlinkat");
    if (found)
        memcpy(&next, &found, sizeof next);
    int result = next ? next(dir, path, flags) : (int)syscall(SYS_unlinkat, dir, path, flags);
    int cause = errno;
    if (result == 0 || !(flags & AT_REMOVEDIR) || (cause != EBUSY && cause != ENOTEMPTY))
        return result;
    char bind[PATH_MAX];
    bool must_go = cause == ENOTEMPTY && read_bind_link(dir, path, PATH_REPOSITORY_NOTE, bind);
    if (!is_emptied(dir, path) || (must_go && !move_away(bind, dir, path))) {
        errno = cause;
        return -1;
    }
    if (is_operand && !must_go)
        (void)fputs("sandbox: the hooks folder was emptied, and stays, since it is a mount point; "
                    "core.hooksPath can name another\n",
                    stderr);
    return 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's */
int unlinkat(int dir, const char *path, int flags)
{
    return remove_entry(dir, path, flags, dir == AT_FDCWD);
}

int rmdir(const char *path)
{
    return remove_entry(AT_FDCWD, path, AT_REMOVEDIR, false);
}
