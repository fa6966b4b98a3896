/* What git's history says: whether a reported file is committed, and who made the new commits. */
#include "audit/internal.h"

#include "audit/history.h"
#include "git/git.h"
#include "mounts/mounts.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    REFS_MAX = 64 << 20,
    SYMBOLIC_DEPTH_MAX = 5, /* git's own */
    ANCESTORS_MAX = 10000,
    SHA1_SIZE = 20,
    FINDINGS_MAX = 1000,
};

struct request {
    const struct baseline *baseline;
    const struct audit_scan *scan;
    json_t *by_work_tree; /* {top: {item key: true}} */
};

struct work_tree {
    const struct baseline *baseline;
    const struct audit_scan *scan;
    const char *top, *git_folder;
    struct objects objects;  /* of the common git folder */
    char *head;              /* "" before the first commit; NULL if the refs cannot be read */
    struct repo_index index; /* stands in for a HEAD that cannot be read */
    json_t *logged;          /* {commit that a reflog says was made here: when} */
    bool has_index, has_whole_log;
};

static bool read_packed_ref(const struct work_tree *tree, const char *name, char **id)
{
    struct err err;
    OWNED_BUF struct buf text = BUF_CAPPED(REFS_MAX);
    OWNED char *file = path_join(tree->objects.git_folder, "packed-refs");
    if (!roots_read(tree->scan->roots, file, &text, &err) && err.cause != ENOENT)
        return false;
    OWNED char *ending = str_fmt(" %s\n", name);
    const char *end = strstr(buf_str(&text), ending), *start = end;
    while (start && start > text.data && start[-1] != '\n')
        start--;
    *id = start ? str_ndup(start, (size_t)(end - start)) : str_dup("");
    return true;
}

static char *read_ref(const struct work_tree *tree, const char *folder, const char *name, int depth)
{
    struct err err;
    OWNED_BUF struct buf text = BUF_CAPPED(AUDIT_FILE_MAX);
    OWNED char *file = str_fmt("%s/%s", folder, name);
    char *id = NULL;
    /* With reftable, refs/heads is a file, and this fails with another cause. */
    if (!roots_read(tree->scan->roots, file, &text, &err))
        return depth && err.cause == ENOENT && read_packed_ref(tree, name, &id) ? id : NULL;
    buf_truncate(&text, strcspn(buf_str(&text), "\r\n"));
    if (!str_starts(buf_str(&text), "ref: "))
        return text.len ? buf_take(&text) : NULL;
    if (depth == SYMBOLIC_DEPTH_MAX)
        return NULL;
    return read_ref(tree, tree->objects.git_folder, text.data + strlen("ref: "), depth + 1);
}

static bool find_in_index(struct work_tree *tree, const char *name, struct tree_file *file,
                          struct err *err)
{
    if (!tree->has_index)
        return err_set(err, "neither HEAD nor the index can be read");
    const struct repo_index_entry *entry = repo_index_find(&tree->index, name);
    *file = (struct tree_file){0};
    if (!entry)
        return true;
    bool is_sha1 = sodium_is_zero(entry->id + SHA1_SIZE, sizeof entry->id - SHA1_SIZE);
    sodium_bin2hex(file->id, sizeof file->id, entry->id, is_sha1 ? SHA1_SIZE : sizeof entry->id);
    return true;
}

/* For a file that was found in the index, whose mode is not used. */
static uint32_t likely_mode(json_t *item, const struct buf *blob)
{
    if (json_at(item, "link") && str_eq(json_text_at(item, "link"), buf_str(blob)))
        return GIT_FILEMODE_LINK;
    return json_count_at(item, "mode") & 0111 ? GIT_FILEMODE_BLOB_EXECUTABLE : GIT_FILEMODE_BLOB;
}

static bool note_logged(void *context, const struct reflog_entry *entry, struct err *err)
{
    (void)err;
    struct work_tree *tree = context;
    json_object_set_new(tree->logged, entry->new, json_integer(entry->who.time));
    return true;
}

static bool read_reflogs(struct work_tree *tree)
{
    const struct strs *roots = tree->scan->roots;
    const char *common = tree->objects.git_folder;
    tree->logged = json_object();
    return reflog_walk(roots, common, 0, note_logged, tree, ERR_IGNORED) &&
           (str_eq(common, tree->git_folder) ||
            reflog_walk(roots, tree->git_folder, 0, note_logged, tree, ERR_IGNORED));
}

