#include "sandbox/warm.h"

#include "base/path.h"
#include "base/platform.h"
#include "config/embedded.h"
#include "egress/masking.h"
#include "identity/logins.h"
#include "instance/reach.h"
#include "mounts/credential_watch.h"
#include "os/env.h"
#include "policy/forward.h"
#include "run/record/record.h"

#include <stdio.h>
#include <sys/stat.h>

/* These travel with each command. */
static bool is_per_run(enum setting which)
{
    return which == SET_ENV_ALLOWLIST || which == SET_REFUSE_PATTERNS || which == SET_LOG_LIMIT ||
           which == SET_BLOCK;
}

static void add_line(struct buf *out, const char *text)
{
    buf_add(out, text ? text : "\1");
    buf_add_char(out, '\n');
}

/* A file that the host replaces slips out from under the mount that covered it. */
static void add_file_identity(struct buf *out, const char *folder, const char *name)
{
    OWNED char *path = path_join(folder, name);
    struct stat info;
    if (stat(path, &info) == 0)
        buf_addf(out, "%llu %lld %ld", (unsigned long long)info.st_ino,
                 (long long)PLATFORM_CHANGED(&info).tv_sec, PLATFORM_CHANGED(&info).tv_nsec);
    buf_add_char(out, '\n');
}

/* What the gate takes from the environment. */
static void add_gate_variables(struct buf *out, const struct settings *settings)
{
    OWNED_STRS struct strs masked = {0};
    OWNED_STRS struct strs proxies = {0};
    masked_names(settings, &masked);
    forward_proxies(environ, &proxies);
    strs_sort(&proxies);
    for (size_t i = 0; i < masked.count; i++)
        add_line(out, env_text(masked.items[i]));
    for (size_t i = 0; i < proxies.count; i++)
        add_line(out, proxies.items[i]);
}

struct digest warm_settings(const struct sandbox *sandbox)
{
    const struct layout *layout = &sandbox->layout;
    const struct settings *settings = &layout->settings;
    OWNED_BUF struct buf all = {0};
    const char *facts[] = {embedded_checksum, layout->workspace, layout->projects, layout->inbox,
                           layout->home};
    for (size_t i = 0; i < COUNT(facts); i++)
        add_line(&all, facts[i]);
    for (enum setting which = 0; which < SETTING_COUNT; which++)
        add_line(&all, is_per_run(which) ? NULL : settings->values[which]);
    for (size_t i = 0; i < settings->mounts.count; i++)
        add_line(&all, settings->mounts.items[i].raw);
    for (size_t i = 0; i < settings->helpers.count; i++)
        add_line(&all, settings->helpers.items[i]);
    if (sandbox_network(sandbox) == NETWORK_ALLOWLIST)
        add_gate_variables(&all, settings);
    /* So that the first command that brings one meets the set-up's warning. */
    OWNED char *proxy_password = unmasked_proxy_password(settings);
    add_line(&all, proxy_password);
    buf_addf(&all, "%lld\n", (long long)sandbox->pin.account.id);
    add_file_identity(&all, layout->inbox, RUNS_FOLDER "/" RUNS_MARKER);
    return digest_buf(&all);
}

struct warm warm_for(const struct sandbox *sandbox, json_t *container, struct secret *token)
{
    return (struct warm){.route = route_to(&sandbox->engine, container),
                         .settings = warm_settings(sandbox),
                         .token = token ? secret_digest(token) : (struct digest){""}};
}

struct digest warm_stamp(const struct warm *warm)
{
    OWNED char *both = str_fmt("%s %s", warm->settings.hex, warm->token.hex);
    return digest_text(both);
}

#define COPY(field, record, name) \
    (void)snprintf(field, sizeof(field), "%s", json_text_at(record, name))

bool warm_recall(struct sandbox *sandbox, struct warm *warm)
{
    struct err ignored;
    OWNED_JSON json_t *record = NULL;
    if (!sandbox->names.login || !reach_choose(sandbox, &ignored) ||
        !state_load(CONN_CACHE_KIND, warm_key(sandbox).text, &record, &ignored) || !record)
        return false;
    COPY(warm->settings.hex, record, "settings");
    COPY(warm->token.hex, record, "token_digest");
    COPY(warm->route.container_id, record, "container_id");
    COPY(warm->route.image_id, record, "image_id");
    COPY(warm->route.channel, record, "channel");
    COPY(warm->route.engine.socket, record, "socket");
    warm->route.engine.remote = sandbox->endpoint.remote;
    warm->route.engine.api_minor = (int)json_count_at(record, "api_minor");
    const char *token = env_text("GH_TOKEN");
    return str_eq(warm->settings.hex, warm_settings(sandbox).hex) &&
           (!*token || str_eq(warm->token.hex, secret_digest_of(token).hex)) &&
           (sandbox->names.scratch || credential_watch_is_current(sandbox));
}

bool warm_is_current(const struct sandbox *sandbox, const struct route *route)
{
    struct err ignored;
    OWNED_JSON json_t *record = NULL;
    return state_load(CONN_CACHE_KIND, warm_key(sandbox).text, &record, &ignored) &&
           str_eq(json_text_at(record, "container_id"), route->container_id);
}

bool warm_remember(const struct sandbox *sandbox, const struct warm *warm, struct err *err)
{
    const struct route *route = &warm->route;
    OWNED_JSON json_t *record =
        json_pack("{s:s,s:s,s:s,s:s,s:s,s:o,s:i}", "settings", warm->settings.hex, "token_digest",
                  warm->token.hex, "container_id", route->container_id, "image_id", route->image_id,
                  "channel", route->channel, "socket", json_text(route->engine.socket), "api_minor",
                  route->engine.api_minor);
    return state_save(CONN_CACHE_KIND, warm_key(sandbox).text, record, err);
}

void warm_forget(const struct sandbox *sandbox)
{
    warm_suspend(sandbox);
    logins_forget(sandbox);
    credential_watch_forget(sandbox);
}
