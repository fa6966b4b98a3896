/* The allowlist. Each entry of the label, each Feature and the file pass through it, in order. */
#include "devcontainer/internal.h"

#include <string.h>

#define LABEL_METADATA "devcontainer.metadata"
#define COMMANDS \
    "onCreateCommand updateContentCommand postCreateCommand postStartCommand postAttachCommand"
/* Read elsewhere, or only for editors. */
#define PASSED_OVER                                                                               \
    "$schema id name image build dockerFile context dockerComposeFile service runServices "       \
    "runArgs features overrideFeatureInstallOrder workspaceMount workspaceFolder customizations " \
    "settings extensions secrets"

enum {
    LOWEST_PORT = 1024,
    VARIABLES_MAX = 1000,
    ENTRIES_MAX = 1000
};

void merge_refuse(struct source *self, const char *property, const char *what)
{
    static const struct {
        const char *names, *reason;
        bool is_privilege;
    } reasons[] = {
        {"privileged", "a privileged container can take over the host", true},
        {"capAdd cap_add cap-add", "a sandbox gets no further capability", true},
        {"securityOpt security_opt security-opt sysctl* userns* cgroup*",
         "it would weaken the container's confinement", true},
        {"device* gpu*", "a sandbox gets no device of the host's", true},
        {"net network* pid ipc uts volumes?from",
         "it could join the host's namespaces, or another container's", false},
        {"initializeCommand", "it would run on the host", false},
        {"add-host extra_hosts dns*", "only your SANDBOX_HOSTS maps names", false},
        {"memory* mem_* cpu* pids* shm* ulimit*", "your own settings give the limits", false},
        {"secrets configs ssh", "it would read the host's files or keys", false},
        {"*", "it is not among what a repository may ask for", false},
    };
    const char *last = strrchr(property, '.') ? strrchr(property, '.') + 1 : property;
    OWNED char *name =
        str_starts(what, "--") ? str_ndup(what + 2, strcspn(what + 2, "= ")) : str_dup(last);
    size_t i = 0;
    while (!str_matches_any(reasons[i].names, name, 0))
        i++;
    source_drop(self, property, "%.200s%s%s", what, *what ? ": " : "", reasons[i].reason);
    if (reasons[i].is_privilege)
        json_object_set_new(self->plan, "lacksPrivileges", json_true());
}

