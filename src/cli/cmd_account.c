#include "cli/command.h"

#include "cli/output.h"
#include "identity/identity.h"

static bool run(const struct args *args, int *status, struct err *err)
{
    (void)status;
    OWNED_SANDBOX struct sandbox sandbox = {0};
    const char *wanted = args->operands.count ? args->operands.items[0] : NULL;
    if (wanted && !account_name_is_valid(wanted))
        return err_usage(err, "\"%.80s\" is not a GitHub login", wanted);
    if (!sandbox_open(&sandbox, err) || (wanted && !identity_use_account(&sandbox, wanted, err)))
        return false;
    const struct account *account = &sandbox.pin.account;
    OWNED_JSON json_t *result =
        json_pack("{s:o,s:o,s:o}", "workspace", json_text(sandbox.layout.workspace), "account",
                  account_to_json(account), "login", json_text(sandbox.names.login));
    if (args_has(args, &option_json))
        print_json(result);
    else if (account->id)
        print_line("%s is pinned to %s (id %lld)", sandbox.layout.workspace, account->login,
                   (long long)account->id);
    else
        print_line("%s is not pinned; the first `sandbox up` with a token pins it",
                   sandbox.layout.workspace);
    return true;
}

const struct command cmd_account = {
    .name = "account",
    .summary = "Show the GitHub account that this workspace is pinned to",
    .options = OPTIONS(&option_json),
    .run = run,
};

const struct command cmd_account_use = {
    .name = "account use",
    .operands = "LOGIN",
    .summary = "Pin this workspace to another account",
    .details = "GH_TOKEN or gh must hold a token of that account. Its login becomes the default\n"
               "instance, with a home and volumes of its own; the old instance is left as it is.\n",
    .options = OPTIONS(&option_json),
    .least = 1,
    .most = 1,
    .run = run,
};
