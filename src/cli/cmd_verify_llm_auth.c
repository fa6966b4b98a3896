#include "cli/output.h"

#include "cli/run_flags.h"
#include "ops/auth_check.h"

enum {
    DEFAULT_TIMEOUT_MS = 60000
};

static bool run(const struct args *args, int *status, struct err *err)
{
    static const struct column columns[] = {
        {"PROVIDER", "provider"}, {"STATUS", "status"}, {"LOGIN", "login"}, {"DETAIL", "detail"}};
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_REQUEST struct run_request request = {.timeout_ms = DEFAULT_TIMEOUT_MS};
    OWNED_JSON json_t *rows = NULL;
    bool ok = false;
    if (!run_flags_read(args, &sandbox, &request, err) ||
        !auth_check_run(&sandbox, &request, &rows, &ok, err))
        return false;
    OWNED_JSON json_t *report = json_pack("{s:b,s:O}", "ok", ok, "providers", rows);
    if (args_has(args, &option_json))
        print_json(report);
    else
        print_table(rows, columns, COUNT(columns));
    *status = ok ? 0 : ERR_FAILURE;
    return true;
}

const struct command cmd_verify_llm_auth = {
    .name = "verify-llm-auth",
    .summary = "Check that each coding agent's login works inside",
    .details = "Has claude, codex and gemini each answer one short prompt, within 60s by\n"
               "default. Exits with 0 if one works, and none fails that is named in\n"
               "SANDBOX_LLM or has both its CLI and a login.\n",
    .options = OPTIONS(&option_env, &option_timeout, &option_json),
    .run = run,
};
