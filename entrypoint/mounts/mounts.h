/* What is mounted where, as seen from inside. */
#pragma once

#include "entrypoint/process/process.h"

bool mounts_is_mount_point(const char *path);
bool mounts_is_tmpfs(int fd);
bool mounts_is_empty(const char *path); /* a file or a folder */

/* Checks what a SETUP or PROBE expects of the mounts. docs/dev/protocol.md has the fields. */
void mounts_check(const struct frame *request, struct buf *report);

/* Each command would pay for that check, so PID 1 has the kernel tell it when one is due: when a
 * mount comes off, or a repository that has one in it is renamed or removed. */
bool mounts_watch_begin(struct err *err); /* before the first fork */
int64_t mounts_change_count(void);

/* Links the host's paths to their mounts, and writes what the shims of git and rm have to know. */
bool shim_info_write(const struct frame *setup, struct err *err);

/* What sudo makes in a folder of the host's is root's there too, and its user could not delete it.
 */

void ownership_begin(void);
/* Gives the user each file of root's that has changed in a writable bind since then. */
void ownership_restore(struct user user);
/* Where commands run as root, after each: only the repository and the home. */
void ownership_restore_own(struct user user);
