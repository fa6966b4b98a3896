/* Shared by the files of this folder. */
#pragma once

#include "mounts/mounts.h"
#include "redact/credential_names.h"

bool walls_add(const struct layout *layout, struct mount_plan *plan, struct err *err);
bool mount_scan_run(const struct layout *layout, const struct mounts *declared,
                    struct mount_scan *scan, struct err *err);
void mount_scan_free(struct mount_scan *scan);
void mount_scan_watch(struct mount_scan *scan, const char *path); /* whatever the limit */
bool mount_scan_is_outdated(const struct strs *watched);

/* Whether a file holds credentials. */

enum {
    OTHER_FILE_MAX = 256 << 10,
};

enum secrets {
    SECRETS_NONE,
    SECRETS_FILTERED, /* the secret filter removes them */
    SECRETS_WHOLE,    /* all of the file is one, or it cannot be read or filtered */
};

/* filtered is optional, and gets the file's content without its secrets. */
enum secrets credential_file_scan(const char *path, struct buf *filtered);

/* Whether it has a token of a known shape or a password in a URL, which no test data needs. */
bool credential_file_has_token(const char *path);
/* For a text file of any name: the same, or a private key. */
bool credential_file_has_token_or_key(const char *path);

/* What was hidden or filtered last time. A sandbox could otherwise unhide a file by making the next
 * scan miss it: by removing the link that led to it, say, or renaming its folder. */

/* Adds those that still exist, unless SANDBOX_HIDE or SANDBOX_REVEAL has changed. */
bool hidden_state_load(const struct layout *layout, struct strs *hidden, struct strs *filtered,
                       struct err *err);
/* Also prints the work files that are protected for the first time. */
bool hidden_state_save(const struct layout *layout, const struct mount_scan *scan, struct err *err);

/* The filtered files and hooks folders that are mounted in place of the host's. */

char *private_copies_folder(const struct layout *layout, const char *login);

char *private_copy_file_path(const struct mount_plan *plan, const char *path);
char *private_copy_hooks_path(const struct mount_plan *plan, const char *hooks);

/* Makes the plan's copies, and brings in what the host has changed since. */
bool private_copies_update(const struct mount_plan *plan, struct err *err);
/* Removes those that the plan no longer has. The sandbox must be down. */
void private_copies_prune(const struct layout *layout, const struct mount_plan *plan);
void private_copies_delete(const struct layout *layout); /* of every instance on the workspace */

/* On a disk that ignores case, a mount over .env leaves the file readable as .ENV. So in the
 * projects folder, each folder on the way to a hidden file is replaced by one of our own, into
 * which its other entries are bound one by one. The real folder is then not inside at all. */

bool entry_binds_add(const struct layout *layout, struct mount_plan *plan, struct err *err);

/* Makes those folders. Files that were made in them earlier stay. */
bool entry_binds_prepare(const struct mount_plan *plan, struct err *err);
/* The files of a read-only git folder are copies, which this brings up to date. */
bool entry_binds_refresh(const struct mount_plan *plan, struct err *err);

/* A state file in the instance's folder of copies; an empty object if it is missing or damaged. */
json_t *private_copies_load_state(const char *copies, const char *name);
void private_copies_save_state(const char *copies, const char *name, json_t *stored);

/* The inode number as text, since JSON's integers are signed. */
char *mount_inode_of(const char *path);

enum {
    HOOK_MAX = 128 << 20
};
