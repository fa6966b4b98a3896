#include "scratch/work.h"

#include "base/path.h"
#include "policy/executed.h"
#include "policy/llm.h"
#include "scratch/git_folder.h"

#include <string.h>
#include <strings.h>

void work_free(struct work *work)
{
    changes_release(&work->changes);
    strs_free(&work->aside);
}

bool work_check(struct depot *depot, struct work *work, const git_oid *claimed, struct err *err)
{
    return changes_between(depot, &work->start, claimed, &work->changes, err) &&
           changes_apply(depot, &work->start, &work->changes, &work->tree, err);
}

struct printing {
    patch_sink *sink;
    void *context;
};

static int print_piece(const git_diff_delta *delta, const git_diff_hunk *hunk,
                       const git_diff_line *line, void *context)
{
    (void)delta;
    (void)hunk;
    const struct printing *self = context;
    bool is_marked = line->origin == GIT_DIFF_LINE_CONTEXT ||
                     line->origin == GIT_DIFF_LINE_ADDITION ||
                     line->origin == GIT_DIFF_LINE_DELETION;
    bool ok = (!is_marked || self->sink(self->context, &line->origin, 1)) &&
              self->sink(self->context, line->content, line->content_len);
    return ok ? 0 : GIT_EUSER;
}

/* The store has no working tree, so no attribute of the sandbox's can hide a change. */
bool work_patch(const struct depot *depot, const struct work *work, patch_sink *sink, void *context,
                struct err *err)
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
    if (!tree_load(depot, &work->start, &before, err) ||
        !tree_load(depot, &work->tree, &after, err) ||
        !git_ok(git2.git_diff_tree_to_tree(&diff, depot->own, before, after, &options), err,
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
    static const struct executed_file folders[] = {
        {"/.husky/", "git"},
        {"/.githooks/", "git"},
    };
    OWNED char *framed = str_fmt("/%s/", change->path);
    for (size_t i = 0; i < COUNT(folders); i++)
        if (strcasestr(framed, folders[i].path))
            return folders[i].by;
    for (enum llm_id id = 0; id < LLM_COUNT; id++) {
        OWNED char *hooks = str_fmt("/%s/hooks/", llms[id].folder);
        if (strcasestr(framed, hooks))
            return llms[id].title;
    }
    for (const struct executed_file *file = executed_files; file->path; file++) {
        int length = change->after.mode == GIT_FILEMODE_LINK ? (int)strcspn(file->path, "/")
                                                             : (int)strlen(file->path);
        OWNED char *wanted = str_fmt("/%.*s/", length, file->path);
        if (strcasestr(framed, wanted))
            return file->by;
    }
    return NULL;
}

static bool leads_out(const struct depot *depot, const struct change *link)
{
    OWNED_GIT(git_blob) *blob = NULL;
    if (git2.git_blob_lookup(&blob, depot->own, &link->after.id) < 0)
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

static char *caution_for(const struct depot *depot, const struct strs *executed,
                         const struct change *change)
{
    if (!change->after.mode)
        return NULL;
    OWNED char *full = path_join(depot->top, change->path);
    const char *by = run_by(change);
    for (size_t i = 0; i < executed->count; i++)
        if (path_below(executed->items[i], full) || path_below(full, executed->items[i]))
            by = "git";
    if (by)
        return str_fmt("%s on the host would execute it", by);
    if (change->after.mode == GIT_FILEMODE_LINK && leads_out(depot, change))
        return str_dup("it is a link that leads out of the working tree");
    if (change->after.mode == GIT_FILEMODE_COMMIT || strcasecmp(change->path, ".gitmodules") == 0)
        return str_dup("it chooses what `git submodule update` fetches");
    if (strcasecmp(path_name(change->path), ".gitattributes") == 0)
        return str_dup("it chooses the filters that git on the host executes");
    return NULL;
}

json_t *work_describe(const struct depot *depot, const struct changes *changes)
{
    json_t *files = json_array();
    OWNED_STRS struct strs executed = {0};
    if (changes->count)
        git_folder_executed(depot, &executed);
    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = &changes->items[i];
        OWNED char *caution = caution_for(depot, &executed, change);
        const char *status = !change->before.mode ? "added"
                             : change->after.mode ? "modified"
                                                  : "deleted";
        json_array_append_new(files, json_pack("{s:o,s:s,s:s*}", "path", json_text(change->path),
                                               "status", status, "caution", caution));
    }
    return files;
}
