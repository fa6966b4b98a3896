/* Operations on scratch sandboxes. */
#include "ops/ops.h"

enum {
    PATHS_SHOWN = 10
};

bool op_prepare_scratch(struct sandbox *sandbox, const struct scratch_options *options,
                        struct scratch_request *request, struct err *err)
{
    return identity_check_workspace(sandbox, err) &&
           scratch_request_prepare(sandbox, options, request, err);
}

bool op_scratch_create(struct op *op, const struct scratch_options *options, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_SCRATCH_REQUEST struct scratch_request request = {0};
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    if (!sandbox_open(&sandbox, err) || !op_prepare_scratch(&sandbox, options, &request, err))
        return false;
    if (!cancel_on_signals())
        return err_sys(err, "cannot watch for signals");
    if (!scratch_create(&sandbox, &request, NULL, &scratch, &(struct conn_cache){0}, err)) {
        if (!cancel_signal())
            return false;
        op->status = STATUS_SIGNAL + cancel_signal();
        err_set(err, "cancelled");
        return err_code(err, CODE_CANCELLED);
    }
    op->result = json_pack("{s:s,s:s,s:s}", "id", scratch.id, "container", sandbox.names.container,
                           "repository", request.top);
    op->summary = str_dup(scratch.id);
    return true;
}

static json_t *list_rows(struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    return sandbox_open(&sandbox, err) && identity_find_sandbox(&sandbox, err)
               ? scratch_list(&sandbox, false, err)
               : NULL;
}

bool op_scratch_list(struct op *op, struct err *err)
{
    op->result = list_rows(err);
    if (op->result && !json_array_size(op->result))
        op->summary = str_dup("there is no scratch sandbox");
    return op->result != NULL;
}

static bool add_abandoned(struct strs *ids, struct err *err)
{
    OWNED_JSON json_t *rows = list_rows(err);
    size_t i;
    json_t *row;
    json_array_foreach (rows, i, row)
        if (str_eq(json_text_at(row, "state"), "abandoned") &&
            !strs_has(ids, json_text_at(row, "id")))
            strs_add(ids, json_text_at(row, "id"));
    return rows != NULL;
}

/* It goes on past a failure. The last one is its own, and earlier ones are printed. */
bool op_scratch_destroy(struct op *op, const struct strs *ids, bool abandoned, bool force,
                        struct err *err)
{
    OWNED_STRS struct strs all = {0};
    strs_add_all(&all, ids);
    if (abandoned && !add_abandoned(&all, err))
        return false;
    op->result = json_pack("{s:[]}", "destroyed");
    bool ok = true;
    for (size_t i = 0; i < all.count; i++) {
        struct err failure;
        if (scratch_destroy(all.items[i], force, &failure)) {
            json_array_append_new(json_at(op->result, "destroyed"), json_string(all.items[i]));
            continue;
        }
        if (!ok)
            log_error(err);
        *err = failure;
        ok = false;
    }
    return ok;
}

static void warn_of_files(json_t *files, json_t *left_inside)
{
    size_t i;
    json_t *item;
    json_array_foreach (files, i, item)
        if (*json_text_at(item, "caution"))
            log_warning("%s: %s", json_text_at(item, "path"), json_text_at(item, "caution"));
    json_array_foreach (left_inside, i, item)
        log_warning("not included, and still inside: %s", json_string_value(item));
}

static bool gather(void *patch, const char *bytes, size_t length)
{
    buf_add_printable_lines(patch, bytes, length);
    return true;
}

bool op_scratch_diff(struct op *op, const char *id, bool names_only, patch_sink *write,
                     struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    OWNED_FETCHED_WORK struct fetched_work fetched = FETCHED_WORK_NONE;
    OWNED_BUF struct buf patch = {0};
    if (!scratch_open(id, &scratch, &sandbox, err) ||
        !scratch_fetch_work(&sandbox, &scratch, &fetched, err))
        return false;
    fd_close(&fetched.lock); /* a pager may keep us for long */
    if (!names_only &&
        !work_patch(&fetched.staging, &fetched.work, write ? write : gather, &patch, err))
        return false;
    op->result = json_pack("{s:s,s:o,s:o,s:o}", "id", scratch.id, "files",
                           work_describe(&fetched.staging, &fetched.work.changes), "left_inside",
                           json_from_strs(&fetched.work.unsaved), "patch",
                           json_text(names_only || write ? NULL : buf_str(&patch)));
    warn_of_files(json_at(op->result, "files"), json_at(op->result, "left_inside"));
    struct err unfinished;
    if (!work_is_finished(&fetched.work, &unfinished))
        log_warning("%s", unfinished.text);
    return true;
}

