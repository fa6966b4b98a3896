/* Files by descriptor. "Beneath" calls take a relative path, follow no link and refuse "..", so
 * they are safe in a tree that a container can write. Calls that return int give -1 on failure. */
#pragma once

#include "base/err.h"
#include "base/fd.h"
#include "base/strs.h"

#include <dirent.h>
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

/* One folder's entries in the disk's order, without "." and "..". Every tree walk is built on this
 * or on dir_list, and keeps its own rules on links, depth and size. */
struct dir_iter {
    DIR *stream;
    int fd;    /* the folder, for openat and the like; valid until dir_iter_close */
    int error; /* the errno that ended the listing early, or 0 */
};
#define OWNED_DIR_ITER CLEANUP(dir_iter_close)

/* Opens name in dir, or dir itself with ".". Fails, with errno set, if name is a link. */
bool dir_iter_open(struct dir_iter *iter, int dir, const char *name);
/* NULL at the end. d_type is filled in on every file system, unless lstat fails too. */
const struct dirent *dir_iter_next(struct dir_iter *iter);
void dir_iter_close(struct dir_iter *iter);

/* The names in dir, sorted, without "." and "..". */
bool dir_list(int dir, struct strs *names, struct err *err);
/* Removes a file, link or tree, and stays on one file system. A missing name is no failure. */
bool dir_remove_tree(int dir, const char *name, struct err *err);
