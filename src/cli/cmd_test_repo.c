#include "cli/run_flags.h"

#include "identity/identity.h"
#include "policy/repo_name.h"
#include "protocol/paths.h"

static const struct option folder = {"workdir", 'w', "DIR", "Test this folder of the checkout"};

/* On a new workspace this finds the account that `up` is about to pin. If that fails, `up` will
 * fail in the same way, and the run's record will say why. */
static void add_account(struct sandbox *sandbox, struct strs *argv)
{
    struct err ignored;
    OWNED_IDENTITY struct identity identity = {0};
    const char *login = sandbox->pin.account.login;
    if (!*login && identity_resolve(&sandbox->layout, &sandbox->pin, GITHUB_CHECK_IF_UNSEEN,
                                    &identity, &ignored))
        login = identity.token_info.account.login;
    strs_add(argv, *login ? login : sandbox_setting(sandbox, SET_ACCOUNT));
}

static bool run(const struct args *args, int *status, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_REQUEST struct run_request request = {0};
    OWNED_POOL struct pool pool = {0};
    struct repo_name repo;
    const char *below = args_last(args, &folder);
    if (below && !run_flags_path_is_below(below))
        return err_usage(err, "--workdir: \"%.200s\" is not a folder below the checkout", below);
    if (!repo_name_parse(args->operands.items[0], &pool, &repo, err))
        return false;
    strs_add(&request.argv, PATH_ENTRYPOINT);
    strs_add(&request.argv, "--test-repo");
    if (!run_flags_read(args, &sandbox, &request, err))
        return false;
    request.workdir = PATH_WORKSPACE;
    strs_add(&request.argv, below ? below : ".");
    if (!repo.url)
        add_account(&sandbox, &request.argv);
    return run_recorded(args, &sandbox, &request, &(struct headless_options){.tee = true}, status,
                        err);
}

const struct command cmd_test_repo = {
    .name = "test-repo",
    .operands = "NAME | OWNER/NAME | URL",
    .summary = "Clone a repository, install what it needs and run its tests",
    .details = "A checkout of it in the workspace or the projects folder is tested as it is.\n"
               "A bare NAME is the pinned account's. It knows npm, pnpm, yarn, Python, cargo,\n"
               "go and make. Exits with the tests' status, and keeps a record of the run.\n",
    .options = OPTIONS(&folder, &option_env, &option_timeout, &option_block, &option_json),
    .least = 1,
    .most = 1,
    .runs_command = true,
    .run = run,
};
