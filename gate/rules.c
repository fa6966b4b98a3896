#include "gate/gate.h"

#include <sodium.h>
#include <string.h>

void rules_free(struct rules *rules)
{
    strs_free(&rules->lists.allow);
    strs_free(&rules->lists.deny);
    strs_free(&rules->lists.hosts);
    strs_free(&rules->owners);
    strs_free(&rules->permits);
    strs_free(&rules->agent_permits);
    free(rules->account);
    egress_free(&rules->egress);
    upstream_proxies_free(&rules->proxies);
    ca_free(rules->ca);
    *rules = (struct rules){0};
}

/* The last step that can fail, since it may take the old CA away. */
static bool ensure_ca(struct rules *next, struct rules *old, const char *hex, struct err *err)
{
    unsigned char seed[GATE_SEED_BYTES];
    if (strlen(hex) != 2 * sizeof seed ||
        sodium_hex2bin(seed, sizeof seed, hex, strlen(hex), NULL, NULL, NULL) != 0)
        return err_set(err, "the gate's seed is not %zu hexadecimal digits", 2 * sizeof seed);
    if (ca_has_seed(old->ca, seed)) {
        next->ca = old->ca;
        old->ca = NULL;
    } else {
        next->ca = ca_new(seed, err);
    }
    mem_wipe(seed, sizeof seed);
    return next->ca;
}

bool rules_replace(struct rules *rules, const struct frame *frame, struct err *err)
{
    CLEANUP(rules_free) struct rules next = {.account = str_dup(field_text(frame, "account"))};
    field_all(frame, "allow", &next.lists.allow);
    field_all(frame, "deny", &next.lists.deny);
    field_all(frame, "host", &next.lists.hosts);
    field_all(frame, "owner", &next.owners);
    field_all(frame, "permit", &next.permits);
    field_all(frame, "llm_permit", &next.agent_permits);
    struct egress_settings settings = next.lists;
    settings.package_hosts = field_text(frame, "package_hosts");
    settings.allow_command = field_text(frame, "allow_command");
    if (!egress_load(&next.egress, &settings, err))
        return false;
    if (!upstream_proxies_load(&next.proxies, field_text(frame, "http_proxy"),
                               field_text(frame, "https_proxy"), field_text(frame, "no_proxy"),
                               err))
        return false;
    if (!ensure_ca(&next, rules, field_text(frame, "seed"), err))
        return false;
    struct rules old = *rules;
    *rules = next;
    if (field_count(frame, "keep_proxy")) {
        rules->proxies = old.proxies;
        old.proxies = next.proxies;
    }
    next = old;
    return true;
}
