#include "cli/command.h"

#include "base/encode.h"
#include "base/log.h"
#include "cli/output.h"
#include "os/prompt.h"
#include "scratch/scratch.h"
#include "scratch/work.h"

#include <unistd.h>

enum {
    PATHS_SHOWN = 10
};

static const struct option names = {"name-status", 0, NULL, "Only list the files"};
static const struct option trust = {"trust", 0, NULL,
                                    "Also write files that the host would execute"};

static void point_out(json_t *files, json_t *left_inside)
{
    size_t i;
    json_t *item;
    json_array_foreach (files, i, item)
        if (*json_text_at(item, "caution"))
            log_warning("%s: %s", json_text_at(item, "path"), json_text_at(item, "caution"));
    json_array_foreach (left_inside, i, item)
        log_warning("not included, and still inside: %s", json_string_value(item));
}

static bool print_exactly(void *context, const char *bytes, size_t length)
{
    (void)context;
    return print_bytes(bytes, length);
}

static bool print_escaped(void *context, const char *bytes, size_t length)
{
    OWNED_BUF struct buf text = {0};
    buf_add_printable_lines(&text, bytes, length);
    return print_exactly(context, buf_str(&text), text.len);
}

static bool gather(void *patch, const char *bytes, size_t length)
{
    buf_add_printable_lines(patch, bytes, length);
    return true;
}

static bool show(const struct args *args, const struct fetched_work *fetched, json_t *result,
                 struct err *err)
{
    const struct staging_repo *staging = &fetched->staging;
    OWNED_BUF struct buf patch = {0};
    size_t i;
    json_t *file;
    if (args_has(args, &option_json)) {
        if (!args_has(args, &names) && !work_patch(staging, &fetched->work, gather, &patch, err))
            return false;
        json_object_set_new(result, "patch",
                            json_text(args_has(args, &names) ? NULL : buf_str(&patch)));
        print_json(result);
        return true;
    }
    if (!args_has(args, &names))
        return work_patch(staging, &fetched->work,
                          isatty(STDOUT_FILENO) ? print_escaped : print_exactly, NULL, err);
    json_array_foreach (json_at(result, "files"), i, file)
        print_line("%-8s  %s", json_text_at(file, "status"), json_text_at(file, "path"));
    return true;
}

static bool diff(const struct args *args, int *status, struct err *err)
{
    (void)status;
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    OWNED_FETCHED_WORK struct fetched_work fetched = FETCHED_WORK_NONE;
    if (!scratch_open(args->operands.items[0], &scratch, &sandbox, err) ||
        !scratch_fetch_work(&sandbox, &scratch, &fetched, err))
        return false;
    fd_close(&fetched.lock); /* a pager may keep us for long */
    OWNED_JSON json_t *result = json_pack("{s:s,s:o,s:o}", "id", scratch.id, "files",
                                          work_describe(&fetched.staging, &fetched.work.changes),
                                          "left_inside", json_from_strs(&fetched.work.unsaved));
    if (!show(args, &fetched, result, err) || !output_flush(err))
        return false;
    point_out(json_at(result, "files"), json_at(result, "left_inside"));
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

static void print_outcome(json_t *report)
{
    const char *outcome = json_text_at(report, "outcome"), *branch = json_text_at(report, "branch");
    size_t count = json_array_size(json_at(report, "files"));
    if (str_eq(outcome, "merged"))
        print_line("merged %s, which changes %zu file%s", branch, count, count == 1 ? "" : "s");
    else if (str_eq(outcome, "up-to-date"))
        print_line("%s is already merged", branch);
    else if (str_eq(outcome, "nothing"))
        print_line("there is nothing to merge");
}

static bool is_untrusted(json_t *report)
{
    return str_eq(json_text_at(report, "outcome"), "untrusted");
}

static bool user_agrees(json_t *report)
{
    if (!prompt_is_possible())
        return false;
    point_out(json_at(report, "files"), NULL);
    return prompt_yes_no("Merge files that the host would execute?");
}

/* The user's yes holds for the work that was shown, and not for what is added meanwhile. */
static json_t *merge_and_ask(const struct args *args, struct sandbox *sandbox,
                             struct scratch *scratch, struct err *err)
{
    struct merge_options options = {.trusts_all = args_has(args, &trust), .trusted_tip = ""};
    OWNED_JSON json_t *report = scratch_merge(sandbox, scratch, &options, err);
    if (!is_untrusted(report) || args_has(args, &option_json) || !user_agrees(report))
        return json_incref(report);
    options.trusted_tip = json_text_at(report, "work_commit");
    return scratch_merge(sandbox, scratch, &options, err);
}

static void print_notes(json_t *report)
{
    OWNED char *running = some_of(json_at(report, "running"));
    OWNED char *mixed_files = some_of(json_at(report, "entangled"));
    OWNED char *undone = some_of(json_at(report, "undone_inside"));
    point_out(json_at(report, "files"), json_at(report, "left_inside"));
    if (*running)
        log_warning("the work may be half done, since this is still running inside%s", running);
    if (*mixed_files)
        log_note("the work builds on changes that you had not committed, so the branch has those "
                 "too%s",
                 mixed_files);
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
    if (is_untrusted(report))
        err->kind = ERR_REFUSED;
    return err_hint(err, "Your files are as they were. %s", json_text_at(report, "hint"));
}

static bool merge(const struct args *args, int *status, struct err *err)
{
    (void)status;
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    if (!scratch_open(args->operands.items[0], &scratch, &sandbox, err))
        return false;
    OWNED_JSON json_t *report = merge_and_ask(args, &sandbox, &scratch, err);
    if (!report)
        return false;
    print_notes(report);
    if (args_has(args, &option_json))
        print_json(report);
    else
        print_outcome(report);
    return !*json_text_at(report, "reason") || explain_merge_blocker(report, err);
}

const struct command cmd_scratch_diff = {
    .name = "scratch diff",
    .operands = "ID",
    .summary = "Show what was changed inside, committed or not",
    .details = "On a terminal, control characters are escaped. Elsewhere it prints the exact\n"
               "patch, for `git apply`.\n",
    .options = OPTIONS(&names, &option_json),
    .least = 1,
    .most = 1,
    .run = diff,
};

const struct command cmd_scratch_merge = {
    .name = "scratch merge",
    .operands = "ID",
    .summary = "Bring the work back as the branch sandbox/ID, and merge it",
    .details = "After a conflict, or with a dirty tree, your files stay as they were, the branch\n"
               "stays too, and the status is 1. It also stops at the branch, with status 77, if\n"
               "the work has a file that the host would execute, unless you agree.\n",
    .options = OPTIONS(&trust, &option_json),
    .least = 1,
    .most = 1,
    .run = merge,
};
