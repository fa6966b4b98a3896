/* Findings as text, as JSON and as patches. */
#include "audit/internal.h"

#include "git/git.h"
#include "git/git2.h"
#include "redact/redact.h"

enum {
    REPORT_LINES_MAX = 20,
    NAMES_SHOWN_MAX = 8
};

char *audit_finding_text(json_t *finding)
{
    return str_fmt("%s, %s: %s: %s", json_text_at(finding, "kind"), json_text_at(finding, "change"),
                   json_text_at(finding, "path"), json_text_at(finding, "detail"));
}

/* Each name once, although several worktrees may have it. */
static void add_names(struct buf *detail, const char *title, json_t *members, bool of_installers)
{
    OWNED_JSON json_t *names = json_object();
    size_t i;
    json_t *member;
    json_array_foreach (members, i, member) {
        const char *name = json_text_at(member, "name");
        size_t named = json_object_size(names);
        if (json_object_get(names, name) || of_installers != !!json_at(member, "installer"))
            continue;
        if (!named)
            buf_addf(detail, "%s%s: %s", detail->len ? "; " : "", title, name);
        else if (named < NAMES_SHOWN_MAX)
            buf_addf(detail, ", %s", name);
        json_object_set_new_nocheck(names, name, json_true());
    }
    if (json_object_size(names) > NAMES_SHOWN_MAX)
        buf_addf(detail, " and %zu more", json_object_size(names) - NAMES_SHOWN_MAX);
}

static void describe_checkout(json_t *group)
{
    OWNED_BUF struct buf detail = {0};
    OWNED_BUF struct buf diff = {0};
    json_t *members = json_at(group, "members"), *member, *files = json_array();
    size_t i;
    json_array_foreach (members, i, member) {
        json_array_append(files, json_at(member, "path"));
        buf_add(&diff, json_text_at(member, "diff"));
    }
    add_names(&detail, "committed outside the sandbox, by git's records", members, false);
    add_names(&detail, "marked as a hook installer's", members, true);
    json_bytes_set(group, "detail", buf_str(&detail));
    json_object_set_new(group, "files", files);
    if (diff.len)
        json_bytes_set(group, "diff", diff.data);
}

/* The files that a clone, pull or checkout brought become one finding for each repository. They
 * come last, so that they cannot crowd others out. */
static json_t *group_checkouts(json_t *findings)
{
    OWNED_JSON json_t *by_repository = json_object();
    json_t *lines = json_array(), *finding, *members;
    const char *repository;
    size_t i;
    json_array_foreach (findings, i, finding) {
        repository = json_text_at(finding, "checkout");
        if (*repository && !json_object_get(by_repository, repository))
            json_object_set_new_nocheck(by_repository, repository, json_array());
        json_array_append(*repository ? json_object_get(by_repository, repository) : lines,
                          finding);
    }
    json_object_foreach (by_repository, repository, members) {
        json_t *group = finding_add(lines, KIND_CHECKOUT, repository, "new or changed", "");
        json_object_set(group, "members", members);
        describe_checkout(group);
    }
    return lines;
}

void audit_report_mark_shown(struct baseline *baseline, json_t *findings)
{
    size_t i;
    json_t *finding;
    json_array_foreach (findings, i, finding)
        json_object_set_new(baseline->shown, finding_id(finding).hex, json_true());
}

static void print_new(struct baseline *baseline, json_t *lines)
{
    size_t count = json_array_size(lines);
    log_warning("the audit has %zu new finding%s:", count, count == 1 ? "" : "s");
    for (size_t i = 0; i < count && i < REPORT_LINES_MAX; i++) {
        json_t *line = json_array_get(lines, i);
        OWNED char *text = audit_finding_text(line);
        OWNED_JSON json_t *alone = json_pack("[O]", line);
        log_note("  %s", text);
        audit_report_mark_shown(baseline,
                                json_at(line, "members") ? json_at(line, "members") : alone);
    }
    if (count > REPORT_LINES_MAX)
        log_note("  and %zu more", count - REPORT_LINES_MAX);
}

void audit_report_print(struct baseline *baseline, json_t *findings, bool incomplete)
{
    OWNED_JSON json_t *shown_before = json_copy(baseline->shown);
    OWNED_JSON json_t *unseen = json_array();
    size_t i, earlier = 0;
    bool can_revert = false;
    json_t *finding;
    json_object_clear(baseline->shown);
    json_array_foreach (findings, i, finding) {
        struct digest id = finding_id(finding);
        can_revert |= !json_at(finding, "checkout") &&
                      audit_kinds[audit_item_kind(finding)].undo != UNDO_NOTHING;
        if (!json_object_get(shown_before, id.hex)) {
            json_array_append(unseen, finding);
            continue;
        }
        json_object_set_new(baseline->shown, id.hex, json_true());
        earlier += !json_at(finding, "checkout");
    }
    OWNED_JSON json_t *lines = group_checkouts(unseen);
    if (json_array_size(lines))
        print_new(baseline, lines);
    if (earlier)
        log_warning("the audit still has %zu finding%s from before", earlier,
                    earlier == 1 ? "" : "s");
    if (earlier || json_array_size(lines))
        log_note("`sandbox audit --diff` shows the changes, and --accept keeps them%s",
                 can_revert ? "; --revert undoes them" : "");
    if (incomplete)
        log_note("the dependency folders are too large for this quick audit; `sandbox audit` "
                 "searches all of them");
}

