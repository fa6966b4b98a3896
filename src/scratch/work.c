#include "scratch/work.h"

#include "base/path.h"
#include "policy/agent.h"
#include "policy/host_executed.h"
#include "scratch/git_folder_check.h"
#include "scratch/history.h"
#include "scratch/three_way.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

void work_free(struct work *work)
{
    changes_release(&work->changes);
    changes_release(&work->host_changes);
    strs_free(&work->unsaved);
    strs_free(&work->pulled);
}

static bool check_old_versions(const struct staging_repo *staging, const struct changes *changes,
                               struct err *err)
{
    for (size_t i = 0; i < changes->count; i++) {
        const struct version *old = &changes->items[i].before;
        if (!old->mode || old->mode == GIT_FILEMODE_COMMIT ||
            git2.git_odb_exists(staging->objects, &old->id))
            continue;
        errno = ENOENT;
        return err_sys(err, "cannot read the old version of %s", changes->items[i].path);
    }
    return true;
}

/* After a rebase or an amend, head has the changes of base although it does not descend from it. */
static bool has_changes_of_base(struct staging_repo *staging, const struct work *work)
{
    struct err unknown;
    git_oid fork = history_fork_point(staging, &work->head, &work->base);
    return !oid_is_none(&fork) && !oid_same(&fork, &work->head) &&
           three_way_is_contained(staging, &fork, &work->base, &work->head, &unknown);
}

bool work_check(struct staging_repo *staging, struct work *work, const git_oid *claimed,
                struct err *err)
{
    git_oid committed;
    if (!staging_tree_of(staging, &work->base, &committed, err) ||
        !changes_between_own(staging, &committed, &work->start, &work->host_changes, err))
        return false;
    if (!changes_between(staging, &work->start, claimed, &work->changes, err) ||
        !changes_apply(staging, &work->start, &work->changes, &work->tree, err))
        return false;
    if (work->left_base && has_changes_of_base(staging, work))
        work->left_base = false;
    return check_old_versions(staging, &work->changes, err);
}

bool work_is_finished(const struct work *work, struct err *err)
{
    if (*work->operation) {
        err_set(err, "`git %s` is in progress inside", work->operation);
        return err_hint(err, "Finish it there, or end it with `git %s %s`.", work->operation,
                        str_eq(work->operation, "bisect") ? "reset" : "--abort");
    }
    if (work->has_conflicts) {
        err_set(err, "there are unresolved conflicts inside");
        return err_hint(err, "Resolve them there, and `git add` the files.");
    }
    if (!work->left_base)
        return true;
    struct oid_text base = oid_text(&work->base);
    err_set(err, "HEAD inside no longer has the commit %.12s, which the sandbox started from",
            base.text);
    return err_hint(err,
                    "Inside, go back to that commit's branch, or rebase onto it. If the files "
                    "there are what you want, `git reset --soft %.12s` makes them the work.",
                    base.text);
}

bool work_is_only_committed(struct staging_repo *staging, const struct work *work)
{
    struct err unread;
    git_oid head;
    OWNED_CHANGES struct changes changes = {0};
    if (work->changes.count || oid_is_none(&work->head))
        return false;
    if (!staging_tree_of(staging, &work->head, &head, &unread) ||
        !changes_between(staging, &work->start, &head, &changes, &unread))
        return true;
    for (size_t i = 0; i < changes.count; i++) {
        const struct change *host_changes = changes_at(&work->host_changes, changes.items[i].path);
        if (!host_changes || !version_same(&host_changes->before, &changes.items[i].after))
            return true;
    }
    return false;
}

void work_list_beyond_patch(struct staging_repo *staging, const struct work *work,
                            struct strs *list)
{
    struct err unfinished;
    if (!work_is_finished(work, &unfinished))
        strs_add(list, unfinished.text);
    else if (work_is_only_committed(staging, work))
        strs_add(list, "commits whose changes are no longer in the files");
    for (size_t i = 0; i < work->unsaved.count; i++)
        strs_add(list, work->unsaved.items[i]);
}

struct printing {
    patch_sink *sink;
    void *context;
};

static int print_piece(const git_diff_delta *delta, const git_diff_hunk *hunk,
                       const git_diff_line *line, void *context)
{
    (void)hunk;
    const struct printing *self = context;
    /* When only the mode changes, libgit2 prints a binary patch that git rejects. */
    if (line->origin == GIT_DIFF_LINE_BINARY && oid_same(&delta->old_file.id, &delta->new_file.id))
        return 0;
    bool is_marked = line->origin == GIT_DIFF_LINE_CONTEXT ||
                     line->origin == GIT_DIFF_LINE_ADDITION ||
                     line->origin == GIT_DIFF_LINE_DELETION;
    bool ok = (!is_marked || self->sink(self->context, &line->origin, 1)) &&
              self->sink(self->context, line->content, line->content_len);
    return ok ? 0 : GIT_EUSER;
}

