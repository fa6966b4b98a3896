/* The files that a repository tracks. libgit2 rejects sparse, split and unhashed indexes, which
 * git writes with ordinary options, so the list of entries is read here. */
#pragma once

#include "base/mem.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

struct repo_index_entry {
    const char *path; /* from the top of the working tree */
    uint32_t changed, changed_ns, modified, modified_ns, device, inode, mode, uid, gid, size;
    unsigned char id[32];
    unsigned char stage; /* not 0 in a conflict */
    bool is_assumed_unchanged, is_skipped, is_intent_to_add;
};

struct repo_index {
    struct repo_index_entry *items; /* sorted by path; a sparse folder's ends in a slash */
    size_t count;
    uint32_t version;        /* of the index's format */
    struct timespec written; /* when the index was */
    struct pool pool;
};
#define OWNED_REPO_INDEX CLEANUP(repo_index_free)

/* False if the index cannot be read. A repository that has none yet tracks nothing. */
bool repo_index_read(const char *repository, struct repo_index *files);
void repo_index_add(struct repo_index *files, struct repo_index_entry file); /* at the end */
void repo_index_free(struct repo_index *files);

const struct repo_index_entry *repo_index_find(const struct repo_index *files, const char *path);
bool repo_index_in_folder(const struct repo_index *files, const char *folder); /* "": any */
bool repo_index_has_blob(const struct repo_index *files, const unsigned char sha1[20]);

/* By size and time, as git's first look goes. */
bool repo_index_entry_is_unchanged(const struct repo_index_entry *file, const struct stat *info);
