/* Readies a snapshot's clone for a new fill. What was installed in it stays: ignored files, hooks,
 * submodules and git's settings. */
#include "entrypoint/scratch/reset.h"

#include "entrypoint/scratch/git.h"
#include "protocol/paths.h"

#include <fcntl.h>

/* Whatever is there and is no folder goes too. */
static bool empty_folder(const char *path, const char *kept, struct err *err)
{
    OWNED char *parent_path = path_parent(path);
    OWNED_STRS struct strs names = {0};
    OWNED_FD int parent = dir_open(parent_path, ERR_IGNORED);
    OWNED_FD int folder = dir_open_beneath(parent, path_name(path), ERR_IGNORED);
    if (folder < 0)
        return parent < 0 || dir_remove_tree(parent, path_name(path), err);
    if (!dir_list(folder, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++)
        if (!str_matches_any(kept, names.items[i], 0) &&
            !dir_remove_tree(folder, names.items[i], err))
            return false;
    return true;
}

bool reset_folders(struct err *err)
{
    OWNED char *volume_path = path_parent(PATH_SCRATCH_STORE);
    OWNED_FD int volume = dir_open(volume_path, err);
    return volume >= 0 && dir_remove_tree(volume, path_name(PATH_SCRATCH_STORE), err) &&
           empty_folder(PATH_AGENT_FILES, "", err) && empty_folder(PATH_PROJECT, "*", err) &&
           empty_folder(PATH_PROJECT "/.git", "config hooks modules lfs", err);
}

void reset_config(void)
{
    static const char *const changes[][2] = {{"--remove-section", "extensions"},
                                             {"--remove-section", "remote.origin"},
                                             {"--unset-all", "core.sparseCheckout"},
                                             {"--unset-all", "core.worktree"},
                                             {"--unset-all", "core.attributesFile"}};
    for (size_t i = 0; i < COUNT(changes); i++)
        (void)git_run(WORDS("config", "--file=.git/config", changes[i][0], changes[i][1]), NULL,
                      NULL, ERR_IGNORED); /* it fails if there is nothing to remove */
}

bool reset_index(const char *tree, struct err *err)
{
    return git_run(WORDS("read-tree", tree), NULL, NULL, err) &&
           git_run(WORDS("update-index", "-q", "--ignore-submodules", "--refresh"), NULL, NULL,
                   err);
}

/* A submodule at its old commit would count as work. One that lacks the new commit is emptied. */
bool reset_other_files(struct err *err)
{
    if (!git_run(WORDS("clean", "-ffdq"), NULL, NULL, err))
        return false;
    return !file_exists(AT_FDCWD, ".git/modules") || !file_exists(AT_FDCWD, ".gitmodules") ||
           git_run(
               WORDS("submodule", "update", "--checkout", "--force", "--recursive", "--no-fetch"),
               NULL, NULL, err) ||
           git_run(WORDS("submodule", "deinit", "--force", "--all"), NULL, NULL, err);
}
