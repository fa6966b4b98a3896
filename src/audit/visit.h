/* What a sweep does in one folder. */
#pragma once

#include "audit/sweep.h"

/* At the top of a tree: what `rm -rf` inside could not remove, until the next command. */
#define REMOVED_FOLDER ".sandbox-removed"

struct visit {
    const char *folder;
    int depth; /* -1 for a hint, whose subfolders are not followed */
    bool is_dependency, has_git, has_head, has_husky, is_bare, reads_modes;
    uint64_t settings; /* a bit for each row of executed_files that may be here */
    struct strs subfolders;
};

/* Adds the items that the folder holds, and lists its subfolders. It closes dir. */
bool visit_list(struct sweep *sweep, struct visit *visit, int dir, struct err *err);
