/* The files that a repository tracks. libgit2 rejects sparse, split and unhashed indexes, which
 * git writes with ordinary options, so the list of entries is read here. */
#pragma once

#include "base/mem.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

struct tracked_file {
    const char *path; /* from the top of the working tree */
    uint32_t changed, changed_ns, modified, modified_ns, device, inode, mode, uid, gid, size;
    unsigned char id[32];
    unsigned char stage; /* not 0 in a conflict */
    bool is_assumed_unchanged, is_skipped, is_intent_to_add;
};

struct tracked_files {
    struct tracked_file *items; /* sorted by path; a sparse folder's ends in a slash */
    size_t count;
    uint32_t version;        /* of the index's format */
    struct timespec written; /* when the index was */
    struct pool pool;
};
#define OWNED_TRACKED CLEANUP(tracked_files_free)

/* False if the index cannot be read. A repository that has none yet tracks nothing. */
bool tracked_files_read(const char *repository, struct tracked_files *files);
void tracked_files_add(struct tracked_files *files, struct tracked_file file); /* at the end */
void tracked_files_free(struct tracked_files *files);

const struct tracked_file *tracked_files_find(const struct tracked_files *files, const char *path);
bool tracked_files_in_folder(const struct tracked_files *files, const char *folder); /* "": any */
bool tracked_files_has_blob(const struct tracked_files *files, const unsigned char sha1[20]);

/* By size and time, as git's first look goes. */
bool tracked_file_is_unchanged(const struct tracked_file *file, const struct stat *info);
