#include "cli/scratch_flags.h"

#include "identity/identity.h"
#include "os/env.h"

#include <string.h>

const struct option option_in = {"in", 0, "SCRATCH_ID", "Use that scratch sandbox"};
const struct option option_scratch = {"scratch", 0, NULL,
                                      "Use a new scratch sandbox, and keep only changes.patch"};
const struct option option_agent_settings = {
    "agent-settings", 0, "AGENT", "Copy in its settings and hooks, without secrets; repeatable"};

bool scratch_flags_open(const struct args *args, struct sandbox *sandbox, struct err *err)
{
    const char *id = args_last(args, &option_in);
    return id ? scratch_enter(id, sandbox, err) : sandbox_open(sandbox, err);
}

void scratch_flags_adapt_hint(const struct args *args, struct err *err)
{
    const char *id = args_last(args, &option_in);
    if (id && strstr(err->hint, "`sandbox up"))
        err_hint(err,
                 "`sandbox exec --in %s true` starts and repairs it. Other walls need a new "
                 "scratch sandbox.",
                 id);
}

bool scratch_flags_request(const struct args *args, const char *repository, struct sandbox *sandbox,
                           struct scratch_request *request, struct err *err)
{
    OWNED_STRS struct strs given = {0};
    OWNED_STRS struct strs agents = {0};
    args_all(args, &option_agent_settings, &given);
    for (size_t i = 0; i < given.count; i++) {
        OWNED_STRS struct strs names = {0};
        strs_split(&names, given.items[i], ", ");
        for (size_t k = 0; k < names.count; k++)
            if (!strs_has(&agents, names.items[k]))
                strs_add(&agents, names.items[k]);
    }
    OWNED char *path = env_absolute(repository ? repository : "", NULL);
    return identity_check_workspace(sandbox, err) &&
           scratch_request_prepare(sandbox, path, &agents, request, err);
}
