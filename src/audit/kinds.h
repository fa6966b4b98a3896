/* The kinds of thing that the audit watches. */
#pragma once

#include "base/json.h"

enum kind {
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

struct sweep;
struct kind_row {
    const char *name;
    const char *danger;
    enum undo undo;
    bool written_whole; /* so a later write on the host leaves nothing of the container's */
    /* Optional: whether a new regular file of this kind is what everyday git makes. */
    bool (*is_everyday)(const struct sweep *sweep, const char *path);
};

extern const struct kind_row kind_rows[];

/* Whether the folder is where git keeps a submodule's or a linked worktree's own files. */
bool is_module_folder(const char *git_folder);
bool is_worktree_folder(const char *git_folder);
