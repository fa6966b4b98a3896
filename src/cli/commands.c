#include "cli/command.h"

#define COMMANDS(X)    \
    X(up)              \
    X(exec)            \
    X(run_headless)    \
    X(runs)            \
    X(runs_list)       \
    X(runs_show)       \
    X(runs_logs)       \
    X(runs_wait)       \
    X(runs_cancel)     \
    X(runs_prune)      \
    X(test_repo)       \
    X(scratch)         \
    X(scratch_create)  \
    X(scratch_list)    \
    X(scratch_attach)  \
    X(scratch_diff)    \
    X(scratch_merge)   \
    X(scratch_destroy) \
    X(save)            \
    X(down)            \
    X(rebuild)         \
    X(verify_llm_auth) \
    X(doctor)          \
    X(verify)          \
    X(audit)           \
    X(net)             \
    X(net_log)         \
    X(net_allow)       \
    X(list)            \
    X(account)         \
    X(account_use)     \
    X(nuke)            \
    X(volumes)         \
    X(volumes_export)  \
    X(volumes_import)  \
    X(devcontainer)    \
    X(redact)          \
    X(completion)      \
    X(help)

#define DECLARE(name) extern const struct command cmd_##name;
#define ROW(name) &cmd_##name,

COMMANDS(DECLARE)
const struct command *const commands[] = {COMMANDS(ROW) NULL};
