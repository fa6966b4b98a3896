#include "base/platform.h"

#ifdef __APPLE__
#include <fcntl.h>
#include <limits.h>
#include <mach-o/dyld.h>
#include <malloc/malloc.h>
#include <stdlib.h>
#include <unistd.h>

char *platform_own_path(void)
{
    char path[PATH_MAX];
    uint32_t size = sizeof path;
    return _NSGetExecutablePath(path, &size) == 0 ? realpath(path, NULL) : NULL;
}

size_t platform_allocated_size(void *memory)
{
    return malloc_size(memory);
}

/* Not every file system has the first. */
bool platform_sync(int fd)
{
    return fcntl(fd, F_FULLFSYNC) == 0 || fsync(fd) == 0;
}

/* Here RLIMIT_CORE has the last word. */
bool platform_seal_memory(void)
{
    return true;
}
#endif
