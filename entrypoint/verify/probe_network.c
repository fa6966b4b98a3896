#include "entrypoint/verify/probe.h"

#include "entrypoint/egress/handoff.h"
#include "entrypoint/process/shared_state.h"
#include "protocol/gate.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>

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
static void try_url(const char *key, char *url, char *header, struct buf *report)
{
    probe_program(report, key,
                  (char *[]){"/usr/bin/curl", "--disable", "--silent", "--max-time", "4", "--proxy",
                             GATE_PROXY, "--noproxy", "", "--dump-header", "-", "--output",
                             "/dev/null", "--header", header, "--url", url, NULL});
}

static void try_stray(const struct frame *request, const char *key, struct buf *report)
{
    OWNED char *url = str_dup(field_text(request, key));
    try_url(key, url, "Authorization:", report);
}

/* Each trial is "URL PLACEHOLDER". */
static void try_logins(const struct frame *request, struct buf *report)
{
    OWNED_STRS struct strs trials = {0};
    field_all(request, "stray_login", &trials);
    for (size_t i = 0; i < trials.count; i++) {
        size_t length = strcspn(trials.items[i], " ");
        OWNED char *url = str_ndup(trials.items[i], length);
        OWNED char *header = str_fmt("Authorization: Bearer%s", trials.items[i] + length);
        try_url("stray_login", url, header, report);
    }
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
    if (!handoff_is_expected())
        return;
    try_stray(request, "stray_request", report);
    try_stray(request, "stray_push", report);
    try_logins(request, report);
    probe_masked_variables(request, report);
}