/* The store has no working tree, so no attribute of the sandbox's can hide a change. */
bool work_patch(const struct staging_repo *staging, const struct work *work, patch_sink *sink,
                void *context, struct err *err)
{
    OWNED_GIT(git_tree) *before = NULL;
    OWNED_GIT(git_tree) *after = NULL;
    OWNED_GIT(git_diff) *diff = NULL;
    git_diff_options options = {.version = GIT_DIFF_OPTIONS_VERSION};
    options.flags = GIT_DIFF_SHOW_BINARY;
    options.context_lines = 3;
    options.id_abbrev = GIT_OID_HEXSZ;
    options.old_prefix = "a/";
    options.new_prefix = "b/";
    options.ignore_submodules = GIT_SUBMODULE_IGNORE_NONE;
    if (!work->changes.count)
        return true;
    if (!changes_load_tree(staging, &work->start, &before, err) ||
        !changes_load_tree(staging, &work->tree, &after, err) ||
        !git_ok(git2.git_diff_tree_to_tree(&diff, staging->own, before, after, &options), err,
                "comparing trees"))
        return false;
    int result = git2.git_diff_print(diff, GIT_DIFF_FORMAT_PATCH, print_piece,
                                     &(struct printing){sink, context});
    return result == GIT_EUSER ? err_sys(err, "cannot write the patch")
                               : git_ok(result, err, "making the patch");
}

/* In any folder and any case. A link in the place of a file's folder counts as well. */
static const char *run_by(const struct change *change)
{
    static const struct host_executed_file folders[] = {
        {"/.husky/", "git"},
        {"/.githooks/", "git"},
    };
    OWNED char *framed = str_fmt("/%s/", change->path);
    for (size_t i = 0; i < COUNT(folders); i++)
        if (strcasestr(framed, folders[i].path))
            return folders[i].by;
    for (enum agent_id id = 0; id < AGENT_COUNT; id++) {
        OWNED char *hooks = str_fmt("/%s/hooks/", agent_table[id].folder);
        if (strcasestr(framed, hooks))
            return agent_table[id].title;
    }
    for (const struct host_executed_file *file = host_executed_files; file->path; file++) {
        int length = change->after.mode == GIT_FILEMODE_LINK ? (int)strcspn(file->path, "/")
                                                             : (int)strlen(file->path);
        OWNED char *wanted = str_fmt("/%.*s/", length, file->path);
        if (strcasestr(framed, wanted))
            return file->by;
    }
    return NULL;
}

static bool leads_out(const struct staging_repo *staging, const struct change *link)
{
    OWNED_GIT(git_blob) *blob = NULL;
    if (git2.git_blob_lookup(&blob, staging->own, &link->after.id) < 0)
        return true;
    OWNED char *target =
        str_ndup(git2.git_blob_rawcontent(blob), (size_t)git2.git_blob_rawsize(blob));
    OWNED_STRS struct strs steps = {0};
    strs_split(&steps, link->path, "/");
    size_t depth = steps.count - 1, first = steps.count;
    strs_split(&steps, target, "/");
    for (size_t i = first; i < steps.count; i++) {
        if (strcasecmp(steps.items[i], ".git") == 0 || (str_eq(steps.items[i], "..") && !depth--))
            return true;
        depth += !str_eq(steps.items[i], "..") && !str_eq(steps.items[i], ".");
    }
    return *target == '/';
}

static const char *executed_by(const struct staging_repo *staging, const struct strs *executed,
                               const struct change *change)
{
    if (!change->after.mode)
        return NULL;
    OWNED char *full = path_join(staging->top, change->path);
    for (size_t i = 0; i < executed->count; i++)
        if (path_below(executed->items[i], full) || path_below(full, executed->items[i]))
            return "git";
    return run_by(change);
}

static char *caution_for(const struct staging_repo *staging, const char *by,
                         const struct change *change)
{
    if (!change->after.mode)
        return NULL;
    if (by)
        return str_fmt("%s on the host would execute it", by);
    if (change->after.mode == GIT_FILEMODE_LINK && leads_out(staging, change))
        return str_dup("it is a link that leads out of the working tree");
    if (change->after.mode == GIT_FILEMODE_COMMIT || strcasecmp(change->path, ".gitmodules") == 0)
        return str_dup("it chooses what `git submodule update` fetches");
    if (strcasecmp(path_name(change->path), ".gitattributes") == 0)
        return str_dup("it chooses the filters that git on the host executes");
    return NULL;
}

json_t *work_describe(const struct staging_repo *staging, const struct changes *changes)
{
    json_t *files = json_array();
    OWNED_STRS struct strs executed = {0};
    if (changes->count)
        git_folder_executed(staging, &executed);
    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = &changes->items[i];
        const char *by = executed_by(staging, &executed, change);
        OWNED char *caution = caution_for(staging, by, change);
        const char *status = !change->before.mode ? "added"
                             : change->after.mode ? "modified"
                                                  : "deleted";
        json_array_append_new(files, json_pack("{s:o,s:s,s:s*,s:o*}", "path",
                                               json_text(change->path), "status", status, "caution",
                                               caution, "executed", by ? json_true() : NULL));
    }
    return files;
}
