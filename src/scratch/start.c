#include "scratch/start.h"

#include "base/path.h"
#include "policy/git_names.h"
#include "scratch/worktree.h"
#include "wire/frame.h"
#include "workspace/survey.h"

#include <string.h>

#define BRANCHES "refs/heads/"

enum {
    STAGED_BYTES_MAX = 1 << 20,
    SHALLOW_MAX = 1 << 20
};

struct start {
    struct depot *depot;
    const struct layout *layout;
    struct buf *fields;
    git_index *index;
    struct strs globs;
    bool hides_envrc;
    struct changes changes;
    struct strs hidden, nested, submodules, filtered, unfiltered;
    size_t bytes, staged_bytes;
};

static void start_free(struct start *self)
{
    git_index_release(&self->index);
    strs_free(&self->globs);
    changes_release(&self->changes);
    strs_free(&self->hidden);
    strs_free(&self->nested);
    strs_free(&self->submodules);
    strs_free(&self->filtered);
    strs_free(&self->unfiltered);
}

static bool matches_hide(const struct start *self, const char *path)
{
    if (!self->globs.count)
        return false;
    const char *tops[] = {self->depot->top, self->layout->workspace, self->layout->projects};
    OWNED char *full = path_join(self->depot->top, path);
    for (; strlen(full) > 1; *strrchr(full, '/') = '\0') {
        bool is_inside = strlen(full) > strlen(self->depot->top);
        if (!is_inside && (!layout_is_exposed(self->layout, full) || str_eq(full, tops[1]) ||
                           str_eq(full, tops[2])))
            return false;
        for (size_t i = 0; i < self->globs.count * COUNT(tops); i++)
            if (survey_glob_matches(self->globs.items[i / COUNT(tops)], tops[i % COUNT(tops)],
                                    full))
                return true;
    }
    return false;
}

/* A file that was taken out of the index and is ignored now counts as deleted. */
static bool is_taken_from_index(struct start *self, const char *path, const struct version *in_head,
                                const struct version *in_index)
{
    int ignored = 0;
    if (in_head->mode && !in_index->mode &&
        (git2.git_ignore_path_is_ignored(&ignored, self->depot->host, path) < 0 || ignored))
        return true;
    if (!worktree_is_filtered(self->depot, path) || !file_exists(self->depot->tree, path))
        return false;
    strs_add(&self->unfiltered, path);
    return true;
}

static bool take_changed(struct start *self, const char *path, const struct version *in_head,
                         const struct version *in_index, struct err *err)
{
    bool is_envrc = self->hides_envrc && str_eq(path_name(path), ".envrc");
    if (str_ends(path, "/")) {
        strs_add(&self->nested, path);
        return true;
    }
    if (is_envrc || matches_hide(self, path)) {
        if (is_envrc || !in_index->mode)
            strs_add(&self->hidden, path);
        return true;
    }
    struct version now = *in_index;
    size_t size = 0;
    if (!is_taken_from_index(self, path, in_head, in_index) &&
        !worktree_read(self->depot, path, in_index->mode, &now, &size, err))
        return false;
    self->bytes += size;
    if (self->bytes > DEPOT_BYTES_MAX) {
        err_set(err, "the uncommitted files pass the limit of %d MiB", DEPOT_BYTES_MAX >> 20);
        return err_cure(err, "Commit some, or have git ignore them.");
    }
    changes_add(&self->changes, path, *in_head, now);
    if (now.mode && in_index->mode && !in_head->mode &&
        (self->staged_bytes += strlen(path) + sizeof "added=") < STAGED_BYTES_MAX)
        field_add(self->fields, "added", path);
    return true;
}

static bool take_status(struct start *self, struct err *err)
{
    OWNED_GIT(git_status_list) *status = NULL;
    if (!worktree_status(self->depot, true, &status, err) ||
        !git_ok(git2.git_repository_index(&self->index, self->depot->host), err, "the index"))
        return false;
    for (size_t i = 0; i < git2.git_status_list_entrycount(status); i++) {
        struct version in_head, in_index;
        const char *path = worktree_status_at(status, self->index, i, &in_head, &in_index);
        if (path && !take_changed(self, path, &in_head, &in_index, err))
            return false;
    }
    return true;
}

