/* Images and volumes. */
#include "backend/docker/internal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define IMPLIED_REGISTRY "docker.io/" /* Podman spells it out */

enum {
    BUILD_SILENCE_S = 15 * 60
};

static const struct {
    const char *name, *address, *suffix, *key;
} kinds[] = {
    [IMAGE] = {"image", "/images", "/json", "Id"},
    [VOLUME] = {"volume", "/volumes", "", "Name"},
};

void object_info_free(struct object_info *object)
{
    strs_free(&object->labels);
    strs_free(&object->tags);
    strs_free(&object->digests);
    json_decref(object->raw);
    *object = (struct object_info){0};
}

void object_list_free(struct object_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        object_info_free(&list->items[i]);
    free(list->items);
}

static void read_object(enum object_kind kind, json_t *reply, struct object_info *object)
{
    object_info_free(object);
    (void)snprintf(object->id, sizeof object->id, "%s", json_text_at(reply, kinds[kind].key));
    object->size = json_count_at(reply, "Size");
    object->raw = json_incref(reply);
    engine_read_labels(reply, &object->labels);
    size_t i;
    json_t *tag;
    json_array_foreach (json_at(reply, "RepoTags"), i, tag) {
        const char *name = json_is_string(tag) ? json_string_value(tag) : "";
        strs_add(&object->tags,
                 name + (str_starts(name, IMPLIED_REGISTRY) ? strlen(IMPLIED_REGISTRY) : 0));
    }
    json_to_strs(json_at(reply, "RepoDigests"), &object->digests);
    (void)snprintf(object->architecture, sizeof object->architecture, "%s",
                   json_text_at(reply, "Architecture"));
}

static bool check_ours(enum object_kind kind, const char *name, json_t *reply, struct err *err)
{
    OWNED_STRS struct strs labels = {0};
    engine_read_labels(reply, &labels);
    return (str_eq(label_of(&labels, LABEL_MANAGED), "1") &&
            (kind == IMAGE || *label_of(&labels, LABEL_LOGIN))) ||
           backend_refuse_foreign(kinds[kind].name, name, err);
}

static bool inspect(const struct engine *engine, enum object_kind kind, const char *name,
                    json_t **reply, struct err *err)
{
    OWNED char *path = str_fmt("%s/%s%s", kinds[kind].address, name, kinds[kind].suffix);
    return engine_get(engine, path, kinds[kind].key, reply, err) ||
           err_context(err, "inspecting the %s %s", kinds[kind].name, name);
}

bool object_inspect(const struct engine *engine, enum object_kind kind, const char *name,
                    struct object_info *object, struct err *err)
{
    OWNED_JSON json_t *reply = NULL;
    if (!inspect(engine, kind, name, &reply, err) || (reply && !check_ours(kind, name, reply, err)))
        return false;
    read_object(kind, reply, object);
    return true;
}

bool image_exists(const struct engine *engine, const char *name, bool *exists, struct err *err)
{
    OWNED_JSON json_t *reply = NULL;
    if (!inspect(engine, IMAGE, name, &reply, err))
        return false;
    *exists = reply != NULL;
    return true;
}

bool object_list(const struct engine *engine, enum object_kind kind, const char *label,
                 struct object_list *list, struct err *err)
{
    OWNED_BUF struct buf path = {0};
    OWNED_JSON json_t *reply = NULL;
    buf_addf(&path, "%s%s?all=0", kinds[kind].address, kinds[kind].suffix);
    engine_add_parameter(&path, "filters",
                         json_pack("{s:[s,s*]}", "label", LABEL_MANAGED "=1", label));
    bool ok =
        engine_call(engine, &(struct engine_call){.method = "GET", .path = path.data}, &reply, err);
    json_t *rows = kind == VOLUME ? json_object_get(reply, "Volumes") : reply;
    ok = ok && (json_is_array(rows) || json_is_null(rows) || engine_bad_reply(err));
    list->items = mem_alloc((json_array_size(rows) + 1) * sizeof *list->items);
    for (size_t i = 0; ok && i < json_array_size(rows); i++) {
        read_object(kind, json_array_get(rows, i), &list->items[list->count++]);
        ok = *list->items[i].id || engine_bad_reply(err);
    }
    return ok || err_context(err, "listing each %s", kinds[kind].name);
}

