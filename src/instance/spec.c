/* The container that the settings ask for, and how an existing one differs from it. */
#include "instance/container.h"

#include "protocol/paths.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define OWN_NAME "sandbox"
/* Clients differ in the forms that they read, so some of these overlap. */
#define OWN_ADDRESSES \
    "localhost,.localhost," OWN_NAME ",127.0.0.1,127.0.0.2,127.0.1.1,127.0.0.0/8,0.0.0.0,::1"
#define HOST_NAME "host.docker.internal"
#define EDITOR_KIND "editors"

enum {
    POD_GATE_MEMORY = 256 << 20,
    POD_GATE_NANO_CPUS = 1000000000
};

/* On a rootless engine the host's user is root inside. */
static unsigned inner_id(const struct sandbox_spec *spec, unsigned id)
{
    return spec->traits.rootless ? 0 : id;
}

bool sandbox_spec_init(struct sandbox_spec *spec, const struct sandbox *sandbox,
                       const struct mounts *mounts, struct err *err)
{
    *spec = (struct sandbox_spec){.sandbox = sandbox, .mounts = mounts};
    if (sandbox->is_pod) {
        spec->traits.limits_memory = spec->traits.limits_cpus = true;
        return true;
    }
    if (!engine_traits(&sandbox->engine, &spec->traits, err))
        return false;
    (void)snprintf(spec->user, sizeof spec->user, "%u:%u", inner_id(spec, getuid()),
                   inner_id(spec, getgid()));
    /* The socket's folder is a mount from the host, so a scratch sandbox has to ask for it. */
    enum transport transport = sandbox->layout.config->transport;
    bool is_usual = spec->traits.shares_kernel && !sandbox->names.scratch;
    if (transport == TRANSPORT_SOCKET || (transport == TRANSPORT_AUTO && is_usual))
        spec->channel = sandbox_key(sandbox);
    return true;
}

/* Each thing that is fixed at creation, under the name that a user knows it by. */
static json_t *fixed_facts(const struct sandbox_spec *spec)
{
    const struct config *config = spec->sandbox->layout.config;
    json_t *facts =
        json_pack("{s:s,s:s,s:s*,s:s*}", "the image", spec->image_id, "the user", spec->user,
                  setting_rows[SET_NETWORK].name,
                  config->network == NETWORK_OPEN ? NULL : network_name(config->network),
                  setting_rows[SET_STRICT].name, config->strict ? "1" : NULL);
    config_store(config, facts, FIXED);
    json_object_set(facts, "the environment", json_at(spec->sandbox->layout.environment, "digest"));
    for (size_t i = 0; i < spec->mounts->count && spec->mounts->items[i].declared; i++) {
        const struct mount *mount = &spec->mounts->items[i];
        const char *name = mount->declared->name; /* one setting may declare several */
        OWNED char *text =
            str_fmt("%s%s %s %s%s\n", json_text_at(facts, name), mount_kind_name(mount->kind),
                    mount->source, mount->target, mount->read_only ? " ro" : "");
        json_object_set_new(facts, name, json_text(text));
    }
    return facts;
}

static json_t *recorded_facts(const struct container_info *container)
{
    return json_loads(label_of(&container->labels, LABEL_SETTINGS), 0, NULL);
}

char *container_recorded_setting(const struct container_info *container, enum setting which)
{
    OWNED_JSON json_t *facts = recorded_facts(container);
    return str_dup(json_text_at(facts, setting_rows[which].name));
}

void container_hosts(const struct sandbox *sandbox, const struct container_info *container,
                     struct strs *hosts)
{
    OWNED char *recorded = container_recorded_setting(container, SET_HOSTS);
    strs_split(hosts, container->state ? recorded : config_text(sandbox->layout.config, SET_HOSTS),
               " ");
}

struct isolation_level container_isolation(const struct container_info *container)
{
    OWNED_JSON json_t *facts = recorded_facts(container);
    enum network network = network_from_name(json_text_at(facts, setting_rows[SET_NETWORK].name));
    return (struct isolation_level){
        network == NETWORK_COUNT ? NETWORK_NONE : network,
        str_eq(json_text_at(facts, setting_rows[SET_STRICT].name), "1")};
}

