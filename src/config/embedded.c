#include "config/embedded.h"

#include "base/strs.h"

#include <stdlib.h>

const struct embedded *embedded_find(const char *path)
{
    for (const struct embedded *file = embedded_files; file->path; file++)
        if (str_eq(file->path, path))
            return file;
    abort();
}