static void take_tracked(struct start *self)
{
    for (size_t i = 0; i < git2.git_index_entrycount(self->index); i++) {
        const git_index_entry *entry = git2.git_index_get_byindex(self->index, i);
        if (entry->mode == GIT_FILEMODE_COMMIT)
            strs_add(&self->submodules, entry->path);
        OWNED_BUF struct buf text = BUF_CAPPED(1 << 20);
        struct err unread;
        if (str_eq(path_name(entry->path), ".gitattributes") &&
            file_read_beneath(self->depot->tree, entry->path, &text, &unread) &&
            strstr(buf_str(&text), "filter="))
            strs_add(&self->filtered, entry->path);
        if (!matches_hide(self, entry->path))
            continue;
        changes_add(&self->changes, entry->path, (struct version){0}, (struct version){0});
        strs_add(&self->hidden, entry->path);
    }
}

static void add_note(const struct start *self, const struct strs *paths, const char *what)
{
    if (!paths->count)
        return;
    OWNED char *more = paths->count > 1 ? str_fmt(" and %zu more", paths->count - 1) : str_dup("");
    OWNED char *note = str_fmt("%.300s%s: %s", paths->items[0], more, what);
    field_add(self->fields, "note", note);
}

static void add_notes(const struct start *self)
{
    add_note(self, &self->hidden, "hidden by SANDBOX_HIDE, so not copied");
    add_note(self, &self->nested, "an untracked repository of its own, so not copied");
    add_note(self, &self->submodules,
             "a submodule has a repository of its own, so it starts empty; "
             "`git submodule update --init` inside fetches it");
    add_note(self, &self->unfiltered,
             "it needs a filter such as LFS or git-crypt, so only what `git add` has stored of it "
             "is copied");
    add_note(self, &self->filtered,
             "no filter such as LFS is run, so the files that it names are as git stores them");
}

static void describe_repository(const struct depot *depot, struct buf *fields)
{
    OWNED_GIT(git_reference) *head = NULL;
    const char *branch = git2.git_reference_lookup(&head, depot->host, "HEAD") == 0
                             ? git2.git_reference_symbolic_target(head)
                             : NULL;
    if (branch && str_starts(branch, BRANCHES))
        field_add(fields, "branch", branch);

    struct err none;
    OWNED_FD int common = dir_open(git2.git_repository_commondir(depot->host), &none);
    OWNED_BUF struct buf shallow = BUF_CAPPED(SHALLOW_MAX);
    if (common >= 0 && file_read_beneath(common, "shallow", &shallow, &none))
        field_add(fields, "shallow", buf_str(&shallow));

    OWNED_GIT(git_config) *config = NULL;
    git_buf url = {0};
    if (git2.git_repository_config(&config, depot->host) < 0 ||
        git2.git_config_get_string_buf(&url, config, "remote.origin.url") < 0)
        return;
    OWNED char *origin = git_url_public(url.ptr);
    if (origin)
        field_add(fields, "origin", origin);
    git2.git_buf_dispose(&url);
}

bool start_prepare(struct depot *depot, const struct layout *layout, struct buf *fields,
                   struct err *err)
{
    const char *hide = layout->settings.values[SET_HIDE];
    CLEANUP(start_free)
    struct start self = {
        .depot = depot, .layout = layout, .fields = fields, .hides_envrc = !hide || *hide};
    survey_globs(&layout->settings, &self.globs);
    git_oid head, committed, tree;
    if (!depot_head(depot, &head, err) || !depot_tree_of(depot, &head, &committed, err) ||
        !take_status(&self, err))
        return false;
    take_tracked(&self);
    changes_sort(&self.changes);
    if (!changes_apply(depot, &committed, &self.changes, &tree, err))
        return false;
    field_add(fields, "head", oid_text(&head).text);
    field_add(fields, "tree", oid_text(&tree).text);
    field_add_count(fields, "is_dirty", !oid_same(&tree, &committed));
    describe_repository(depot, fields);
    add_notes(&self);
    return start_pack(depot, fields, err);
}
