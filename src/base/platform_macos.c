#include "base/platform.h"

#ifdef __APPLE__
#include <limits.h>
#include <mach-o/dyld.h>
#include <malloc/malloc.h>
#include <stdlib.h>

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

/* Here RLIMIT_CORE has the last word. */
bool platform_seal_memory(void)
{
    return true;
}
#endif
