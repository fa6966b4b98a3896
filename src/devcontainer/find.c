/* Where a repository keeps its devcontainer.json. */
#include "devcontainer/internal.h"

#include <fcntl.h>
#include <string.h>

#define MENTIONS_KIND "devcontainer-notes"

static void list_files(const char *folder, struct strs *files)
{
    static const char *const usual[] = {EDITOR_FOLDER "/" EDITOR_FILE, "." EDITOR_FILE};
    for (size_t i = 0; i < COUNT(usual); i++) {
        OWNED char *path = path_join(folder, usual[i]);
        if (file_exists(AT_FDCWD, path)) {
            strs_add(files, path);
            return;
        }
    }
    OWNED char *parent = path_join(folder, EDITOR_FOLDER);
    OWNED_FD int dir = dir_open(parent, ERR_IGNORED);
    OWNED_STRS struct strs names = {0};
    if (dir >= 0)
        (void)dir_list(dir, &names, ERR_IGNORED);
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *path = str_fmt("%s/%s/" EDITOR_FILE, parent, names.items[i]);
        if (file_exists(AT_FDCWD, path))
            strs_add(files, path);
    }
}

static void search_upwards(const struct layout *layout, const char *folder, struct strs *files)
{
    OWNED char *dot_git = path_join(folder, ".git");
    OWNED char *parent = path_parent(folder);
    list_files(folder, files);
    if (!files->count && !file_exists(AT_FDCWD, dot_git) && !str_eq(folder, layout->workspace) &&
        layout_check_width(parent, ERR_IGNORED) && !str_eq(parent, "/"))
        search_upwards(layout, parent, files);
}

/* The folder that the file describes is real. What follows is the repository's, and may be a link.
 */
static char *resolve_project_folder(const struct layout *layout, const char *path, struct err *err)
{
    OWNED_STRS struct strs links = {0};
    const char *rest = path_name(path) - 1;
    for (const char *at = path; (at = strstr(at, "/" EDITOR_FOLDER "/")); at++)
        rest = at;
    OWNED char *project = str_ndup(path, (size_t)(rest - path + 1));
    OWNED char *real = path_resolve(project, &links, err);
    for (size_t i = 0; real && i < links.count; i++) {
        if (layout_is_exposed(layout, links.items[i]) && !layout_is_exposed(layout, real)) {
            err_refuse(err, "to follow the link %s out of the workspace", links.items[i]);
            return NULL;
        }
    }
    return real ? path_join(real, rest + 1) : NULL;
}

char *devcontainer_find(const struct layout *layout, const char *folder, const char *chosen,
                        struct err *err)
{
    OWNED char *absolute = env_absolute(*chosen ? chosen : folder, NULL);
    OWNED char *start = path_clean(absolute);
    OWNED char *inner = path_join(start, EDITOR_FILE);
    OWNED_STRS struct strs files = {0};
    /* One that is missing still names its instance, for `down`. */
    if (!path_is_dir(start) && (*chosen || file_exists(AT_FDCWD, start)))
        return resolve_project_folder(layout, start, err);
    if (strstr(inner, "/" EDITOR_FOLDER "/") && file_exists(AT_FDCWD, inner))
        return resolve_project_folder(layout, inner, err);
    if (path_is_dir(start))
        search_upwards(layout, start, &files);
    if (files.count == 1)
        return resolve_project_folder(layout, files.items[0], err);
    if (files.count) {
        OWNED char *names = strs_join_some(&files);
        err_usage(err, "there are %zu files to choose from: %s", files.count, names);
        err_hint(err, "Name one, as in --devcontainer=FILE.");
        return NULL;
    }
    err_usage(err, "%s has no " EDITOR_FOLDER "/" EDITOR_FILE " or ." EDITOR_FILE, start);
    err_code(err, CODE_NOT_FOUND);
    err_hint(err, "Run this in a repository that has one, or name it, as in --devcontainer=FILE.");
    return NULL;
}

static bool is_for_editors(const struct layout *layout, const char *path)
{
    OWNED_BUF struct buf text = BUF_CAPPED(SOURCE_FILE_MAX);
    OWNED_FD int top = layout_open(layout, layout->workspace, 0, ERR_IGNORED);
    (void)file_read_beneath(top, path_below(layout->workspace, path), &text, ERR_IGNORED);
    OWNED_JSON json_t *content = jsonc_parse(buf_str(&text), text.len, ERR_IGNORED);
    return json_at(content, EDITOR_SEAL) != NULL;
}

void devcontainer_mention(const struct layout *layout)
{
    OWNED char *here = env_absolute("", NULL);
    OWNED_STRS struct strs files = {0};
    OWNED_JSON json_t *said = NULL;
    if (path_below(layout->workspace, here))
        search_upwards(layout, here, &files);
    if (!files.count)
        return;
    struct state_key key = state_key(files.items[0]);
    if ((state_load(MENTIONS_KIND, key.text, &said, ERR_IGNORED) && said) ||
        is_for_editors(layout, files.items[0]))
        return;
    log_note("this repository describes its own environment in %s; `sandbox up --devcontainer` "
             "starts that, and `sandbox devcontainer show` says what it would use",
             path_below(layout->workspace, files.items[0]));
    said = json_object();
    (void)state_save(MENTIONS_KIND, key.text, said, ERR_IGNORED);
}
