#include "git/git.h"

#include <limits.h>
#include <string.h>

enum {
    MODULE_DEPTH_MAX = 12
};

/* Worktrees are tied together by files that hold one path each. Reading those directly spares
 * every start the time in which libgit2 loads and reads the system's certificates. */
static char *read_pointer(const char *folder, const char *name, const char *prefix)
{
    OWNED_FD int dir = dir_open(folder, ERR_IGNORED);
    OWNED_BUF struct buf text = BUF_CAPPED(PATH_MAX);
    if (dir < 0 || !file_read_beneath(dir, name, &text, ERR_IGNORED) || !text.len ||
        !str_starts(text.data, prefix))
        return NULL;
    text.data[strcspn(text.data, "\r\n")] = '\0';
    OWNED char *path = path_join(folder, text.data + strlen(prefix));
    return path_resolve(path, NULL, ERR_IGNORED);
}

void repo_worktrees(const char *git_folder, struct strs *worktrees)
{
    OWNED_FD int dir = dir_open(git_folder, ERR_IGNORED);
    OWNED_FD int all = dir < 0 ? -1 : dir_open_beneath(dir, "worktrees", ERR_IGNORED);
    OWNED_STRS struct strs names = {0};
    if (all < 0 || !dir_list(all, &names, ERR_IGNORED))
        return;
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *record = str_fmt("%s/worktrees/%s", git_folder, names.items[i]);
        OWNED char *dot_git = read_pointer(record, "gitdir", "");
        if (dot_git)
            strs_keep(worktrees, path_parent(dot_git));
    }
}

char *repo_own_git_folder(const char *repository)
{
    char *named = read_pointer(repository, ".git", "gitdir: ");
    OWNED char *plain = path_join(repository, ".git");
    return named ? named : path_resolve(plain, NULL, ERR_IGNORED);
}

char *repo_git_folder(const char *repository)
{
    OWNED char *own = read_pointer(repository, ".git", "gitdir: ");
    char *common = own ? read_pointer(own, "commondir", "") : NULL;
    return common ? common : repo_own_git_folder(repository);
}

void repo_related_folders(const char *checkout, struct strs *folders)
{
    OWNED char *git_folder = repo_git_folder(checkout);
    strs_add(folders, checkout);
    if (!git_folder)
        return;
    strs_keep(folders, str_eq(path_name(git_folder), ".git") ? path_parent(git_folder)
                                                             : str_dup(git_folder));
    repo_worktrees(git_folder, folders);
}

/* Submodules' git folders lie below "modules", of the repository and of each of its worktrees. */
static void find_modules(int dir, const char *path, int depth, struct strs *git_folders)
{
    OWNED_STRS struct strs names = {0};
    bool is_git_folder = depth == 0 || file_exists(dir, "objects");
    if (is_git_folder && !strs_has(git_folders, path))
        strs_add(git_folders, path);
    if (is_git_folder || file_exists(dir, "commondir"))
        strs_split(&names, "modules worktrees", " ");
    else if (!dir_list(dir, &names, ERR_IGNORED))
        return;
    for (size_t i = 0; i < names.count && depth < MODULE_DEPTH_MAX; i++) {
        OWNED_FD int inside = dir_open_beneath(dir, names.items[i], ERR_IGNORED);
        OWNED char *deeper = path_join(path, names.items[i]);
        if (inside >= 0)
            find_modules(inside, deeper, depth + 1, git_folders);
    }
}

void repo_git_folders(const char *git_folder, struct strs *git_folders)
{
    OWNED_FD int dir = dir_open(git_folder, ERR_IGNORED);
    /* Not by HEAD, which a container could put aside until after the next start. */
    if (dir >= 0 && (str_eq(path_name(git_folder), ".git") || file_exists(dir, "objects")))
        find_modules(dir, git_folder, 0, git_folders);
}

bool repo_is_submodule(const char *repository)
{
    OWNED char *own = read_pointer(repository, ".git", "gitdir: ");
    OWNED char *common = own ? read_pointer(own, "commondir", "") : NULL;
    return own && !common && strstr(own, "/modules/");
}
