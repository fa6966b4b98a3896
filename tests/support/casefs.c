/* Linked into libfuse's example passthrough_ll.c with `ld --wrap`, this makes a file system that
 * keeps the case of ASCII names and ignores it, as the disk of a Mac does. */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
int __real_openat(int dir, const char *name, int flags, ...);
int __real_unlinkat(int dir, const char *name, int flags);
int __real_renameat(int from_dir, const char *from, int to_dir, const char *to);
int __real_mkdirat(int dir, const char *name, mode_t mode);
int __wrap_mkdirat(int dir, const char *name, mode_t mode);
int __wrap_openat(int dir, const char *name, int flags, ...);
int __wrap_unlinkat(int dir, const char *name, int flags);
int __wrap_renameat(int from_dir, const char *from, int to_dir, const char *to);

/* The name as the folder has it. */
static const char *stored_name(int dir, const char *name, char found[NAME_MAX + 1])
{
    struct stat info;
    if (dir == AT_FDCWD || !*name || strchr(name, '/') ||
        fstatat(dir, name, &info, AT_SYMLINK_NOFOLLOW) == 0)
        return name;
    DIR *list = fdopendir(__real_openat(dir, ".", O_RDONLY | O_DIRECTORY));
    for (const struct dirent *entry; list && name != found && (entry = readdir(list));) {
        if (strcasecmp(entry->d_name, name) == 0) {
            (void)snprintf(found, NAME_MAX + 1, "%s", entry->d_name);
            name = found;
        }
    }
    if (list)
        closedir(list);
    return name;
}

/* The server is root, and does not know who asks. */
static void give_to_owner_of(int dir, const char *name)
{
    struct stat info;
    if (fstat(dir, &info) == 0 && fchownat(dir, name, info.st_uid, info.st_gid, 0) < 0)
        perror(name);
}

int __wrap_mkdirat(int dir, const char *name, mode_t mode)
{
    int result = __real_mkdirat(dir, name, mode);
    if (result == 0)
        give_to_owner_of(dir, name);
    return result;
}

int __wrap_openat(int dir, const char *name, int flags, ...)
{
    char found[NAME_MAX + 1];
    va_list args;
    va_start(args, flags);
    mode_t mode = flags & O_CREAT ? va_arg(args, mode_t) : 0;
    va_end(args);
    name = stored_name(dir, name, found);
    int file = __real_openat(dir, name, flags, mode);
    if (file >= 0 && flags & O_CREAT)
        give_to_owner_of(dir, name);
    return file;
}

int __wrap_unlinkat(int dir, const char *name, int flags)
{
    char found[NAME_MAX + 1];
    return __real_unlinkat(dir, stored_name(dir, name, found), flags);
}

int __wrap_renameat(int from_dir, const char *from, int to_dir, const char *to)
{
    char found_from[NAME_MAX + 1], found_to[NAME_MAX + 1];
    return __real_renameat(from_dir, stored_name(from_dir, from, found_from), to_dir,
                           stored_name(to_dir, to, found_to));
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
