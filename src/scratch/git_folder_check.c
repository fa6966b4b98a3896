#include "scratch/git_folder_check.h"

#include "base/path.h"
#include "os/env.h"

#include <fcntl.h>
#include <sys/stat.h>

enum {
    ALL_LEVELS = 64
};

static bool check_plain(int parent, const char *path, int levels, struct err *err)
{
    struct stat info;
    if (fstatat(parent, path_name(path), &info, AT_SYMLINK_NOFOLLOW) < 0 || S_ISREG(info.st_mode))
        return true;
    if (!S_ISDIR(info.st_mode)) {
        err_refuse(err, "to write to the repository: %s is a link or a special file", path);
        return err_hint(err, "A sandbox may have put it there. Look at it, then remove it.");
    }
    OWNED_FD int folder = levels ? dir_open_beneath(parent, path_name(path), err) : -1;
    OWNED_STRS struct strs names = {0};
    if (levels && (folder < 0 || !dir_list(folder, &names, err)))
        return err_context(err, "%s", path);
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *inner = path_join(path, names.items[i]);
        if (!check_plain(folder, inner, levels - 1, err))
            return false;
    }
    return true;
}

static bool check_folder(const struct layout *layout, const char *named, struct err *err)
{
    static const struct {
        const char *name;
        int levels;
    } written[] = {{"HEAD", 0},     {"index", 0},         {"packed-refs", 0},  {"objects", 1},
                   {"reftable", 1}, {"refs", ALL_LEVELS}, {"logs", ALL_LEVELS}};
    OWNED char *real = path_resolve(named, NULL, err);
    if (!real || !layout_is_exposed(layout, real))
        return real != NULL;
    OWNED_FD int folder = layout_open(layout, real, 0, err);
    for (size_t i = 0; folder >= 0 && i < COUNT(written); i++) {
        OWNED char *path = path_join(real, written[i].name);
        if (!check_plain(folder, path, written[i].levels, err))
            return false;
    }
    return folder >= 0;
}

bool git_folder_check(const struct staging_repo *staging, const struct layout *layout,
                      struct err *err)
{
    return check_folder(layout, staging->common, err) &&
           (str_eq(staging->git_folder, staging->common) ||
            check_folder(layout, staging->git_folder, err));
}

static void add_real(struct strs *paths, const char *path, const char *folder)
{
    struct err ignored;
    OWNED char *full = env_absolute(path, folder);
    OWNED char *real = path_resolve(full, NULL, &ignored);
    if (real && !strs_has(paths, real))
        strs_add(paths, real);
}

void git_folder_executed(const struct staging_repo *staging, struct strs *paths)
{
    if (!staging->common)
        return;
    for (size_t i = 0; i < staging->config.files.count; i++)
        add_real(paths, staging->config.files.items[i], NULL);

    struct err none;
    const char *named = repo_config_text(&staging->config, "core.hookspath");
    OWNED char *hooks =
        *named ? env_absolute(named, staging->top) : path_join(staging->common, "hooks");
    OWNED_FD int folder = dir_open(hooks, &none);
    OWNED_STRS struct strs names = {0};
    add_real(paths, hooks, NULL);
    if (folder >= 0)
        (void)dir_list(folder, &names, &none);
    for (size_t i = 0; i < names.count; i++)
        add_real(paths, names.items[i], hooks);
}
