#include "backend/docker/objects.h"

#include "backend/docker/podman.h"
#include "base/encode.h"
#include "os/backoff.h"

#include <string.h>

static const struct {
    const char *name, *address, *inspect, *list, *remove, *key;
} kinds[] = {
    [CONTAINER] = {"container", "/containers", "/json", "/json?all=1&", "?force=1", "Id"},
    [IMAGE] = {"image", "/images", "/json", "/json?", "", "Id"},
    [VOLUME] = {"volume", "/volumes", "", "?", "", "Name"},
};

const char *object_kind_name(enum object_kind kind)
{
    return kinds[kind].name;
}

const char *object_label(json_t *object, const char *label)
{
    json_t *labels = json_at(object, "Labels");
    const char *value = json_string_value(
        json_object_get(labels ? labels : json_at(object, "Config.Labels"), label));
    return value ? value : "";
}

static bool check_ours(enum object_kind kind, const char *name, json_t *object, struct err *err)
{
    /* A container inherits its image's labels, so one made by `docker run` lacks only the login. */
    if (str_eq(object_label(object, LABEL_MANAGED), "1") &&
        (kind == IMAGE || *object_label(object, LABEL_LOGIN)))
        return true;
    err_refuse(err, "to touch the %s %s, which sandbox did not make", kinds[kind].name, name);
    return err_hint(err, "Rename or remove it yourself, or choose another SANDBOX_LOGIN.");
}

/* Taken at its word, a garbled reply would read as "not ours" or as "none". */
static bool is_whole(enum object_kind kind, json_t *object, struct err *err)
{
    return *json_text_at(object, kinds[kind].key) || engine_bad_reply(err);
}

static bool inspect(const struct engine *engine, enum object_kind kind, const char *name,
                    json_t **object, struct err *err)
{
    OWNED char *path = str_fmt("%s/%s%s", kinds[kind].address, name, kinds[kind].inspect);
    struct engine_call call = {.method = "GET", .path = path, .tolerate = {404}};
    return (engine_call(engine, &call, object, err) &&
            (!*object || is_whole(kind, *object, err))) ||
           err_context(err, "inspecting the %s %s", kinds[kind].name, name);
}

bool object_inspect(const struct engine *engine, enum object_kind kind, const char *name,
                    json_t **object, struct err *err)
{
    OWNED_JSON json_t *found = NULL;
    if (!inspect(engine, kind, name, &found, err) || (found && !check_ours(kind, name, found, err)))
        return false;
    json_decref(*object);
    *object = json_incref(found);
    return true;
}

bool image_exists(const struct engine *engine, const char *name, bool *exists, struct err *err)
{
    OWNED_JSON json_t *found = NULL;
    if (!inspect(engine, IMAGE, name, &found, err))
        return false;
    *exists = found != NULL;
    return true;
}

bool object_list(const struct engine *engine, enum object_kind kind, const char *label,
                 json_t **objects, struct err *err)
{
    OWNED_JSON json_t *filters = json_pack("{s:[s,s*]}", "label", LABEL_MANAGED "=1", label);
    OWNED_BUF struct buf filter_text = {0};
    OWNED_BUF struct buf path = {0};
    buf_add_json(&filter_text, filters, JSON_COMPACT);
    buf_addf(&path, "%s%sfilters=", kinds[kind].address, kinds[kind].list);
    buf_add_urlencoded(&path, filter_text.data);
    OWNED_JSON json_t *reply = NULL;
    bool ok =
        engine_call(engine, &(struct engine_call){.method = "GET", .path = path.data}, &reply, err);
    json_t *list = kind == VOLUME ? json_object_get(reply, "Volumes") : reply;
    ok = ok && (json_is_array(list) || json_is_null(list) || engine_bad_reply(err));
    for (size_t i = 0; ok && i < json_array_size(list); i++)
        ok = is_whole(kind, json_array_get(list, i), err);
    if (!ok)
        return err_context(err, "listing each %s", kinds[kind].name);
    *objects = json_is_array(list) ? json_incref(list) : json_array();
    return true;
}

