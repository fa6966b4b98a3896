/* One pattern of hosts and ports. */
#pragma once

#include "policy/authority.h"

struct egress_rule {
    struct authority at; /* port 0 if none is given */
    bool wildcard;       /* the names below at.host */
    unsigned bits;       /* of an address: how many must agree */
};

/* HOST, *.DOMAIN, ADDRESS or ADDRESS/BITS, each with an optional :PORT. */
bool egress_rule_parse(const char *text, struct egress_rule *rule);
bool egress_rule_has_address(const struct egress_rule *rule, const struct address *address);
bool egress_rule_has_host(const struct egress_rule *rule, const struct authority *target);
