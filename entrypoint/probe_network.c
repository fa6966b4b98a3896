#include "entrypoint/probe.h"

#include "entrypoint/door.h"
#include "entrypoint/state.h"
#include "wire/gate.h"

#include <ifaddrs.h>
#include <net/if.h>

static void probe_interfaces(struct buf *report)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) < 0) {
        field_add(report, "interface", "one that cannot be listed");
        return;
    }
    for (const struct ifaddrs *one = all; one; one = one->ifa_next)
        if (one->ifa_flags & IFF_UP && !(one->ifa_flags & IFF_LOOPBACK))
            field_add(report, "interface", one->ifa_name);
    freeifaddrs(all);
}

/* The gate must refuse it without asking anyone. */
static void try_url(const struct frame *request, const char *key, struct buf *report)
{
    OWNED char *url = str_dup(field_text(request, key));
    probe_program(report, key,
                  (char *[]){"/usr/bin/curl", "--disable", "--silent", "--max-time", "4", "--proxy",
                             GATE_PROXY, "--noproxy", "", "--dump-header", "-", "--output",
                             "/dev/null", "--url", url, NULL});
}

static void probe_masked_variables(const struct frame *request, struct buf *report)
{
    OWNED_STRS struct strs names = {0};
    OWNED_STRS struct strs env = {0};
    field_all(request, "masked", &names);
    state_base_env(&env);
    for (size_t i = 0; i < names.count; i++)
        if (strs_value(&env, names.items[i]))
            field_add(report, "masked", strs_value(&env, names.items[i]));
}

void probe_network(const struct frame *request, struct buf *report)
{
    probe_interfaces(report);
    if (!door_is_expected())
        return;
    try_url(request, "stray_request", report);
    try_url(request, "stray_push", report);
    probe_masked_variables(request, report);
}
