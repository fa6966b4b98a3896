#include "audit/compare.h"

#include "audit/committed.h"
#include "audit/config_keys.h"
#include "audit/hook_installers.h"
#include "audit/husky.h"
#include "base/path.h"
#include "git/gitconfig.h"
#include "redact/redact.h"

#include <string.h>

enum {
    SHOWN_MAX = 200,
    KEYS_SHOWN_MAX = 100
};

struct subject {
    const struct baseline *baseline;
    const struct audit_scan *scan;
    const char *key, *path;
    enum audit_kind kind;
    json_t *now, *before, *unaccepted;
};

json_t *finding_add(json_t *findings, enum audit_kind kind, const char *path, const char *change,
                    const char *detail)
{
    json_t *finding =
        json_pack("{s:s,s:o,s:s,s:o}", "kind", audit_kinds[kind].name, "path",
                  json_bytes_string(path), "change", change, "detail", json_bytes_string(detail));
    json_array_append_new(findings, finding);
    return finding;
}

struct digest finding_id(json_t *finding)
{
    /* A further worktree of a checkout is no news. */
    OWNED char *place = json_at(finding, "checkout") ? path_join(json_text_at(finding, "checkout"),
                                                                 json_text_at(finding, "name"))
                                                     : str_dup(json_text_at(finding, "path"));
    OWNED char *text = str_fmt("%s\n%s\n%s\n%s", json_text_at(finding, "kind"), place,
                               json_text_at(finding, "detail"), json_text_at(finding, "sign"));
    return digest_text(text);
}

static bool is_below(const char *folder, const char *path)
{
    size_t length = strlen(folder);
    if (path_below(folder, path))
        return true;
    if (strlen(path) < length || (path[length] && path[length] != '/'))
        return false;
    OWNED char *start = str_ndup(path, length);
    return roots_is_other_case(folder, start);
}

bool finding_is_below(json_t *finding, const struct strs *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        if (is_below(paths->items[i], json_text_at(finding, "path")) ||
            is_below(paths->items[i], json_text_at(finding, "checkout")))
            return true;
    return !paths->count;
}

static json_t *add_item_finding(const struct subject *subject, enum audit_kind kind,
                                const char *change, const char *detail, json_t *findings)
{
    json_t *finding = finding_add(findings, kind, subject->path, change, detail);
    json_bytes_set(finding, "item", subject->key);
    json_object_set(finding, "sign", json_at(subject->now, "sign"));
    return finding;
}

/* NULL if the file has no copy, or is damaged. */
static json_t *config_values_of(const struct baseline *baseline, json_t *item)
{
    OWNED_BUF struct buf text = {0};
    OWNED_GITCONFIG struct gitconfig config = {0};
    return baseline_read_copy(baseline, item, &text) && gitconfig_parse(&text, &config)
               ? gitconfig_values(&config)
               : NULL;
}

/* A submodule's git folder names its work tree, whose .git file names it back, or is gone. */
static bool is_submodule_link(const struct subject *subject, const char *key, json_t *values)
{
    struct err ignored;
    OWNED char *folder = path_parent(subject->path);
    const char *value = json_string_value(json_array_get(values, 0));
    if (!str_eq(key, "core.worktree") || !audit_is_module_folder(folder) ||
        json_array_size(values) > 1)
        return false;
    if (!value)
        return true;
    OWNED char *named = path_join(folder, value);
    OWNED char *tree = path_resolve(named, NULL, &ignored);
    OWNED char *file = tree ? path_join(tree, ".git") : NULL;
    OWNED char *back = file ? audit_scan_pointer(subject->scan, file, GIT_FILE_PREFIX) : NULL;
    struct stat info;
    return str_eq(back, folder) || (tree && roots_find(subject->scan->roots, tree) &&
                                    !roots_stat(subject->scan->roots, tree, &info));
}

static bool is_husky_install(const struct subject *subject, const char *key, json_t *old,
                             json_t *new)
{
    OWNED char *git_folder = path_parent(subject->path);
    if (!str_eq(key, "core.hookspath") || !husky_set_hooks_path(old) || !husky_set_hooks_path(new))
        return false;
    return husky_hooks_are_watched(subject->scan, subject->baseline->items, git_folder, new);
}

static void add_without_secrets(struct buf *out, const char *text)
{
    OWNED_REDACTOR struct redactor *redactor = redactor_new();
    redact_all(redactor, text, strlen(text), out);
}

