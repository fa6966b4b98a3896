/* Turns a container_spec into a pod that passes the `restricted` level of Pod Security, and holds
 * the pod that comes back against it. No value here is empty, since the server would drop it. */
#include "backend/kubernetes/internal.h"

#include "protocol/paths.h"

#include <string.h>

/* What a cluster may add. These choose a node or limit the pod, and give it nothing. */
#define MAY_BE_ADDED                                                                              \
    ".nodeName .nodeSelector.* .affinity .tolerations .topologySpreadConstraints .schedulerName " \
    ".schedulingGates .priority .priorityClassName .preemptionPolicy .overhead .serviceAccount "  \
    ".serviceAccountName .imagePullSecrets .dnsPolicy .containers.?.terminationMessagePath "      \
    ".containers.?.imagePullPolicy"
/* Also in another notation. */
#define MAY_DIFFER ".containers.?.resources .volumes.*.emptyDir.sizeLimit"
#define DISK "ephemeral-storage"

char *pod_name(const char *container)
{
    char *name =
        str_ndup(container,
                 strlen(container) - (str_ends(container, GATE_SUFFIX) ? strlen(GATE_SUFFIX) : 0));
    for (char *at = name; (at = strchr(at, '_'));)
        *at = '-';
    return name;
}

/* The kubelet would expand $(NAME). */
static json_t *literal(const char *text)
{
    OWNED_BUF struct buf escaped = {0};
    for (; *text; text++)
        buf_add(&escaped, *text == '$' ? "$$" : (char[]){*text, '\0'});
    return escaped.len ? json_text(escaped.data) : NULL;
}

static json_t *make_env(const struct strs *env)
{
    json_t *list = json_array();
    for (size_t i = 0; i < env->count; i++) {
        size_t length = strcspn(env->items[i], "=");
        json_array_append_new(list, json_pack("{s:s%,s:o*}", "name", env->items[i], length, "value",
                                              literal(env->items[i] + length + 1)));
    }
    return list;
}

static json_t *make_size(int64_t bytes)
{
    return bytes ? json_sprintf("%lld", (long long)bytes) : NULL;
}

/* A limit on one that is on the disk would evict the pod, and its work with it. */
static json_t *add_volume(json_t *volumes, const struct container_spec *spec,
                          const struct container_mount *mount)
{
    bool is_in_memory = mount->kind == MOUNT_TMPFS;
    OWNED char *source =
        is_in_memory ? str_fmt("%s %s", spec->name, mount->target) : str_dup(mount->source);
    OWNED char *name =
        str_fmt("%s-%.8s", is_in_memory ? "memory" : "disk", digest_text(source).hex);
    OWNED_STRS struct strs options = {0};
    int64_t size = 0;
    strs_split(&options, is_in_memory ? mount->source : "", ",");
    if (strs_value(&options, "size"))
        (void)parse_size(strs_value(&options, "size"), &size);
    json_object_set_new(volumes, name,
                        json_pack("{s:s,s:{s:s*,s:o*}}", "name", name, "emptyDir", "medium",
                                  is_in_memory ? "Memory" : NULL, "sizeLimit", make_size(size)));
    return json_pack("{s:s,s:s,s:o*}", "name", name, "mountPath", mount->target, "readOnly",
                     mount->read_only ? json_true() : NULL);
}

static json_t *make_limits(const struct container_spec *spec)
{
    return json_pack(
        "{s:o*,s:o*,s:o*}", "memory", make_size(spec->memory), DISK, make_size(spec->disk), "cpu",
        spec->nano_cpus ? json_sprintf("%lldm", (long long)spec->nano_cpus / 1000000) : NULL);
}

static json_t *make_container(const struct container_spec *spec, bool is_gate, json_t *volumes)
{
    json_t *mounts = json_array();
    OWNED char *shm = str_fmt("size=%lld", (long long)spec->shm);
    for (size_t i = 0; i < spec->mounts.count; i++)
        json_array_append_new(mounts, add_volume(volumes, spec, &spec->mounts.items[i]));
    if (spec->shm)
        json_array_append_new(
            mounts, add_volume(volumes, spec,
                               &(struct container_mount){MOUNT_TMPFS, shm, "/dev/shm", false}));
    json_t *security =
        json_pack("{s:b,s:{s:[s]},s:b}", "allowPrivilegeEscalation", false, "capabilities", "drop",
                  "ALL", "readOnlyRootFilesystem", spec->is_read_only);
    json_t *requests =
        is_gate ? json_pack("{s:s,s:s}", "cpu", "10m", "memory", "16Mi") : make_limits(spec);
    /* With that policy, PID 1's last words are in the pod's status. */
    return json_pack("{s:s,s:s,s:o*,s:s,s:o,s:o,s:o,s:{s:o,s:o},s:s}", "name",
                     is_gate ? GATE_CONTAINER : SANDBOX_CONTAINER, "image", spec->image, "args",
                     spec->command.count ? json_from_strs(&spec->command) : NULL, "workingDir", "/",
                     "env", make_env(&spec->env), "volumeMounts", mounts, "securityContext",
                     security, "resources", "limits", make_limits(spec), "requests", requests,
                     "terminationMessagePolicy", "FallbackToLogsOnError");
}

