#include "audit/baseline.h"

#include "base/digest.h"
#include "base/path.h"

#include <errno.h>
#include <unistd.h>

#define RECORD "baseline.json"

enum {
    BASELINE_VERSION = 1,
    RECORD_MAX = 256 << 20,
    SPANS_MAX = 1000
};

static char *folder_of(const char *workspace)
{
    OWNED char *state = state_folder();
    return str_fmt("%s/audit/%s", state, state_key(workspace).text);
}

bool baseline_exists(const char *workspace)
{
    OWNED char *folder = folder_of(workspace);
    OWNED char *path = path_join(folder, RECORD);
    return access(path, F_OK) == 0;
}

static json_t *member(json_t *json, const char *name, json_t *(*make)(void))
{
    if (!json_at(json, name))
        json_object_set_new(json, name, make());
    return json_at(json, name);
}

static void unpack(struct baseline *baseline)
{
    json_t *json = baseline->json;
    baseline->is_audited = json_is_true(json_at(json, "settled"));
    baseline->depth = (int)json_count_at(json, "depth");
    baseline->rules = (int)json_count_at(json, "rules");
    baseline->stopped = json_count_at(json, "stopped");
    json_to_strs(json_at(json, "trees"), &baseline->roots);
    baseline->emails = member(json, "emails", json_object);
    baseline->running = member(json, "running", json_object);
    baseline->spans = member(json, "spans", json_array);
    baseline->items = member(json, "items", json_object);
    baseline->item_folders = member(json, "places", json_object);
    baseline->unaccepted = member(json, "held", json_object);
    baseline->commits = member(json, "commits", json_array);
    baseline->shown = member(json, "shown", json_object);
    baseline->accepted = member(json, "accepted", json_object);
    baseline->named_configs = member(json, "named_configs", json_object);
}

static bool load(struct baseline *baseline, const char *folder, bool discard_damaged,
                 struct err *err)
{
    OWNED_BUF struct buf text = BUF_CAPPED(RECORD_MAX);
    bool missing = !file_read_beneath(baseline->folder, RECORD, &text, err) && err->cause == ENOENT;
    OWNED_JSON json_t *json = json_bytes_load(&text);
    int64_t version = json_count_at(json, "version");
    if (version > BASELINE_VERSION) {
        err_set(err, "the audit's baseline in %s was written by a newer sandbox", folder);
        return err_hint(err, "Upgrade this one.");
    }
    if (version < 1 && !missing && !discard_damaged) {
        err_set(err, "the audit's baseline in %s is damaged", folder);
        return err_hint(err, "Look the workspace over, then run `sandbox audit --accept`.");
    }
    baseline->exists = version >= 1;
    baseline->json = baseline->exists ? json_incref(json) : json_object();
    unpack(baseline);
    return true;
}

bool baseline_sync_path(const char *folder, struct err *err)
{
    OWNED char *state = state_folder();
    OWNED char *parent = path_parent(folder);
    if (!path_below(state, folder))
        return true;
    OWNED_FD int dir = dir_open(folder, err);
    return dir >= 0 && file_sync(dir, folder, err) && baseline_sync_path(parent, err);
}

bool baseline_open(struct baseline *baseline, const char *workspace, bool discard_damaged,
                   struct err *err)
{
    OWNED char *lock = str_fmt("audit-%s", state_key(workspace).text);
    OWNED char *folder = folder_of(workspace);
    return (baseline->lock = state_lock(lock, err)) >= 0 &&
           (baseline->folder = dir_make(folder, 0700, err)) >= 0 &&
           (baseline->copies = dir_make_beneath(baseline->folder, "copies", 0700, err)) >= 0 &&
           load(baseline, folder, discard_damaged, err) &&
           (baseline->exists || baseline_sync_path(folder, err));
}

/* After all were written, and with a plain fsync: the record's own sync then flushes the disk. */
static bool sync_copies(struct baseline *baseline, struct err *err)
{
    for (size_t i = 0; i < baseline->new_copies.count; i++) {
        OWNED_FD int copy = file_open_beneath(baseline->copies, baseline->new_copies.items[i], err);
        if (copy < 0)
            return false;
        if (fsync(copy) < 0 && errno != EINVAL)
            return err_sys(err, "cannot sync a copy");
    }
    bool ok = !baseline->new_copies.count || file_sync(baseline->copies, "the copies", err);
    strs_free(&baseline->new_copies);
    return ok;
}