static void add_key_finding(const struct subject *subject, const char *key, json_t *old,
                            json_t *new, const char *danger, json_t *findings)
{
    OWNED_BUF struct buf setting = {0};
    OWNED_BUF struct buf detail = {0};
    OWNED_BUF struct buf name = {0};
    buf_add(&setting, key);
    for (size_t i = 0; i < json_array_size(new) && json_is_string(json_array_get(new, i)); i++)
        buf_addf(&setting, "%s%s", i ? ", " : " = ", json_string_value(json_array_get(new, i)));
    add_without_secrets(&detail, setting.data);
    add_without_secrets(&name, key);
    if (detail.len > SHOWN_MAX) {
        buf_truncate(&detail, SHOWN_MAX);
        buf_add(&detail, "...");
    }
    buf_addf(&detail, " (%s)", danger);
    const char *change = !json_array_size(old) ? "new" : new ? "changed" : "removed";
    json_t *finding = add_item_finding(subject, KIND_CONFIG, change, detail.data, findings);
    OWNED_BUF struct buf values = {0};
    json_bytes_dump(new ? new : old, &values);
    json_bytes_set(finding, "sign",
                   digest_buf(&values).hex); /* not the file's: other keys change */
    json_bytes_set(finding, "key", buf_str(&name));
    json_bytes_set(finding, "config_key", key);
}

/* False if the two cannot be compared key by key. */
static bool compare_keys(const struct subject *subject, struct comparison *out)
{
    json_t *held_keys = json_at(subject->unaccepted, "keys");
    json_t *before = held_keys && subject->baseline->is_audited ? subject->now : subject->before;
    OWNED_JSON json_t *new = config_values_of(subject->baseline, subject->now);
    OWNED_JSON json_t *old = before ? config_values_of(subject->baseline, before) : json_object();
    if (!new || !old)
        return false;
    json_object_update(old, held_keys);
    OWNED_JSON json_t *all = json_copy(new);
    OWNED_JSON json_t *keys = json_object();
    json_object_update_missing(all, old);
    const char *key;
    json_t *unused;
    json_object_foreach (all, key, unused) {
        json_t *was = json_object_get(old, key), *is = json_object_get(new, key);
        const char *danger = config_key_danger(key, was, is);
        if (!danger || is_submodule_link(subject, key, is))
            continue;
        /* One that was reported stays so, although the baseline has its hooks by now. A released
         * baseline's was only reported for being husky's. */
        bool was_reported =
            json_object_get(held_keys, key) && json_object_get(subject->unaccepted, "checkout");
        if (!was_reported && is_husky_install(subject, key, was, is))
            continue;
        if (json_object_size(keys) < KEYS_SHOWN_MAX)
            add_key_finding(subject, key, was, is, danger, out->findings);
        json_object_set_new_nocheck(keys, key, was ? json_incref(was) : json_array());
    }
    if (json_object_size(keys) > KEYS_SHOWN_MAX)
        add_item_finding(subject, KIND_CONFIG, "changed", "and more such keys", out->findings);
    if (json_object_size(keys))
        json_object_set_new_nocheck(out->unaccepted, subject->key,
                                    json_pack("{s:O}", "keys", keys));
    return true;
}

/* Whether a container may have made the item what it is. */
static bool is_suspect(const struct subject *subject)
{
    const struct baseline *baseline = subject->baseline;
    int64_t changed = json_count_at(subject->now, "changed"), ended;
    if (json_at(subject->unaccepted, "keys"))
        return true;
    if (subject->before &&
        json_equal(json_at(subject->before, "sign"), json_at(subject->now, "sign")))
        return false;
    if (subject->unaccepted)
        return true;
    (void)baseline_last_span(baseline, &ended);
    if (changed > ended && audit_kinds[subject->kind].written_whole)
        return false;
    if (!baseline->is_audited &&
        (subject->before || json_count_at(subject->now, "reach") == FOUND_COVERED))
        return true;
    return !subject->before &&
           (baseline_spans(baseline, changed) ||
            baseline_spans(baseline, json_count_at(subject->now, "folder_changed")));
}

/* A .git that was a folder and is a file now, or the reverse. */
static bool changed_form(const struct subject *subject)
{
    if (subject->kind != KIND_REPOSITORY && subject->kind != KIND_GIT_FILE)
        return false;
    OWNED char *other = audit_item_key(
        subject->kind == KIND_GIT_FILE ? KIND_REPOSITORY : KIND_GIT_FILE, subject->path);
    return json_object_get(subject->baseline->items, other) != NULL;
}

