#include "container/spec.h"

#include "base/parse.h"
#include "config/strict.h"
#include "container/editor_labels.h"
#include "container/publish.h"
#include "policy/capabilities.h"
#include "protocol/gate.h"
#include "protocol/scratch.h"

#include <unistd.h>

#define OWN_ADDRESSES "localhost,127.0.0.1,::1"

static const enum setting fixed_at_creation[] = {
    SET_HOSTS, SET_MEMORY, SET_CPUS, SET_PIDS, SET_AUTOSAVE_SECONDS, SET_HIDE,
};

struct ids {
    unsigned uid, gid;
};

/* On a rootless engine the host's user is root inside. */
static struct ids inner_ids(const struct container_spec *spec)
{
    return spec->traits.rootless ? (struct ids){0, 0} : (struct ids){getuid(), getgid()};
}

json_t *container_spec_user(const struct container_spec *spec)
{
    struct ids ids = inner_ids(spec);
    return json_sprintf("%u:%u", ids.uid, ids.gid);
}

static void describe_mount(struct buf *out, const struct mount *mount)
{
    buf_addf(out, "%s %s %s%s\n", mount_kind_name(mount->kind), mount->source, mount->target,
             mount->read_only ? " ro" : "");
}

/* Each thing that is fixed at creation, under the name that a user knows it by. */
static json_t *fixed_facts(const struct container_spec *spec)
{
    json_t *facts =
        json_pack("{s:s,s:o}", "the image", spec->image_id, "the user", container_spec_user(spec));
    enum network network = sandbox_network(spec->sandbox);
    if (network != NETWORK_OPEN)
        json_object_set_new(facts, setting_rows[SET_NETWORK].name,
                            json_string(network_name(network)));
    if (strict_is_on(&spec->sandbox->layout.settings))
        json_object_set_new(facts, setting_rows[SET_STRICT].name, json_string("1"));
    const char *revealed = sandbox_setting(spec->sandbox, SET_REVEAL);
    if (*revealed)
        json_object_set_new(facts, setting_rows[SET_REVEAL].name, json_text(revealed));
    OWNED char *ports = ports_text(&spec->ports);
    if (*ports)
        json_object_set_new(facts, setting_rows[SET_PORTS].name, json_string(ports));
    for (size_t i = 0; i < COUNT(fixed_at_creation); i++)
        json_object_set_new(facts, setting_rows[fixed_at_creation[i]].name,
                            json_text(spec->sandbox->layout.settings.values[fixed_at_creation[i]]));
    const struct mounts *mounts = &spec->plan->mounts;
    for (size_t i = 0; i < mounts->count && mounts->items[i].declared; i++) {
        const char *name = mounts->items[i].declared->name;
        OWNED_BUF struct buf text = {0};
        buf_add(&text, json_text_at(facts, name)); /* one setting may declare several */
        describe_mount(&text, &mounts->items[i]);
        json_object_set_new(facts, name, json_text(text.data));
    }
    return facts;
}

static json_t *recorded_facts(json_t *container)
{
    return json_loads(object_label(container, LABEL_SETTINGS), 0, NULL);
}

char *container_recorded_setting(json_t *container, enum setting which)
{
    OWNED_JSON json_t *facts = recorded_facts(container);
    return str_dup(json_text_at(facts, setting_rows[which].name));
}

void container_spec_hosts(const struct sandbox *sandbox, json_t *container, struct strs *hosts)
{
    OWNED char *recorded = container ? container_recorded_setting(container, SET_HOSTS) : NULL;
    strs_split(hosts, recorded ? recorded : sandbox_setting(sandbox, SET_HOSTS), " ");
}

static void add_differing(json_t *one, json_t *other, struct strs *changed)
{
    const char *name;
    json_t *value;
    json_object_foreach (one, name, value)
        if (!json_equal(value, json_object_get(other, name)) && !strs_has(changed, name))
            strs_add(changed, name);
}

void container_spec_drift(const struct container_spec *spec, json_t *container,
                          struct strs *changed)
{
    OWNED_JSON json_t *wanted = fixed_facts(spec);
    OWNED_JSON json_t *recorded = recorded_facts(container);
    add_differing(wanted, recorded, changed);
    add_differing(recorded, wanted, changed);
}

