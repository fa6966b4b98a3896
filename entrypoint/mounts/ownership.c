/* Hands the files that sudo made in the host's folders over to the user. */
#include "entrypoint/mounts/mounts.h"

#include "protocol/paths.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    DEPTH_MAX = 256
};

static struct timespec started;

void ownership_begin(void)
{
    clock_gettime(CLOCK_REALTIME_COARSE, &started); /* the clock of files' times */
    OWNED_FD int runtime = dir_open(PATH_RUNTIME, ERR_IGNORED);
    OWNED_FD int file = file_create(runtime, path_name(PATH_SUDO_USED), 0600, ERR_IGNORED);
    (void)futimens(file, (const struct timespec[]){{0, 0}, {0, 0}});
}

static bool has_changed(const struct stat *info)
{
    return info->st_ctim.tv_sec != started.tv_sec ? info->st_ctim.tv_sec > started.tv_sec
                                                  : info->st_ctim.tv_nsec >= started.tv_nsec;
}

/* A folder that has not changed has no new entry, so only its subfolders are looked at. */
static void restore_below(int parent, const char *name, dev_t device, struct user user, int depth)
{
    OWNED_DIR_ITER struct dir_iter iter = {0};
    struct stat info;
    if (depth > DEPTH_MAX || !dir_iter_open(&iter, parent, name) || fstat(iter.fd, &info) < 0 ||
        (depth && info.st_dev != device))
        return;
    bool may_have_new = has_changed(&info);
    for (const struct dirent *entry; (entry = dir_iter_next(&iter));) {
        struct stat inner;
        if (may_have_new && fstatat(iter.fd, entry->d_name, &inner, AT_SYMLINK_NOFOLLOW) == 0 &&
            inner.st_uid == 0 && has_changed(&inner) &&
            fchownat(iter.fd, entry->d_name, user.uid, user.gid, AT_SYMLINK_NOFOLLOW) < 0)
            continue; /* it is read-only here, so sudo did not make it */
        if (entry->d_type == DT_DIR)
            restore_below(iter.fd, entry->d_name, info.st_dev, user, depth + 1);
    }
}

void ownership_restore_own(struct user user)
{
    OWNED_STRS struct strs folders = {0};
    if (user.uid == 0 || !user_account()->is_root)
        return;
    state_get(STATE_VOLUMES, &folders);
    for (size_t i = folders.count; i--;)
        if (!path_below(PATH_HOME, folders.items[i]) || str_eq(folders.items[i], PATH_TOOLCHAINS))
            strs_remove(&folders, folders.items[i]);
    state_get(STATE_REPOSITORY, &folders);
    strs_add(&folders, PATH_HOME);
    strs_add(&folders, PATH_AUTOSAVE);
    for (size_t i = 0; i < folders.count; i++)
        restore_below(AT_FDCWD, folders.items[i], 0, user, 0);
}

void ownership_restore(struct user user)
{
    struct stat used;
    OWNED_STRS struct strs binds = {0};
    ownership_restore_own(user);
    if (user.uid == 0 ||
        (!user_account()->is_of_image && (stat(PATH_SUDO_USED, &used) < 0 || !used.st_atim.tv_sec)))
        return;
    state_get(STATE_BINDS, &binds);
    for (size_t i = 0; i < binds.count; i++)
        restore_below(AT_FDCWD, binds.items[i], 0, user, 0);
}