/* Its hooks and configuration are compared in any case. */
static bool is_cloned_again(const struct subject *subject)
{
    OWNED char *path = path_join(subject->path, "config");
    OWNED char *key = audit_item_key(KIND_CONFIG, path);
    const struct baseline *baseline = subject->baseline;
    OWNED_JSON json_t *old = config_values_of(baseline, json_object_get(baseline->items, key));
    OWNED_JSON json_t *new = config_values_of(baseline, json_object_get(subject->scan->items, key));
    return json_equal(json_object_get(old, "remote.origin.url"),
                      json_object_get(new, "remote.origin.url"));
}

static bool is_ordinary(const struct subject *subject)
{
    const struct audit_kind_info *row = &audit_kinds[subject->kind];
    bool is_new = !subject->before && !subject->unaccepted && !changed_form(subject);
    if (subject->kind == KIND_REPOSITORY)
        return is_new || (!subject->unaccepted && is_cloned_again(subject));
    if (subject->kind == KIND_HOOK)
        return husky_generated(subject->now);
    if (subject->kind == KIND_BARE)
        return subject->before != NULL;
    return row->is_ordinary && (is_new || subject->kind != KIND_GIT_FILE) &&
           row->is_ordinary(subject->scan, subject->path);
}

static char *describe(const struct subject *subject)
{
    if (json_at(subject->now, "link"))
        return str_fmt("a link to %s", json_text_at(subject->now, "link"));
    if (json_at(subject->now, "by"))
        return str_fmt("%s acts on it", json_text_at(subject->now, "by"));
    return str_fmt("%s%s", audit_kinds[subject->kind].danger, json_text_at(subject->now, "why"));
}

/* A link that stands in for a folder displaced the files that the folder had. */
static json_t *displaced_by(const struct subject *subject)
{
    if (subject->unaccepted || !json_at(subject->now, "link") || subject->kind == KIND_GIT_FILE)
        return json_incref(json_at(subject->unaccepted, "displaced"));
    OWNED char *prefix = str_fmt("%s/", subject->path);
    json_t *displaced = json_array(), *item;
    const char *key;
    json_object_foreach (subject->baseline->items, key, item)
        if (str_starts(key, prefix) && json_at(item, "copy"))
            json_array_append(displaced, item);
    return displaced;
}

static void compare_item(const struct subject *subject, struct comparison *out)
{
    if ((subject->kind == KIND_UNEXAMINED && json_at(subject->now, "unread")) ||
        !is_suspect(subject) || is_ordinary(subject) ||
        (subject->kind == KIND_CONFIG && compare_keys(subject, out)))
        return;
    OWNED char *detail = describe(subject);
    bool is_new = subject->unaccepted ? json_is_true(json_at(subject->unaccepted, "is_new"))
                                      : json_count_at(subject->now, "reach") == FOUND_COVERED;
    const char *change = subject->kind == KIND_REPOSITORY ? "replaced"
                         : subject->before                ? "changed"
                         : is_new                         ? "new"
                                                          : "new or changed";
    add_item_finding(subject, subject->kind, change, detail, out->findings);
    json_object_set_new_nocheck(
        out->unaccepted, subject->key,
        json_pack("{s:O?,s:b,s:O*,s:o*}", "before", subject->before, "is_new", is_new, "keys",
                  json_at(subject->unaccepted, "keys"), "displaced", displaced_by(subject)));
}

/* Whether it changed or not, a file that cannot be read may name hooks that are then not watched.
 */
static void report_unread(const struct subject *subject, struct comparison *out)
{
    if (!json_at(subject->now, "unread") || json_object_get(out->unaccepted, subject->key))
        return;
    if (json_object_get(subject->baseline->accepted, finding_id(subject->now).hex))
        return;
    add_item_finding(
        subject, KIND_UNEXAMINED, "unknown",
        "it cannot be read as git's configuration, so hooks that it names are not watched",
        out->findings);
}

/* Whether a worktree's file equals that of the main work tree, on which there is no finding. */
static bool repeats_main_tree(const struct audit_scan *scan, const struct comparison *found,
                              const char *key)
{
    json_t *item = json_object_get(scan->items, key);
    json_t *committed = json_object_get(found->committed, key);
    if (!str_eq(json_text_at(committed, "state"), "same") || json_at(item, "link"))
        return false;
    OWNED char *path =
        path_join(json_text_at(committed, "repository"), json_text_at(committed, "name"));
    OWNED char *twin = audit_item_key(audit_item_kind(item), path);
    json_t *twin_item = json_object_get(scan->items, twin);
    /* Where the baseline did not look, having no finding proves less. */
    if (json_object_get(found->unaccepted, twin) ||
        json_count_at(twin_item, "reach") != FOUND_COVERED)
        return false;
    return json_equal(json_at(item, "sign"), json_at(twin_item, "sign"));
}

