#include "scratch/bundle.h"

#include "scratch/merge.h"
#include "scratch/refs.h"

/* What tree has and old has not. Objects that a partial clone never fetched are left out. */
static bool insert_tree(const struct staging_repo *staging, git_packbuilder *builder,
                        const git_oid *id, const git_oid *old_id, struct err *err)
{
    OWNED_GIT(git_tree) *tree = NULL;
    OWNED_GIT(git_tree) *old = NULL;
    if (oid_same(id, old_id) || !git2.git_odb_exists(staging->objects, id))
        return true;
    if (!changes_load_tree(staging, id, &tree, err) ||
        !git_ok(git2.git_packbuilder_insert(builder, id, NULL), err, "packing a tree"))
        return false;
    (void)changes_load_tree(staging, old_id, &old, ERR_IGNORED);
    for (size_t i = 0; i < git2.git_tree_entrycount(tree); i++) {
        const git_tree_entry *entry = git2.git_tree_entry_byindex(tree, i);
        const char *name = git2.git_tree_entry_name(entry);
        const git_tree_entry *former = old ? git2.git_tree_entry_byname(old, name) : NULL;
        const git_oid *now = git2.git_tree_entry_id(entry);
        git_filemode_t mode = git2.git_tree_entry_filemode(entry);
        git_oid before = former && git2.git_tree_entry_filemode(former) == mode
                             ? *git2.git_tree_entry_id(former)
                             : (git_oid){0};
        if (mode == GIT_FILEMODE_TREE && !insert_tree(staging, builder, now, &before, err))
            return false;
        bool is_new_blob = mode != GIT_FILEMODE_TREE && mode != GIT_FILEMODE_COMMIT &&
                           !oid_same(now, &before) && git2.git_odb_exists(staging->objects, now);
        if (is_new_blob &&
            !git_ok(git2.git_packbuilder_insert(builder, now, name), err, "packing a file"))
            return false;
    }
    return true;
}

/* needed gets the parents that are not among the commits. */
static bool insert_commit(const struct bundle *bundle, git_packbuilder *builder, const char *text,
                          json_t *commits, struct strs *needed, struct err *err)
{
    const struct staging_repo *staging = bundle->staging;
    OWNED_GIT(git_commit) *commit = NULL;
    git_oid id = oid_from(text), old_tree = {0};
    if (!git_ok(git2.git_commit_lookup(&commit, staging->own, &id), err, "reading a commit") ||
        !git_ok(git2.git_packbuilder_insert(builder, &id, NULL), err, "packing a commit"))
        return false;
    const git_oid *parent;
    for (unsigned i = 0; (parent = git2.git_commit_parent_id(commit, i)); i++) {
        struct oid_text name = oid_text(parent);
        if (bundle->shallow && !git2.git_odb_exists(staging->objects, parent)) {
            strs_add(bundle->shallow, text);
            continue;
        }
        if (!json_object_get(commits, name.text) && !strs_has(needed, name.text))
            strs_add(needed, name.text);
        if (!i && !staging_tree_of(staging, parent, &old_tree, err))
            return false;
    }
    return insert_tree(staging, builder, git2.git_commit_tree_id(commit), &old_tree, err);
}

static int write_piece(void *bytes, size_t length, void *file)
{
    return fd_write_all(*(int *)file, bytes, length) ? 0 : GIT_EUSER;
}

bool bundle_write(const void *context, int file, struct err *err)
{
    const struct bundle *bundle = context;
    OWNED_GIT(git_packbuilder) *builder = NULL;
    OWNED_JSON json_t *commits = history_list_new(bundle->staging, &bundle->tip, &bundle->known);
    OWNED_STRS struct strs needed = {0};
    OWNED_BUF struct buf head = {0};
    if (!git_ok(git2.git_packbuilder_new(&builder, bundle->staging->own), err, "making a pack"))
        return false;
    for (void *at = json_object_iter(commits); at; at = json_object_iter_next(commits, at))
        if (!insert_commit(bundle, builder, json_object_iter_key(at), commits, &needed, err))
            return false;
    buf_add(&head, "# v2 git bundle\n");
    for (size_t i = 0; i < needed.count; i++)
        buf_addf(&head, "-%s \n", needed.items[i]);
    struct oid_text tip = oid_text(&bundle->tip);
    buf_addf(&head, "%s HEAD\n%s %s\n\n", tip.text, tip.text, bundle->ref);
    int result = fd_write_all(file, head.data, head.len)
                     ? git2.git_packbuilder_foreach(builder, write_piece, &file)
                     : GIT_EUSER;
    return result == GIT_EUSER ? err_sys(err, "cannot write the bundle")
                               : git_ok(result, err, "making the bundle");
}

bool bundle_save_work(const struct sandbox *sandbox, const struct scratch *scratch,
                      struct fetched_work *fetched, int folder, const char *name, struct err *err)
{
    struct staging_repo *staging = &fetched->staging;
    struct work committed = fetched->work;
    if (oid_is_none(&committed.head) || oid_same(&committed.head, &committed.base))
        return true;
    OWNED_GIT(git_signature) *account = NULL;
    if (!scratch_open_host(sandbox, scratch, staging, err) ||
        !scratch_signature(scratch, &account, err) ||
        !staging_tree_of(staging, &committed.head, &committed.tree, err))
        return false;
    CLEANUP(rebase_free)
    struct rebase rebase = {
        .account = account, .name = scratch->id, .tip = committed.base, .head = committed.base};
    if (!rebase_work(staging, &committed, &rebase, err))
        return false;
    if (!oid_is_none(&committed.base))
        strs_add(&rebase.adopted, oid_text(&committed.base).text);
    OWNED char *ref = str_fmt(REFS_OURS "%s", scratch->id);
    struct bundle bundle = {staging, rebase.tip, ref, .known = rebase.adopted};
    return oid_is_none(&rebase.tip) || strs_has(&rebase.adopted, oid_text(&rebase.tip).text) ||
           work_save(folder, name, bundle_write, &bundle, err);
}
