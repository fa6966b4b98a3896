/* The commits of the host's repository: what reaches what, and new ones. */
#include "scratch/refs.h"

#include "scratch/changes.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* As the keys of an object, whose order makes it the queue as well. It does not go past those of
 * `ends`, which is optional. */
static json_t *all_reached(const struct staging_repo *staging, const git_oid *head, json_t *ends)
{
    json_t *reached = json_pack("{s:n}", oid_text(head).text);
    for (void *at = json_object_iter(reached); at; at = json_object_iter_next(reached, at)) {
        OWNED_GIT(git_commit) *commit = NULL;
        git_oid id = oid_from(json_object_iter_key(at));
        if (json_object_get(ends, json_object_iter_key(at)) ||
            git2.git_commit_lookup(&commit, staging->own, &id) < 0)
            continue;
        for (unsigned i = 0; git2.git_commit_parent_id(commit, i); i++)
            json_object_set_new(reached, oid_text(git2.git_commit_parent_id(commit, i)).text,
                                json_null());
    }
    return reached;
}

git_oid history_fork_point(const struct staging_repo *staging, const git_oid *head,
                           const git_oid *tip)
{
    git_oid at = *tip, found;
    if (oid_is_none(head) || oid_is_none(tip))
        return (git_oid){0};
    if (git2.git_merge_base(&found, staging->own, head, tip) == 0)
        return found;
    /* libgit2 gives up at the edge of a shallow history. */
    OWNED_JSON json_t *reached = all_reached(staging, head, NULL);
    while (!json_object_get(reached, oid_text(&at).text)) {
        OWNED_GIT(git_commit) *commit = NULL;
        if (git2.git_commit_lookup(&commit, staging->own, &at) < 0 ||
            !git2.git_commit_parent_id(commit, 0))
            return (git_oid){0};
        at = *git2.git_commit_parent_id(commit, 0);
    }
    return at;
}

void history_fork_points(const struct staging_repo *staging, const git_oid *head,
                         const git_oid *tip, struct strs *ids)
{
    git_oidarray found = {0};
    if (git2.git_merge_bases(&found, staging->own, head, tip) == 0) {
        for (size_t i = 0; i < found.count; i++)
            strs_add(ids, oid_text(&found.ids[i]).text);
        git2_free_ids(&found);
        return;
    }
    /* In a shallow history: each commit at which tip's own ones meet those of head. */
    OWNED_JSON json_t *shared = all_reached(staging, head, NULL);
    OWNED_JSON json_t *own = all_reached(staging, tip, shared);
    for (void *at = json_object_iter(own); at; at = json_object_iter_next(own, at))
        if (json_object_get(shared, json_object_iter_key(at)))
            strs_add(ids, json_object_iter_key(at));
}

bool history_reaches(const struct staging_repo *staging, const git_oid *head, const git_oid *commit)
{
    git_oid fork = history_fork_point(staging, head, commit);
    return oid_same(&fork, commit);
}

static json_t *walk_new(const struct staging_repo *staging, const git_oid *tip,
                        const struct strs *known)
{
    OWNED_GIT(git_revwalk) *walk = NULL;
    OWNED_JSON json_t *found = json_object();
    if (git2.git_revwalk_new(&walk, staging->own) < 0 || git2.git_revwalk_push(walk, tip) < 0)
        return NULL;
    for (size_t i = 0; i < known->count; i++) {
        git_oid id = oid_from(known->items[i]);
        if (git2.git_revwalk_hide(walk, &id) < 0)
            return NULL;
    }
    int result;
    for (git_oid id; (result = git2.git_revwalk_next(&id, walk)) == 0;)
        json_object_set_new(found, oid_text(&id).text, json_null());
    return result == GIT_ITEROVER ? json_incref(found) : NULL;
}

json_t *history_list_new(const struct staging_repo *staging, const git_oid *tip,
                         const struct strs *known)
{
    json_t *found = walk_new(staging, tip, known), *unused;
    if (found)
        return found;
    /* libgit2 gives up at the edge of a shallow history. */
    OWNED_JSON json_t *old = json_object();
    for (size_t i = 0; i < known->count; i++) {
        git_oid id = oid_from(known->items[i]);
        json_object_update_new(old, all_reached(staging, &id, NULL));
    }
    found = all_reached(staging, tip, old);
    const char *text;
    void *next;
    json_object_foreach_safe(found, next, text, unused)
    {
        git_oid id = oid_from(text);
        if (json_object_get(old, text) || !git2.git_odb_exists(staging->objects, &id))
            json_object_del(found, text);
    }
    return found;
}

static bool import_object(const struct staging_repo *staging, const git_oid *id, struct err *err)
{
    OWNED_GIT(git_odb_object) *object = NULL;
    git_oid written;
    return git_ok(git2.git_odb_read(&object, staging->objects, id), err, "reading an object") &&
           git_ok(git2.git_odb_write(&written, staging->stored, git2.git_odb_object_data(object),
                                     git2.git_odb_object_size(object),
                                     git2.git_odb_object_type(object)),
                  err, "writing to the repository");
}

/* Only what is in the staging repository can be new to the repository. */
static bool is_missing(const struct staging_repo *staging, const git_oid *id)
{
    return git2.git_odb_exists(staging->received, id) && !git2.git_odb_exists(staging->stored, id);
}

/* An object is written after those that it names, so the repository is whole at every moment. */
static bool import_tree(const struct staging_repo *staging, const git_oid *id, struct err *err)
{
    OWNED_GIT(git_tree) *tree = NULL;
    if (!changes_load_tree(staging, id, &tree, err))
        return false;
    for (size_t i = 0; i < git2.git_tree_entrycount(tree); i++) {
        const git_tree_entry *entry = git2.git_tree_entry_byindex(tree, i);
        git_filemode_t mode = git2.git_tree_entry_filemode(entry);
        const git_oid *inner = git2.git_tree_entry_id(entry);
        if (mode != GIT_FILEMODE_COMMIT && is_missing(staging, inner) &&
            !(mode == GIT_FILEMODE_TREE ? import_tree : import_object)(staging, inner, err))
            return false;
    }
    return import_object(staging, id, err);
}

bool history_import(const struct staging_repo *staging, const git_oid *id, struct err *err)
{
    OWNED_GIT(git_commit) *commit = NULL;
    if (!is_missing(staging, id))
        return true;
    if (!git_ok(git2.git_commit_lookup(&commit, staging->own, id), err, "reading a commit"))
        return false;
    for (unsigned i = 0; git2.git_commit_parent_id(commit, i); i++)
        if (!history_import(staging, git2.git_commit_parent_id(commit, i), err))
            return false;
    const git_oid *tree = git2.git_commit_tree_id(commit);
    return (!is_missing(staging, tree) || import_tree(staging, tree, err)) &&
           import_object(staging, id, err);
}

bool history_write_commit(const struct staging_repo *staging, const git_signature *author,
                          const git_signature *committer, const char *message, const git_oid *tree,
                          const git_oid parents[2], git_oid *id, struct err *err)
{
    const git_oid *real[2];
    size_t count = 0;
    for (size_t i = 0; i < COUNT(real); i++)
        if (!oid_is_none(&parents[i]))
            real[count++] = &parents[i];
    return git_ok(git2.git_commit_create_from_ids(id, staging->own, NULL, author, committer, NULL,
                                                  message, tree, count, real),
                  err, "writing a commit");
}
