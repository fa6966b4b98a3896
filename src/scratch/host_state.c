/* Tells whether a repository is as it was when a pool's sandbox was filled from it. */
#include "scratch/fill.h"

#include <string.h>
#include <sys/stat.h>

#define KEY "host_state"

enum {
    FILES_MAX = 2000,
    SETTLED_S = 2 /* a younger file could change again under the same time stamp */
};

static char *describe(const char *top, const char *path, bool *is_settled)
{
    OWNED char *full = path_join(top, path);
    struct stat info = {0};
    (void)lstat(full, &info);
    *is_settled = PLATFORM_CHANGED(&info).tv_sec + SETTLED_S <= clock_wall_s();
    return str_fmt("%llu.%lld.%ld %s", (unsigned long long)info.st_ino,
                   (long long)PLATFORM_CHANGED(&info).tv_sec, PLATFORM_CHANGED(&info).tv_nsec,
                   path);
}

void host_state_begin(struct scratch *scratch, const char *digest)
{
    json_object_del(scratch->state, KEY);
    if (*digest)
        json_object_set_new(scratch->state, KEY,
                            json_pack("{s:s,s:[]}", "digest", digest, "files"));
}

void host_state_add_file(struct scratch *scratch, const char *path)
{
    json_t *files = json_at(scratch->state, KEY ".files");
    bool is_settled;
    if (!files)
        return;
    OWNED char *line = describe(scratch_text(scratch, "repository"), path, &is_settled);
    if (!is_settled || json_array_size(files) == FILES_MAX ||
        json_array_append_new(files, json_string(line)) < 0)
        json_object_del(scratch->state, KEY);
}

bool host_state_is_unchanged(const struct scratch *scratch, const char *top, const char *digest)
{
    size_t i;
    json_t *file;
    if (!str_eq(scratch_text(scratch, KEY ".digest"), digest))
        return false;
    json_array_foreach (json_at(scratch->state, KEY ".files"), i, file) {
        const char *then = json_string_value(file), *space = then ? strchr(then, ' ') : NULL;
        OWNED char *now = space ? describe(top, space + 1, &(bool){false}) : NULL;
        if (!space || !str_eq(now, then))
            return false;
    }
    return true;
}
