#include "policy/policy.h"

#include <string.h>
#include <strings.h>

static const char *const names[NETWORK_COUNT] = {
    [NETWORK_OPEN] = "open", [NETWORK_ALLOWLIST] = "allowlist", [NETWORK_NONE] = "none"};

const char *network_name(enum network network)
{
    return names[network];
}

enum network network_from_name(const char *name)
{
    enum network network = NETWORK_OPEN;
    while (*name && network < NETWORK_COUNT && !str_eq(name, names[network]))
        network++;
    return network;
}

bool network_is_proxy_variable(const char *assignment)
{
    static const char *const variables[] = {"http_proxy", "https_proxy", "all_proxy", "no_proxy"};
    size_t length = strcspn(assignment, "=");
    for (size_t i = 0; i < COUNT(variables); i++)
        if (length == strlen(variables[i]) && strncasecmp(assignment, variables[i], length) == 0)
            return true;
    return false;
}
