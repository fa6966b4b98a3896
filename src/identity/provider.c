#include "identity/provider.h"

#include <stdio.h>

#define ROW(id, name) [id] = &provider_##name,
const struct provider *const providers[LLM_COUNT] = {LLMS(ROW)};

void login_judge_plan(struct login *login, const char *plan, const char *personal_plans)
{
    OWNED_STRS struct strs personal = {0};
    strs_split(&personal, personal_plans, " ");
    if (!strs_has(&personal, plan))
        (void)snprintf(login->doubt, sizeof login->doubt, "its plan is %.32s",
                       *plan ? plan : "unknown");
}
