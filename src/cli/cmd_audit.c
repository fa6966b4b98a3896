#include "cli/command.h"

#include "audit/audit.h"
#include "base/log.h"
#include "base/path.h"
#include "cli/output.h"
#include "os/env.h"
#include "os/prompt.h"

#include <stdio.h>

static const struct option diff = {"diff", 0, NULL, "Show how each file changed"};
static const struct option to_accept = {"accept", 0, NULL,
                                        "Keep the findings, and move the baseline"};
static const struct option to_revert = {"revert", 0, NULL,
                                        "Undo the findings, keeping a copy of what is replaced"};
static const struct option dry_run = {"dry-run", 0, NULL,
                                      "With --revert: only say what it would do"};
static const struct option yes = {"yes", 'y', NULL, "With --revert: do not ask on a terminal"};

static void print_findings(json_t *findings, const char *prefix)
{
    size_t i;
    json_t *finding;
    json_array_foreach (findings, i, finding) {
        OWNED char *text = audit_finding_text(finding);
        print_line("%s%s", prefix, text);
        print_text(json_text_at(finding, "diff")); /* escaped already */
    }
}

static void print_result(json_t *result)
{
    size_t i;
    json_t *done;
    print_findings(json_at(result, "accepted"), "accepted: ");
    print_findings(json_at(result, "findings"), "");
    json_array_foreach (json_at(result, "reverted"), i, done)
        print_line("%s: %s", json_text_at(done, "path"), json_text_at(done, "action"));
    if (json_at(result, "kept"))
        print_line("what was replaced is kept in %s", json_text_at(result, "kept"));
    if (!json_is_true(json_at(result, "baseline")))
        print_line("nothing to compare with: no sandbox has been up on this workspace");
    else if (!json_array_size(json_at(result, "findings")))
        print_line("nothing to report");
}

/* The last name is not followed, since a link may be the finding. */
static bool add_path(const char *operand, struct strs *paths, struct err *err)
{
    if (!*operand)
        return err_usage(err, "an empty PATH names nothing");
    OWNED char *named = env_absolute(operand, NULL);
    const char *name = path_name(named);
    bool is_folder = !*name || str_eq(name, ".") || str_eq(name, "..");
    OWNED char *folder = is_folder ? str_dup(named) : path_parent(named);
    OWNED char *real = path_resolve(folder, NULL, err);
    if (real)
        strs_keep(paths, path_join(real, is_folder ? "" : name));
    return real != NULL;
}

static bool read_request(const struct args *args, struct audit_request *request, struct err *err)
{
    bool accepts = args_has(args, &to_accept), reverts = args_has(args, &to_revert);
    if (accepts && reverts)
        return err_usage(err, "--accept and --revert exclude each other");
    if (!reverts && (args_has(args, &dry_run) || args_has(args, &yes)))
        return err_usage(err, "--%s needs --revert", args_has(args, &yes) ? "yes" : "dry-run");
    request->action = accepts ? AUDIT_ACCEPT : reverts ? AUDIT_REVERT : AUDIT_LIST;
    request->dry_run = args_has(args, &dry_run);
    request->diff = args_has(args, &diff);
    request->is_shown = !args_has(args, &option_json);
    for (size_t i = 0; i < args->operands.count; i++)
        if (!add_path(args->operands.items[i], &request->paths, err))
            return false;
    return true;
}

static void print_diffs(json_t *findings)
{
    size_t i;
    json_t *finding;
    json_array_foreach (findings, i, finding)
        if (!json_at(finding, "files"))
            (void)fputs(json_text_at(finding, "diff"), stderr);
}

static bool confirm(json_t *plan, struct err *err)
{
    size_t i, changes = 0;
    json_t *step;
    json_array_foreach (json_at(plan, "reverted"), i, step)
        changes += json_is_true(json_at(step, "changes"));
    if (!changes)
        return true;
    print_diffs(json_at(plan, "findings"));
    json_array_foreach (json_at(plan, "reverted"), i, step)
        log_note("%s: %s", json_text_at(step, "path"), json_text_at(step, "action"));
    return prompt_yes_no("Change %zu file%s, keeping a copy of each?", changes,
                         changes == 1 ? "" : "s") ||
           err_set(err, "nothing was reverted");
}

static void free_request(struct audit_request *request)
{
    strs_free(&request->paths);
    json_release(&request->agreed);
}

/* The baseline is not locked while the user thinks, so the revert is held to what was listed. */
static bool ask_first(struct sandbox *sandbox, struct audit_request *request, struct err *err)
{
    struct audit_request preview = *request;
    preview.dry_run = true;
    preview.is_shown = false;
    OWNED_JSON json_t *plan = audit_run(sandbox, &preview, err);
    if (!plan || !confirm(plan, err))
        return false;
    request->agreed = json_incref(json_at(plan, "reverted"));
    return true;
}

static bool run(const struct args *args, int *status, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    CLEANUP(free_request) struct audit_request request = {0};
    if (!read_request(args, &request, err) || !sandbox_open(&sandbox, err))
        return false;
    bool asks = request.action == AUDIT_REVERT && !request.dry_run && !args_has(args, &yes) &&
                prompt_is_possible();
    if (asks && !ask_first(&sandbox, &request, err))
        return false;
    OWNED_JSON json_t *result = audit_run(&sandbox, &request, err);
    if (!result)
        return false;
    if (args_has(args, &option_json))
        print_json(result);
    else
        print_result(result);
    *status = json_array_size(json_at(result, "findings")) ? ERR_FAILURE : 0;
    return true;
}

const struct command cmd_audit = {
    .name = "audit",
    .operands = "[PATH...]",
    .summary = "List what the sandbox left for the host to run",
    .details = "Hooks, git configuration, .envrc, editor and agent settings, setuid files, and\n"
               "commits under another identity; with a PATH, only those at or below it. It exits\n"
               "with 1 while there are findings, and runs by itself on `down` and when the shell\n"
               "exits. --revert leaves commits and committed files alone, and on a terminal it\n"
               "lists its steps and asks first.\n",
    .options = OPTIONS(&diff, &to_accept, &to_revert, &dry_run, &yes, &option_json),
    .most = SIZE_MAX,
    .run = run,
};