static bool was_made_inside(const struct work_tree *tree, const char *id, const char *commit)
{
    struct signature committer;
    int64_t since = baseline_last_span(tree->baseline, &(int64_t){0}) / 1000000;
    if (!reflog_commit_signature(commit, "committer", &committer))
        return true;
    if (baseline_is_current(tree->baseline) && objects_written_outside(&tree->objects, id))
        return false;
    json_t *logged = json_object_get(tree->logged, id);
    if (json_object_get(tree->baseline->emails, committer.email))
        return logged || committer.time >= since;
    return logged && json_integer_value(logged) >= since;
}

/* The first parent that has the same file, or NULL. */
static char *parent_with(struct work_tree *tree, const char *commit, const char *name,
                         const struct tree_file *file)
{
    for (const char *line = strchr(commit, '\n'); line && str_starts(line, "\nparent ");
         line = strchr(line + 1, '\n')) {
        const char *id = line + strlen("\nparent ");
        OWNED char *parent = str_ndup(id, strcspn(id, "\n"));
        struct tree_file theirs;
        if (objects_find_file(&tree->objects, parent, name, &theirs, ERR_IGNORED) &&
            str_eq(theirs.id, file->id) && theirs.mode == file->mode)
            return str_dup(parent);
    }
    return NULL;
}

/* Goes back through the sandbox's commits for as long as they left the file alone. Remote-tracking
 * refs would not do: a push moves them, and a pull request's branch has none. */
static bool came_from_elsewhere(struct work_tree *tree, const char *name,
                                const struct tree_file *file)
{
    /* With no history to go by, a clone's files are in its pack. */
    if (!tree->head)
        return !objects_written_us(&tree->objects, file->id);
    if (!tree->logged)
        tree->has_whole_log = read_reflogs(tree);
    if (!tree->has_whole_log)
        return false;
    OWNED char *id = str_dup(tree->head);
    for (int i = 0; id && i < ANCESTORS_MAX; i++) {
        OWNED_BUF struct buf commit = {0};
        if (!objects_read(&tree->objects, id, GIT_OBJECT_COMMIT, &commit, ERR_IGNORED))
            return false;
        if (!was_made_inside(tree, id, buf_str(&commit)))
            return true;
        free(id);
        id = parent_with(tree, buf_str(&commit), name, file);
    }
    return false;
}

/* A checkout may have turned the blob's LF into CRLF. */
static bool is_checkout_of(const struct buf *content, const struct buf *blob)
{
    size_t at = 0;
    for (size_t i = 0; i < content->len; i++) {
        if (at < blob->len && content->data[i] == blob->data[at])
            at++;
        else if (content->data[i] != '\r' || content->data[i + 1] != '\n')
            return false;
    }
    return at == blob->len;
}

static bool is_same(const struct work_tree *tree, json_t *item, const struct tree_file *file,
                    const struct buf *blob)
{
    OWNED_BUF struct buf content = {0};
    if (file->mode == GIT_FILEMODE_LINK)
        return json_at(item, "link") && str_eq(json_text_at(item, "link"), buf_str(blob));
    if (json_count_at(item, "mode") & 0111 && file->mode != GIT_FILEMODE_BLOB_EXECUTABLE)
        return false;
    return baseline_read_copy(tree->baseline, item, &content) && is_checkout_of(&content, blob);
}

static json_t *item_for_blob(const struct work_tree *tree, const char *path,
                             const struct tree_file *file, const struct buf *blob)
{
    struct digest digest = digest_buf(blob);
    if (file->mode == GIT_FILEMODE_LINK)
        return json_pack("{s:o,s:o}", "path", json_bytes_string(path), "link",
                         json_bytes_string(buf_str(blob)));
    if (!audit_scan_keep_copy(tree->scan, digest.hex, blob))
        return NULL;
    return json_pack("{s:o,s:s,s:i}", "path", json_bytes_string(path), "copy", digest.hex, "mode",
                     file->mode == GIT_FILEMODE_BLOB_EXECUTABLE ? 0755 : 0644);
}

/* On a disk that ignores case, git may know the file by another spelling. */
static const char *tracked_name(const struct work_tree *tree, const char *path)
{
    const char *name = path_below(tree->top, path);
    if (repo_index_find(&tree->index, name))
        return name;
    for (size_t i = 0; i < tree->index.count; i++) {
        const char *tracked = tree->index.items[i].path;
        OWNED char *other = strcasecmp(tracked, name) == 0 ? path_join(tree->top, tracked) : NULL;
        if (other && roots_is_other_case(path, other))
            return tracked;
    }
    return name;
}

static json_t *unknown(const char *why)
{
    return json_pack("{s:s,s:o}", "state", "unknown", "why", json_bytes_string(why));
}

