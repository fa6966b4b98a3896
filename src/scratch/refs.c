#include "scratch/refs.h"

#include "base/path.h"
#include "os/backoff.h"

#include <errno.h>
#include <stdlib.h>

enum {
    LIST_MAX = 64 << 10,
    TABLE_MAX = 256 << 20
};

bool refs_read(const struct staging_repo *staging, const char *name, git_oid *id, struct err *err)
{
    if (staging->reftable)
        return staging->reftable->read(staging->reftable, name, id, err);
    int result = git2.git_reference_name_to_id(id, staging->host, name);
    if (result == GIT_ENOTFOUND)
        *id = (git_oid){0};
    return result == GIT_ENOTFOUND || git_ok(result, err, name);
}

static int delete_ref(const struct staging_repo *staging, const char *name, const git_oid *from)
{
    OWNED_GIT(git_reference) *ref = NULL;
    int result = git2.git_reference_lookup(&ref, staging->host, name);
    if (result < 0)
        return result;
    const git_oid *at = git2.git_reference_target(ref);
    return at && oid_same(at, from) ? git2.git_reference_delete(ref) : GIT_EMODIFIED;
}

static int move_ref(const struct staging_repo *staging, const char *name, const git_oid *from,
                    const git_oid *to, const char *why)
{
    OWNED_GIT(git_reference) *head = NULL;
    OWNED_GIT(git_reference) *moved = NULL;
    int result = str_eq(name, "HEAD") ? git2.git_reference_lookup(&head, staging->host, name) : 0;
    if (result < 0)
        return result;
    const char *branch = head ? git2.git_reference_symbolic_target(head) : NULL;
    bool exists = !oid_is_none(from);
    return git2.git_reference_create_matching(&moved, staging->host, branch ? branch : name, to,
                                              exists, exists ? from : NULL, why);
}

bool refs_update(const struct staging_repo *staging, const char *name, const git_oid *from,
                 const git_oid *to, const char *why, struct err *err)
{
    if (staging->reftable)
        return staging->reftable->update(staging->reftable, name, from, to, why, err);
    int result =
        oid_is_none(to) ? delete_ref(staging, name, from) : move_ref(staging, name, from, to, why);
    if (git_ok(result, err, name))
        return true;
    /* `git gc` also removes folders of refs that are empty. */
    bool may_pass = result == GIT_ELOCKED || result == GIT_EMODIFIED || result == GIT_EEXISTS ||
                    result == GIT_ENOTFOUND;
    return may_pass && backoff_mark_retryable(err);
}

static int add_name(const char *name, void *names)
{
    if ((str_starts(name, "refs/heads/") || str_starts(name, "refs/remotes/")) &&
        !str_starts(name, REFS_OURS))
        strs_add(names, name);
    return 0;
}

bool refs_list_tips(const struct staging_repo *staging, struct strs *ids, struct err *err)
{
    OWNED_STRS struct strs names = {0};
    if (staging->reftable)
        return staging->reftable->list_tips(staging->reftable, ids, err);
    if (!git_ok(git2.git_reference_foreach_name(staging->host, add_name, &names), err,
                "listing branches"))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        git_oid id;
        if (git2.git_reference_name_to_id(&id, staging->host, names.items[i]) == 0)
            strs_add(ids, oid_text(&id).text);
    }
    return true;
}

bool refs_is_checked_out(const struct staging_repo *staging, const char *name)
{
    OWNED_GIT(git_reference) *ref = NULL;
    if (staging->reftable)
        return staging->reftable->is_checked_out(staging->reftable, name);
    return git2.git_reference_lookup(&ref, staging->host, name) == 0 &&
           git2.git_branch_is_checked_out(ref);
}

void reftable_copy_free(struct reftable_copy *copy)
{
    for (size_t i = 0; i < copy->names.count; i++)
        buf_free(&copy->contents[i]);
    free(copy->contents);
    strs_free(&copy->names);
    *copy = (struct reftable_copy){0};
}

static bool read_tables(int folder, struct reftable_copy *copy, struct err *err)
{
    struct buf list = BUF_CAPPED(LIST_MAX);
    bool ok = file_read_beneath(folder, REFTABLE_LIST, &list, err) || err->cause == ENOENT;
    strs_add(&copy->names, REFTABLE_LIST);
    strs_split(&copy->names, buf_str(&list), "\n");
    copy->contents = mem_alloc(copy->names.count * sizeof *copy->contents);
    copy->contents[0] = list;
    for (size_t i = 1; ok && i < copy->names.count; i++) {
        copy->contents[i].cap = TABLE_MAX;
        ok = file_read_beneath(folder, path_name(copy->names.items[i]), &copy->contents[i], err);
    }
    return ok;
}

/* git may merge tables, and remove the old ones, while we read. */
bool reftable_copy_read(int git_folder, struct reftable_copy *copy, struct err *err)
{
    OWNED_FD int folder = dir_open_beneath(git_folder, "reftable", err);
    for (int tries = 0; folder >= 0 && tries < STAGING_TRIES; tries++) {
        reftable_copy_free(copy);
        if (read_tables(folder, copy, err))
            return true;
    }
    return err_context(err, "reading the refs");
}
