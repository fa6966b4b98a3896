/* The commands that check the walls and the set-up. */
#include "cli/cli.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    AUTH_TIMEOUT_MS = 60000
};

static const struct option diff = {"diff", 0, NULL, "Show how each file changed"};
static const struct option to_accept = {"accept", 0, NULL,
                                        "Keep the findings, and move the baseline"};
static const struct option to_revert = {"revert", 0, NULL,
                                        "Undo the findings, keeping a copy of what is replaced"};
static const struct option dry_run = {"dry-run", 0, NULL,
                                      "With --revert: only say what it would do"};
static const struct option yes = {"yes", 'y', NULL, "With --revert: do not ask on a terminal"};

static bool verify(const struct args *args, struct op *op, struct err *err)
{
    return op_verify(op, args_last(args, &option_in), err);
}

static void print_walls(const struct args *args, const struct op *op)
{
    size_t i;
    json_t *wall;
    (void)args;
    json_array_foreach (json_at(op->result, "walls"), i, wall) {
        OWNED char *name = str_fmt("%-14s ", json_text_at(wall, "name"));
        print_text(name);
        print_verdict(json_text_at(wall, "state"), 14);
        print_line(" %s", json_text_at(wall, "detail"));
    }
}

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

static void print_audit(const struct args *args, const struct op *op)
{
    json_t *result = op->result;
    (void)args;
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

static void print_diffs(json_t *findings)
{
    size_t i;
    json_t *finding;
    json_array_foreach (findings, i, finding) {
        const char *text = json_text_at(finding, "diff");
        if (!json_at(finding, "files"))
            (void)fd_write_all(STDERR_FILENO, text, strlen(text));
    }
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

static bool audit(const struct args *args, struct op *op, struct err *err)
{
    bool accepts = args_has(args, &to_accept), reverts = args_has(args, &to_revert);
    if (accepts && reverts)
        return err_usage(err, "--accept and --revert exclude each other");
    if (!reverts && (args_has(args, &dry_run) || args_has(args, &yes)))
        return err_usage(err, "--%s needs --revert", args_has(args, &yes) ? "yes" : "dry-run");
    struct audit_request request = {.action = accepts   ? AUDIT_ACCEPT
                                              : reverts ? AUDIT_REVERT
                                                        : AUDIT_LIST,
                                    .dry_run = args_has(args, &dry_run),
                                    .diff = args_has(args, &diff),
                                    .paths = args->operands};
    return op_audit(op, &request, op->ask && !args_has(args, &yes) ? confirm : NULL, err);
}

static bool doctor(const struct args *args, struct op *op, struct err *err)
{
    (void)args, (void)err;
    op_doctor(op);
    return true;
}

static void print_layout(json_t *layout)
{
    const char *name;
    json_t *value;
    print_text("\nLayout\n");
    json_object_foreach (layout, name, value)
        if (json_is_string(value))
            print_line("  %-11s %s", name, json_string_value(value));
    size_t i;
    json_t *mount;
    json_array_foreach (json_at(layout, "mounts"), i, mount) {
        const char *source = json_text_at(mount, "source");
        print_text(i ? "" : "\nMounts\n");
        print_line("  %-34s %s%s%s%s", json_text_at(mount, "target"), json_text_at(mount, "kind"),
                   *source ? " " : "", source,
                   json_is_true(json_at(mount, "read_only")) ? " (read-only)" : "");
    }
}

static void print_doctor(const struct args *args, const struct op *op)
{
    (void)args;
    size_t i;
    json_t *check;
    json_array_foreach (json_at(op->result, "checks"), i, check) {
        print_verdict(json_text_at(check, "status"), 5);
        print_line(" %-11s %s", json_text_at(check, "name"), json_text_at(check, "detail"));
        if (*json_text_at(check, "cure"))
            print_line("%17s %s", "", json_text_at(check, "cure"));
    }
    print_layout(json_at(op->result, "layout"));
}

static bool verify_llm_auth(const struct args *args, struct op *op, struct err *err)
{
    OWNED_COMMAND_REQUEST struct command_request command = {.timeout_ms = AUTH_TIMEOUT_MS};
    return args_read_command(args, &command, err) && op_verify_llm_auth(op, &command, err);
}

static void print_providers(const struct args *args, const struct op *op)
{
    static const struct column columns[] = {
        {"PROVIDER", "provider"}, {"STATUS", "status"}, {"LOGIN", "login"}, {"DETAIL", "detail"}};
    (void)args;
    print_table(op, json_at(op->result, "providers"), columns, COUNT(columns));
}

const struct command check_commands[] = {
    {
        .name = "doctor",
        .summary = "Check each precondition and show the layout",
        .details = "It changes nothing, and exits with 1 if a check fails.\n",
        .options = OPTIONS(&option_json),
        .run = doctor,
        .print = print_doctor,
    },
    {
        .name = "verify",
        .summary = "Prove each wall with a live probe",
        .details =
            "Prints a line for each wall: holds, partial, off by choice, or broken. It changes\n"
            "nothing, asks only the sandbox and its engine, and exits with 1 if a wall is "
            "broken.\n",
        .options = OPTIONS(&option_in, &option_devcontainer, &option_json),
        .run = verify,
        .print = print_walls,
    },
    {
        .name = "audit",
        .operands = "[PATH...]",
        .summary = "List what the sandbox left for the host to run",
        .details =
            "Hooks, git configuration, .envrc, editor and agent settings, setuid files, and\n"
            "commits under another identity; with a PATH, only those at or below it. It exits\n"
            "with 1 while there are findings, and runs by itself on `down` and when the shell\n"
            "exits. --revert leaves commits and committed files alone, and on a terminal it\n"
            "lists its steps and asks first.\n",
        .options = OPTIONS(&diff, &to_accept, &to_revert, &dry_run, &yes, &option_json),
        .most = SIZE_MAX,
        .run = audit,
        .print = print_audit,
    },
    {
        .name = "verify-llm-auth",
        .summary = "Check that each coding agent's login works inside",
        .details = "Has claude, codex and gemini each answer one short prompt, within 60s by\n"
                   "default. Exits with 0 if one works, and none fails that is named in\n"
                   "SANDBOX_LLM or has both its CLI and a login.\n",
        .options = OPTIONS(&option_env, &option_timeout, &option_json),
        .run = verify_llm_auth,
        .print = print_providers,
    },
    {0},
};
