/* Checks that the collected tree and HEAD hold all that was done in the clone's repository. It
 * starts from the objects that are new, so no ref has to name them. */
#include "entrypoint/scratch/clone_state.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PATH_NEW_OBJECTS PATH_SCRATCH_STORE "/new-objects"

enum {
    ID_LENGTH = 40,
    DIFF_MEMORY_MAX = 256 << 20,
};

/* The JSON objects serve as hash tables. */
struct search {
    struct clone_state *state;
    struct strs *fetched;
    struct buf commits; /* the new ones, a line each */
    json_t *versions;   /* "ID PATH" of each file that went in or comes out */
    json_t *changed;    /* the paths that the work changes */
    json_t *names;      /* for a commit: what to call it */
    json_t *replaced;   /* commits that an amend, a rebase or a reset left behind */
};

static void search_free(struct search *self)
{
    buf_free(&self->commits);
    json_release(&self->versions);
    json_release(&self->changed);
    json_release(&self->names);
    json_release(&self->replaced);
}

static void put(json_t *table, const char *key, const char *text)
{
    json_object_set_new_nocheck(table, key, json_text(text));
}

static const char *get(json_t *table, const char *key)
{
    return json_string_value(json_object_get(table, key));
}

static void add_unsaved(struct search *self, const char *text)
{
    if (!strs_has(&self->state->unsaved, text))
        strs_add(&self->state->unsaved, text);
}

