/* The stored baseline, one for each workspace in the state folder. */
#include "audit/internal.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define BASELINE_FILE "baseline.json"

enum {
    BASELINE_VERSION = 1,
    BASELINE_MAX = 256 << 20,
    SPANS_MAX = 1000
};

/* Bytes in JSON. */

json_t *json_bytes_string(const char *bytes)
{
    return bytes ? json_string_nocheck(bytes) : json_null();
}

void json_bytes_set(json_t *object, const char *key, const char *bytes)
{
    json_object_set_new_nocheck(object, key, json_bytes_string(bytes));
}

static void widen(const char *bytes, struct buf *out)
{
    for (const unsigned char *c = (const unsigned char *)bytes; *c; c++) {
        if (*c >= 0x80)
            buf_add_char(out, (char)(0xc0 | *c >> 6));
        buf_add_char(out, (char)(*c & (*c >= 0x80 ? 0xbf : 0x7f)));
    }
}

static void narrow(const char *text, struct buf *out)
{
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        bool is_pair = *c >= 0x80 && c[1];
        buf_add_char(out, (char)(is_pair ? *c << 6 | (c[1] & 0x3f) : *c));
        c += is_pair;
    }
}

static json_t *recode(json_t *value, void (*convert)(const char *, struct buf *))
{
    OWNED_BUF struct buf text = {0};
    if (json_is_string(value)) {
        convert(json_string_value(value), &text);
        return json_bytes_string(buf_str(&text));
    }
    if (!json_is_object(value) && !json_is_array(value))
        return json_incref(value);
    json_t *copy = json_is_object(value) ? json_object() : json_array();
    const char *key;
    json_t *member;
    json_object_foreach (value, key, member) {
        buf_truncate(&text, 0);
        convert(key, &text);
        json_object_set_new_nocheck(copy, buf_str(&text), recode(member, convert));
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_append_new(copy, recode(json_array_get(value, i), convert));
    return copy;
}

void json_bytes_dump(json_t *value, struct buf *out)
{
    OWNED_JSON json_t *wide = recode(value, widen);
    buf_add_json(out, wide, JSON_COMPACT);
}

json_t *json_bytes_load(const struct buf *text)
{
    OWNED_JSON json_t *wide = json_from_buf(text);
    return recode(wide, narrow);
}

/* The baseline. */

static char *folder_of(const char *workspace)
{
    OWNED char *state = state_folder();
    return str_fmt("%s/audit/%s", state, state_key(workspace).text);
}

bool baseline_exists(const char *workspace)
{
    OWNED char *folder = folder_of(workspace);
    OWNED char *path = path_join(folder, BASELINE_FILE);
    return access(path, F_OK) == 0;
}

static json_t *ensure_member(json_t *json, const char *name, json_t *(*make)(void))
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
    baseline->emails = ensure_member(json, "emails", json_object);
    baseline->running = ensure_member(json, "running", json_object);
    baseline->spans = ensure_member(json, "spans", json_array);
    baseline->items = ensure_member(json, "items", json_object);
    baseline->item_folders = ensure_member(json, "places", json_object);
    baseline->unaccepted = ensure_member(json, "held", json_object);
    baseline->commits = ensure_member(json, "commits", json_array);
    baseline->shown = ensure_member(json, "shown", json_object);
    baseline->accepted = ensure_member(json, "accepted", json_object);
    baseline->named_configs = ensure_member(json, "named_configs", json_object);
}

static bool load(struct baseline *baseline, const char *folder, bool discard_damaged,
                 struct err *err)
{
    OWNED_BUF struct buf text = BUF_CAPPED(BASELINE_MAX);
    bool missing =
        !file_read_beneath(baseline->folder, BASELINE_FILE, &text, err) && err->cause == ENOENT;
    OWNED_JSON json_t *json = json_bytes_load(&text);
    int64_t version = json_count_at(json, "version");
    if (version > BASELINE_VERSION) {
        err_set(err, "the audit's baseline in %s was written by a newer sandbox", folder);
        return err_hint(err, "Upgrade this one.");
    }
    if (version < 1 && !missing && !discard_damaged) {
        err_set(err, "the audit's baseline in %s is damaged", folder);
        err_code(err, CODE_DAMAGED);
        return err_hint(err, "Check the workspace by hand, then run `sandbox audit --accept`.");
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
    baseline->lock = state_lock(lock, err);
    if (baseline->lock < 0)
        return false;
    baseline->folder = dir_make(folder, 0700, err);
    if (baseline->folder < 0)
        return false;
    baseline->copies = dir_make_beneath(baseline->folder, "copies", 0700, err);
    if (baseline->copies < 0 || !load(baseline, folder, discard_damaged, err))
        return false;
    return baseline->exists || baseline_sync_path(folder, err);
}

/* A plain fsync for each copy is enough: the sync of baseline.json then flushes the disk's cache.
 */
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
    OWNED_BUF struct buf text = BUF_CAPPED(BASELINE_MAX);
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
        file_publish_synced(baseline->folder, BASELINE_FILE, &text, 0600, err))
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

