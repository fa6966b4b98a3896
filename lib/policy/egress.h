/* Where the gate lets the sandbox connect. */
#pragma once

#include "base/err.h"
#include "base/strs.h"
#include "policy/authority.h"

/* Checks an item of SANDBOX_ALLOW, and tidies it in place. */
bool egress_check_item(char *item, struct err *err);

struct egress {
    struct egress_rule *rules;
    size_t count;
    struct strs mapped; /* the names in SANDBOX_HOSTS */
};
#define OWNED_EGRESS CLEANUP(egress_free)

/* From the items of SANDBOX_ALLOW and SANDBOX_HOSTS. package_hosts is what @packages stands for,
 * one HOST:PORT to a line; a line that is not one is left out. Writes *egress only on success. */
bool egress_load(struct egress *egress, const struct strs *allow, const struct strs *hosts,
                 const char *package_hosts, struct err *err);
void egress_free(struct egress *egress);

/* A refusal adds to `why`, which may be NULL, one line that names the cause and the way on.
 * Ask this before any lookup, so that DNS is no way out. It is all that an address needs. */
bool egress_allows(const struct egress *egress, const struct authority *target, struct buf *why);
/* Ask this of each address that an allowed name resolves to, and connect to that very address. */
bool egress_allows_address(const struct egress *egress, const struct authority *target,
                           const struct address *address, struct buf *why);

/* Whether a no_proxy list exempts the target from the upstream proxy. */
bool egress_bypasses_proxy(const char *no_proxy, const struct authority *target);

/* Checks an item of SANDBOX_MASK, VARIABLE@HOST[:PORT], and tidies it in place. */
bool egress_check_mask(char *item, struct err *err);
/* Of a checked item: a copy of VARIABLE. *host points at HOST[:PORT] within the item. */
char *egress_split_mask(const char *item, const char **host);
