#include "gate/rules.h"

#include <sodium.h>
#include <string.h>

void rules_free(struct rules *rules)
{
    strs_free(&rules->allow);
    strs_free(&rules->hosts);
    strs_free(&rules->owners);
    strs_free(&rules->permits);
    strs_free(&rules->llm_permits);
    free(rules->account);
    egress_free(&rules->egress);
    company_free(&rules->company);
    issuer_free(rules->issuer);
    *rules = (struct rules){0};
}

/* The last step that can fail, since it may take the old issuer away. */
static bool provide_issuer(struct rules *next, struct rules *old, const char *hex, struct err *err)
{
    unsigned char seed[GATE_SEED_BYTES];
    if (strlen(hex) != 2 * sizeof seed ||
        sodium_hex2bin(seed, sizeof seed, hex, strlen(hex), NULL, NULL, NULL) != 0)
        return err_set(err, "the gate's seed is not %zu hexadecimal digits", 2 * sizeof seed);
    if (issuer_has_seed(old->issuer, seed)) {
        next->issuer = old->issuer;
        old->issuer = NULL;
    } else {
        next->issuer = issuer_new(seed, err);
    }
    mem_wipe(seed, sizeof seed);
    return next->issuer;
}

bool rules_replace(struct rules *rules, const struct frame *frame, const char *package_hosts,
                   struct err *err)
{
    CLEANUP(rules_free) struct rules next = {.account = str_dup(field_text(frame, "account"))};
    field_all(frame, "allow", &next.allow);
    field_all(frame, "host", &next.hosts);
    field_all(frame, "owner", &next.owners);
    field_all(frame, "permit", &next.permits);
    field_all(frame, "llm_permit", &next.llm_permits);
    if (!egress_load(&next.egress, &next.allow, &next.hosts, package_hosts, err) ||
        !company_load(&next.company, field_text(frame, "http_proxy"),
                      field_text(frame, "https_proxy"), field_text(frame, "no_proxy"), err) ||
        !provide_issuer(&next, rules, field_text(frame, "seed"), err))
        return false;
    struct rules old = *rules;
    *rules = next;
    if (field_count(frame, "keep_proxy")) {
        rules->company = old.company;
        old.company = next.company;
    }
    next = old;
    return true;
}
