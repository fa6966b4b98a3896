/* What a sweep does in one folder. */
#pragma once

#include "audit/scan.h"

/* At the top of a tree: what `rm -rf` inside could not remove, until the next command. */
#define REMOVED_FOLDER ".sandbox-removed"

struct folder_scan {
    const char *folder;
    int depth; /* -1 for a hint, whose subfolders are not followed */
    bool is_dependency, has_git, has_head, has_husky, is_bare, reads_modes;
    uint64_t settings; /* a bit for each row of host_executed_files that may be here */
    struct strs subfolders;
};

/* Adds the items that the folder holds, and lists its subfolders. It closes dir. */
bool folder_scan_list(struct audit_scan *scan, struct folder_scan *visit, int dir, struct err *err);
