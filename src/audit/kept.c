#include "audit/kept.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/path.h"
#include "workspace/state.h"

#include <string.h>
#include <unistd.h>

static char *parent_folder(void)
{
    OWNED char *state = state_folder();
    return path_join(state, "reverted");
}

char *kept_new_path(const char *workspace)
{
    OWNED char *parent = parent_folder();
    return str_fmt("%s/%s-%ld-%s", parent, clock_compact(clock_wall_us()).text, (long)getpid(),
                   state_key(workspace).text);
}

/* A name from an older version does not say whose it is, but each copy lies under its own path. */
static bool is_of(int parent, const char *name, const char *workspace)
{
    struct err ignored;
    if (strchr(name, '-') != strrchr(name, '-'))
        return str_ends(name, state_key(workspace).text);
    OWNED char *path = str_fmt("%s%s", name, workspace);
    OWNED_FD int copies = dir_open_beneath(parent, path, &ignored);
    return copies >= 0;
}

void kept_list(const char *workspace, struct strs *paths)
{
    struct err ignored;
    OWNED char *path = parent_folder();
    OWNED_FD int parent = dir_open(path, &ignored);
    OWNED_STRS struct strs names = {0};
    if (parent >= 0)
        (void)dir_list(parent, &names, &ignored);
    for (size_t i = 0; i < names.count; i++)
        if (is_of(parent, names.items[i], workspace))
            strs_keep(paths, path_join(path, names.items[i]));
}

bool kept_remove(const char *path, struct err *err)
{
    OWNED char *folder = parent_folder();
    OWNED_FD int parent = dir_open(folder, err);
    return (parent >= 0 && tree_remove(parent, path_name(path), err)) ||
           err_context(err, "removing %s", path);
}
