/* Operations on scratch sandboxes. */
#include "ops/ops.h"

#include "transfer/transfer.h"

#include <signal.h>
#include <string.h>

enum {
    PATHS_SHOWN = 10
};

bool op_prepare_scratch(struct sandbox *sandbox, struct scratch_options *options,
                        struct scratch_request *request, struct err *err)
{
    if (!identity_check_workspace(sandbox, err) ||
        !scratch_request_prepare(sandbox, options, request, err))
        return false;
    if (!options->includes.count)
        return true;
    OWNED char *folder = env_absolute(options->repository ? options->repository : "", NULL);
    request->finish = transfer_includes;
    request->context = &options->includes;
    return transfer_find_includes(&sandbox->layout, request->top, folder, &options->includes, err);
}

struct creating {
    struct sandbox *sandbox;
    const struct scratch_request *request;
};

static bool create(void *context, struct buf *result, struct err *err)
{
    const struct creating *self = context;
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    if (!cancel_on_signals())
        return err_sys(err, "cannot watch for signals");
    if (!scratch_create(self->sandbox, self->request, NULL, &scratch, &(struct conn_cache){0}, err))
        return false;
    const char *base = scratch_text(&scratch, "base");
    OWNED char *container = scratch_container_name(scratch_text(&scratch, "login"), scratch.id);
    OWNED_JSON json_t *json = json_pack(
        "{s:s,s:s,s:s,s:s?,s:O?,s:s?,s:b}", "id", scratch.id, "container", container, "repository",
        self->request->top, "name", self->request->name, "labels", json_at(scratch.state, "labels"),
        "base_commit", *base ? base : NULL, "existed", scratch.hold < 0);
    buf_add_json(result, json, JSON_COMPACT);
    return true;
}

/* One with a name is finished even if its caller is killed, since it can be found again. */
static bool create_in_job(struct creating *creating, struct buf *result, struct err *err)
{
    OWNED_JOB struct job job = JOB_NONE;
    if (!job_start(&job, JOB_DETACHED, create, creating, err))
        return false;
    if (cancel_on_signals() && !cancel_await(job.conn.fd, POLLIN, 0, err))
        kill(job.pid, SIGTERM);
    return job_finish(&job, result, err);
}

bool op_scratch_create(struct op *op, struct scratch_options *options, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {.is_for_scratch = true};
    OWNED_SCRATCH_REQUEST struct scratch_request request = {0};
    OWNED_BUF struct buf result = {0};
    struct creating creating = {&sandbox, &request};
    if (!op_open_sandbox(op, NULL, &sandbox, err) ||
        !op_prepare_scratch(&sandbox, options, &request, err))
        return false;
    if (options->name ? !create_in_job(&creating, &result, err)
                      : !create(&creating, &result, err)) {
        if (!cancel_signal())
            return false;
        op->status = STATUS_SIGNAL + cancel_signal();
        err_set(err, "cancelled");
        return err_code(err, CODE_CANCELLED);
    }
    op->result = json_from_buf(&result);
    op->summary = str_dup(json_text_at(op->result, "id"));
    if (json_is_true(json_at(op->result, "existed")))
        log_note("%s has that name, so nothing was made", op->summary);
    return true;
}

static json_t *list_rows(struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    scratch_expire_all();
    return sandbox_open(&sandbox, err) && identity_find_sandbox(&sandbox, err)
               ? scratch_list(&sandbox, false, err)
               : NULL;
}

bool op_scratch_list(struct op *op, const struct strs *labels, struct err *err)
{
    op->result = list_rows(err);
    for (size_t i = json_array_size(op->result); i--;)
        if (!labels_match(json_at(json_array_get(op->result, i), "labels"), labels))
            json_array_remove(op->result, i);
    if (op->result && !json_array_size(op->result))
        op->summary = str_fmt("there is no %sscratch sandbox", labels->count ? "such " : "");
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
bool op_scratch_destroy(struct op *op, const struct destroy_request *request, struct err *err)
{
    OWNED_STRS struct strs all = {0};
    for (size_t i = 0; i < request->ids->count; i++)
        if (!request->if_exists || scratch_exists(request->ids->items[i]))
            strs_add(&all, request->ids->items[i]);
    if (request->abandoned && !add_abandoned(&all, err))
        return false;
    op->result = json_pack("{s:[]}", "destroyed");
    bool ok = true;
    for (size_t i = 0; i < all.count; i++) {
        struct err failure;
        OWNED_SCRATCH struct scratch found = SCRATCH_NONE;
        (void)scratch_load(all.items[i], &found, &failure);
        const char *id = *found.id ? found.id : all.items[i];
        if (scratch_destroy(id, request->force, &failure)) {
            json_array_append_new(json_at(op->result, "destroyed"), json_string(id));
            continue;
        }
        if (request->if_exists && !scratch_exists(id)) /* another caller was faster */
            continue;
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

bool op_scratch_diff(struct op *op, const char *id, enum diff_form form, patch_sink *write,
                     struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    OWNED_FETCHED_WORK struct fetched_work fetched = FETCHED_WORK_NONE;
    OWNED_BUF struct buf patch = {0};
    bool names_only = form != DIFF_PATCH;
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
    if (form == DIFF_STAT &&
        !work_count_lines(&fetched.staging, &fetched.work, json_at(op->result, "files"), err))
        return false;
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
    if (json_is_true(json_at(report, "dry_run")))
        err_set(err, "the work would not be merged, because %s%s", why, paths);
    else if (*branch)
        err_set(err, "the work is on the branch %s, and was not merged, because %s%s", branch, why,
                paths);
    else
        err_set(err, "the work was not merged, because %s%s", why, paths);
    err_code(err, CODE_NOT_MERGED);
    if (is_untrusted(report))
        err->kind = ERR_REFUSED;
    if (json_is_true(json_at(report, "dry_run")))
        return err_hint(err,
                        "Nothing was changed. Without --dry-run, the merge stops at the branch.");
    return err_hint(err, "Your files are as they were. %s", json_text_at(report, "hint"));
}

static char *summarize_merge(json_t *report)
{
    const char *outcome = json_text_at(report, "outcome"), *branch = json_text_at(report, "branch");
    size_t count = json_array_size(json_at(report, "files"));
    bool is_dry = json_is_true(json_at(report, "dry_run"));
    const char *verb = str_eq(outcome, "merged") ? (is_dry ? "would merge" : "merged")
                       : str_eq(outcome, "branch")
                           ? (is_dry ? "would make the branch" : "made the branch")
                           : NULL;
    if (verb)
        return str_fmt("%s %s, which changes %zu file%s", verb, branch, count,
                       count == 1 ? "" : "s");
    if (str_eq(outcome, "up-to-date"))
        return str_fmt("%s is already merged", branch);
    return str_eq(outcome, "nothing") ? str_dup("there is nothing to merge") : NULL;
}

static bool user_trusts(const struct op *op, json_t *report)
{
    if (!op->ask || op->is_json || json_is_true(json_at(report, "dry_run")))
        return false;
    warn_of_files(json_at(report, "files"), NULL);
    return op->ask("Merge files that the host would execute?");
}

bool op_scratch_merge(struct op *op, const char *id, struct merge_options options, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    if (options.message && !options.message[strspn(options.message, " \t\n")])
        return err_usage(err, "-m needs a message");
    OWNED char *message = options.message && !str_ends(options.message, "\n")
                              ? str_fmt("%s\n", options.message)
                              : NULL;
    options.message = message ? message : options.message;
    options.trusted_tip = "";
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