bool audit_report_has_reminder(const struct baseline *baseline)
{
    const char *key;
    json_t *unaccepted;
    json_object_foreach (baseline->unaccepted, key, unaccepted)
        if (!*json_text_at(unaccepted, "checkout"))
            return true;
    return json_array_size(baseline->commits) != 0;
}

/* Bytes as valid JSON. */
static json_t *to_valid_json(json_t *value)
{
    if (!json_is_array(value))
        return json_is_string(value) ? json_text(json_string_value(value)) : json_incref(value);
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_append_new(list, to_valid_json(json_array_get(value, i)));
    return list;
}

static json_t *to_public_json(json_t *rows)
{
    static const char *const names[] = {"kind",   "path",  "change", "detail", "key",
                                        "commit", "files", "diff",   "action", "changes"};
    json_t *list = json_array(), *row;
    size_t i;
    json_array_foreach (rows, i, row) {
        json_t *copy = json_object();
        for (size_t n = 0; n < COUNT(names); n++)
            if (json_at(row, names[n]))
                json_object_set_new(copy, names[n], to_valid_json(json_at(row, names[n])));
        json_array_append_new(list, copy);
    }
    return list;
}

json_t *audit_report_to_json(bool has_baseline, json_t *findings, json_t *accepted,
                             const struct revert *revert)
{
    OWNED_JSON json_t *finding_lines = group_checkouts(findings);
    OWNED_JSON json_t *accepted_lines = group_checkouts(accepted);
    return json_pack("{s:b,s:o,s:o,s:o,s:o,s:b}", "baseline", has_baseline, "findings",
                     to_public_json(finding_lines), "accepted", to_public_json(accepted_lines),
                     "reverted", to_public_json(revert->done), "kept", json_text(revert->kept),
                     "dry_run", revert->dry_run);
}

/* `audit --diff`. */

static bool read_item(const struct baseline *baseline, json_t *item, struct buf *content)
{
    if (!json_at(item, "link"))
        return baseline_read_copy(baseline, item, content);
    buf_addf(content, "a link to %s\n", json_text_at(item, "link"));
    return true;
}

/* The file as --revert would leave it, if this key were its only finding. */
static void without_key(const struct buf *text, json_t *unaccepted, const char *key,
                        struct buf *out)
{
    OWNED_GITCONFIG struct gitconfig config = {0};
    OWNED_JSON json_t *values = json_object();
    json_object_set_nocheck(values, key, json_object_get(json_at(unaccepted, "keys"), key));
    if (gitconfig_parse(text, &config))
        gitconfig_rewrite(text, &config, values, out);
}

static bool add_patch(json_t *finding, const struct buf *before, const struct buf *now,
                      struct err *err)
{
    OWNED_REDACTOR struct redactor *redactor = redactor_new();
    OWNED_BUF struct buf old = {0};
    OWNED_BUF struct buf new = {0};
    redact_all(redactor, before ? buf_str(before) : "", before ? before->len : 0, &old);
    redact_all(redactor, buf_str(now), now->len, &new);
    /* A NUL byte must not hide a script behind "Binary files differ". */
    git_diff_options options = {
        .version = GIT_DIFF_OPTIONS_VERSION, .flags = GIT_DIFF_FORCE_TEXT, .context_lines = 3};
    const char *name = json_text_at(finding, "path") + 1;
    git_patch *patch;
    git_buf text = {0};
    if (git2.git_patch_from_buffers(&patch, before ? buf_str(&old) : NULL, old.len, name,
                                    buf_str(&new), new.len, name, &options) != 0)
        return err_set(err, "cannot compare /%s", name);
    bool ok = git2.git_patch_to_buf(&text, patch) == 0 || err_set(err, "cannot compare /%s", name);
    OWNED_BUF struct buf printable = {0};
    buf_add_printable_lines(&printable, text.ptr, text.size);
    json_bytes_set(finding, "diff", buf_str(&printable));
    git2.git_buf_dispose(&text);
    git2.git_patch_free(patch);
    return ok;
}

bool audit_report_add_diffs(const struct baseline *baseline, const struct audit_scan *scan,
                            const struct comparison *found, json_t *findings, struct err *err)
{
    size_t i;
    json_t *finding;
    json_array_foreach (findings, i, finding) {
        const char *key = json_text_at(finding, "item");
        json_t *unaccepted = json_object_get(found->unaccepted, key);
        json_t *earlier = comparison_original(found, key);
        OWNED_BUF struct buf before = {0};
        OWNED_BUF struct buf now = {0};
        if (!unaccepted || !read_item(baseline, json_object_get(scan->items, key), &now))
            continue;
        bool has_before = json_at(finding, "config_key") != NULL;
        if (has_before)
            without_key(&now, unaccepted, json_text_at(finding, "config_key"), &before);
        else
            has_before = read_item(baseline, earlier, &before);
        if (!git2_load(err) || !add_patch(finding, has_before ? &before : NULL, &now, err))
            return false;
    }
    return true;
}