static json_t *look_up_file(struct work_tree *tree, json_t *item)
{
    struct err err;
    struct tree_file file = {0};
    const char *path = json_text_at(item, "path"), *name = tracked_name(tree, path);
    if (tree->head && *tree->head &&
        !objects_find_file(&tree->objects, tree->head, name, &file, &err)) {
        free(tree->head);
        tree->head = NULL;
    }
    if (!tree->head && !find_in_index(tree, name, &file, &err))
        return unknown(err.text);
    if (!*file.id)
        return NULL;
    OWNED_BUF struct buf blob = {0};
    if (!objects_read(&tree->objects, file.id, GIT_OBJECT_BLOB, &blob, &err))
        return unknown(err.text);
    if (!file.mode)
        file.mode = likely_mode(item, &blob);
    bool same = is_same(tree, item, &file, &blob);
    const char *common = tree->objects.git_folder;
    OWNED char *main_tree = str_ends(common, "/.git") ? path_parent(common) : str_dup(tree->top);
    return json_pack("{s:s,s:o,s:o,s:b,s:o*}", "state", same ? "same" : "differs", "repository",
                     json_bytes_string(main_tree), "name", json_bytes_string(name), "elsewhere",
                     same && came_from_elsewhere(tree, name, &file), "original",
                     same ? NULL : item_for_blob(tree, path, &file, &blob));
}

static void look_up_work_tree(const struct request *request, const char *top, json_t *keys,
                              json_t *answers)
{
    const struct audit_scan *scan = request->scan;
    json_t *record = json_object_get(scan->work_trees, top), *unused;
    struct work_tree tree = {
        .baseline = request->baseline,
        .scan = scan,
        .top = top,
        .git_folder = json_text_at(record, "folder"),
        .objects = {.roots = scan->roots, .git_folder = json_text_at(record, "common")}};
    tree.head = read_ref(&tree, tree.git_folder, "HEAD", 0);
    tree.has_index = *tree.git_folder && repo_index_read(top, &tree.index);
    const char *key;
    json_object_foreach (keys, key, unused) {
        json_t *answer = *tree.git_folder ? look_up_file(&tree, json_object_get(scan->items, key))
                                          : unknown("its git folder is not among those watched");
        if (answer)
            json_object_set_new_nocheck(answers, key, answer);
    }
    repo_index_free(&tree.index);
    objects_close(&tree.objects);
    json_release(&tree.logged);
    free(tree.head);
}

static json_t *look_up_all(void *context)
{
    const struct request *request = context;
    json_t *answers = json_object(), *keys;
    const char *top;
    json_object_foreach (request->by_work_tree, top, keys)
        look_up_work_tree(request, top, keys, answers);
    return answers;
}

/* The nearest work tree, or NULL. A crafted commit can name files of a git folder, but git never
 * checks those out. */
static char *work_tree_of(const struct audit_scan *scan, const char *path)
{
    OWNED char *folder = path_parent(path);
    if (strcasecmp(path_name(path), ".git") == 0 || !roots_find(scan->roots, folder))
        return NULL;
    return json_object_get(scan->work_trees, folder) ? str_dup(folder) : work_tree_of(scan, folder);
}

json_t *committed_look_up(const struct baseline *baseline, const struct audit_scan *scan,
                          json_t *keys)
{
    OWNED_JSON json_t *by_work_tree = json_object();
    OWNED_JSON json_t *failed = json_object();
    const char *key;
    json_t *unused;
    json_object_foreach (keys, key, unused) {
        json_t *item = json_object_get(scan->items, key);
        OWNED char *top = work_tree_of(scan, json_text_at(item, "path"));
        if (!top || audit_kinds[audit_item_kind(item)].undo != UNDO_FILE)
            continue;
        if (!json_object_get(by_work_tree, top))
            json_object_set_new_nocheck(by_work_tree, top, json_object());
        json_object_set_new_nocheck(json_object_get(by_work_tree, top), key, json_true());
        json_object_set_new_nocheck(failed, key, unknown("the search failed or passed its limits"));
    }
    json_t *answers = NULL;
    if (json_object_size(by_work_tree))
        answers = objects_in_child(look_up_all, &(struct request){baseline, scan, by_work_tree});
    return answers ? answers : json_incref(failed);
}

/* Commits that were made under an address that no instance has. */

struct search {
    const struct baseline *baseline;
    const struct audit_scan *scan;
    int64_t from, to;
    struct objects objects;
    json_t *findings; /* by what makes each one distinct */
};

