/* Puts things where the repository's scripts expect them. */
#include "entrypoint/devcontainer/devcontainer.h"

#include "entrypoint/mounts/mounts.h"
#include "protocol/paths.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    HOME_DEPTH_MAX = 3,
    HOME_TIMEOUT_MS = 30000
};

static bool is_in_mount(const char *path)
{
    OWNED char *parent = path_parent(path);
    return !str_matches_any("/ /workspace", path, 0) &&
           (mounts_is_mount_point(path) || is_in_mount(parent));
}

/* Like a mount, it covers what the image has there. */
static bool cover_with_link(int root, const char *path, const char *target, struct err *err)
{
    char present[PATH_MAX] = "";
    OWNED char *parent = path_parent(path);
    if (is_in_mount(parent))
        return err_set(err, "it lies in a mount");
    OWNED_FD int folder = dir_make_beneath(root, parent, 0755, err);
    if (folder < 0)
        return false;
    if (readlinkat(folder, path_name(path), present, sizeof present - 1) > 0 &&
        str_eq(present, target))
        return true;
    if (is_in_mount(path))
        return err_set(err, "something is mounted there");
    return dir_remove_tree(folder, path_name(path), err) &&
           (symlinkat(target, folder, path_name(path)) == 0 || err_sys(err, "cannot link"));
}

/* What the folder has itself stays. */
static void link_entries(const char *from, int folder, int depth)
{
    OWNED_DIR_ITER struct dir_iter iter = {0};
    if (folder < 0 || !dir_iter_open(&iter, AT_FDCWD, from))
        return;
    for (const struct dirent *entry; (entry = dir_iter_next(&iter));) {
        OWNED char *target = path_join(from, entry->d_name);
        /* Scripts and tools take these for signs of a repository. */
        if (str_eq(entry->d_name, ".git") || (depth && str_eq(entry->d_name, ".gitignore")))
            continue;
        if (symlinkat(target, folder, entry->d_name) < 0 && depth > 1 && entry->d_type == DT_DIR) {
            OWNED_FD int inner = dir_open_beneath(folder, entry->d_name, ERR_IGNORED);
            link_entries(target, inner, depth - 1);
        }
    }
}

/* As the user, since the image chooses that folder. */
static bool link_home(void *context, struct buf *output, struct err *err)
{
    (void)context, (void)output, (void)err;
    OWNED_FD int home = dir_open(user_account()->home, ERR_IGNORED);
    link_entries(PATH_HOME, home, HOME_DEPTH_MAX);
    return true;
}

static bool make_folder(int root, const char *path, struct user user, struct err *err)
{
    OWNED_FD int folder = dir_make_beneath(root, path, 0755, err);
    struct stat info;
    return folder >= 0 &&
           ((fstat(folder, &info) == 0 && info.st_uid != 0) ||
            fchown(folder, user.uid, user.gid) == 0 || err_sys(err, "cannot own it"));
}

static void note(struct buf *report, const char *path, const struct err *err)
{
    OWNED char *text = str_fmt("%s is not as the devcontainer asks: %s", path, err->text);
    field_add(report, "note", text);
}

bool links_make(const struct frame *request, struct user user, struct buf *report, struct err *err)
{
    OWNED_STRS struct strs paths = {0};
    OWNED_STRS struct strs targets = {0};
    OWNED_STRS struct strs folders = {0};
    OWNED_FD int root = dir_open("/", err);
    if (root < 0)
        return false;
    field_all(request, "link", &paths);
    field_all(request, "link_to", &targets);
    field_all(request, "folder", &folders);
    for (size_t i = 0; i < paths.count && i < targets.count; i++)
        if (!cover_with_link(root, paths.items[i], targets.items[i], err))
            note(report, paths.items[i], err);
    for (size_t i = 0; i < folders.count; i++)
        if (!make_folder(root, folders.items[i], user, err))
            note(report, folders.items[i], err);
    const char *linked = field_text(request, "entries_of");
    if (linked && *linked) {
        OWNED_FD int top = dir_open_beneath(root, "workspace", ERR_IGNORED);
        link_entries(linked, top, 0);
    }
    return path_below("/workspace", user_account()->home) ||
           user_call(user_for_commands(user, false), link_home, NULL, HOME_TIMEOUT_MS, NULL, err);
}