void audit_delete(const char *workspace)
{
    OWNED char *folder = folder_of(workspace);
    OWNED char *all = path_parent(folder);
    OWNED_FD int dir = dir_open(all, ERR_IGNORED);
    if (dir >= 0)
        (void)dir_remove_tree(dir, path_name(folder), ERR_IGNORED);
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
    (void)dir_list(baseline->copies, &names, ERR_IGNORED);
    for (size_t i = 0; i < names.count; i++)
        if (!json_object_get(used, names.items[i]))
            unlinkat(baseline->copies, names.items[i], 0);
}

bool baseline_read_copy(const struct baseline *baseline, json_t *item, struct buf *out)
{
    const char *name = json_text_at(item, "copy");
    return *name && file_read_beneath(baseline->copies, name, out, ERR_IGNORED) &&
           str_eq(digest_buf(out).hex, name);
}

static int64_t span_bound(json_t *span, size_t which)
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
        if (span_bound(span, 0) <= moment && moment <= span_bound(span, 1))
            return true;
    return false;
}

int64_t baseline_last_span(const struct baseline *baseline, int64_t *to)
{
    *to = span_bound(last_span(baseline), 1);
    return span_bound(last_span(baseline), 0);
}

/* Repositories that were renamed since the baseline. */

/* An inode's number is soon used again, so the scan also notes when the repository was made. */
static bool is_same_repository(json_t *before, json_t *now)
{
    if (!before || !now || !json_equal(json_at(before, "sign"), json_at(now, "sign")))
        return false;
    return !json_at(before, "made") || json_equal(json_at(before, "made"), json_at(now, "made"));
}

/* {old work tree: new one} */
static json_t *find_moves(const struct baseline *baseline, const struct audit_scan *scan)
{
    OWNED_JSON json_t *gone = json_object();
    json_t *moves = json_object(), *item;
    const char *key;
    json_object_foreach (baseline->items, key, item)
        if (audit_item_kind(item) == KIND_REPOSITORY &&
            !is_same_repository(item, json_object_get(scan->items, key)))
            json_object_set(gone, json_text_at(item, "sign"), item);
    if (!json_object_size(gone))
        return moves;
    json_object_foreach (scan->items, key, item) {
        json_t *before = json_object_get(gone, json_text_at(item, "sign"));
        if (audit_item_kind(item) != KIND_REPOSITORY || !is_same_repository(before, item))
            continue;
        OWNED char *from = path_parent(json_text_at(before, "path"));
        OWNED char *to = path_parent(json_text_at(item, "path"));
        struct stat info;
        /* If the work tree stayed behind, only .git moved, and the files are not the same
         * ones. */
        OWNED char *git = path_join(from, ".git");
        if (!roots_stat(scan->roots, from, &info) || roots_stat(scan->roots, git, &info))
            json_bytes_set(moves, from, to);
    }
    return moves;
}

/* Where the path is now, by the innermost move that holds it; NULL if there is none. */
static char *moved_path(json_t *moves, const char *path)
{
    OWNED char *folder = str_dup(path);
    for (char *end = folder + strlen(folder); end; end = strrchr(folder, '/')) {
        *end = '\0';
        const char *to = json_string_value(json_object_get(moves, folder));
        if (to)
            return str_fmt("%s%s", to, path + strlen(folder));
    }
    return NULL;
}

/* Returns a copy of value with the paths in it moved. Items are shared, so none is changed. */
static json_t *with_moved_paths(json_t *moves, json_t *value)
{
    json_t *copy = json_copy(value), *member;
    const char *name;
    size_t i;
    json_array_foreach (value, i, member)
        json_array_set_new(copy, i, with_moved_paths(moves, member));
    json_object_foreach (value, name, member) {
        bool is_path = (str_eq(name, "path") || str_eq(name, "checkout")) && json_is_string(member);
        OWNED char *path = is_path ? moved_path(moves, json_string_value(member)) : NULL;
        json_object_set_new_nocheck(
            copy, name, path ? json_bytes_string(path) : with_moved_paths(moves, member));
    }
    return copy;
}

/* Its keys are, or start with, paths. */
static void move_members(json_t *moves, json_t *object)
{
    OWNED_JSON json_t *arrived = json_object();
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(object, next, key, value)
    {
        OWNED char *new_key = moved_path(moves, key);
        if (!new_key)
            continue;
        json_object_set_new_nocheck(arrived, new_key, with_moved_paths(moves, value));
        json_object_del(object, key);
    }
    json_object_update(object, arrived);
}

void baseline_follow_renames(struct baseline *baseline, const struct audit_scan *scan)
{
    OWNED_JSON json_t *moves = find_moves(baseline, scan);
    if (!json_object_size(moves))
        return;
    move_members(moves, baseline->items);
    move_members(moves, baseline->unaccepted);
    move_members(moves, baseline->item_folders);
    OWNED_JSON json_t *commits = with_moved_paths(moves, baseline->commits);
    json_array_clear(baseline->commits);
    json_array_extend(baseline->commits, commits);
}