void merge_env(struct source *self, const char *property, json_t *variables, json_t *into)
{
    const struct config *config = self->sandbox->layout.config;
    const char *name;
    json_t *value;
    json_object_foreach (variables, name, value) {
        OWNED char *text = value_text(value);
        const char *problem = NULL;
        if (!*name ||
            name[strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-")])
            problem = "it is not a variable's name";
        else if (env_is_reserved(name))
            problem = "the sandbox sets that itself, or it would change the identity";
        else if (source_is_gated(self) && network_is_proxy_variable(name))
            problem = "the gate is the only proxy";
        else if (!env_guard_check(config->refuse_patterns, (char *[]){(char *)name, NULL},
                                  ERR_IGNORED))
            problem = "the guard refuses a variable of that name";
        else if (json_object_size(into) >= VARIABLES_MAX)
            problem = "there are more than the limit of 1,000 variables";
        if (problem)
            source_drop(self, property, "%.100s: %s", name, problem);
        else
            json_object_set_new(into, name, json_text(text));
    }
}

/* [ADDRESS:][HOSTPORT:]PORT[/tcp], or SERVICE:PORT. Services listen on the sandbox's own loopback.
 */
void merge_port(struct source *self, const char *property, json_t *port)
{
    const struct config *config = self->sandbox->layout.config;
    OWNED char *text = value_text(port);
    OWNED_STRS struct strs parts = {0};
    int64_t inside = 0, host = 0;
    strs_split(&parts, text ? text : "", ":/");
    size_t count = parts.count - (parts.count && str_eq(parts.items[parts.count - 1], "tcp"));
    if (!count || !parse_count(parts.items[count - 1], UINT16_MAX, &inside) || !inside) {
        source_drop(self, property, "%.80s: only single TCP ports are forwarded", text ? text : "");
        return;
    }
    if (count == 1 || !parse_count(parts.items[count - 2], UINT16_MAX, &host) || !host)
        host = inside;
    json_t *ports = value_member(self->plan, "ports", json_object());
    OWNED char *key = str_fmt("%lld", (long long)host);
    const char *problem = NULL;
    if (config->strict || config->network == NETWORK_NONE)
        problem = "in strict mode or with no network, a repository takes no port of the host's";
    else if (host < LOWEST_PORT)
        problem = "a repository takes no port of the host's below 1024";
    else if (json_object_size(ports) >= PORTS_MAX / 2)
        problem = "there are more than the limit of 32 ports";
    if (problem)
        source_drop(self, property, "%.80s: %s", text, problem);
    else
        json_object_set_new(ports, key, json_integer(inside));
    if (!problem && count > 2 && !str_matches_any("127.0.0.1 localhost", parts.items[0], 0))
        source_drop(self, property, "%.80s: it listens only on the host's loopback", text);
}

static bool is_words(json_t *value)
{
    size_t i;
    json_t *word;
    json_array_foreach (value, i, word)
        if (!json_is_string(word))
            return false;
    return json_is_string(value) || json_is_array(value);
}

static bool merge_command(struct source *self, const char *key, json_t *value, struct err *err)
{
    const char *name;
    json_t *part;
    bool is_valid = is_words(value) || json_is_object(value);
    json_object_foreach (value, name, part)
        is_valid = is_valid && is_words(part);
    OWNED char *plural = str_fmt("%ss", key);
    json_array_append_new(value_member(self->plan, plural, json_array()),
                          mounts_move_within(self, value));
    return is_valid ||
           source_invalid(self, key, "a string, a list of words, or an object of those", err);
}

static bool merge_user(struct source *self, const char *key, json_t *value, struct err *err)
{
    OWNED char *user = value_text(value);
    OWNED char *name = user ? str_fmt("u%.*s", (int)strcspn(user, ":"), user) : NULL;
    if (user && (!*user || *user == ':')) /* such as ${UID}:${GID}, with neither set */
        return true;
    json_object_set_new(self->plan, key, json_text(user));
    return (name && volume_name_is_valid(name)) ||
           source_invalid(self, key, "a user's name or id", err);
}

static bool merge_variables(struct source *self, const char *key, json_t *value, struct err *err)
{
    OWNED_JSON json_t *moved = mounts_move_within(self, value);
    merge_env(self, key, moved, value_member(self->plan, key, json_object()));
    return json_is_object(value) || source_invalid(self, key, "an object", err);
}

static bool merge_mounts(struct source *self, const char *key, json_t *value, struct err *err)
{
    size_t i;
    json_t *mount;
    json_array_foreach (value, i, mount) {
        if (!json_is_string(mount) && !json_is_object(mount))
            return source_invalid(self, key, "a list of strings or objects", err);
        mounts_ask(self, key,
                   json_is_string(mount)
                       ? mounts_from_option(json_string_value(mount))
                       : json_pack("{s:s,s:s,s:s}", "type",
                                   json_at(mount, "type") ? json_text_at(mount, "type") : "volume",
                                   "source", json_text_at(mount, "source"), "target",
                                   json_text_at(mount, "target")));
    }
    return json_is_array(value) || source_invalid(self, key, "a list", err);
}

static bool merge_ports(struct source *self, const char *key, json_t *value, struct err *err)
{
    (void)err;
    for (size_t i = 0; i < (json_is_array(value) ? json_array_size(value) : 1); i++)
        merge_port(self, key, json_is_array(value) ? json_array_get(value, i) : value);
    return true;
}

static bool merge_entrypoint(struct source *self, const char *key, json_t *value, struct err *err)
{
    if (self->sandbox->layout.config->strict)
        source_drop(self, key, "nothing runs as root in strict mode");
    else
        json_array_append(value_member(self->plan, "entrypoints", json_array()), value);
    return json_is_string(value) || source_invalid(self, key, "a string", err);
}

static bool merge_requirements(struct source *self, const char *key, json_t *value, struct err *err)
{
    (void)err;
    if (json_at(value, "gpu") && !json_is_false(json_at(value, "gpu")))
        merge_refuse(self, "hostRequirements.gpu", "");
    json_object_update(value_member(self->plan, key, json_object()), value);
    return true;
}

static bool merge_probe(struct source *self, const char *key, json_t *value, struct err *err)
{
    json_object_set(self->plan, key, value);
    return (json_is_string(value) &&
            str_matches_any("none loginShell interactiveShell loginInteractiveShell",
                            json_string_value(value), 0)) ||
           source_invalid(self, key, "none, loginShell, interactiveShell or loginInteractiveShell",
                          err);
}

static bool take_last(struct source *self, const char *key, json_t *value, struct err *err)
{
    (void)err;
    json_object_set(self->plan, key, value);
    return true;
}

static bool refuse(struct source *self, const char *key, json_t *value, struct err *err)
{
    (void)err;
    OWNED_STRS struct strs items = {0};
    if (str_matches_any("capAdd securityOpt", key, 0))
        value_to_strs(value, &items);
    for (size_t i = 0; i < items.count; i++)
        merge_refuse(self, key, items.items[i]);
    if (!items.count && !json_is_false(value) && !(json_is_array(value) && !json_array_size(value)))
        merge_refuse(self, key, "");
    return true;
}

static const struct {
    const char *keys;
    bool (*merge)(struct source *self, const char *key, json_t *value, struct err *err);
} rows[] = {
    {PASSED_OVER " portsAttributes otherPortsAttributes", NULL},
    {COMMANDS, merge_command},
    {"containerUser remoteUser", merge_user},
    {"containerEnv remoteEnv", merge_variables},
    {"mounts", merge_mounts},
    {"forwardPorts appPort", merge_ports},
    {"entrypoint", merge_entrypoint},
    {"hostRequirements", merge_requirements},
    {"userEnvProbe", merge_probe},
    {"init overrideCommand waitFor shutdownAction updateRemoteUserUID", take_last},
    {"*", refuse},
};

bool merge_entry(struct source *self, json_t *entry, struct err *err)
{
    const char *key;
    json_t *value;
    json_object_foreach (entry, key, value) {
        size_t i = 0;
        while (!str_matches_any(rows[i].keys, key, 0))
            i++;
        if (rows[i].merge && !json_is_null(value) && !rows[i].merge(self, key, value, err))
            return false;
    }
    return variables_check_size(self, err);
}

bool merge_label(struct source *self, const struct image_config *image, struct err *err)
{
    const char *text = label_of(&image->labels, LABEL_METADATA);
    OWNED_JSON json_t *label =
        *text && strlen(text) <= SOURCE_FILE_MAX ? jsonc_parse(text, strlen(text), err) : NULL;
    size_t count = json_is_array(label) ? json_array_size(label) : label != NULL;
    self->origin = "the image's label";
    if (*text && (!label || count > ENTRIES_MAX))
        source_drop(self, LABEL_METADATA, "it is not JSON of at most 1 MiB and 1,000 entries");
    for (size_t i = 0; i < count && count <= ENTRIES_MAX; i++) {
        OWNED_JSON json_t *entry =
            variables_expand(self, json_is_array(label) ? json_array_get(label, i) : label);
        if (!merge_entry(self, entry, err))
            return false;
    }
    self->origin = NULL;
    return true;
}