static char *some_of(json_t *paths)
{
    struct buf text = {0};
    for (size_t i = 0; i < json_array_size(paths) && i < PATHS_SHOWN; i++)
        buf_addf(&text, "%s%.200s", i ? ", " : ": ", json_string_value(json_array_get(paths, i)));
    buf_add(&text, json_array_size(paths) > PATHS_SHOWN ? " and more" : "");
    return buf_take(&text);
}

static bool is_untrusted(json_t *report)
{
    return str_eq(json_text_at(report, "outcome"), "untrusted");
}

static void warn_of_merge(json_t *report)
{
    OWNED char *running = some_of(json_at(report, "running"));
    OWNED char *entangled = some_of(json_at(report, "entangled"));
    OWNED char *undone = some_of(json_at(report, "undone_inside"));
    warn_of_files(json_at(report, "files"), json_at(report, "left_inside"));
    if (*running)
        log_warning("the work may be half done, since this is still running inside%s", running);
    if (*entangled)
        log_note("the work builds on changes that you had not committed, so the branch has those "
                 "too%s",
                 entangled);
    if (*undone)
        log_warning(
            "changes of yours that went in uncommitted were deleted or reverted inside, and "
            "are kept here%s",
            undone);
}

static bool explain_merge_blocker(json_t *report, struct err *err)
{
    const char *branch = json_text_at(report, "branch"), *why = json_text_at(report, "reason");
    OWNED char *paths = some_of(json_at(report, "paths"));
    if (*branch)
        err_set(err, "the work is on the branch %s, and was not merged, because %s%s", branch, why,
                paths);
    else
        err_set(err, "the work was not merged, because %s%s", why, paths);
    err_code(err, CODE_NOT_MERGED);
    if (is_untrusted(report))
        err->kind = ERR_REFUSED;
    return err_hint(err, "Your files are as they were. %s", json_text_at(report, "hint"));
}

static char *summarize_merge(json_t *report)
{
    const char *outcome = json_text_at(report, "outcome"), *branch = json_text_at(report, "branch");
    size_t count = json_array_size(json_at(report, "files"));
    if (str_eq(outcome, "merged"))
        return str_fmt("merged %s, which changes %zu file%s", branch, count, count == 1 ? "" : "s");
    if (str_eq(outcome, "up-to-date"))
        return str_fmt("%s is already merged", branch);
    return str_eq(outcome, "nothing") ? str_dup("there is nothing to merge") : NULL;
}

static bool user_trusts(const struct op *op, json_t *report)
{
    if (!op->ask || op->is_json)
        return false;
    warn_of_files(json_at(report, "files"), NULL);
    return op->ask("Merge files that the host would execute?");
}

bool op_scratch_merge(struct op *op, const char *id, bool trust, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    struct merge_options options = {.trusts_all = trust, .trusted_tip = ""};
    if (!scratch_open(id, &scratch, &sandbox, err))
        return false;
    OWNED_JSON json_t *first = scratch_merge(&sandbox, &scratch, &options, err);
    /* The user's yes holds for the work that was shown, and not for what is added meanwhile. */
    options.trusted_tip = json_text_at(first, "work_commit");
    bool again = is_untrusted(first) && user_trusts(op, first);
    op->result = again ? scratch_merge(&sandbox, &scratch, &options, err) : json_incref(first);
    if (!op->result)
        return false;
    warn_of_merge(op->result);
    op->summary = summarize_merge(op->result);
    return !*json_text_at(op->result, "reason") || explain_merge_blocker(op->result, err);
}