/* An empty setting equals one that the container's label does not have. */
static void add_differing(json_t *one, json_t *other, struct strs *changed)
{
    const char *name;
    json_t *value;
    json_object_foreach (one, name, value) {
        json_t *counterpart = json_object_get(other, name);
        bool differs =
            counterpart ? !json_equal(value, counterpart) : json_string_length(value) != 0;
        if (differs && !strs_has(changed, name))
            strs_add(changed, name);
    }
}

void sandbox_spec_drift(const struct sandbox_spec *spec, const struct container_info *container,
                        struct strs *changed)
{
    OWNED_JSON json_t *wanted = fixed_facts(spec);
    OWNED_JSON json_t *recorded = recorded_facts(container);
    add_differing(wanted, recorded, changed);
    add_differing(recorded, wanted, changed);
}

bool editor_save(const char *workspace, const char *container, const char *folder, struct err *err)
{
    OWNED_JSON json_t *state =
        json_pack("{s:s,s:o}", "container", container, "folder", json_text(folder));
    return state_save(EDITOR_KIND, state_key(workspace).text, state, err);
}

void editor_delete(const char *workspace)
{
    state_delete(EDITOR_KIND, state_key(workspace).text);
}

static void add_editor_labels(const struct sandbox *sandbox, struct strs *labels)
{
    struct err ignored; /* an editor's start writes the state afresh */
    OWNED_JSON json_t *state = NULL;
    if (!state_load(EDITOR_KIND, state_key(sandbox->layout.workspace).text, &state, &ignored) ||
        !str_eq(json_text_at(state, "container"), sandbox->names.container))
        return;
    const char *folder = json_text_at(state, "folder");
    strs_addf(labels, LABEL_EDITOR_FOLDER "=%s", folder);
    strs_addf(labels, "devcontainer.config_file=%s/" EDITOR_FOLDER "/" EDITOR_FILE, folder);
}

static void add_labels(const struct sandbox_spec *spec, struct strs *labels)
{
    OWNED_JSON json_t *facts = fixed_facts(spec);
    OWNED_BUF struct buf text = {0};
    buf_add_json(&text, facts, JSON_COMPACT);
    strs_addf(labels, LABEL_SETTINGS "=%s", text.data);
    strs_addf(labels, LABEL_CHANNEL "=%s", spec->channel.text);
    if (spec->sandbox->layout.environment)
        strs_addf(labels, LABEL_ENVIRONMENT "=%s",
                  json_text_at(spec->sandbox->layout.environment, "digest"));
    add_editor_labels(spec->sandbox, labels);
}

/* A bare name removes one of the image's. */
static void add_devcontainer_env(json_t *environment, struct strs *env)
{
    const char *name;
    json_t *value;
    json_to_strs(json_at(environment, "removedEnv"), env);
    json_object_foreach (json_at(environment, "containerEnv"), name, value)
        strs_addf(env, "%s=%s", name, json_string_value(value));
}

static void add_no_proxy(json_t *environment, struct strs *env)
{
    OWNED_BUF struct buf names = {0};
    const char *name;
    json_t *unused;
    buf_add(&names, OWN_ADDRESSES);
    json_object_foreach (json_at(environment, "hosts"), name, unused)
        buf_addf(&names, ",%s", name);
    strs_addf(env, "NO_PROXY=%s", names.data);
    strs_addf(env, "no_proxy=%s", names.data);
}

/* Nothing of the host's environment is here: that goes with each command, over the channel. */
static void add_env(const struct sandbox *sandbox, struct strs *env)
{
    const struct config *config = sandbox->layout.config;
    strs_addf(env, VAR_LOGIN "=%s", sandbox->names.login);
    strs_addf(env, VAR_REFUSE_PATTERNS "=%s", config->refuse_patterns);
    strs_addf(env, VAR_AUTOSAVE_SECONDS "=%lld", (long long)config->autosave_seconds);
    if (sandbox->names.scratch) {
        strs_add(env, VAR_SCRATCH_MODE "=true");
        strs_addf(env, VAR_SCRATCH_ID "=%s", sandbox->names.scratch);
    }
    if (config->network != NETWORK_OPEN)
        strs_addf(env, VAR_NETWORK "=%s", network_name(config->network));
    if (config->network == NETWORK_ALLOWLIST)
        strs_split(env,
                   "HTTP_PROXY=" GATE_PROXY " http_proxy=" GATE_PROXY " HTTPS_PROXY=" GATE_PROXY
                   " https_proxy=" GATE_PROXY " NODE_USE_ENV_PROXY=1 YARN_HTTP_PROXY=" GATE_PROXY
                   " YARN_HTTPS_PROXY=" GATE_PROXY,
                   " ");
    if (config->network == NETWORK_ALLOWLIST)
        add_no_proxy(sandbox->layout.environment, env);
    if (config->strict)
        strs_add(env, VAR_STRICT "=1");
    OWNED_STRS struct strs theirs = {0};
    add_devcontainer_env(sandbox->layout.environment, &theirs);
    for (size_t i = 0; i < theirs.count; i++)
        if (strchr(theirs.items[i], '=') || !strs_value(env, theirs.items[i]))
            strs_add(env, theirs.items[i]);
}

