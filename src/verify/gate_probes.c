/* How `verify` judges the network, the gate and strict mode. */
#include "verify/verify.h"

#include "instance/container.h"

#include <stdio.h>
#include <string.h>

#define REFUSED "X-Sandbox-Gate: refused"
#define CUT_OFF "the gate is down, so the sandbox is cut off; the next command repairs it"

static enum probe_state without_gate(const struct probe_input *input, struct buf *detail)
{
    if (input->sandbox->layout.config->network == NETWORK_OPEN)
        return PROBE_NOT_ENABLED;
    if (*field_text(&input->report, "interface"))
        return probe_result(PROBE_BROKEN, detail, "the sandbox has a network of its own");
    return probe_result(PROBE_HOLDS, detail, "nothing goes out at all");
}

struct digest probe_unmask(const struct probe_input *input, const char *token)
{
    OWNED_STRS struct strs held = {0};
    OWNED char *end = str_fmt(" %s", token);
    struct digest digest = secret_digest_of(token);
    field_all(&input->gate_report, "secret", &held);
    for (size_t i = 0; i < held.count; i++)
        if (str_ends(held.items[i], end))
            (void)snprintf(digest.hex, sizeof digest.hex, "%s", strchr(held.items[i], ' ') + 1);
    return digest;
}

static enum probe_state no_route(const struct probe_input *input, struct buf *detail)
{
    const char *interface = field_text(&input->report, "interface");
    if (input->sandbox->layout.config->network == NETWORK_OPEN)
        return without_gate(input, detail);
    if (*interface || input->container->has_network)
        return probe_result(PROBE_BROKEN, detail,
                            "the sandbox has a network (%s); `sandbox up --recreate` takes it away",
                            *interface ? interface : "by its configuration");
    if (input->sandbox->is_pod)
        return probe_result(PROBE_HOLDS, detail,
                            "a command got only a TCP socket that stayed bound to loopback");
    return probe_result(PROBE_HOLDS, detail, "the sandbox has only loopback: no route and no DNS");
}

static bool gate_refused(const struct probe_input *input, const char *trial)
{
    return strcasestr(field_text(&input->report, trial), REFUSED) != NULL;
}

static char *gate_list(const struct probe_input *input, const char *key)
{
    OWNED_STRS struct strs items = {0};
    field_all(&input->gate_report, key, &items);
    return items.count ? strs_join(&items, " ") : str_dup("none");
}

static enum probe_state allowlist(const struct probe_input *input, struct buf *detail)
{
    if (!sandbox_is_gated(input->sandbox))
        return without_gate(input, detail);
    if (!field_count(&input->gate_report, "door"))
        return probe_result(PROBE_BROKEN, detail, CUT_OFF);
    if (!gate_refused(input, "stray_request"))
        return probe_result(PROBE_BROKEN, detail,
                            "a request for a host that is not allowed met no refusal");
    OWNED char *allowed = gate_list(input, "allow");
    return probe_result(PROBE_HOLDS, detail, "the gate refused another host; allowed: %s", allowed);
}

static bool holds_other_than_placeholders(const struct probe_input *input, const char *key)
{
    OWNED_STRS struct strs values = {0};
    field_all(&input->report, key, &values);
    for (size_t i = 0; i < values.count; i++)
        if (!placeholder_matches(values.items[i]))
            return true;
    return false;
}

static const char *open_mode_volume(const struct probe_input *input)
{
    for (size_t i = 0; i < input->container->mounts.count; i++) {
        const struct container_mount *made = &input->container->mounts.items[i];
        if (made->kind == MOUNT_VOLUME && !str_ends(made->source, MASKED_SUFFIX) &&
            mount_holds_credentials(&(struct mount){.target = made->target}))
            return made->source;
    }
    return NULL;
}

static enum probe_state masking(const struct probe_input *input, struct buf *detail)
{
    if (input->sandbox->layout.config->network == NETWORK_OPEN)
        return without_gate(input, detail);
    if (open_mode_volume(input))
        return probe_result(PROBE_BROKEN, detail,
                            "the volume %s, which may hold a real token, is mounted",
                            open_mode_volume(input));
    OWNED_BUF struct buf unused = {0};
    if (probe_wall(input, &walls[WALL_RECORDS], &unused) != PROBE_HOLDS)
        return probe_result(PROBE_BROKEN, detail,
                            "run records, which may hold a real token, are not hidden");
    if (holds_other_than_placeholders(input, "token"))
        return probe_result(PROBE_BROKEN, detail, "gh inside holds a token that is no placeholder");
    if (holds_other_than_placeholders(input, "secret") ||
        holds_other_than_placeholders(input, "masked"))
        return probe_result(PROBE_BROKEN, detail, "PID 1 was given a real credential");
    return probe_result(PROBE_HOLDS, detail, "only placeholders went in");
}

