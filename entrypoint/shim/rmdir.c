/* A library for git and rm alone. A private hooks folder is a mount point, which only the host can
 * remove, so `rm -rf REPOSITORY`, `git worktree remove` and `git clean -x` would stop at it. Here,
 * emptying it counts as removing it, and the folder that then holds nothing else is moved to where
 * the host removes it. */
#include "wire/places.h"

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
#include <unistd.h>

enum {
    EMPTIED_MAX = 16 /* a removal is done with a folder before it goes on to the next */
};

static struct emptied {
    dev_t parent_device;
    ino_t parent_inode;
    char bind[PATH_MAX];
} emptied[EMPTIED_MAX];
static size_t emptied_count;

/* So that hooks, editors and pagers do not get it. */
__attribute__((constructor)) static void leave_environment(void)
{
    static const char ours[] = PLACE_RMDIR_LIBRARY ":";
    const char *all = getenv("LD_PRELOAD");
    if (!all || strncmp(all, ours, strlen(ours)) != 0)
        return;
    if (all[strlen(ours)])
        setenv("LD_PRELOAD", all + strlen(ours), 1);
    else
        unsetenv("LD_PRELOAD");
}

/* Closes the descriptor. -1 if the folder cannot be listed. */
static int count_entries(int folder)
{
    DIR *stream = fdopendir(folder);
    int count = -2;
    if (!stream) {
        close(folder);
        return -1;
    }
    while (readdir(stream))
        count++;
    closedir(stream);
    return count;
}

static bool accept_emptied_hooks(int folder)
{
    struct emptied *slot = &emptied[emptied_count % EMPTIED_MAX];
    struct stat own = {0}, parent = {0};
    char note[sizeof PLACE_HOOKS_MOUNTS + 48];
    bool is_known = fstat(folder, &own) == 0 && fstatat(folder, "..", &parent, 0) == 0;
    (void)snprintf(note, sizeof note, PLACE_HOOKS_MOUNTS "/%llu:%llu",
                   (unsigned long long)own.st_dev, (unsigned long long)own.st_ino);
    *slot = (struct emptied){parent.st_dev, parent.st_ino, ""};
    if (count_entries(folder) != 0 || !is_known ||
        readlink(note, slot->bind, sizeof slot->bind - 1) <= 0)
        return false;
    emptied_count++;
    return true;
}

static bool move_away(const char *bind, int dir, const char *path)
{
    char place[PATH_MAX + 64];
    (void)snprintf(place, sizeof place, "%s/" PLACE_REMOVED_NAME, bind);
    (void)mkdir(place, 0777);
    (void)snprintf(place, sizeof place, "%s/" PLACE_REMOVED_NAME "/.gitignore", bind);
    FILE *ignore = fopen(place, "wxe");
    if (ignore) {
        (void)fputs("*\n", ignore);
        (void)fclose(ignore);
    }
    (void)snprintf(place, sizeof place, "%s/" PLACE_REMOVED_NAME "/XXXXXX", bind);
    return mkdtemp(place) && renameat(dir, path, AT_FDCWD, place) == 0;
}

static bool move_parent_of_hooks(int folder, int dir, const char *path)
{
    struct stat info;
    const char *bind = NULL;
    int hooks = 0;
    bool is_known = fstat(folder, &info) == 0;
    for (size_t i = 0; is_known && i < EMPTIED_MAX; i++) {
        if (*emptied[i].bind && emptied[i].parent_device == info.st_dev &&
            emptied[i].parent_inode == info.st_ino) {
            bind = emptied[i].bind;
            hooks++;
        }
    }
    return count_entries(folder) == hooks && bind && move_away(bind, dir, path);
}

int unlinkat(int dir, const char *path, int flags)
{
    static int (*next)(int, const char *, int);
    void *found = next ? NULL : dlsym(RTLD_NEXT, "unlinkat");
    if (found)
        memcpy(&next, &found, sizeof next);
    int result = next ? next(dir, path, flags) : -1, cause = errno;
    if (result == 0 || !(flags & AT_REMOVEDIR) ||
        (cause != EBUSY && (cause != ENOTEMPTY || !emptied_count)))
        return result;
    int folder = openat(dir, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder >= 0 &&
        (cause == EBUSY ? accept_emptied_hooks(folder) : move_parent_of_hooks(folder, dir, path)))
        return 0;
    errno = cause;
    return -1;
}

int rmdir(const char *path)
{
    return unlinkat(AT_FDCWD, path, AT_REMOVEDIR);
}
