/* Commits that were made under an address that no instance has. */
#include "audit/compare.h"

#include "audit/objects.h"
#include "audit/reflog.h"
#include "base/path.h"

#include <string.h>

enum {
    FINDINGS_MAX = 1000
};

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

/* Git keeps whole seconds. The span's first is the host's if it had just written the repository. */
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
    if (!is_ours(search, &committer))
        add_commit(search, entry->new, "committer", committer.email);
    else if ((entry->origin == ORIGIN_AUTHORED || entry->origin == ORIGIN_AMENDED) &&
             reflog_commit_signature(buf_str(&commit), "author", &author) &&
             !is_ours(search, &author) &&
             !(reflog_commit_signature(buf_str(&earlier), "author", &kept) &&
               str_eq(kept.email, author.email)))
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
        /* Nothing can commit to those from inside, and the user does so on the host. */
        if (roots_is_work_project(search->scan->layout, folder))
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
