#include "sandbox/setup.h"

#include "egress/egress.h"
#include "ports/ports.h"
#include "run/record/record.h"

#include <stdio.h>
#include <sys/stat.h>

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
static void add_gate_variables(struct buf *out, const struct config *config)
{
    OWNED_STRS struct strs masked = {0};
    OWNED_STRS struct strs proxies = {0};
    mask_names(config, &masked);
    env_forward_proxies(environ, &proxies);
    strs_sort(&proxies);
    for (size_t i = 0; i < masked.count; i++)
        add_line(out, env_text(masked.items[i]));
    for (size_t i = 0; i < proxies.count; i++)
        add_line(out, proxies.items[i]);
}

static struct digest conn_cache_settings_digest(const struct sandbox *sandbox)
{
    const struct layout *layout = &sandbox->layout;
    const struct config *config = layout->config;
    OWNED_BUF struct buf all = {0};
    const char *facts[] = {embedded_checksum, layout->workspace, layout->projects, layout->inbox,
                           layout->home};
    for (size_t i = 0; i < COUNT(facts); i++)
        add_line(&all, facts[i]);
    for (enum setting which = 0; which < SETTING_COUNT; which++)
        add_line(&all, setting_shapes_sandbox(which) ? config->text[which] : NULL);
    for (size_t i = 0; i < config->mounts.count; i++)
        add_line(&all, config->mounts.items[i].raw);
    for (size_t i = 0; i < config->services.count; i++)
        buf_addf(&all, "%s=%s\n", config->services.items[i].name, config->services.items[i].raw);
    for (size_t i = 0; i < config->file_variables.count; i++)
        add_line(&all, config->file_variables.items[i]);
    if (sandbox_is_gated(sandbox))
        add_gate_variables(&all, config);
    /* So that the first command that brings one meets the set-up's warning. */
    OWNED char *proxy_password = proxy_password_variable(config);
    add_line(&all, proxy_password);
    buf_addf(&all, "%lld\n", (long long)sandbox->pin.account.id);
    host_settings_describe(&all);
    add_file_identity(&all, layout->inbox, RUNS_FOLDER "/" RUNS_MARKER);
    return digest_buf(&all);
}

struct conn_cache conn_cache_for(const struct sandbox *sandbox,
                                 const struct container_info *container, struct secret *token)
{
    return (struct conn_cache){.address = channel_address_of(sandbox, container),
                               .settings = conn_cache_settings_digest(sandbox),
                               .token = token ? secret_digest(token) : (struct digest){""}};
}

struct digest conn_cache_setup_id(const struct conn_cache *cache)
{
    OWNED char *both = str_fmt("%s %s", cache->settings.hex, cache->token.hex);
    return digest_text(both);
}

#define COPY(field, state, name) \
    (void)snprintf(field, sizeof(field), "%s", json_text_at(state, name))

bool conn_cache_load(struct sandbox *sandbox, struct conn_cache *cache)
{
    OWNED_JSON json_t *state = NULL;
    if (!sandbox->names.login || !sandbox_choose_endpoint(sandbox, ERR_IGNORED) ||
        !state_load(CONN_CACHE_KIND, sandbox_key(sandbox).text, &state, ERR_IGNORED) || !state)
        return false;
    COPY(cache->settings.hex, state, "settings");
    COPY(cache->token.hex, state, "token_digest");
    COPY(cache->address.container_id, state, "container_id");
    COPY(cache->address.image_id, state, "image_id");
    COPY(cache->address.channel, state, "channel");
    COPY(cache->address.engine.socket, state, "socket");
    cache->address.transport = sandbox->layout.config->transport;
    cache->address.engine.backend = &docker_backend;
    cache->address.engine.remote = sandbox->endpoint.remote;
    cache->address.engine.api_minor = (int)json_count_at(state, "api_minor");
    cache->address.engine.is_podman = json_is_true(json_at(state, "is_podman"));
    if (sandbox->is_pod) {
        cache->address.engine = cluster_engine(json_text_at(state, "socket"),
                                               path_name(sandbox->layout.config->cluster));
        cache->address.transport = TRANSPORT_ENGINE;
    }
    const char *token = env_text("GH_TOKEN");
    OWNED_STRS struct strs watched = {0};
    json_to_strs(json_at(state, "watched"), &watched);
    if (!watched_are_unchanged(&watched) || ports_need_repair(sandbox))
        return false;
    return str_eq(cache->settings.hex, conn_cache_settings_digest(sandbox).hex) &&
           (!*token || str_eq(cache->token.hex, secret_digest_of(token).hex)) &&
           (sandbox->names.scratch || credential_watch_is_current(sandbox));
}

bool conn_cache_is_current(const struct sandbox *sandbox, const struct sandbox_address *address)
{
    OWNED_JSON json_t *state = NULL;
    return state_load(CONN_CACHE_KIND, sandbox_key(sandbox).text, &state, ERR_IGNORED) &&
           str_eq(json_text_at(state, "container_id"), address->container_id);
}

bool conn_cache_save(const struct sandbox *sandbox, const struct conn_cache *cache,
                     const struct strs *watched, struct err *err)
{
    const struct sandbox_address *address = &cache->address;
    OWNED_JSON json_t *state =
        json_pack("{s:s,s:s,s:s,s:s,s:s,s:o,s:i}", "settings", cache->settings.hex, "token_digest",
                  cache->token.hex, "container_id", address->container_id, "image_id",
                  address->image_id, "channel", address->channel, "socket",
                  json_text(address->engine.socket), "api_minor", address->engine.api_minor);
    json_object_set_new(state, "is_podman", json_boolean(address->engine.is_podman));
    json_object_set_new(state, "watched", json_from_strs(watched));
    return state_save(CONN_CACHE_KIND, sandbox_key(sandbox).text, state, err);
}

void conn_cache_delete(const struct sandbox *sandbox)
{
    sandbox_invalidate_conn_cache(sandbox);
    agent_sync_delete(sandbox);
    credential_watch_delete(sandbox);
}
