#include "audit/kinds.h"

#include "audit/scan.h"
#include "base/path.h"

#include <string.h>

bool audit_is_module_folder(const char *git_folder)
{
    const char *git = strstr(git_folder, ".git/");
    return git && strstr(git, "/modules/");
}

bool audit_is_worktree_folder(const char *git_folder)
{
    OWNED char *parent = path_parent(git_folder);
    return str_eq(path_name(parent), "worktrees");
}

static bool points_to_own_folder(const struct audit_scan *scan, const char *path)
{
    OWNED char *target = audit_scan_pointer(scan, path, GIT_FILE_PREFIX);
    return target && roots_find(scan->roots, target) &&
           (audit_is_module_folder(target) || audit_is_worktree_folder(target));
}

static bool points_two_up(const struct audit_scan *scan, const char *path)
{
    OWNED char *target = audit_scan_pointer(scan, path, "");
    OWNED char *folder = path_parent(path);
    OWNED char *usual = str_fmt("%s/worktrees/%s", target ? target : "", path_name(folder));
    return target && roots_find(scan->roots, target) && str_eq(usual, folder);
}

static bool has_no_exec_line(const struct audit_scan *scan, const char *path)
{
    struct err ignored;
    OWNED_BUF struct buf text = BUF_CAPPED(AUDIT_FILE_MAX);
    OWNED_STRS struct strs lines = {0};
    if (!roots_read(scan->roots, path, &text, &ignored) || strlen(buf_str(&text)) != text.len)
        return false;
    strs_split(&lines, buf_str(&text), "\r\n");
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i] + strspn(lines.items[i], " \t");
        if (*line == 'x' || str_starts(line, "exec"))
            return false;
    }
    return true;
}

const struct audit_kind_info audit_kinds[] = {
    [KIND_HOOK] = {"hook", "git runs it", UNDO_FILE, true, NULL},
    [KIND_CONFIG] = {"git-config", "git obeys it, and it cannot be compared key by key", UNDO_FILE,
                     false, NULL},
    [KIND_SETTINGS] = {"settings", "", UNDO_FILE, true, NULL},
    [KIND_GIT_FILE] = {"git-file", "it tells git to use another git folder", UNDO_FILE, true,
                       points_to_own_folder},
    [KIND_COMMONDIR] = {"commondir", "git takes hooks and configuration from where it points",
                        UNDO_FILE, true, points_two_up},
    [KIND_REDIRECT] = {"redirect", "git takes objects or remotes from where it points", UNDO_FILE,
                       false, NULL},
    [KIND_REBASE] = {"rebase", "`git rebase --continue` runs its exec lines", UNDO_FILE, false,
                     has_no_exec_line},
    [KIND_BARE] = {"bare-repository", "git takes this folder of a work tree for a repository",
                   UNDO_FILE, false, NULL},
    [KIND_REPOSITORY] = {"repository", "another repository stands in its place", UNDO_NOTHING,
                         false, NULL},
    [KIND_SETUID] = {"setuid", "it runs with the rights of its owner or group", UNDO_MODE, false,
                     NULL},
    [KIND_COMMIT] = {"commit", "", UNDO_NOTHING, false, NULL},
    [KIND_CHECKOUT] = {"checkout", "", UNDO_NOTHING, false, NULL},
    [KIND_UNEXAMINED] = {"unexamined", "", UNDO_NOTHING, false, NULL},
};