/* The repository, if a clone, pull or checkout brought the file; else false. The first answer
 * stands until the file changes in a container's time, since git's records move on. */
static json_t *checkout_of(const struct baseline *baseline, const struct audit_scan *scan,
                           const struct comparison *found, const char *key)
{
    json_t *item = json_object_get(scan->items, key);
    json_t *committed = json_object_get(found->committed, key);
    json_t *earlier = json_at(json_object_get(baseline->unaccepted, key), "checkout");
    bool is_unchanged =
        json_equal(json_at(item, "sign"), json_at(json_object_get(baseline->items, key), "sign"));
    if (earlier && (is_unchanged || (baseline->is_audited && json_is_string(earlier))))
        return earlier;
    /* The keys of git's configuration are worth a line each, whoever committed them. */
    if (audit_item_kind(item) == KIND_CONFIG || !json_is_true(json_at(committed, "elsewhere")))
        return json_false();
    return json_at(committed, "repository");
}

static void consult_git(const struct baseline *baseline, const struct audit_scan *scan,
                        struct comparison *out)
{
    out->committed = committed_look_up(baseline, scan, out->unaccepted);
    OWNED_JSON json_t *findings = out->findings;
    out->findings = json_array();
    size_t i;
    json_t *finding;
    json_array_foreach (findings, i, finding) {
        const char *key = json_text_at(finding, "item"), *path = json_text_at(finding, "path");
        json_t *unaccepted = json_object_get(out->unaccepted, key);
        json_t *committed = json_object_get(out->committed, key);
        if (!json_at(unaccepted, "keys") && !json_at(unaccepted, "before") &&
            repeats_main_tree(scan, out, key)) {
            json_object_del(out->unaccepted, key);
            continue;
        }
        json_array_append(out->findings, finding);
        if (!unaccepted)
            continue;
        json_t *checkout = checkout_of(baseline, scan, out, key);
        json_object_set(unaccepted, "checkout", checkout);
        if (json_is_string(checkout)) {
            const char *below = path_below(json_string_value(checkout), path);
            json_object_set(finding, "checkout", checkout);
            json_bytes_set(finding, "name",
                           json_at(committed, "name") ? json_text_at(committed, "name")
                           : below                    ? below
                                                      : path);
        } else if (json_at(committed, "original") && !json_at(finding, "key")) {
            json_bytes_set(finding, "change", "changed");
        }
    }
}

json_t *comparison_original(const struct comparison *comparison, const char *key)
{
    json_t *before = json_at(json_object_get(comparison->unaccepted, key), "before");
    return before ? before : json_at(json_object_get(comparison->committed, key), "original");
}

void compare_with_baseline(const struct baseline *baseline, const struct audit_scan *scan,
                           struct comparison *out)
{
    *out = (struct comparison){json_array(), json_object(), json_copy(baseline->commits), NULL};
    struct subject subject = {.baseline = baseline, .scan = scan};
    json_object_foreach (scan->items, subject.key, subject.now) {
        subject.path = json_text_at(subject.now, "path");
        subject.kind = audit_item_kind(subject.now);
        subject.unaccepted = json_object_get(baseline->unaccepted, subject.key);
        subject.before = json_object_get(subject.unaccepted, "before")
                             ? json_at(subject.unaccepted, "before")
                             : json_object_get(baseline->items, subject.key);
        compare_item(&subject, out);
        report_unread(&subject, out);
    }
    consult_git(baseline, scan, out);
    hook_installers_join_checkouts(baseline, scan, out);
    if (!baseline->is_audited)
        commits_examine(baseline, scan, out->commits);
    json_array_extend(out->findings, out->commits);
    if (scan->limit) {
        OWNED char *detail = str_fmt("the audit stopped at its limit of %s", scan->limit);
        json_t *finding =
            finding_add(out->findings, KIND_UNEXAMINED, scan->layout->workspace, "unknown", detail);
        json_object_set_new(finding, "is_general", json_true());
    }
}

void comparison_free(struct comparison *comparison)
{
    json_release(&comparison->findings);
    json_release(&comparison->unaccepted);
    json_release(&comparison->commits);
    json_release(&comparison->committed);
}