/* Links what the clone's folder has, and the same folder of the start has not. */
static bool link_new(const char *own, const char *name, int links, size_t *count, struct err *err)
{
    OWNED char *from = path_join(own, name);
    OWNED_FD int folder = dir_open(from, err);
    OWNED_STRS struct strs names = {0};
    if (folder < 0 || !dir_list(folder, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *inner = str_fmt("%s/%s", name, names.items[i]);
        OWNED char *kept = path_join(PATH_SCRATCH_STORE "/objects", inner);
        OWNED char *target = path_join(own, inner);
        bool is_pack = str_eq(name, "pack");
        if (is_pack ? file_exists(AT_FDCWD, kept) : strlen(names.items[i]) != 2)
            continue;
        if (!is_pack && access(target, R_OK | X_OK) < 0)
            return err_sys(err, "cannot read %s", target);
        if (symlinkat(target, links, inner) < 0)
            return err_sys(err, "cannot link %s", target);
        ++*count;
    }
    return true;
}

/* git is shown only the loose objects and the packs that did not come in, for speed. */
static bool list_new_commits(struct search *self, bool *has_objects, struct err *err)
{
    OWNED char *own = path_join(self->state->git_folder, "objects");
    OWNED_FD int keep = dir_open(PATH_SCRATCH_STORE, err);
    if (keep < 0 || !dir_remove_tree(keep, path_name(PATH_NEW_OBJECTS), err))
        return false;
    OWNED_FD int packs = dir_make(PATH_NEW_OBJECTS "/pack", 0755, err);
    OWNED_FD int links = packs < 0 ? -1 : dir_open(PATH_NEW_OBJECTS, err);
    size_t count = 0;
    if (links < 0 || !link_new(own, ".", links, &count, err) ||
        !link_new(own, "pack", links, &count, err))
        return false;
    *has_objects = count > 0;
    OWNED_BUF struct buf output = {0};
    OWNED_BUF struct buf warnings = {0};
    struct git git = {.words = WORDS("cat-file", "--batch-all-objects", "--unordered",
                                     "--batch-check=%(objecttype) %(objectname)"),
                      .env = WORDS(("GIT_OBJECT_DIRECTORY=" PATH_NEW_OBJECTS),
                                   "GIT_ALTERNATE_OBJECT_DIRECTORIES"),
                      .warnings = &warnings};
    if (count && !git_call(&git, &output, err))
        return false;
    const char *error = strstr(buf_str(&warnings), "error: "); /* git passes over a damaged pack */
    if (error)
        return err_set(err, "%.*s", (int)strcspn(error, "\n"), error);
    for (const char *line = buf_str(&output); (line = strstr(line, "commit ")); line++)
        buf_addf(&self->commits, "%.*s\n", ID_LENGTH, line + strlen("commit "));
    return true;
}

static void add_versions(struct search *self, const struct buf *raw, bool is_work)
{
    for (struct raw_change change = {0}; raw_next(raw, &change);) {
        OWNED char *version = str_fmt("%s %s", change.id, change.path);
        put(self->versions, version, "");
        if (is_work)
            put(self->changed, change.path, "");
    }
}

static bool list_versions(struct search *self, struct err *err)
{
    const struct clone_state *state = self->state;
    const char *base = *state->base ? state->base : EMPTY_TREE;
    OWNED_BUF struct buf host_changes = {0};
    OWNED_BUF struct buf work = {0};
    if (!git_run(WORDS("diff-tree", "-r", "-z", base, state->start), NULL, &host_changes, err) ||
        !git_run(WORDS("diff-tree", "-r", "-z", state->start, state->tree), NULL, &work, err))
        return false;
    add_versions(self, &host_changes, false);
    add_versions(self, &work, true);
    return true;
}

/* A few small trees that name each other many times can stand for billions of files. */
static bool diff_commits(const struct buf *commits, struct buf *raw, struct err *err)
{
    struct git git = {.words = WORDS("diff-tree", "-r", "-z", "-m", "--root", "--stdin"),
                      .input = commits,
                      .memory_max = DIFF_MEMORY_MAX};
    return !commits->len || git_call(&git, raw, err);
}

static bool list_committed_versions(struct search *self, struct err *err)
{
    const struct clone_state *state = self->state;
    OWNED char *not_base = *state->base ? str_fmt("^%s", state->base) : NULL;
    OWNED_BUF struct buf commits = {0};
    OWNED_BUF struct buf raw = {0};
    if (*state->head && !git_run(WORDS("rev-list", state->head, not_base), NULL, &commits, err))
        return false;
    if (!diff_commits(&commits, &raw, err))
        return false;
    add_versions(self, &raw, true);
    return true;
}

/* A draft may have given way to a later version of the same file. */
static bool is_lost(const struct search *self, const struct raw_change *change, bool is_draft)
{
    OWNED char *version = str_fmt("%s %s", change->id, change->path);
    return !get(self->versions, version) && !(is_draft && get(self->changed, change->path));
}

static bool list_staged(const struct search *self, struct buf *raw, struct err *err)
{
    const char *head = self->state->head;
    struct git git = {.words = WORDS("diff-index", "--cached", "-z", "--ita-invisible-in-index",
                                     "--diff-filter=AMT", *head ? head : EMPTY_TREE),
                      .env = WORDS("GIT_INDEX_FILE")};
    return git_call(&git, raw, err);
}

static void check_staged(struct search *self, const struct buf *raw)
{
    for (struct raw_change change = {0}; raw_next(raw, &change);)
        if (!str_eq(change.id, change.old_id) && is_lost(self, &change, true))
            strs_addf(&self->state->unsaved, "what is staged for %.300s", change.path);
}

/* Each line is "ID REF@{N} MESSAGE", and those of one ref run from its newest to its oldest. */
static bool read_reflogs(struct search *self, struct err *err)
{
    OWNED_STRS struct strs lines = {0};
    OWNED_JSON json_t *later = json_object(); /* for a ref: the message of the line before */
    if (!git_lines(WORDS("log", "-g", "--all", "--format=%H %gD %gs"), NULL, &lines, err))
        return false;
    for (size_t i = 0; i < lines.count; i++) {
        char *id = lines.items[i], *end = strstr(id, "@{");
        const char *message = end ? strchr(end, ' ') : NULL;
        if (!message++)
            continue;
        const char *ref = id + ID_LENGTH + 1;
        id[ID_LENGTH] = *end = '\0';
        if (str_eq(ref, "refs/stash"))
            put(self->names, id, "a stash");
        bool is_tracking =
            str_starts(ref, "refs/remotes/") && !str_eq(message, "update by push") && *message;
        if (is_tracking || (str_starts(message, "fetch") && !str_starts(message, "fetch .")))
            strs_add(self->fetched, id);
        if (get(later, ref) && !str_starts(get(later, ref), "checkout:"))
            put(self->replaced, id, "");
        put(later, ref, message);
    }
    return true;
}

/* The default branch and the tags are no more the sandbox's own than what it has fetched. */
static void read_kept_refs(struct search *self)
{
    OWNED_BUF struct buf text = {0};
    OWNED_STRS struct strs lines = {0};
    if (file_read(PATH_KEPT_REFS, &text, ERR_IGNORED))
        strs_split(&lines, buf_str(&text), "\n");
    for (size_t i = 0; i < lines.count; i++)
        strs_addf(self->fetched, "%.*s", ID_LENGTH, lines.items[i]);
}

/* A line of FETCH_HEAD has an id, two tabs, and a description that ends with the remote. */
static void read_fetch_head(struct search *self)
{
    OWNED char *path = path_join(self->state->git_folder, "FETCH_HEAD");
    OWNED_BUF struct buf text = {0};
    OWNED_STRS struct strs lines = {0};
    if (file_read(path, &text, ERR_IGNORED))
        strs_split(&lines, buf_str(&text), "\n");
    for (size_t i = 0; i < lines.count; i++)
        if (strlen(lines.items[i]) > ID_LENGTH && !str_ends(lines.items[i], " of ."))
            strs_addf(self->fetched, "%.*s", ID_LENGTH, lines.items[i]);
}

static void name_autostashes(struct search *self)
{
    static const char *const files[] = {"rebase-merge/autostash", "rebase-apply/autostash",
                                        "MERGE_AUTOSTASH"};
    for (size_t i = 0; i < COUNT(files); i++) {
        OWNED char *path = path_join(self->state->git_folder, files[i]);
        OWNED_BUF struct buf id = {0};
        if (!file_read(path, &id, ERR_IGNORED))
            continue;
        buf_truncate(&id, strcspn(buf_str(&id), "\n"));
        put(self->names, buf_str(&id), "an autostash");
    }
}

/* A tag with a message is an object too. One that was fetched is older than the sandbox. */
static bool name_refs(struct search *self, struct err *err)
{
    struct stat made;
    OWNED_STRS struct strs lines = {0};
    if (stat(PATH_KEPT_EXCLUDE, &made) < 0 && stat(PATH_SCRATCH_STORE "/objects/pack", &made) < 0)
        return err_sys(err, "cannot examine " PATH_SCRATCH_STORE);
    if (!git_lines(WORDS("for-each-ref", "--format=%(objectname) %(refname) %(taggerdate:unix)"),
                   NULL, &lines, err))
        return false;
    for (size_t i = 0; i < lines.count; i++) {
        char *id = lines.items[i], *ref = id + ID_LENGTH + 1, *date = strrchr(id, ' ');
        id[ID_LENGTH] = *date++ = '\0';
        bool is_branch = str_starts(ref, "refs/heads/");
        OWNED char *name =
            is_branch ? str_fmt("commits on the branch %.200s", ref + strlen("refs/heads/"))
                      : str_fmt("commits on %.200s", ref);
        if (is_branch || !get(self->names, id))
            put(self->names, id, name);
        if (*date && strtoll(date, NULL, 10) >= made.st_mtime && !strs_has(self->fetched, id))
            strs_addf(&self->state->unsaved, "the tag %.200s", path_name(ref));
    }
    return true;
}

/* "ID PARENTS<tab>SUBJECT" of each new commit that is neither HEAD's nor a remote's, with children
 * before their parents. */
static bool list_outside(struct search *self, struct strs *lines, struct err *err)
{
    const struct clone_state *state = self->state;
    if (*state->base)
        buf_addf(&self->commits, "^%s\n", state->base);
    if (*state->head)
        buf_addf(&self->commits, "^%s\n", state->head);
    for (size_t i = 0; i < self->fetched->count; i++)
        buf_addf(&self->commits, "^%s\n", self->fetched->items[i]);
    return git_lines(
        WORDS("log", "--ignore-missing", "--topo-order", "--format=%H %P%x09%s", "--stdin"),
        &self->commits, lines, err);
}

/* A commit that nothing names is a draft if git replaced it, or if it is a stash that was popped or
 * dropped. Parents take their name from a child, and are drafts only if all their children are. */
static void classify(struct search *self, char *line, json_t *drafts, struct buf *pairs)
{
    char *subject = strchr(line, '\t');
    OWNED_STRS struct strs ids = {0};
    *subject++ = '\0';
    strs_split(&ids, line, " ");
    const char *id = ids.items[0];
    if (!get(self->names, id) && !get(drafts, id)) {
        bool is_stash =
            ids.count > 2 && (str_starts(subject, "WIP on ") || str_starts(subject, "On "));
        OWNED char *name = str_fmt("the commit %.12s (%.100s), which is on no branch", id, subject);
        put(is_stash || get(self->replaced, id) ? drafts : self->names, id, name);
    }
    json_t *table = get(self->names, id) ? self->names : drafts;
    for (size_t i = 1; i < ids.count; i++)
        if (!get(table, ids.items[i]))
            put(table, ids.items[i], get(table, id));
    buf_addf(pairs, "%s%s%s\n", id, ids.count > 1 ? " " : "", ids.count > 1 ? ids.items[1] : "");
}

static bool check_commits(struct search *self, struct err *err)
{
    OWNED_STRS struct strs lines = {0};
    OWNED_JSON json_t *drafts = json_object();
    OWNED_BUF struct buf pairs = {0};
    OWNED_BUF struct buf raw = {0};
    if (!list_outside(self, &lines, err))
        return false;
    for (size_t i = 0; i < lines.count; i++)
        if (strchr(lines.items[i], '\t'))
            classify(self, lines.items[i], drafts, &pairs);
    if (pairs.len && (!list_committed_versions(self, err) || !diff_commits(&pairs, &raw, err)))
        return false;
    for (struct raw_change change = {0}; raw_next(&raw, &change);) {
        const char *name = get(self->names, change.commit);
        if (is_lost(self, &change, !name))
            add_unsaved(self, name ? name : get(drafts, change.commit));
    }
    return true;
}

static bool check_worktrees(struct search *self, struct err *err)
{
    OWNED char *folder = path_join(self->state->git_folder, "worktrees");
    OWNED_STRS struct strs lines = {0};
    if (path_is_dir(folder) &&
        !git_lines(WORDS("worktree", "list", "--porcelain"), NULL, &lines, err))
        return false;
    for (size_t i = 1; i < lines.count; i++) {
        const char *path = lines.items[i] + strcspn(lines.items[i], " ") + 1;
        if (str_starts(lines.items[i], "worktree ") && file_exists(AT_FDCWD, path))
            clone_state_check_worktree(self->state, path);
    }
    return true;
}

/* git stores only a pointer to a file that it has given to LFS. */
static void check_lfs(struct search *self)
{
    OWNED char *folder = path_join(self->state->git_folder, "lfs/objects");
    OWNED_BUF struct buf paths = {0};
    OWNED_BUF struct buf filters = {0};
    for (void *at = json_object_iter(self->changed); at;
         at = json_object_iter_next(self->changed, at))
        list_add(&paths, json_object_iter_key(at));
    if (path_is_dir(folder))
        (void)git_run(WORDS("check-attr", "-z", "--stdin", "filter"), &paths, &filters,
                      ERR_IGNORED);
    for (const char *path = NULL, *value; (path = list_next(&filters, path)); path = value) {
        value = list_next(&filters, list_next(&filters, path));
        if (!value)
            return;
        if (str_eq(value, "lfs") && file_exists(AT_FDCWD, path))
            strs_addf(&self->state->unsaved, "the content of %.300s, which is in Git LFS", path);
    }
}

static bool search(struct search *self, struct err *err)
{
    bool has_objects = false;
    read_kept_refs(self);
    if (!check_worktrees(self, err) || !list_new_commits(self, &has_objects, err))
        return false;
    OWNED_BUF struct buf staged = {0};
    if (!list_staged(self, &staged, err))
        return false;
    if (!has_objects && !staged.len && str_eq(self->state->tree, self->state->start))
        return true;
    if (!list_versions(self, err))
        return false;
    check_lfs(self);
    check_staged(self, &staged);
    if (!has_objects)
        return true;
    read_fetch_head(self);
    name_autostashes(self);
    if (!read_reflogs(self, err) || !name_refs(self, err))
        return false;
    return !self->commits.len || check_commits(self, err);
}

void unsaved_work_find(struct clone_state *state, struct strs *fetched)
{
    struct err err;
    CLEANUP(search_free)
    struct search self = {.state = state,
                          .fetched = fetched,
                          .versions = json_object(),
                          .changed = json_object(),
                          .names = json_object(),
                          .replaced = json_object()};
    if (!search(&self, &err))
        strs_addf(&state->unsaved, "a repository that could not be checked (%.300s)", err.text);
}
