#include "cli/command.h"

#include "cli/output.h"
#include "cli/scratch_flags.h"
#include "verify/verify.h"

static bool run(const struct args *args, int *status, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_JSON json_t *findings = NULL;
    if (!scratch_flags_open(args, &sandbox, err) || !verify_sandbox(&sandbox, &findings, err))
        return false;
    *status = json_is_true(json_at(findings, "ok")) ? 0 : ERR_FAILURE;
    if (args_has(args, &option_json)) {
        print_json(findings);
        return true;
    }
    size_t i;
    json_t *wall;
    json_array_foreach (json_at(findings, "walls"), i, wall) {
        OWNED char *name = str_fmt("%-14s ", json_text_at(wall, "name"));
        print_text(name);
        print_verdict(json_text_at(wall, "state"), 14);
        print_line(" %s", json_text_at(wall, "detail"));
    }
    return true;
}

const struct command cmd_verify = {
    .name = "verify",
    .summary = "Prove each wall with a live probe",
    .details =
        "Prints a line for each wall: holds, partial, off by choice, or broken. It changes\n"
        "nothing, asks only the sandbox and its engine, and exits with 1 if a wall is broken.\n",
    .options = OPTIONS(&option_in, &option_json),
    .run = run,
};