static json_t *make_hosts(const struct strs *hosts)
{
    json_t *names = json_object(), *list = json_array(), *of_address;
    const char *address;
    for (size_t i = 0; i < hosts->count; i++) {
        size_t length = strcspn(hosts->items[i], ":");
        address = hosts->items[i] + length + 1;
        json_object_update_missing_new(names, json_pack("{s:[]}", address));
        json_array_append_new(json_object_get(names, address),
                              json_stringn(hosts->items[i], length));
    }
    json_object_foreach (names, address, of_address)
        json_array_append_new(list, json_pack("{s:s,s:O}", "ip", address, "hostnames", of_address));
    json_decref(names);
    return list;
}

/* A mesh would have the pod refused, and an autoscaler would delete its work. What `kubectl exec`
 * and `kubectl cp` start is outside the wall, so by default they do not meet an agent's programs.
 */
static json_t *make_metadata(const struct container_spec *spec)
{
    OWNED char *name = pod_name(spec->name);
    OWNED_JSON json_t *all = json_from_strs(&spec->labels);
    OWNED_BUF struct buf labels = {0};
    buf_add_json(&labels, all, JSON_COMPACT);
    return json_pack("{s:s,s:{s:s,s:s,s:s,s:s},s:{s:s,s:s,s:s,s:s,s:s}}", "name", name, "labels",
                     LABEL_MANAGED, "1", LABEL_SCRATCH, label_of(&spec->labels, LABEL_SCRATCH),
                     "sidecar.istio.io/inject", "false", "istio.io/dataplane-mode", "none",
                     "annotations", LABELS_ANNOTATION, labels.data, "linkerd.io/inject", "disabled",
                     "cluster-autoscaler.kubernetes.io/safe-to-evict", "false",
                     "karpenter.sh/do-not-disrupt", "true",
                     "kubectl.kubernetes.io/default-container", GATE_CONTAINER);
}

json_t *pod_make(const struct container_spec *spec)
{
    OWNED_JSON json_t *by_name = json_object();
    json_t *containers = json_array(), *volumes = json_array(), *volume;
    const char *name;
    json_array_append_new(containers, make_container(spec, false, by_name));
    json_array_append_new(containers, make_container(spec->gate, true, by_name));
    json_object_foreach (by_name, name, volume)
        json_array_append(volumes, volume);
    json_t *security =
        json_pack("{s:b,s:i,s:i,s:{s:s}}", "runAsNonRoot", true, "runAsUser", POD_USER,
                  "runAsGroup", POD_USER, "seccompProfile", "type", "RuntimeDefault");
    json_t *pod =
        json_pack("{s:s,s:s,s:o,s:{s:o,s:o,s:o,s:s,s:s,s:i,s:b,s:b}}", "apiVersion", "v1", "kind",
                  "Pod", "metadata", make_metadata(spec), "spec", "containers", containers,
                  "volumes", volumes, "securityContext", security, "hostname", spec->hostname,
                  "restartPolicy", "Always", "terminationGracePeriodSeconds", 1,
                  "automountServiceAccountToken", false, "enableServiceLinks", false);
    /* With the usual five dots, the gate would try each host in the cluster's own domains first. */
    json_object_update_new(
        json_at(pod, "spec"),
        json_pack("{s:{s:[{s:s,s:s}]},s:{s:s,s:s},s:o*,s:s*}", "dnsConfig", "options", "name",
                  "ndots", "value", "1", "nodeSelector", "kubernetes.io/os", "linux",
                  "kubernetes.io/arch", spec->architecture, "hostAliases",
                  spec->hosts.count ? make_hosts(&spec->hosts) : NULL, "runtimeClassName",
                  spec->runtime && *spec->runtime ? spec->runtime : NULL));
    return pod;
}

static char *find_difference(const char *path, json_t *asked, json_t *given);

static char *find_in_member(const char *path, const char *key, json_t *asked, json_t *given)
{
    OWNED char *inner = str_fmt("%s.%.60s", path, key);
    return find_difference(inner, asked, given);
}

static char *find_difference(const char *path, json_t *asked, json_t *given)
{
    const char *key, *name = json_text_at(given, "name");
    json_t *member;
    char *found = NULL;
    if (json_equal(asked, given) || str_matches_any(asked ? MAY_DIFFER : MAY_BE_ADDED, path, 0))
        return NULL;
    bool is_alike = (json_is_object(asked) && json_is_object(given)) ||
                    (json_is_array(asked) && json_is_array(given));
    if (!is_alike)
        return str_fmt("spec%s%s%.60s%s", path, *name ? " (" : "", name, *name ? ")" : "");
    for (size_t i = json_array_size(asked) > json_array_size(given) ? json_array_size(asked)
                                                                    : json_array_size(given);
         !found && i--;) {
        OWNED char *index = str_fmt("%zu", i);
        found = find_in_member(path, index, json_array_get(asked, i), json_array_get(given, i));
    }
    json_object_foreach (given, key, member)
        found = found ? found : find_in_member(path, key, json_object_get(asked, key), member);
    json_object_foreach (asked, key, member)
        found =
            found || json_object_get(given, key) ? found : find_in_member(path, key, member, NULL);
    return found;
}

static bool limits_disk(json_t *pod)
{
    size_t i;
    json_t *container;
    json_array_foreach (json_at(pod, "spec.containers"), i, container)
        if (json_at(container, "resources.limits." DISK))
            return true;
    return false;
}

char *pod_find_unasked(json_t *asked, json_t *given)
{
    char *found = find_difference("", json_at(asked, "spec"), json_at(given, "spec"));
    if (!found && limits_disk(given) && !limits_disk(asked))
        return str_dup("a limit on " DISK ", past which it deletes the pod");
    return found;
}