static enum probe_state push_owners(const struct probe_input *input, struct buf *detail)
{
    if (!sandbox_is_gated(input->sandbox))
        return without_gate(input, detail);
    if (!field_count(&input->gate_report, "door"))
        return probe_result(PROBE_BROKEN, detail, CUT_OFF);
    if (!gate_refused(input, "stray_push"))
        return probe_result(PROBE_BROKEN, detail,
                            "a push to another owner met no refusal from the gate");
    OWNED char *owners = gate_list(input, "owner");
    OWNED char *permits = gate_list(input, "permit");
    return probe_result(PROBE_HOLDS, detail,
                        "the gate refused a push to another owner; owners: %s; permitted: %s",
                        owners, permits);
}

/* The gate reports "HOST PLACEHOLDER" for each agent's credential. A trial is "URL PLACEHOLDER". */
static void list_login_trials(const struct probe_input *input, struct strs *trials)
{
    OWNED_STRS struct strs agents = {0};
    OWNED_STRS struct strs permits = {0};
    field_all(&input->gate_report, "agent", &agents);
    field_all(&input->gate_report, "llm_permit", &permits);
    for (size_t i = 0; i < agents.count; i++) {
        OWNED_STRS struct strs urls = {0};
        size_t length = strcspn(agents.items[i], " ");
        OWNED char *host = str_ndup(agents.items[i], length);
        agent_refused_urls(host, &permits, &urls);
        for (size_t k = 0; k < urls.count; k++)
            strs_addf(trials, "%s%s", urls.items[k], agents.items[i] + length);
    }
}

void probe_add_agent_requests(const struct probe_input *input, struct buf *payload)
{
    OWNED_STRS struct strs trials = {0};
    list_login_trials(input, &trials);
    field_add_all(payload, "stray_login", &trials);
}

static bool holds_agents_login(const struct probe_input *input)
{
    OWNED_STRS struct strs held = {0};
    field_all(&input->gate_report, "secret", &held);
    for (size_t i = 0; i < held.count; i++) {
        OWNED char *name = str_ndup(held.items[i], strcspn(held.items[i], " "));
        if (agent_from_name(name) != AGENT_COUNT)
            return true;
    }
    return false;
}

static enum probe_state connectors(const struct probe_input *input, struct buf *detail)
{
    if (!sandbox_is_gated(input->sandbox) || !holds_agents_login(input))
        return PROBE_NOT_ENABLED;
    OWNED_STRS struct strs trials = {0};
    OWNED_STRS struct strs answers = {0};
    list_login_trials(input, &trials);
    field_all(&input->report, "stray_login", &answers);
    if (!trials.count || answers.count != trials.count)
        return probe_result(PROBE_BROKEN, detail,
                            "the sandbox is too old to limit the agents' logins to inference; "
                            "`sandbox up --recreate` replaces it");
    for (size_t i = 0; i < trials.count; i++)
        if (!strcasestr(answers.items[i], REFUSED))
            return probe_result(PROBE_BROKEN, detail, "an agent's login met no refusal at %.*s",
                                (int)strcspn(trials.items[i], " "), trials.items[i]);
    OWNED char *permits = gate_list(input, "llm_permit");
    return probe_result(PROBE_HOLDS, detail,
                        "the gate refused the agents' logins on %zu paths that inference does not "
                        "need; permitted: %s",
                        trials.count, permits);
}

static enum probe_state strict(const struct probe_input *input, struct buf *detail)
{
    static const char *const lines[] = {"\nCapPrm:\t0000000000000000\n",
                                        "\nCapBnd:\t0000000000000000\n", "\nNoNewPrivs:\t1\n"};
    if (!input->sandbox->layout.config->strict)
        return PROBE_NOT_ENABLED;
    struct isolation_level has = container_isolation(input->container);
    if (!has.strict || has.network < input->sandbox->layout.config->network)
        return probe_result(PROBE_BROKEN, detail, "the sandbox was not started in strict mode");
    for (size_t i = 0; i < COUNT(lines); i++)
        if (!strstr(field_text(&input->report, "status"), lines[i]))
            return probe_result(PROBE_BROKEN, detail, "a command has privileges, or can gain them");
    if (*field_text(&input->report, "sudo"))
        return probe_result(PROBE_BROKEN, detail, "sudo works");
    if (input->plan->unprotected.count)
        return probe_result(PROBE_BROKEN, detail, "no mount can protect %s",
                            input->plan->unprotected.items[0]);
    return probe_result(PROBE_HOLDS, detail,
                        "commands have no sudo and no capability, and can gain none");
}

const struct probe gate_probes[] = {
    {"network", no_route},
    {"allowlist", allowlist},
    {"masking", masking},
    {"push-owners", push_owners},
    {"connectors", connectors},
    {"strict", strict},
    {NULL, NULL},
};