bool object_remove(const struct engine *engine, enum object_kind kind, const char *name,
                   struct err *err)
{
    OWNED char *path = str_fmt("%s/%s", kinds[kind].address, name);
    struct engine_call call = {.method = "DELETE", .path = path, .tolerate = {404}};
    if (engine_call(engine, &call, NULL, err))
        return true;
    if (call.status == 409)
        err_hint(err, "Remove the container that uses it, then try again.");
    return err_context(err, "removing the %s %s", kinds[kind].name, name);
}

bool volume_ensure(const struct engine *engine, const char *name, const struct strs *labels,
                   bool *ours, struct err *err)
{
    OWNED_JSON json_t *body =
        json_pack("{s:s,s:o}", "Name", name, "Labels", engine_json_map(labels));
    OWNED_JSON json_t *volume = NULL;
    struct engine_call call = {.method = "POST", .path = "/volumes/create", .body = body};
    bool ok = inspect(engine, VOLUME, name, &volume, err) &&
              (volume || engine_call(engine, &call, &volume, err));
    if (!ok || (!*json_text_at(volume, "Name") && !engine_bad_reply(err)))
        return err_context(err, "preparing the volume %s", name);
    bool is_ours = check_ours(VOLUME, name, volume, err);
    if (ours)
        *ours = is_ours;
    return is_ours || ours;
}

bool image_tag(const struct engine *engine, const char *id, const char *name, struct err *err)
{
    const char *colon = strrchr(name, ':');
    OWNED char *path =
        str_fmt("/images/%s/tag?repo=%.*s&tag=%s", id, (int)(colon - name), name, colon + 1);
    return engine_call(engine, &(struct engine_call){.method = "POST", .path = path}, NULL, err) ||
           err_context(err, "naming the image %s", name);
}

/* With force, Podman would remove the containers that use the image. */
static bool podman_untag(const struct engine *engine, const char *name, struct err *err)
{
    OWNED char *image = str_fmt("/images/%s", name);
    OWNED char *untag = str_fmt("/libpod/images/%s/untag", name);
    struct engine_call removal = {.method = "DELETE", .path = image, .tolerate = {404, 409}};
    return engine_call(engine, &removal, NULL, err) &&
           (removal.status != 409 ||
            engine_call(engine, &(struct engine_call){.method = "POST", .path = untag}, NULL, err));
}

bool image_untag(const struct engine *engine, const char *name, struct err *err)
{
    OWNED char *path = str_fmt("/images/%s?force=1", name);
    struct engine_call call = {.method = "DELETE", .path = path, .tolerate = {404}};
    return (engine->is_podman ? podman_untag(engine, name, err)
                              : engine_call(engine, &call, NULL, err)) ||
           err_context(err, "removing the image %s", name);
}

bool container_commit(const struct engine *engine, const char *container, const char *name,
                      struct err *err)
{
    const char *colon = strrchr(name, ':');
    OWNED char *path = str_fmt("/commit?container=%s&pause=false&repo=%.*s&tag=%s", container,
                               (int)(colon - name), name, colon + 1);
    OWNED_JSON json_t *no_changes = json_object();
    struct engine_call call = {
        .method = "POST", .path = path, .body = no_changes, .copies_files = true};
    return engine_call(engine, &call, NULL, err) || err_context(err, "making the image %s", name);
}

void image_config_free(struct image_config *image)
{
    struct strs *lists[] = {&image->env,     &image->labels, &image->volumes, &image->entrypoint,
                            &image->command, &image->ports,  &image->health};
    for (size_t i = 0; i < COUNT(lists); i++)
        strs_free(lists[i]);
    free(image->user);
    *image = (struct image_config){0};
}