bool baseline_save(struct baseline *baseline, struct err *err)
{
    OWNED_BUF struct buf text = BUF_CAPPED(RECORD_MAX);
    json_t *roots = json_array();
    for (size_t i = 0; i < baseline->roots.count; i++)
        json_array_append_new(roots, json_bytes_string(baseline->roots.items[i]));
    json_object_update_new(baseline->json,
                           json_pack("{s:i,s:i,s:b,s:i,s:I,s:o}", "version", BASELINE_VERSION,
                                     "rules", baseline->rules, "settled", baseline->is_audited,
                                     "depth", baseline->depth, "stopped",
                                     (json_int_t)baseline->stopped, "trees", roots));
    json_bytes_dump(baseline->json, &text);
    if (sync_copies(baseline, err) &&
        file_publish_synced(baseline->folder, RECORD, &text, 0600, err))
        return true;
    return err_context(err, "keeping the audit's baseline");
}

void baseline_close(struct baseline *baseline)
{
    json_release(&baseline->json);
    strs_free(&baseline->roots);
    strs_free(&baseline->new_copies);
    fd_close(&baseline->copies);
    fd_close(&baseline->folder);
    fd_close(&baseline->lock);
}

void baseline_delete(const char *workspace)
{
    struct err ignored;
    OWNED char *folder = folder_of(workspace);
    OWNED char *all = path_parent(folder);
    OWNED_FD int dir = dir_open(all, &ignored);
    if (dir >= 0)
        (void)dir_remove_tree(dir, path_name(folder), &ignored);
}

bool baseline_is_current(const struct baseline *baseline)
{
    return baseline->rules >= BASELINE_RULES;
}

void baseline_adopt(struct baseline *baseline, const struct audit_scan *scan)
{
    json_object_clear(baseline->items);
    json_object_update(baseline->items, scan->items);
    json_object_clear(baseline->item_folders);
    json_object_update(baseline->item_folders, scan->item_folders);
    baseline->depth = scan->depth;
}

void baseline_drop_unused_copies(const struct baseline *baseline)
{
    struct err ignored;
    OWNED_JSON json_t *used = json_object();
    OWNED_STRS struct strs names = {0};
    const char *key;
    json_t *value;
    json_object_foreach (baseline->items, key, value)
        json_object_set_new(used, json_text_at(value, "copy"), json_true());
    json_object_foreach (baseline->unaccepted, key, value) {
        size_t i;
        json_t *item;
        json_object_set_new(used, json_text_at(value, "before.copy"), json_true());
        json_array_foreach (json_at(value, "displaced"), i, item)
            json_object_set_new(used, json_text_at(item, "copy"), json_true());
    }
    (void)dir_list(baseline->copies, &names, &ignored);
    for (size_t i = 0; i < names.count; i++)
        if (!json_object_get(used, names.items[i]))
            unlinkat(baseline->copies, names.items[i], 0);
}

bool baseline_read_copy(const struct baseline *baseline, json_t *item, struct buf *out)
{
    struct err ignored;
    const char *name = json_text_at(item, "copy");
    return *name && file_read_beneath(baseline->copies, name, out, &ignored) &&
           str_eq(digest_buf(out).hex, name);
}

static int64_t edge(json_t *span, size_t which)
{
    return json_integer_value(json_array_get(span, which));
}

static json_t *last_span(const struct baseline *baseline)
{
    return json_array_get(baseline->spans, json_array_size(baseline->spans) - 1);
}

void baseline_open_span(struct baseline *baseline, int64_t from)
{
    if (json_array_size(baseline->spans) >= SPANS_MAX) {
        json_array_set(json_array_get(baseline->spans, 1), 0,
                       json_array_get(json_array_get(baseline->spans, 0), 0));
        json_array_remove(baseline->spans, 0);
    }
    json_array_append_new(baseline->spans,
                          json_pack("[I,I]", (json_int_t)from, (json_int_t)INT64_MAX));
}

void baseline_end_span(struct baseline *baseline, int64_t to)
{
    json_array_set_new(last_span(baseline), 1, json_integer(to));
}

bool baseline_spans(const struct baseline *baseline, int64_t moment)
{
    size_t i;
    json_t *span;
    json_array_foreach (baseline->spans, i, span)
        if (edge(span, 0) <= moment && moment <= edge(span, 1))
            return true;
    return false;
}

int64_t baseline_last_span(const struct baseline *baseline, int64_t *to)
{
    *to = edge(last_span(baseline), 1);
    return edge(last_span(baseline), 0);
}
