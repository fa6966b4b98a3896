/* What was done in a scratch sandbox, once it has been collected. */
#pragma once

#include "base/json.h"
#include "scratch/changes.h"

/* The work is the difference between start and tree. */
struct work {
    git_oid base;                /* the host's HEAD when the sandbox was made */
    git_oid start;               /* its tree, with the uncommitted changes that went in */
    git_oid head;                /* the sandbox's HEAD; untrusted */
    git_oid tree;                /* its files, committed or not; built again by work_check */
    struct changes changes;      /* from start to tree */
    struct changes host_changes; /* from base to start */
    struct strs unsaved;         /* what the sandbox holds beyond head and tree, such as a stash */
    struct strs pulled;          /* the newest commits of head that were not made inside */

    char operation[16]; /* the git command that is in progress inside, or "" */
    bool has_conflicts;
    bool left_base; /* head does not have what base had, so the work would take that back */
};
#define OWNED_WORK CLEANUP(work_free)
void work_free(struct work *work);

/* Takes the sandbox's word for its tree, and fills in the changes and our own tree. It fails, with
 * the cause ENOENT, if the host lacks an object that they need. */
bool work_check(struct staging_repo *staging, struct work *work, const git_oid *claimed,
                struct err *err);

/* Fails, with the way on, if the sandbox is in no state in which its files are the work. */
bool work_is_finished(const struct work *work, struct err *err);

/* Whether the sandbox's commits have changes that its files do not show at all. */
bool work_is_only_committed(struct staging_repo *staging, const struct work *work);
/* Describes each thing that is lost if only the patch is kept. */
void work_list_beyond_patch(struct staging_repo *staging, const struct work *work,
                            struct strs *list);

/* The changes as `git apply` takes them, a piece at a time. */
typedef bool patch_sink(void *context, const char *bytes, size_t length);
bool work_patch(const struct staging_repo *staging, const struct work *work, patch_sink *sink,
                void *context, struct err *err);

/* [{path, status, caution?, executed?}]. A caution says what the host would do with the file, and
 * `executed` is true if that is to run it. */
json_t *work_describe(const struct staging_repo *staging, const struct changes *changes);
