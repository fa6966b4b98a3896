#include "entrypoint/scratch/clone.h"

#include "base/fd.h"
#include "protocol/scratch.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    WORKERS = 8,
    DEPTH_MAX = 64
};

/* Each worker walks all folders, and unlinks the files whose inode is its share. */
static void clear_folder(int parent, const char *name, unsigned worker, int depth)
{
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *stream = folder >= 0 ? fdopendir(folder) : NULL;
    if (!stream) {
        fd_close(&folder);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(stream));) {
        if (entry->d_type != DT_DIR) {
            if (entry->d_ino / 64 % WORKERS == worker)
                unlinkat(folder, entry->d_name, 0);
        } else if (depth < DEPTH_MAX && !str_eq(entry->d_name, ".") &&
                   !str_eq(entry->d_name, "..")) {
            clear_folder(folder, entry->d_name, worker, depth + 1);
        }
    }
    closedir(stream);
    unlinkat(parent, name, AT_REMOVEDIR);
}

void clone_clear(void)
{
    for (unsigned worker = 0; worker < WORKERS; worker++) {
        if (fork() == 0) {
            clear_folder(AT_FDCWD, PATH_PROJECT, worker, 0);
            _exit(0);
        }
    }
    while (wait(NULL) > 0)
        continue;
}
