/* The kinds of thing that the audit watches. */
#pragma once

#include "base/json.h"

enum audit_kind {
    KIND_HOOK,
    KIND_CONFIG,
    KIND_SETTINGS,
    KIND_GIT_FILE,
    KIND_COMMONDIR,
    KIND_REDIRECT,
    KIND_REBASE,
    KIND_BARE,
    KIND_REPOSITORY,
    KIND_SETUID,
    KIND_COMMIT,
    KIND_CHECKOUT,
    KIND_UNEXAMINED,
};

enum undo {
    UNDO_NOTHING,
    UNDO_FILE,
    UNDO_MODE,
};

struct audit_scan;
struct audit_kind_info {
    const char *name;
    const char *danger;
    enum undo undo;
    bool written_whole; /* so a later write on the host leaves nothing of the container's */
    /* Optional: whether a new regular file of this kind is what everyday git makes. */
    bool (*is_ordinary)(const struct audit_scan *scan, const char *path);
};

extern const struct audit_kind_info audit_kinds[];

/* Whether the folder is where git keeps a submodule's or a linked worktree's own files. */
bool audit_is_module_folder(const char *git_folder);
bool audit_is_worktree_folder(const char *git_folder);