static void add_error(json_t *findings, const char *path, const char *why)
{
    OWNED_JSON json_t *list = json_array();
    OWNED char *detail = str_fmt("its commits could not be read: %s", why);
    json_object_set_nocheck(findings, path,
                            finding_add(list, KIND_UNEXAMINED, path, "unknown", detail));
}

static void add_commit(struct search *search, const char *id, const char *role, const char *email)
{
    OWNED_JSON json_t *list = json_array();
    OWNED char *detail = str_fmt("%.12s has the %s <%s>", id, role, email);
    json_t *finding = finding_add(list, KIND_COMMIT, search->objects.git_folder, "new", detail);
    json_bytes_set(finding, "commit", id);
    if (json_object_size(search->findings) < FINDINGS_MAX)
        json_object_set(search->findings, id, finding);
}

static bool is_ours(const struct search *search, const struct signature *who)
{
    return json_object_get(search->baseline->emails, who->email) != NULL;
}

/* Git keeps whole seconds. The span's first second counts as the host's if the host wrote the
 * repository in it. */
static bool is_in_span(const struct search *search, int64_t second)
{
    OWNED char *key = audit_item_key(KIND_REPOSITORY, search->objects.git_folder);
    int64_t written = json_count_at(json_object_get(search->baseline->items, key), "changed");
    return search->from / 1000000 <= second && second <= search->to / 1000000 &&
           second != written / 1000000;
}

static bool check_commit(void *context, const struct reflog_entry *entry, struct err *err)
{
    struct search *search = context;
    int64_t written = objects_written_us(&search->objects, entry->new);
    if (written ? written < search->from || written > search->to
                : !is_in_span(search, entry->who.time))
        return true;
    if (baseline_is_current(search->baseline) &&
        objects_written_outside(&search->objects, entry->new))
        return true;
    OWNED_BUF struct buf commit = {0};
    OWNED_BUF struct buf earlier = {0};
    if (!objects_read(&search->objects, entry->new, GIT_OBJECT_COMMIT, &commit, err) ||
        (entry->origin == ORIGIN_AMENDED &&
         !objects_read(&search->objects, entry->old, GIT_OBJECT_COMMIT, &earlier, err)))
        return false;
    struct signature committer = entry->who, author, kept;
    bool has_committer = reflog_commit_signature(buf_str(&commit), "committer", &committer);
    if (entry->origin == ORIGIN_PLUMBING && !(has_committer && is_in_span(search, committer.time) &&
                                              str_eq(committer.email, entry->who.email)))
        return true;
    if (!is_ours(search, &committer)) {
        add_commit(search, entry->new, "committer", committer.email);
        return true;
    }
    if (entry->origin != ORIGIN_AUTHORED && entry->origin != ORIGIN_AMENDED)
        return true;
    if (!reflog_commit_signature(buf_str(&commit), "author", &author) || is_ours(search, &author))
        return true;
    /* An amend keeps the earlier commit's author. */
    if (!reflog_commit_signature(buf_str(&earlier), "author", &kept) ||
        !str_eq(kept.email, author.email))
        add_commit(search, entry->new, "author", author.email);
    return true;
}

static json_t *search_all(void *context)
{
    struct search *search = context;
    const struct strs *roots = search->scan->roots;
    const char *folder;
    json_t *record;
    json_object_foreach (search->scan->git_folders, folder, record) {
        struct err err;
        /* Work repositories take no commit from inside, and the user commits to them on the host.
         */
        if (mount_scan_is_work(search->scan->layout, folder))
            continue;
        search->objects =
            (struct objects){.roots = roots, .git_folder = json_text_at(record, "common")};
        if (!reflog_walk(roots, folder, search->from, check_commit, search, &err))
            add_error(search->findings, folder, err.text);
        objects_close(&search->objects);
    }
    return search->findings;
}

void commits_examine(const struct baseline *baseline, const struct audit_scan *scan,
                     json_t *findings)
{
    OWNED_JSON json_t *found = json_object();
    struct search search = {.baseline = baseline, .scan = scan, .findings = found};
    search.from = baseline_last_span(baseline, &search.to);
    if (json_object_update_new(found, objects_in_child(search_all, &search)) < 0)
        add_error(found, scan->layout->workspace, "the search failed or passed its limits");
    size_t i;
    json_t *finding;
    json_array_foreach (findings, i, finding)
        json_object_del(found,
                        json_text_at(finding, json_at(finding, "commit") ? "commit" : "path"));
    const char *key;
    json_object_foreach (found, key, finding)
        if (!json_object_get(baseline->accepted, finding_id(finding).hex))
            json_array_append(findings, finding);
}
