#include "policy/egress_rule.h"

#include "base/parse.h"
#include "base/strs.h"

#include <string.h>

/* IPv6 needs its brackets only before a port. */
static bool parse_host_port(const char *text, struct authority *place)
{
    OWNED char *bracketed = str_fmt("[%s]", text);
    return authority_parse(text, strlen(text), 0, place) ||
           authority_parse(bracketed, strlen(bracketed), 0, place);
}

static bool parse_range(const char *text, const char *slash, struct egress_rule *rule)
{
    OWNED char *network = str_ndup(text, (size_t)(slash - text));
    OWNED char *length = str_ndup(slash + 1, strcspn(slash + 1, ":"));
    const char *colon = strchr(slash, ':');
    int64_t bits, port = 0, start = strchr(network, ':') ? 0 : ADDRESS_V4_AT;
    if (!parse_host_port(network, &rule->at) || !rule->at.is_address || rule->at.port ||
        !parse_count(length, ADDRESS_BITS - start, &bits) ||
        (colon && !(parse_count(colon + 1, UINT16_MAX, &port) && port)))
        return false;
    rule->at.port = (unsigned)port;
    rule->bits = (unsigned)(start + bits);
    return !address_is_v4(&rule->at.address) || rule->bits >= ADDRESS_V4_AT;
}

bool egress_rule_parse(const char *text, struct egress_rule *rule)
{
    *rule = (struct egress_rule){.wildcard = str_starts(text, "*."), .bits = ADDRESS_BITS};
    const char *slash = strchr(text, '/');
    if (slash)
        return parse_range(text, slash, rule);
    if (rule->wildcard)
        return parse_host_port(text + strlen("*."), &rule->at) && !rule->at.is_address;
    return parse_host_port(text, &rule->at);
}

bool egress_rule_has_address(const struct egress_rule *rule, const struct address *address)
{
    return rule->at.is_address && address_is_v4(address) == address_is_v4(&rule->at.address) &&
           address_within(address, &rule->at.address, rule->bits);
}

bool egress_rule_has_host(const struct egress_rule *rule, const struct authority *target)
{
    if (target->is_address)
        return egress_rule_has_address(rule, &target->address);
    return rule->wildcard ? authority_is_subdomain(target->host, rule->at.host)
                          : str_eq(target->host, rule->at.host);
}