void image_config_read(json_t *config, struct image_config *image)
{
    const char *key;
    json_t *unused;
    image_config_free(image);
    image->user = str_dup(json_text_at(config, "User"));
    image->has_triggers = json_array_size(json_at(config, "OnBuild")) != 0;
    engine_read_labels(config, &image->labels);
    json_to_strs(json_at(config, "Env"), &image->env);
    json_to_strs(json_at(config, "Entrypoint"), &image->entrypoint);
    json_to_strs(json_at(config, "Cmd"), &image->command);
    json_to_strs(json_at(config, "Healthcheck.Test"), &image->health);
    json_object_foreach (json_at(config, "Volumes"), key, unused)
        strs_add(&image->volumes, key);
    json_object_foreach (json_at(config, "ExposedPorts"), key, unused)
        if (!str_ends(key, "/udp"))
            strs_addf(&image->ports, "%.*s", (int)strcspn(key, "/"), key);
}

bool image_config_inspect(const struct engine *engine, const char *name, struct image_config *image,
                          struct err *err)
{
    OWNED_JSON json_t *reply = NULL;
    if (!inspect(engine, IMAGE, name, &reply, err))
        return false;
    image_config_read(json_at(reply, "Config"), image);
    (void)snprintf(image->id, sizeof image->id, "%s", json_text_at(reply, "Id"));
    return true;
}

bool image_pull(const struct engine *engine, const char *name, struct err *err)
{
    OWNED_BUF struct buf path = {0};
    OWNED_BUILD_LOG struct build_log log = {0};
    OWNED_REPLY struct http_reply reply = {0};
    struct http_request request = {.method = "POST",
                                   .body = &(struct buf){0},
                                   .silence_s = BUILD_SILENCE_S,
                                   .stream = build_log_feed,
                                   .context = &log};
    buf_add(&path, "/images/create?fromImage=");
    buf_add_urlencoded(&path, name);
    if (!strpbrk(path_name(name), ":@")) /* else every tag would come */
        buf_add(&path, "&tag=latest");
    log_note("pulling %s", name);
    bool answered = engine_send(engine, path.data, &request, &reply, err);
    (void)build_log_feed(&log, "\n", 1);
    log_progress_end();
    if (answered && reply.status == 200 && !log.failure.len)
        return true;
    if (answered)
        (void)(log.failure.len ? err_set(err, "%.600s", log.failure.data)
                               : engine_failure(&reply, err));
    err->is_transient = false;
    err_code(err, CODE_BUILD_FAILED);
    err_context(err, "pulling %s", name);
    return err_hint(
        err,
        "Check its name. No login is offered; for a private image, run `docker pull %.300s` first.",
        name);
}

bool image_build(const struct engine *engine, const struct image_build *build, struct buf *id,
                 struct err *err)
{
    OWNED_BUF struct buf path = {0};
    buf_addf(&path, "/build?version=%d&forcerm=1&nocache=%d", 1 + build->uses_buildkit,
             build->no_cache);
    /* Podman takes Docker's word for its default, which is a network. */
    if (build->no_network)
        buf_addf(&path, "&networkmode=%s", engine->is_podman ? "NetworkDisabled" : "none");
    buf_add(&path, "&dockerfile=");
    buf_add_urlencoded(&path, build->dockerfile);
    engine_add_parameter(&path, "buildargs", engine_json_map(&build->arguments));
    if (build->tag) {
        buf_add(&path, "&t=");
        buf_add_urlencoded(&path, build->tag);
    }
    if (build->labels.count)
        engine_add_parameter(&path, "labels", engine_json_map(&build->labels));
    if (build->target && *build->target) {
        buf_add(&path, "&target=");
        buf_add_urlencoded(&path, build->target);
    }
    OWNED_BUILD_LOG struct build_log log = {.hint = build->failure_hint};
    OWNED_REPLY struct http_reply reply = {0};
    struct http_request request = {
        .method = "POST",
        .headers = ARGV("Content-Type: application/x-tar"),
        .body = build->context_file ? NULL : &build->context,
        .body_file = build->context_file,
        .silence_s = BUILD_SILENCE_S,
        .stream = build_log_feed,
        .context = &log,
    };
    if (!engine_send(engine, path.data, &request, &reply, err))
        return false;
    if (reply.status != 200)
        return engine_failure(&reply, err);
    if (!build_log_finish(&log, err))
        return false;
    if (id)
        buf_add(id, log.image_id.data);
    return true;
}
