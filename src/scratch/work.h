/* What was done in a scratch sandbox, once it has been collected. */
#pragma once

#include "base/json.h"
#include "scratch/changes.h"

struct work {
    git_oid base;           /* the host's HEAD when the sandbox was made */
    git_oid start;          /* its tree, with the uncommitted changes that went in */
    git_oid head;           /* the sandbox's HEAD; untrusted */
    git_oid tree;           /* its files, committed or not; built again by work_check */
    struct changes changes; /* from start to tree */
    struct strs aside;      /* what the sandbox holds beyond that, such as a stash */
};
#define OWNED_WORK CLEANUP(work_free)
void work_free(struct work *work);

/* Takes the sandbox's word for its tree, and fills in the changes and our own tree. */
bool work_check(struct depot *depot, struct work *work, const git_oid *claimed, struct err *err);

/* The changes as `git apply` takes them, a piece at a time. */
typedef bool patch_sink(void *context, const char *bytes, size_t length);
bool work_patch(const struct depot *depot, const struct work *work, patch_sink *sink, void *context,
                struct err *err);

/* [{path, status, caution?}]. A caution says what the host would do with the file. */
json_t *work_describe(const struct depot *depot, const struct changes *changes);
