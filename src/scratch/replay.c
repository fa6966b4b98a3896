#include "scratch/replay.h"

#include "base/encode.h"

#include <stdlib.h>
#include <string.h>

enum {
    COMMITS_MAX = 5000,
    MESSAGE_MAX = 64 << 10
};

struct player {
    struct depot *depot;
    struct replay *replay;
    struct changes lent;
    git_oid tree; /* the tip's */
};

struct line {
    git_oid *ids; /* newest first */
    size_t count;
};

static void line_free(struct line *line)
{
    free(line->ids);
}

static bool line_has(const struct line *line, const git_oid *id)
{
    for (size_t i = 0; i < line->count; i++)
        if (oid_same(&line->ids[i], id))
            return true;
    return false;
}

/* Follows first parents for as long as the commits came from the sandbox. */
static bool trace(const struct depot *depot, git_oid at, const git_oid *base,
                  const struct line *known, struct line *line, struct err *err)
{
    line->ids = mem_resize(NULL, COMMITS_MAX, sizeof *line->ids);
    while (!oid_is_none(&at) && !oid_same(&at, base) && !line_has(known, &at) &&
           git2.git_odb_exists(depot->received, &at)) {
        OWNED_GIT(git_commit) *commit = NULL;
        if (line->count == COMMITS_MAX) {
            err_refuse(err, "more than the limit of %d commits", COMMITS_MAX);
            return err_cure(err, "Squash them inside.");
        }
        if (!git_ok(git2.git_commit_lookup(&commit, depot->own, &at), err, "reading a commit"))
            return false;
        line->ids[line->count++] = at;
        const git_oid *parent = git2.git_commit_parent_id(commit, 0);
        at = parent ? *parent : (git_oid){0};
    }
    return true;
}

/* Makes the change from one version to another in a third as well. False if they clash. */
static bool carry_change(const struct depot *depot, const char *path, const struct version *from,
                         const struct version *to, struct version *version)
{
    if (!version_is_file(from) || !version_is_file(to) || !version_is_file(version))
        return false;
    git_index_entry ancestor = {.mode = from->mode, .id = from->id, .path = path},
                    ours = {.mode = to->mode, .id = to->id, .path = path},
                    theirs = {.mode = version->mode, .id = version->id, .path = path};
    git_merge_file_result result = {0};
    struct version merged;
    bool ok =
        git2.git_merge_file_from_index(&result, depot->own, &ancestor, &ours, &theirs, NULL) == 0 &&
        result.automergeable &&
        git2.git_odb_write(&merged.id, depot->objects, result.ptr ? result.ptr : "", result.len,
                           GIT_OBJECT_BLOB) == 0;
    merged.mode = (git_filemode_t)result.mode;
    if (ok)
        *version = merged;
    git2.git_merge_file_result_free(&result);
    return ok;
}

/* The sandbox's edit, made to the committed file. False if it rests on the user's. */
static bool transplant(const struct depot *depot, const struct change *lent,
                       struct version *version)
{
    return carry_change(depot, lent->path, &lent->after, &lent->before, version);
}

bool replay_drops_revert(const struct depot *depot, const struct change *lent,
                         const struct version *version)
{
    struct version again = *version;
    return transplant(depot, lent, &again) &&
           carry_change(depot, lent->path, &lent->before, &lent->after, &again) &&
           !version_same(&again, version);
}

static void take_out_lent(struct player *self, struct change *change)
{
    const struct change *lent = changes_at(&self->lent, change->path);
    if (!lent || version_same(&change->after, &lent->before))
        return;
    if (version_same(&change->after, &lent->after))
        change->after = lent->before;
    else if (change->after.mode && !transplant(self->depot, lent, &change->after) &&
             !strs_has(&self->replay->entangled, change->path))
        strs_add(&self->replay->entangled, change->path);
}

bool commit_write(const struct depot *depot, const git_signature *author,
                  const git_signature *committer, const char *message, const git_oid *tree,
                  const git_oid parents[2], git_oid *id, struct err *err)
{
    const git_oid *real[2];
    size_t count = 0;
    for (size_t i = 0; i < COUNT(real); i++)
        if (!oid_is_none(&parents[i]))
            real[count++] = &parents[i];
    return git_ok(git2.git_commit_create_from_ids(id, depot->own, NULL, author, committer, NULL,
                                                  message, tree, count, real),
                  err, "writing a commit");
}

/* Makes on the tip the changes from one tree to another. It makes no empty commit. */
static bool step(struct player *self, const git_oid *from, const git_oid *to,
                 const git_signature *author, const char *message, struct err *err)
{
    OWNED_CHANGES struct changes changes = {0};
    OWNED_CHANGES struct changes made = {0};
    git_oid tree;
    if (!changes_between(self->depot, from, to, &changes, err))
        return false;
    for (size_t i = 0; i < changes.count; i++)
        take_out_lent(self, &changes.items[i]);
    /* Each tree passed by itself; their mixture has to as well. */
    if (!changes_apply(self->depot, &self->tree, &changes, &tree, err) ||
        !changes_between(self->depot, &self->tree, &tree, &made, err))
        return false;
    if (!made.count)
        return true;
    self->tree = tree;
    return commit_write(self->depot, author, self->replay->account, message, &tree,
                        (git_oid[2]){self->replay->tip}, &self->replay->tip, err);
}

static bool play_commit(struct player *self, const git_oid *id, git_oid *previous, struct err *err)
{
    OWNED_GIT(git_commit) *commit = NULL;
    if (!git_ok(git2.git_commit_lookup(&commit, self->depot->own, id), err, "reading a commit"))
        return false;
    OWNED_BUF struct buf message = {0};
    const char *text = git2.git_commit_message(commit);
    buf_add_printable_lines(&message, text, strnlen(text, MESSAGE_MAX));
    git_signature author = *self->replay->account;
    git_time_t claimed = git2.git_commit_author(commit)->when.time;
    if (claimed > 0 && claimed < author.when.time)
        author.when.time = claimed;
    git_oid from = *previous;
    *previous = *git2.git_commit_tree_id(commit);
    return step(self, &from, previous, &author, buf_str(&message), err);
}

bool replay_lent(struct depot *depot, const struct work *work, struct changes *lent,
                 struct err *err)
{
    git_oid committed;
    return depot_tree_of(depot, &work->base, &committed, err) &&
           changes_between(depot, &committed, &work->start, lent, err);
}

bool replay_work(struct depot *depot, const struct work *work, struct replay *replay,
                 struct err *err)
{
    struct player self = {.depot = depot, .replay = replay};
    CLEANUP(line_free) struct line known = {0};
    CLEANUP(line_free) struct line fresh = {0};
    git_oid previous;
    bool ok = replay_lent(depot, work, &self.lent, err) &&
              depot_tree_of(depot, &replay->tip, &self.tree, err) &&
              depot_tree_of(depot, &replay->seen, &previous, err) &&
              trace(depot, replay->seen, &work->base, &(struct line){0}, &known, err) &&
              trace(depot, work->head, &work->base, &known, &fresh, err);
    for (size_t i = fresh.count; ok && i--;)
        ok = play_commit(&self, &fresh.ids[i], &previous, err);
    OWNED char *message = str_fmt("Add the uncommitted work of scratch sandbox %s\n", replay->name);
    previous = self.tree;
    ok = ok && step(&self, &previous, &work->tree, replay->account, message, err);
    if (fresh.count)
        replay->seen = work->head;
    changes_release(&self.lent);
    return ok;
}
