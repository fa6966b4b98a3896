/* What is mounted in place of the host's files: work files without their secrets, and hooks folders
 * that the sandbox may write. The copies lie beside the tool's state, and outlast `down`. */
#include "mounts/internal.h"

#include "git/git.h"
#include "protocol/paths.h"
#include "redact/redact.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILES "filtered"
#define HOOKS "hooks"
#define COPIED ".copied" /* beside a hooks folder: the state of each file when it was copied */

enum {

    HOOKS_DEPTH_MAX = 8,
    COPIED_MAX = 4 << 20,
    STATE_MAX = 8 << 20,
};

static char *workspace_copies(const struct layout *layout)
{
    OWNED char *shared = state_shared_folder();
    return str_fmt("%s/copies/%s", shared, state_key(layout->workspace).text);
}

char *private_copies_folder(const struct layout *layout, const char *login)
{
    OWNED char *of_workspace = workspace_copies(layout);
    return path_join(of_workspace, login);
}

char *private_copy_file_path(const struct mount_plan *plan, const char *path)
{
    return str_fmt("%s/" FILES "/%s", plan->copies, state_key(path).text);
}

static const struct mount *mount_of_copy(const struct mount_plan *plan, const char *copy)
{
    for (size_t i = 0; i < plan->mounts.count; i++)
        if (str_eq(plan->mounts.items[i].copy, copy))
            return &plan->mounts.items[i];
    return NULL;
}

/* Named by the inode of the folder above, so that it stays with a repository that is renamed. */
char *private_copy_hooks_path(const struct mount_plan *plan, const char *hooks)
{
    struct stat above = {0};
    OWNED char *parent = path_parent(hooks);
    (void)lstat(parent, &above);
    OWNED char *name = str_fmt("%llu %s", (unsigned long long)above.st_ino, path_name(hooks));
    OWNED char *copy = str_fmt("%s/" HOOKS "/%s", plan->copies, state_key(name).text);
    const struct mount *taken = mount_of_copy(plan, copy); /* by a folder on another disk */
    if (taken && !str_eq(taken->source, hooks))
        return str_fmt("%s/" HOOKS "/%s", plan->copies, state_key(hooks).text);
    return str_dup(copy);
}

/* [REDACTED] would parse as a list in YAML, and as an IPv6 address in a URL. */
static void drop_brackets(struct buf *text)
{
    OWNED_BUF struct buf plain = {0};
    const char *rest = buf_str(text);
    for (const char *mark; (mark = strstr(rest, REDACTED)); rest = mark + strlen(REDACTED)) {
        buf_add_bytes(&plain, rest, (size_t)(mark - rest));
        buf_add(&plain, "REDACTED");
    }
    buf_add(&plain, rest);
    buf_truncate(text, 0);
    buf_add(text, buf_str(&plain));
}

/* In place, since the mount holds the inode. */
static bool update_filtered(const struct mount *mount, struct err *err)
{
    struct stat info;
    OWNED_BUF struct buf content = {0};
    OWNED_BUF struct buf before = {0};
    if (credential_file_scan(mount->source, &content) != SECRETS_FILTERED)
        buf_truncate(&content, 0);
    drop_brackets(&content);
    if (file_read(mount->copy, &before, err) && str_eq(buf_str(&before), buf_str(&content)))
        return true;
    OWNED char *parent = path_parent(mount->copy);
    OWNED_FD int folder = dir_make(parent, 0700, err);
    if (folder < 0)
        return false;
    mode_t mode = lstat(mount->source, &info) == 0 ? (info.st_mode & 0755) | 0600 : 0600;
    OWNED_FD int file = file_open_or_create(AT_FDCWD, mount->copy, O_WRONLY | O_TRUNC, mode);
    return (file >= 0 && fd_write_all(file, content.data, content.len)) ||
           err_sys(err, "cannot write %s", mount->copy);
}

/* Both folders are the container's to write, so no link is followed in either. */
static bool copy_hook(int from, int to, const char *name, const struct stat *info, struct err *err)
{
    OWNED_BUF struct buf content = BUF_CAPPED(HOOK_MAX);
    char target[PATH_MAX] = "";
    if (!dir_remove_tree(to, name, err))
        return false;
    if (S_ISLNK(info->st_mode))
        return (readlinkat(from, name, target, sizeof target - 1) > 0 &&
                symlinkat(target, to, name) == 0) ||
               err_sys(err, "cannot copy the link %s", name);
    return file_read_beneath(from, name, &content, err) &&
           file_write_new(to, name, &content, info->st_mode & 0777, err);
}

struct hooks_update {
    const char *source;
    json_t *before, *after; /* {path: state} */
};

static void update_folder(struct hooks_update *update, int from, int to, const char *below,
                          const struct strs *names, int depth);