json_t *container_spec_labels(const struct sandbox *sandbox)
{
    const char *scratch = sandbox->names.scratch;
    return json_pack("{s:s,s:s,s:o,s:s*,s:s*}", LABEL_MANAGED, "1", LABEL_LOGIN,
                     sandbox->names.login, LABEL_WORKSPACE, json_text(sandbox->layout.workspace),
                     LABEL_SCRATCH, scratch, LABEL_ROLE, scratch ? ROLE_SCRATCH : NULL);
}

static json_t *make_labels(const struct container_spec *spec)
{
    OWNED_JSON json_t *facts = fixed_facts(spec);
    OWNED_BUF struct buf text = {0};
    buf_add_json(&text, facts, JSON_COMPACT);
    json_t *labels = container_spec_labels(spec->sandbox);
    json_object_set_new(labels, LABEL_SETTINGS, json_string(text.data));
    json_object_set_new(labels, LABEL_CHANNEL, json_string(spec->channel));
    json_object_set_new(labels, LABEL_PORTS_SETTING,
                        json_string(sandbox_setting(spec->sandbox, SET_PORTS)));
    editor_add_labels(spec->sandbox->layout.workspace, spec->sandbox->names.container, labels);
    return labels;
}

static void add_network_env(const struct sandbox *sandbox, struct strs *env)
{
    static const char *const through_gate[] = {
        "HTTP_PROXY=" GATE_PROXY,  "http_proxy=" GATE_PROXY,  "HTTPS_PROXY=" GATE_PROXY,
        "https_proxy=" GATE_PROXY, "NO_PROXY=" OWN_ADDRESSES, "no_proxy=" OWN_ADDRESSES,
        "NODE_USE_ENV_PROXY=1",
    };
    enum network network = sandbox_network(sandbox);
    bool is_gated = network == NETWORK_ALLOWLIST;
    if (network != NETWORK_OPEN)
        strs_addf(env, VAR_NETWORK "=%s", network_name(network));
    for (size_t i = 0; is_gated && i < COUNT(through_gate); i++)
        strs_add(env, through_gate[i]);
}

/* Nothing of the host's environment is here: that goes with each command, over the channel. */
static json_t *make_env(const struct container_spec *spec)
{
    const struct sandbox *sandbox = spec->sandbox;
    OWNED_STRS struct strs env = {0};
    OWNED char *folders = strs_join(&spec->own_folders, "\n");
    strs_addf(&env, VAR_LOGIN "=%s", sandbox->names.login);
    strs_addf(&env, VAR_REFUSE_PATTERNS "=%s", sandbox_setting(sandbox, SET_REFUSE_PATTERNS));
    strs_addf(&env, VAR_AUTOSAVE_SECONDS "=%s", sandbox_setting(sandbox, SET_AUTOSAVE_SECONDS));
    strs_addf(&env, VAR_OWN_FOLDERS "=%s", folders);
    if (sandbox->names.scratch) {
        strs_add(&env, VAR_SCRATCH_MODE "=true");
        strs_addf(&env, VAR_SCRATCH_ID "=%s", sandbox->names.scratch);
    }
    add_network_env(sandbox, &env);
    if (strict_is_on(&sandbox->layout.settings))
        strs_add(&env, VAR_STRICT "=1");
    return json_from_strs(&env);
}

static json_t *tmpfs_options(const struct container_spec *spec, const struct mount *mount)
{
    struct ids ids = inner_ids(spec);
    if (mount->read_only)
        return json_string("ro,mode=0755,size=4k");
    if (str_eq(mount->target, PATH_SECRETS))
        return json_sprintf("mode=0700,size=4m,uid=%u,gid=%u", ids.uid, ids.gid);
    return json_sprintf("exec,mode=1777,uid=%u,gid=%u", ids.uid, ids.gid);
}

static json_t *mount_object(const struct mount *mount)
{
    return json_pack("{s:s,s:o,s:o,s:b}", "Type", mount_kind_name(mount->kind), "Source",
                     json_text(mount_engine_source(mount)), "Target", json_text(mount->target),
                     "ReadOnly", mount->read_only);
}

