/* What the host last told the gate. */
#pragma once

#include "gate/ca.h"
#include "gate/upstream_proxy.h"
#include "policy/egress.h"
#include "protocol/frame.h"

struct rules {
    struct strs allow, hosts, owners, permits, agent_permits;
    char *account;
    struct egress egress;
    struct upstream_proxies proxies;
    struct ca *ca; /* NULL until the first rules come */
};

/* From a GATE_RULES frame. On failure, the old rules stay. */
bool rules_replace(struct rules *rules, const struct frame *frame, struct err *err);
void rules_free(struct rules *rules);