static const char *tmpfs_options(const struct sandbox_spec *spec, const struct mount *mount,
                                 struct arena *arena)
{
    if (mount->read_only)
        return "ro,mode=0755,size=4k";
    return arena_fmt(arena, "%s,uid=%u,gid=%u",
                     str_eq(mount->target, PATH_SECRETS) ? "mode=0700,size=4m" : "exec,mode=1777",
                     inner_id(spec, getuid()), inner_id(spec, getgid()));
}

/* Makes the volumes that are missing. PID 1 gives the user those that are ours. */
static bool add_planned_mounts(const struct sandbox_spec *spec, struct container_spec *out,
                               struct err *err)
{
    const struct sandbox *sandbox = spec->sandbox;
    OWNED char *prefix = str_fmt("%s-", sandbox->names.login);
    OWNED_STRS struct strs own = {0};
    for (size_t i = 0; i < spec->mounts->count; i++) {
        const struct mount *mount = &spec->mounts->items[i];
        const char *source = mount->kind == MOUNT_TMPFS ? tmpfs_options(spec, mount, &out->arena)
                                                        : mount_engine_source(mount);
        container_mounts_add(
            &out->mounts,
            (struct container_mount){mount->kind, source, mount->target, mount->read_only});
        if (mount->kind != MOUNT_VOLUME)
            continue;
        /* A user may mount a volume of their own, but the instance's names hold its credentials. */
        bool ours = true;
        if (!volume_ensure(&sandbox->engine, source, &out->labels,
                           str_starts(source, prefix) ? NULL : &ours, err))
            return false;
        if (ours)
            strs_add(&own, mount->target);
    }
    OWNED char *folders = strs_join(&own, "\n");
    strs_addf(&out->env, VAR_OWN_FOLDERS "=%s", folders);
    return true;
}

static bool add_own_mounts(const struct sandbox_spec *spec, struct container_spec *out,
                           struct err *err)
{
    const struct sandbox *sandbox = spec->sandbox;
    struct container_mounts *mounts = &out->mounts;
    container_mounts_add(
        mounts, (struct container_mount){MOUNT_TMPFS, "mode=0755,size=64m", PATH_RUNTIME, false});
    for (size_t i = 0; spec->volumes && i < spec->volumes->count; i++) {
        const char *item = spec->volumes->items[i], *target = strchr(item, '=') + 1;
        const char *name = arena_fmt(&out->arena, "%.*s", (int)(target - item - 1), item);
        container_mounts_add(mounts, (struct container_mount){MOUNT_VOLUME, name, target, false});
        if (!sandbox->is_pod && !volume_ensure(&sandbox->engine, name, &out->labels, NULL, err))
            return false;
    }
    const char *folder = arena_keep(&out->arena, channel_folder(spec->channel.text));
    if (*spec->channel.text)
        container_mounts_add(mounts,
                             (struct container_mount){MOUNT_BIND, folder, PATH_CHANNEL, false});
    if (sandbox_is_gated(sandbox))
        container_mounts_add(mounts, (struct container_mount){MOUNT_VOLUME, sandbox->names.gate,
                                                              PATH_GATE_HANDOFF, true});
    return channel_folder_make(spec->channel.text, err);
}

