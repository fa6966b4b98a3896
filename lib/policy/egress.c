#include "policy/policy.h"

#include "policy/github/wall.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* One pattern of hosts and ports. */

struct egress_rule {
    struct authority at; /* port 0 if none is given */
    bool wildcard;       /* the names below at.host */
    unsigned bits;       /* of an address: how many must agree */
};

/* IPv6 needs its brackets only before a port. */
static bool parse_host_port(const char *text, struct authority *authority)
{
    OWNED char *bracketed = str_fmt("[%s]", text);
    return authority_parse(text, strlen(text), 0, authority) ||
           authority_parse(bracketed, strlen(bracketed), 0, authority);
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

/* HOST, *.DOMAIN, ADDRESS or ADDRESS/BITS, each with an optional :PORT. */
static bool egress_rule_parse(const char *text, struct egress_rule *rule)
{
    *rule = (struct egress_rule){.wildcard = str_starts(text, "*."), .bits = ADDRESS_BITS};
    const char *slash = strchr(text, '/');
    if (slash)
        return parse_range(text, slash, rule);
    if (rule->wildcard)
        return parse_host_port(text + strlen("*."), &rule->at) && !rule->at.is_address;
    return parse_host_port(text, &rule->at);
}

static bool egress_rule_has_address(const struct egress_rule *rule, const struct address *address)
{
    return rule->at.is_address && address_is_v4(address) == address_is_v4(&rule->at.address) &&
           address_within(address, &rule->at.address, rule->bits);
}

static bool egress_rule_has_host(const struct egress_rule *rule, const struct authority *target)
{
    if (target->is_address)
        return egress_rule_has_address(rule, &target->address);
    return rule->wildcard ? authority_is_subdomain(target->host, rule->at.host)
                          : str_eq(target->host, rule->at.host);
}

/* Quotes back only the host, since the rest of a URL may hold a password. */
static bool refuse_url(const char *url, struct err *err)
{
    const char *scheme = strstr(url, "://"), *start = scheme ? scheme + strlen("://") : url;
    OWNED char *authority_text = str_ndup(start, strcspn(start, "/?#"));
    const char *user = strrchr(authority_text, '@'), *host = user ? user + 1 : authority_text;
    struct authority parsed;
    err_usage(err, "a URL is not a host");
    if (!authority_parse(host, strlen(host), 0, &parsed))
        return err_hint(err, "Give only its host, and its port unless that is 443 or 80.");
    OWNED_BUF struct buf name = {0};
    buf_add_authority(&name, &parsed);
    return err_hint(err, "Give %s; the gate allows whole hosts.", name.data);
}

static bool refuse_item(const char *item, struct err *err)
{
    const char *slash = strchr(item, '/');
    if (*item != '@' && (strchr(item, '@') || (slash && !isdigit((unsigned char)slash[1]))))
        return refuse_url(item, err);
    if (*item == '@') {
        err_usage(err, "there is no preset \"%.120s\"", item);
        OWNED char *names = preset_names();
        return err_hint(err, "Give any of: %s.", names);
    }
    err_usage(err, "\"%.120s\" is not a host", item);
    if (str_eq(item, "*"))
        return err_hint(err,
                        "For every host with a public address, give " PRESET_PUBLIC
                        ". To go without the gate, run `sandbox config set SANDBOX_NETWORK open`.");
    for (const char *at = item; *at; at++)
        if ((unsigned char)*at >= 0x80)
            return err_hint(err, "Give the name in its ASCII form, which starts with xn--.");
    return err_hint(err, "Give HOST, *.DOMAIN, an address or a range such as 192.0.2.0/24, each "
                         "with an optional :PORT, or a preset.");
}

bool egress_check_item(char *item, struct err *err)
{
    struct egress_rule rule;
    str_lower(item);
    if (*item == '@' && preset_exists(item))
        return true;
    if (!egress_rule_parse(item, &rule))
        return refuse_item(item, err);
    char *end = item + strcspn(item, ":");
    if (!rule.at.is_address && end[-1] == '.')
        memmove(end - 1, end, strlen(end) + 1);
    return true;
}

bool egress_check_denied_item(char *item, struct err *err)
{
    if (!egress_check_item(item, err))
        return false;
    if (!str_eq(item, PRESET_PUBLIC))
        return true;
    err_usage(err, PRESET_PUBLIC " cannot be denied");
    return err_hint(err, "Run `sandbox config remove SANDBOX_ALLOW " PRESET_PUBLIC "`.");
}

static bool load_list(struct egress_list *list, const struct strs *given, const char *package_hosts,
                      struct err *err)
{
    OWNED_STRS struct strs items = {0};
    for (size_t i = 0; i < given->count; i++) {
        OWNED char *item = str_dup(given->items[i]);
        if (!egress_check_item(item, err))
            return false;
        list->has_public = list->has_public || str_eq(item, PRESET_PUBLIC);
        if (!preset_expand(item, package_hosts, &items))
            strs_add(&items, item);
    }
    list->rules = mem_resize(NULL, items.count + 1, sizeof *list->rules);
    for (size_t i = 0; i < items.count; i++)
        list->count += egress_rule_parse(items.items[i], &list->rules[list->count]);
    return true;
}

bool egress_load(struct egress *egress, const struct egress_settings *settings, struct err *err)
{
    const char *command = settings->allow_command;
    OWNED_EGRESS struct egress loaded = {
        .allow_command = str_dup(command && *command ? command : EGRESS_ALLOW_COMMAND)};
    if (!load_list(&loaded.allowed, &settings->allow, settings->package_hosts, err) ||
        !load_list(&loaded.denied, &settings->deny, settings->package_hosts, err))
        return false;
    for (size_t i = 0; i < settings->hosts.count; i++) {
        const char *item = settings->hosts.items[i];
        struct authority name;
        if (authority_parse(item, strcspn(item, ":"), 0, &name))
            strs_add(&loaded.mapped, name.host);
    }
    *egress = loaded;
    loaded = (struct egress){0};
    return true;
}

void egress_free(struct egress *egress)
{
    free(egress->allowed.rules);
    free(egress->denied.rules);
    free(egress->allow_command);
    strs_free(&egress->mapped);
    *egress = (struct egress){0};
}

static bool is_web_port(unsigned port)
{
    return port == 443 || port == 80;
}

static bool has_port(const struct egress_rule *rule, unsigned port)
{
    return rule->at.port ? rule->at.port == port : is_web_port(port);
}

char *egress_item_for(struct authority target)
{
    struct buf item = {0};
    if (is_web_port(target.port))
        target.port = 0;
    buf_add_authority(&item, &target);
    return buf_take(&item);
}

char *egress_allow_command(const struct egress *egress, const char *item)
{
    struct buf command = {0};
    buf_addf(&command, "sandbox %s ", egress->allow_command);
    buf_add_shell_word(&command, item);
    return buf_take(&command);
}

static bool add_hint(const struct egress *egress, const struct authority *target, struct buf *why)
{
    OWNED char *item = egress_item_for(*target);
    OWNED char *command = egress_allow_command(egress, item);
    OWNED char *preset = target->port == 443 ? preset_with_host(target->host) : NULL;
    buf_addf(why, " To allow it, run `%s` on the host%s.", command,
             str_starts(egress->allow_command, EGRESS_ALLOW_COMMAND) ? "; --save makes it last"
                                                                     : "");
    if (preset)
        buf_addf(why, " The preset %s has it, with the hosts that go with it.", preset);
    return false;
}

/* With no port, a rule here means every port. */
static bool is_denied(const struct egress *egress, const struct authority *target)
{
    for (size_t i = 0; i < egress->denied.count; i++) {
        const struct egress_rule *rule = &egress->denied.rules[i];
        if ((!rule->at.port || rule->at.port == target->port) && egress_rule_has_host(rule, target))
            return true;
    }
    return false;
}

static bool refuse_denied(const struct authority *target, struct buf *why)
{
    if (why) {
        buf_add_authority(why, target);
        buf_add(why, " is denied, by `sandbox net deny` or SANDBOX_DENY on the host.");
    }
    return false;
}

enum egress_verdict egress_judge(const struct egress *egress, const struct authority *target)
{
    if (is_denied(egress, target))
        return EGRESS_DENIED;
    for (size_t i = 0; i < egress->allowed.count; i++)
        if (has_port(&egress->allowed.rules[i], target->port) &&
            egress_rule_has_host(&egress->allowed.rules[i], target))
            return EGRESS_LISTED;
    return egress->allowed.has_public ? EGRESS_IF_PUBLIC : EGRESS_UNLISTED;
}

bool egress_allows(const struct egress *egress, const struct authority *target, struct buf *why)
{
    enum egress_verdict verdict = egress_judge(egress, target);
    if (verdict == EGRESS_DENIED)
        return refuse_denied(target, why);
    if (verdict != EGRESS_UNLISTED)
        return !target->is_address || egress_allows_address(egress, target, &target->address, why);
    if (!why)
        return false;
    buf_add_authority(why, target);
    buf_add(why, " is not on the sandbox's allowlist.");
    return add_hint(egress, target, why);
}

/* Those of github.com and its API. Under any other name, a tunnel would go round GitHub's rules. */
static bool is_githubs(const struct address *address)
{
    static const char *const ranges[] = {"140.82.112.0/20", "143.55.64.0/20", "192.30.252.0/22",
                                         "2a0a:a440::/29"};
    for (size_t i = 0; i < COUNT(ranges); i++) {
        struct egress_rule rule;
        if (egress_rule_parse(ranges[i], &rule) && egress_rule_has_address(&rule, address))
            return true;
    }
    return false;
}

static bool refuse_as_githubs(const struct egress *egress, const struct authority *target,
                              struct buf *why)
{
    if (!why)
        return false;
    buf_add_authority(why, target);
    buf_add(why,
            " leads to GitHub's servers, which " PRESET_PUBLIC " reaches only by their names.");
    return add_hint(egress, target, why);
}

bool egress_allows_address(const struct egress *egress, const struct authority *target,
                           const struct address *address, struct buf *why)
{
    struct authority reached = {.port = target->port, .is_address = true, .address = *address};
    address_format(address, reached.host);
    if (is_denied(egress, &reached))
        return refuse_denied(&reached, why);
    unsigned block_bits;
    const char *kind = address_class(address, &block_bits);
    bool is_listed = egress_judge(egress, target) != EGRESS_IF_PUBLIC;
    if (!kind)
        return is_listed || github_host_of(target->host) != GITHUB_ELSEWHERE ||
               !is_githubs(address) || refuse_as_githubs(egress, target, why);
    if (is_listed && !target->is_address && strs_has(&egress->mapped, target->host))
        return true;
    /* A range wider than the block, such as 0.0.0.0/0, does not count as naming it. */
    for (size_t i = 0; i < egress->allowed.count; i++) {
        const struct egress_rule *rule = &egress->allowed.rules[i];
        if (has_port(rule, target->port) && rule->bits >= block_bits &&
            egress_rule_has_address(rule, address))
            return true;
    }
    if (!why)
        return false;
    buf_add_authority(why, target);
    buf_addf(why, " leads to the %s address %s, which the sandbox's allowlist does not name.", kind,
             reached.host);
    return add_hint(egress, &reached, why);
}

bool egress_bypasses_proxy(const char *no_proxy, const struct authority *target)
{
    OWNED_STRS struct strs items = {0};
    strs_split(&items, no_proxy, ", \t");
    for (size_t i = 0; i < items.count; i++) {
        const char *item = items.items[i];
        struct egress_rule rule;
        if (str_eq(item, "*"))
            return true;
        /* As in curl, a name stands for itself and all below it, whatever dots lead it. */
        if (egress_rule_parse(item + strspn(item, "*."), &rule) &&
            (!rule.at.port || rule.at.port == target->port) &&
            (egress_rule_has_host(&rule, target) ||
             (!target->is_address && authority_is_subdomain(target->host, rule.at.host))))
            return true;
    }
    return false;
}

/* The items of SANDBOX_MASK. */

static bool refuse_form(struct err *err)
{
    /* Not quoted back, in case it is NAME=secret. */
    err_usage(err, "an item is not VARIABLE@HOST[:PORT]");
    return err_hint(err, "Give a variable's name and the one host that may see its value, such "
                         "as API_KEY@api.example.com.");
}

bool egress_check_mask(char *item, struct err *err)
{
    size_t length = variable_name_length(item);
    if (!length || item[length] != '@')
        return refuse_form(err);
    OWNED char *name = str_ndup(item, length);
    char *host = item + length + 1;
    struct authority target;
    if (!authority_parse(host, strlen(host), 0, &target))
        return refuse_form(err);
    if (str_eq(name, "GH_TOKEN") || str_eq(name, "GITHUB_TOKEN") ||
        github_host_of(target.host) != GITHUB_ELSEWHERE) {
        err_usage(err, "%.120s@%s would go round the check of the GitHub account", name,
                  target.host);
        return err_hint(err, "Leave it out: the gate masks the account's GitHub token by itself.");
    }
    return egress_check_item(host, err);
}

char *egress_split_mask(const char *item, const char **host)
{
    size_t length = strcspn(item, "@");
    *host = item + length + (item[length] == '@');
    return str_ndup(item, length);
}
