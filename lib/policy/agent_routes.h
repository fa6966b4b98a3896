/* The requests for which the gate puts an agent's real credential in. A login also opens the
 * account's connectors, its cloud agents and, with Google, a whole cloud account. */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "base/strs.h"

#define AGENT_PERMIT_CONNECTORS "connectors"
#define AGENT_PERMIT_CLOUD "cloud"
#define AGENT_CONNECTORS_HOST "mcp-proxy.anthropic.com"

/* For one item of SANDBOX_LLM_PERMIT, which it puts in lower case. */
bool agent_check_permit(char *item, struct err *err);

/* target is /path?query. A refusal adds its reason to why. */
bool agent_route_allowed(const char *host, const char *method, const char *target,
                         const struct strs *permits, struct buf *why);

/* Adds URLs on the host that are refused: one that no permit opens, and one for each missing
 * permit that opens some. */
void agent_refused_urls(const char *host, const struct strs *permits, struct strs *urls);