/* Podman and the engines in a virtual machine have that name already. */
static void add_hosts(const struct sandbox_spec *spec, struct container_spec *out)
{
    const struct sandbox *sandbox = spec->sandbox;
    bool lacks_name = out->has_network && spec->traits.shares_kernel && !sandbox->engine.is_podman;
    strs_add_all(&out->hosts, &sandbox->layout.config->hosts);
    for (size_t i = 0; i < out->hosts.count; i++)
        lacks_name = lacks_name && !str_starts(out->hosts.items[i], HOST_NAME ":");
    if (lacks_name)
        strs_add(&out->hosts, HOST_NAME ":host-gateway");
    const char *name;
    json_t *unused;
    json_object_foreach (json_at(sandbox->layout.environment, "hosts"), name, unused)
        strs_addf(&out->hosts, "%s:127.0.0.1", name);
    if (!out->has_network || sandbox->is_pod) /* the engine gives the name no address then */
        strs_add(&out->hosts, OWN_NAME ":127.0.0.1");
}

/* An engine makes the container all the same. */
static void warn_of_dropped_limit(const struct config *config, enum setting limit)
{
    if (*config_text(config, limit))
        log_warning("this engine cannot enforce %s; a rootless one needs cgroup v2, with its "
                    "controllers delegated to you",
                    setting_rows[limit].name);
}

/* A pod has the gate's container whatever its network, since the relay runs there. */
static bool create_pod(const struct sandbox_spec *spec, struct container_spec *out, struct err *err)
{
    const struct sandbox *sandbox = spec->sandbox;
    OWNED_CONTAINER_SPEC struct container_spec gate = {.name = sandbox->names.gate,
                                                       .image = json_text_at(spec->pushed, "gate"),
                                                       .memory = POD_GATE_MEMORY,
                                                       .nano_cpus =
                                                           out->nano_cpus ? POD_GATE_NANO_CPUS : 0,
                                                       .is_read_only = true};
    container_mounts_add(
        &gate.mounts, (struct container_mount){MOUNT_VOLUME, gate.name, PATH_GATE_VOLUME, false});
    container_mounts_add(&gate.mounts,
                         (struct container_mount){MOUNT_TMPFS, "size=1m", PATH_PRIVATE, false});
    strs_add(&gate.env, VAR_POD "=1");
    strs_add(&out->env, VAR_POD "=1");
    strs_addf(&out->labels, LABEL_IMAGE "=%s", spec->image_id);
    out->image = json_text_at(spec->pushed, "sandbox");
    out->architecture = json_text_at(spec->pushed, "architecture");
    out->is_dry_run = spec->is_dry_run;
    out->gate = &gate;
    bool ok = container_create(&sandbox->engine, out, err);
    out->gate = NULL;
    return ok;
}

bool sandbox_spec_create(const struct sandbox_spec *spec, struct err *err)
{
    const struct sandbox *sandbox = spec->sandbox;
    const struct config *config = sandbox->layout.config;
    OWNED_CONTAINER_SPEC struct container_spec out = {
        .name = sandbox->names.container,
        .image = spec->image_id,
        .hostname = OWN_NAME,
        .user = spec->user,
        .workdir = sandbox->names.scratch ? PATH_PROJECT : NULL,
        .memory = config->memory,
        .nano_cpus = config->cpus,
        .pids = config->pids,
        .shm = config->shm,
        .disk = config->pod_disk,
        .has_network = config->network == NETWORK_OPEN,
        .has_log = true,
        .copies_files = spec->is_snapshot,
        .filters_system_calls = true,
        .runtime = config->runtime,
    };
    if (!spec->traits.limits_memory)
        warn_of_dropped_limit(config, SET_MEMORY);
    if (!spec->traits.limits_cpus)
        warn_of_dropped_limit(config, SET_CPUS);

    sandbox_labels(sandbox, &out.labels); /* the volumes get only these */
    if (!add_planned_mounts(spec, &out, err) || !add_own_mounts(spec, &out, err))
        return false;
    add_labels(spec, &out.labels);
    add_env(sandbox, &out.env);
    strs_add(&out.command, "--serve");
    add_hosts(spec, &out);
    for (size_t i = 0; capabilities[i].name; i++)
        strs_add(&out.capabilities, capabilities[i].name);
    if (config->strict) /* with which PID 1 withholds all of them from commands */
        strs_add(&out.capabilities, "SETPCAP");
    return sandbox->is_pod ? create_pod(spec, &out, err)
                           : container_create(&sandbox->engine, &out, err);
}
