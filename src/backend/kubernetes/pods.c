/* The back end's row. */
#include "backend/kubernetes/internal.h"

#include "config/state.h"
#include "protocol/paths.h"

#include <stdio.h>
#include <string.h>

#define KIND "pods" /* what was asked for */
#define COPY(member, text) (void)snprintf(member, sizeof(member), "%s", text)

static struct state_key key_of(const struct engine *engine, const char *name)
{
    OWNED char *pod = pod_name(name);
    OWNED char *both = str_fmt("%s/%s", engine->namespace, pod);
    return state_key(both);
}

bool pod_get(const struct engine *engine, const char *name, json_t **pod, struct err *err)
{
    OWNED char *own = pod_name(name);
    OWNED char *path = str_fmt("pods/%s", own);
    return api_call(engine, &(struct api_call){"GET", path, .tolerate = 404}, pod, err);
}

bool pod_is_lost(json_t *pod)
{
    return !pod || json_at(pod, "metadata.deletionTimestamp") ||
           str_matches_any("Failed Succeeded", json_text_at(pod, "status.phase"), 0);
}

bool pod_is_running(json_t *pod)
{
    json_t *all = json_at(pod, "status.containerStatuses");
    for (size_t i = 0; i < json_array_size(all); i++)
        if (!json_at(json_array_get(all, i), "state.running"))
            return false;
    return json_array_size(all) != 0;
}

int64_t pod_restarts(const struct container_info *container)
{
    json_t *all = json_at(container->raw, "status.containerStatuses");
    int64_t count = 0;
    for (size_t i = 0; i < json_array_size(all); i++)
        count += json_count_at(json_array_get(all, i), "restartCount");
    return count;
}

static void read_pod(json_t *pod, const char *name, struct container_info *container)
{
    const char *text =
        json_string_value(json_object_get(json_at(pod, "metadata.annotations"), LABELS_ANNOTATION));
    OWNED_JSON json_t *labels = text ? json_loads(text, 0, NULL) : NULL;
    json_t *variables = json_at(json_array_get(json_at(pod, "spec.containers"), 0), "env"),
           *variable;
    size_t i;
    if (pod_is_lost(pod))
        return;
    container->raw = json_incref(pod);
    json_to_strs(labels, &container->labels);
    container->state = pod_is_running(pod)                                    ? CONTAINER_RUNNING
                       : str_eq(json_text_at(pod, "status.phase"), "Pending") ? CONTAINER_CREATED
                                                                              : CONTAINER_STOPPED;
    COPY(container->id, name);
    COPY(container->name, name);
    COPY(container->image_id, label_of(&container->labels, LABEL_IMAGE));
    COPY(container->status, container->state == CONTAINER_RUNNING ? "running" : "restarting");
    (void)snprintf(container->started_at, sizeof container->started_at, "%lld",
                   (long long)pod_restarts(container));
    json_array_foreach (variables, i, variable)
        strs_addf(&container->env, "%s=%s", json_text_at(variable, "name"),
                  json_text_at(variable, "value"));
    container->has_network = !strs_value(&container->env, VAR_NETWORK);
}

static bool inspect(const struct engine *engine, const char *name, struct container_info *container,
                    struct err *err)
{
    OWNED_JSON json_t *pod = NULL;
    OWNED_JSON json_t *asked = NULL;
    if (!pod_get(engine, name, &pod, err))
        return err_context(err, "inspecting the pod %s", name);
    read_pod(pod, name, container);
    (void)state_load(KIND, key_of(engine, name).text, &asked, ERR_IGNORED);
    OWNED char *unasked = pod_find_unasked(asked, pod);
    COPY(container->unasked, unasked ? unasked : "");
    return true;
}

/* Without grace, its share of a quota is free at once, also if its node is gone. */
static bool remove_pod(const struct engine *engine, const char *name, struct err *err)
{
    OWNED char *own = pod_name(name);
    OWNED char *path = str_fmt("pods/%s?gracePeriodSeconds=0", own);
    for (struct backoff backoff = {0};
         !api_call(engine, &(struct api_call){"DELETE", path, .tolerate = 404}, NULL, err);)
        if (!backoff_retry(&backoff, err))
            return err_context(err, "removing the pod %s", own);
    state_delete(KIND, key_of(engine, name).text);
    return true;
}

static bool create(const struct engine *engine, const struct container_spec *spec, struct err *err)
{
    OWNED_JSON json_t *asked = pod_make(spec);
    OWNED_JSON json_t *kept = json_pack("{s:O}", "spec", json_at(asked, "spec"));
    OWNED_JSON json_t *given = NULL;
    struct api_call call = {"POST", spec->is_dry_run ? "pods?dryRun=All" : "pods", .body = asked};
    if (!spec->is_dry_run && !state_save_synced(KIND, key_of(engine, spec->name).text, kept, err))
        return false;
    if (!api_call(engine, &call, &given, err))
        return (!err->code && err_code(err, CODE_POD_NOT_STARTED)) ||
               err_context(err, "creating a pod");
    OWNED char *unasked = pod_find_unasked(asked, given);
    if (unasked && !spec->is_dry_run)
        (void)remove_pod(engine, spec->name, ERR_IGNORED);
    return !unasked || pod_refuse(unasked, err);
}

bool pod_refuse(const char *unasked, struct err *err)
{
    err_refuse(err, "a pod that is not as it was asked for: the cluster has added or changed %s",
               unasked);
    return err_hint(err,
                    "Use a namespace in which no webhook, and no person, changes pods. Where it "
                    "limits the disk, ask for enough: `sandbox config set SANDBOX_POD_DISK 20g`.");
}

static bool has_label(const struct strs *labels, const char *label)
{
    return !label ||
           (strchr(label, '=') ? strs_has(labels, label) : *label_of(labels, label) != '\0');
}

static bool list_pods(const struct engine *engine, json_t *pods, struct err *err)
{
    OWNED_BUF struct buf next = {0};
    for (;;) {
        OWNED_JSON json_t *page = NULL;
        OWNED char *path = str_fmt(
            "pods?labelSelector=" LABEL_MANAGED "%%3D1&limit=500&continue=%s", buf_str(&next));
        if (!api_call(engine, &(struct api_call){"GET", path, .tolerate = next.len ? 410 : 0},
                      &page, err))
            return err_context(err, "listing the pods");
        if (!page) /* the list has expired, and starts again */
            json_array_clear(pods);
        json_array_extend(pods, json_at(page, "items"));
        buf_truncate(&next, 0);
        buf_add_urlencoded(&next, json_text_at(page, "metadata.continue"));
        if (page && !next.len)
            return true;
    }
}

static bool list(const struct engine *engine, struct container_filter filter,
                 struct container_list *found, struct err *err)
{
    OWNED_JSON json_t *pods = json_array();
    bool ok = list_pods(engine, pods, err);
    found->items = mem_alloc((json_array_size(pods) + 1) * sizeof *found->items);
    for (size_t i = 0; i < json_array_size(pods); i++) {
        struct container_info *container = &found->items[found->count];
        json_t *pod = json_array_get(pods, i);
        read_pod(pod, json_text_at(pod, "metadata.name"), container);
        if (container->state && has_label(&container->labels, filter.label))
            found->count++;
        else
            container_info_free(container);
    }
    return ok;
}

const struct backend kubernetes_backend = {create, inspect, list, remove_pod, exec_connect};