static bool update_entry(struct hooks_update *update, int from, int to, const char *path, int depth,
                         struct err *err)
{
    const char *name = path_name(path);
    struct stat info;
    if (fstatat(from, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return true;
    if (S_ISDIR(info.st_mode) && depth < HOOKS_DEPTH_MAX) {
        OWNED_STRS struct strs names = {0};
        OWNED_FD int inner_from = dir_open_beneath(from, name, err);
        OWNED_FD int inner_to = inner_from < 0 ? -1 : dir_make_beneath(to, name, 0755, err);
        if (inner_to < 0 || !dir_list(inner_from, &names, err))
            return false;
        update_folder(update, inner_from, inner_to, path, &names, depth + 1);
        return true;
    }
    OWNED char *state =
        str_fmt("%llu %lld %ld", (unsigned long long)info.st_ino,
                (long long)PLATFORM_CHANGED(&info).tv_sec, PLATFORM_CHANGED(&info).tv_nsec);
    json_object_set_new(update->after, path, json_string(state));
    return str_eq(json_string_value(json_object_get(update->before, path)), state) ||
           copy_hook(from, to, name, &info, err);
}

static void update_folder(struct hooks_update *update, int from, int to, const char *below,
                          const struct strs *names, int depth)
{
    for (size_t i = 0; i < names->count; i++) {
        struct err err;
        OWNED char *path = str_fmt("%s/%s", below, names->items[i]);
        if (!str_ends(path, ".sample") && !update_entry(update, from, to, path, depth, &err))
            log_warning("the hook %s%s will not run inside: %s", update->source, path, err.text);
    }
}

static void remove_deleted(const struct hooks_update *update, int copy)
{
    const char *path;
    json_t *state;
    json_object_foreach (update->before, path, state) {
        OWNED char *parent = path_parent(path);
        OWNED_FD int folder = dir_open_beneath(copy, parent, ERR_IGNORED);
        if (folder >= 0 && !json_object_get(update->after, path))
            (void)unlinkat(folder, path_name(path), 0);
    }
}

/* A hook that the host adds, changes or removes is added, changed or removed in the copy too. Other
 * files in the copy stay. */
static bool update_hooks(int copies, const struct mount *mount, struct err *err)
{
    const char *name = path_name(mount->copy);
    OWNED char *copied_list = str_fmt("%s" COPIED, name);
    OWNED_BUF struct buf text = BUF_CAPPED(COPIED_MAX);
    OWNED_STRS struct strs names = {0};
    if (file_exists(copies, name))
        (void)file_read_beneath(copies, copied_list, &text, ERR_IGNORED);
    OWNED_FD int to = dir_make_beneath(copies, name, 0755, err);
    OWNED_FD int from = open(mount->source, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (to < 0)
        return false;
    if (from >= 0)
        (void)dir_list(from, &names, ERR_IGNORED);
    OWNED_JSON json_t *before = text.len ? json_from_buf(&text) : json_object();
    OWNED_JSON json_t *after = json_object();
    struct hooks_update update = {mount->source, before, after};
    update_folder(&update, from, to, "", &names, 0);
    remove_deleted(&update, to);
    if (json_equal(before, after))
        return true;
    buf_truncate(&text, 0);
    buf_add_json(&text, after, JSON_COMPACT);
    return file_publish(copies, copied_list, &text, 0600, err);
}

bool private_copies_update(const struct mount_plan *plan, struct err *err)
{
    OWNED_FD int hooks = -1;
    for (size_t i = 0; i < plan->mounts.count; i++) {
        const struct mount *mount = &plan->mounts.items[i];
        if (mount->copy_kind == COPY_FILTERED && !update_filtered(mount, err))
            return err_context(err, "filtering %s", mount->source);
        if (mount->copy_kind != COPY_HOOKS)
            continue;
        OWNED char *parent = path_parent(mount->copy);
        hooks = hooks >= 0 ? hooks : dir_make(parent, 0700, err);
        if (hooks < 0 || !update_hooks(hooks, mount, err))
            return err_context(err, "copying %s", mount->source);
    }
    return true;
}

static void prune(const struct mount_plan *plan, const char *kind)
{
    OWNED char *path = path_join(plan->copies, kind);
    OWNED_FD int folder = dir_open(path, ERR_IGNORED);
    OWNED_STRS struct strs names = {0};
    if (folder < 0 || !dir_list(folder, &names, ERR_IGNORED))
        return;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        OWNED char *copy = str_fmt("%s/%.*s", path, (int)strcspn(name, "."), name);
        if (!mount_of_copy(plan, copy))
            (void)dir_remove_tree(folder, name, ERR_IGNORED);
    }
}

void private_copies_prune(const struct layout *layout, const struct mount_plan *plan)
{
    prune(plan, FILES);
    if (!layout->config->strict) /* which uses none, and may be on for a day only */
        prune(plan, HOOKS);
}

void private_copies_delete(const struct layout *layout)
{
    OWNED char *path = workspace_copies(layout);
    OWNED char *parent = path_parent(path);
    OWNED_FD int folder = dir_open(parent, ERR_IGNORED);
    if (folder < 0)
        return;
    (void)dir_remove_tree(folder, path_name(path), ERR_IGNORED);
    (void)rmdir(parent);
}

json_t *private_copies_load_state(const char *copies, const char *name)
{
    OWNED char *path = path_join(copies, name);
    OWNED_BUF struct buf text = BUF_CAPPED(STATE_MAX);
    json_t *stored = file_read(path, &text, ERR_IGNORED) ? json_from_buf(&text) : NULL;
    return stored ? stored : json_object();
}

/* The folder does not exist until something is copied, and then there is nothing to save. */
void private_copies_save_state(const char *copies, const char *name, json_t *stored)
{
    OWNED_JSON json_t *before = private_copies_load_state(copies, name);
    OWNED_FD int folder = json_equal(before, stored) ? -1 : dir_open(copies, ERR_IGNORED);
    OWNED_BUF struct buf text = BUF_CAPPED(STATE_MAX);
    buf_add_json(&text, stored, JSON_COMPACT);
    if (folder >= 0)
        (void)file_publish(folder, name, &text, 0600, ERR_IGNORED);
}
