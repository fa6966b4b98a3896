#include "sandbox/warnings.h"

#include "base/log.h"
#include "protocol/paths.h"

void up_warn_identity(const struct identity *identity)
{
    OWNED char *expiry = identity_expiry_warning(identity);
    if (expiry)
        log_warning("%s", expiry);
}

static void warn_unused_rules(const struct sandbox *sandbox)
{
    if (sandbox_network(sandbox) != NETWORK_OPEN)
        return;
    if (*sandbox_setting(sandbox, SET_MASK))
        log_warning("the variables of SANDBOX_MASK are left out: masking needs "
                    "SANDBOX_NETWORK=allowlist");
    if (sandbox->layout.settings.values[SET_PUSH_OWNERS])
        log_warning(
            "SANDBOX_PUSH_OWNERS restricts nothing here: it needs SANDBOX_NETWORK=allowlist");
}

void up_warn_start(const struct sandbox *sandbox, const struct identity *identity,
                   const struct mount_plan *plan)
{
    const struct layout *layout = &sandbox->layout;
    if (!identity->token.secret)
        log_warning("no GitHub token was found, so gh, pushes and private clones will not work%s; "
                    "run `gh auth login` or set GH_TOKEN, then `sandbox up`",
                    sandbox_network(sandbox) == NETWORK_OPEN ? " without a login inside" : "");
    warn_unused_rules(sandbox);
    if (layout->workspace_is_fallback)
        log_note("the workspace is %s, since the default would hold your whole home folder",
                 layout->workspace);
    if (mounts_at(&plan->mounts, PATH_PROJECTS))
        log_note("mounting the work projects in %s at " PATH_PROJECTS
                 ", to be tested and not committed to",
                 mounts_at(&plan->mounts, PATH_PROJECTS)->source);
    if (plan->unprotected.count)
        log_note(
            "no mount can protect %s%s; `sandbox audit` watches, and `sandbox doctor` lists them",
            plan->unprotected.items[0], plan->unprotected.count > 1 ? " and more" : "");
    for (size_t i = 0; i < plan->worktrees_without_repo.count; i++)
        log_note("git will not work inside in %s: it is a linked worktree of a repository that is "
                 "not mounted",
                 plan->worktrees_without_repo.items[i]);
}
