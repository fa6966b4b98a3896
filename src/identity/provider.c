#include "identity/provider.h"

#include <stdio.h>

#define ROW(id, name) [id] = &provider_##name,
const struct provider *const providers[AGENT_COUNT] = {AGENTS(ROW)};

void agent_auth_check_plan(struct agent_auth *auth, const char *plan, const char *personal_plans)
{
    OWNED_STRS struct strs personal = {0};
    strs_split(&personal, personal_plans, " ");
    if (!strs_has(&personal, plan))
        (void)snprintf(auth->work_reason, sizeof auth->work_reason, "its plan is %.32s",
                       *plan ? plan : "unknown");
}