static void add_mounts(const struct container_spec *spec, json_t *host)
{
    json_t *mounts = json_array();
    json_t *tmpfs = json_pack("{s:s}", PATH_RUNTIME, "mode=0755,size=64m");
    for (size_t i = 0; i < spec->plan->mounts.count; i++) {
        const struct mount *mount = &spec->plan->mounts.items[i];
        if (mount->kind == MOUNT_TMPFS)
            json_object_set_new(tmpfs, mount->target, tmpfs_options(spec, mount));
        else
            json_array_append_new(mounts, mount_object(mount));
    }
    const char *volume;
    json_t *target;
    json_object_foreach (spec->volumes, volume, target)
        json_array_append_new(mounts,
                              mount_object(&(struct mount){.kind = MOUNT_VOLUME,
                                                           .source = volume,
                                                           .target = json_string_value(target)}));
    if (*spec->channel) {
        OWNED char *folder = channel_folder(spec->channel);
        json_array_append_new(mounts,
                              mount_object(&(struct mount){
                                  .kind = MOUNT_BIND, .source = folder, .target = PATH_CHANNEL}));
    }
    if (sandbox_network(spec->sandbox) == NETWORK_ALLOWLIST)
        json_array_append_new(mounts,
                              mount_object(&(struct mount){.kind = MOUNT_VOLUME,
                                                           .source = spec->sandbox->names.gate,
                                                           .target = PATH_GATE_HANDOFF,
                                                           .read_only = true}));
    json_object_set_new(host, "Mounts", mounts);
    json_object_set_new(host, "Tmpfs", tmpfs);
}

static bool parse_pids(const char *text, int64_t *count)
{
    return parse_count(text, INT32_MAX, count);
}

void container_spec_adapt_to_engine(const struct container_spec *spec, json_t *host)
{
    /* Relabelling the workspace instead would change it for every other program on the host. */
    if (spec->traits.selinux) {
        if (!json_at(host, "SecurityOpt"))
            json_object_set_new(host, "SecurityOpt", json_array());
        json_array_append_new(json_at(host, "SecurityOpt"), json_string("label=disable"));
    }
    /* Under userns-remap, no user inside could own the workspace's files. */
    if (spec->traits.remaps_users)
        json_object_set_new(host, "UsernsMode", json_string("host"));
}

static json_t *make_host_config(const struct container_spec *spec)
{
    const struct settings *settings = &spec->sandbox->layout.settings;
    OWNED_STRS struct strs hosts = {0};
    setting_list(settings, SET_HOSTS, &hosts);
    json_int_t memory = setting_number(settings, SET_MEMORY, parse_size);
    json_t *added = json_array();
    for (size_t i = 0; capabilities[i].name; i++)
        json_array_append_new(added, json_string(capabilities[i].name));
    if (strict_is_on(settings)) /* with which PID 1 withholds all of them from commands */
        json_array_append_new(added, json_string("SETPCAP"));
    json_t *host = json_pack(
        "{s:b,s:[s],s:o,s:o,s:I,s:I,s:I,s:I}", "Init", false, "CapDrop", "ALL", "CapAdd", added,
        "ExtraHosts", json_from_strs(&hosts), "Memory", memory, "MemorySwap", memory, "NanoCpus",
        (json_int_t)setting_number(settings, SET_CPUS, parse_billionths), "PidsLimit",
        (json_int_t)setting_number(settings, SET_PIDS, parse_pids));
    if (sandbox_network(spec->sandbox) != NETWORK_OPEN)
        json_object_set_new(host, "NetworkMode", json_string("none"));
    container_spec_adapt_to_engine(spec, host);
    add_mounts(spec, host);
    return host;
}

json_t *container_spec_to_json(const struct container_spec *spec)
{
    json_t *config =
        json_pack("{s:s,s:s*,s:s,s:o,s:[s],s:o,s:o,s:o}", "Image", spec->image_id, "WorkingDir",
                  spec->sandbox->names.scratch ? PATH_PROJECT : NULL, "Hostname", "sandbox", "User",
                  container_spec_user(spec), "Cmd", "--serve", "Env", make_env(spec), "Labels",
                  make_labels(spec), "HostConfig", make_host_config(spec));
    publish_configure(&spec->ports, sandbox_network(spec->sandbox) == NETWORK_OPEN, config);
    return config;
}