bool object_remove(const struct engine *engine, enum object_kind kind, const char *name,
                   struct err *err)
{
    OWNED char *path = str_fmt("%s/%s%s", kinds[kind].address, name, kinds[kind].remove);
    struct engine_call call = {.method = "DELETE", .path = path, .tolerate = {404}};
    struct backoff backoff = {0};
    do {
        if (engine_call(engine, &call, NULL, err))
            return true;
    } while (kind == CONTAINER && backoff_retry(&backoff, err)); /* it is on its way out */
    if (call.status == 409 && kind != CONTAINER)
        err_hint(err, "Remove the container that uses it, then try again.");
    return err_context(err, "removing the %s %s", kinds[kind].name, name);
}

bool volume_ensure(const struct engine *engine, const char *name, json_t *labels, bool *ours,
                   struct err *err)
{
    OWNED_JSON json_t *spec = json_pack("{s:s,s:O}", "Name", name, "Labels", labels);
    OWNED_JSON json_t *volume = NULL;
    struct engine_call call = {.method = "POST", .path = "/volumes/create", .body = spec};
    if (!inspect(engine, VOLUME, name, &volume, err) ||
        (!volume && (!engine_call(engine, &call, &volume, err) || !is_whole(VOLUME, volume, err))))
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

bool container_create(const struct engine *engine, const char *name, const json_t *spec,
                      struct err *err)
{
    OWNED char *path = str_fmt("/containers/create?name=%s", name);
    OWNED_JSON json_t *body = json_deep_copy(spec);
    if (engine->remote.kind != REMOTE_NONE)
        json_object_set_new(body, "OpenStdin", json_true()); /* for container_attach */
    if (engine->is_podman && !podman_adapt(body, err))
        return false;
    struct engine_call call = {.method = "POST", .path = path, .body = body};
    if (engine_call(engine, &call, NULL, err))
        return true;
    if (call.status == 404) /* another command has replaced the image */
        err_transient(err);
    if (strstr(err->text, "bind source path does not exist")) {
        err_context(err, "the engine cannot mount what is on this machine");
        err_hint(err, ENGINE_CANNOT_MOUNT_HINT);
    }
    return err_context(err, "creating the container %s", name);
}

bool container_action(const struct engine *engine, const char *name, const char *action,
                      struct err *err)
{
    OWNED char *path = str_fmt("/containers/%s/%s", name, action);
    return engine_call(engine, &(struct engine_call){.method = "POST", .path = path}, NULL, err) ||
           err_context(err, "cannot %.*s %s", (int)strcspn(action, "?"), action, name);
}

/* The engine sees that a listener has left only at the end of its input. Without that, an ssh
 * session would stay for as long as the container. */
int container_attach(const struct engine *engine, const char *name, struct err *err)
{
    OWNED char *path = str_fmt("/containers/%s/attach?stream=1&stdout=1&stderr=1%s", name,
                               engine->remote.kind != REMOTE_NONE ? "&stdin=1" : "");
    return engine_hijack(engine, path, "", err);
}

int container_exec(const struct engine *engine, const char *name, const char *program,
                   const char *argument, struct err *err)
{
    OWNED char *create = str_fmt("/containers/%s/exec", name);
    OWNED_JSON json_t *spec = json_pack("{s:b,s:b,s:b,s:b,s:s,s:s,s:[s,s]}", "AttachStdin", true,
                                        "AttachStdout", true, "AttachStderr", true, "Tty", false,
                                        "User", "0:0", "WorkingDir", "/", "Cmd", program, argument);
    OWNED_JSON json_t *made = NULL;
    struct engine_call call = {.method = "POST", .path = create, .body = spec};
    if (!engine_call(engine, &call, &made, err))
        return -1;
    OWNED_BUF struct buf start = {0};
    buf_add(&start, "/exec/");
    buf_add_urlencoded(&start, json_text_at(made, "Id"));
    buf_add(&start, "/start");
    return engine_hijack(engine, start.data, "{\"Detach\":false,\"Tty\":false}", err);
}
