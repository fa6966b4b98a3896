/* Globs for paths: a * stays within a name, and ** stands for any number of folders. */
#include "base/base.h"

#include <fnmatch.h>
#include <string.h>

static void split_glob(const char *glob, struct strs *names)
{
    OWNED_STRS struct strs given = {0};
    strs_split(&given, glob, "/");
    for (size_t i = 0; i < given.count; i++) {
        if (str_starts(given.items[i], "**") && given.items[i][2]) /* as in **.log */
            strs_add(names, "**");
        if (!str_eq(given.items[i], "."))
            strs_add(names, given.items[i]);
    }
}

/* Name by name, going back to the last ** where that fails. */
static enum glob_match match_names(const char *glob, const struct strs *path, bool needs_whole)
{
    OWNED_STRS struct strs pattern = {0};
    size_t at = 0, resume_at = 0, resume_name = 0;
    split_glob(glob, &pattern);
    for (size_t name = 0; name < path->count;) {
        bool is_left = at < pattern.count;
        if (!is_left && !needs_whole)
            return GLOB_BELOW;
        if (is_left && str_eq(pattern.items[at], "**")) {
            resume_at = ++at;
            resume_name = name;
        } else if (is_left && fnmatch(pattern.items[at], path->items[name], 0) == 0) {
            at++;
            name++;
        } else if (resume_at) {
            at = resume_at;
            name = ++resume_name;
        } else {
            return GLOB_NONE;
        }
    }
    return at == pattern.count ? GLOB_ITSELF : GLOB_ABOVE;
}

enum glob_match path_glob_compare(const char *glob, const struct strs *names)
{
    return match_names(glob, names, false);
}

bool path_glob_matches(const char *glob, const char *top, const char *path)
{
    if (!strchr(glob, '/'))
        return fnmatch(glob, path_name(path), 0) == 0;
    OWNED_STRS struct strs names = {0};
    const char *below = top ? path_below(top, path) : NULL;
    if (!below)
        return false;
    strs_split(&names, below, "/");
    return match_names(glob, &names, true) == GLOB_ITSELF;
}
