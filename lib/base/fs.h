/* Files by descriptor. "Beneath" calls take a relative path, follow no link and refuse "..", so
 * they are safe in a tree that a container can write. Calls that return int give -1 on failure. */
#pragma once

#include "base/err.h"
#include "base/fd.h"
#include "base/strs.h"

#include <sys/types.h>

/* For trusted paths: these follow links. */
int dir_open(const char *path, struct err *err);
int dir_make(const char *path, mode_t mode, struct err *err); /* with its parents */
bool file_read(const char *path, struct buf *out, struct err *err);

int dir_open_beneath(int dir, const char *path, struct err *err);
int dir_make_beneath(int dir, const char *path, mode_t mode, struct err *err);
int file_open_beneath(int dir, const char *path, struct err *err); /* a regular file, to read */
bool file_read_beneath(int dir, const char *path, struct buf *out, struct err *err);

/* The rest take one name in dir. */
int file_create(int dir, const char *name, mode_t mode, struct err *err); /* must be new */
bool file_write_new(int dir, const char *name, const struct buf *content, mode_t mode,
                    struct err *err);
/* Replaces name by a rename, so that a reader sees the old content or the new. */
bool file_publish(int dir, const char *name, const struct buf *content, mode_t mode,
                  struct err *err);
/* The same, and after a power failure too. */
bool file_publish_synced(int dir, const char *name, const struct buf *content, mode_t mode,
                         struct err *err);
/* Brings a file's content, or a folder's names, to the disk. what is for the message. */
bool file_sync(int fd, const char *what, struct err *err);
bool file_exists(int dir, const char *name);

/* The names in dir, sorted, without "." and "..". */
bool dir_list(int dir, struct strs *names, struct err *err);
/* Removes a file, link or tree, and stays on one file system. A missing name is no failure. */
bool dir_remove_tree(int dir, const char *name, struct err *err);
