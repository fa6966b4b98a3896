/* Looks into an image: for its paths, and for the package hosts and CAs that the gate is sent. */
#include "image/image.h"

#include "protocol/paths.h"

#define KIND "images"
#define ROLE_READER "image-reader"

enum {
    PACKAGE_HOSTS_MAX = 64 << 10,
    CA_BUNDLE_MAX = 3 << 20 /* with the other rules, it has to fit in one request */
};

static char *reader_name(const struct sandbox *sandbox)
{
    return str_fmt("%s-" ROLE_READER, sandbox->names.login);
}

static bool remove_reader(const struct engine *engine, const char *name, struct err *err)
{
    OWNED_CONTAINER struct container_info reader = {0};
    return container_inspect(engine, name, &reader, err) &&
           (!reader.state || container_remove(engine, reader.id, err));
}

/* The engine gives an image's files only through a container. This one is never started. */
static bool create_reader(const struct sandbox *sandbox, const char *name, const char *image_id,
                          struct err *err)
{
    OWNED_CONTAINER_SPEC struct container_spec spec = {
        .name = name, .image = image_id, .entrypoint = "/never-started"};
    strs_add(&spec.labels, LABEL_MANAGED "=1");
    strs_addf(&spec.labels, LABEL_LOGIN "=%s", sandbox->names.login);
    strs_add(&spec.labels, LABEL_ROLE "=" ROLE_READER);
    struct backoff backoff = {0};
    while (remove_reader(&sandbox->engine, name, err)) {
        if (container_create(&sandbox->engine, &spec, err))
            return true;
        if (!backoff_retry(&backoff, err))
            break;
    }
    return false;
}

/* A 404 for a missing file and one for a missing container read the same. */
static bool check_reader(const struct engine *engine, const char *name, struct err *err)
{
    OWNED_CONTAINER struct container_info reader = {0};
    return container_inspect(engine, name, &reader, err) &&
           (reader.state || err_set(err, "the container %s was removed meanwhile", name));
}

static json_t *read_from_image(const struct sandbox *sandbox, const char *image_id, struct err *err)
{
    const struct engine *engine = &sandbox->engine;
    OWNED char *name = reader_name(sandbox);
    OWNED_BUF struct buf hosts = BUF_CAPPED(PACKAGE_HOSTS_MAX);
    OWNED_BUF struct buf bundle = BUF_CAPPED(CA_BUNDLE_MAX);
    bool exists; /* not every engine keeps the image that a snapshot was made on */
    if (!image_exists(engine, image_id, &exists, err) ||
        !create_reader(sandbox, name, exists ? image_id : sandbox->names.image, err))
        return NULL;
    bool is_read = container_read_file(engine, name, PATH_PACKAGE_HOSTS, &hosts, err) &&
                   container_read_file(engine, name, PATH_CA_BUNDLE, &bundle, err);
    is_read = is_read && check_reader(engine, name, err);
    if (!container_remove(engine, name, is_read ? err : ERR_IGNORED) || !is_read)
        return NULL;
    return json_pack("{s:s,s:o,s:o}", "image_id", image_id, IMAGE_PACKAGE_HOSTS,
                     json_text(buf_str(&hosts)), IMAGE_CERTIFICATES, json_text(buf_str(&bundle)));
}

/* Name by name, so that the engine follows no link on the way. */
static bool look_up(const struct engine *engine, const char *reader, const char *path,
                    json_t *known, enum path_kind *kind, struct err *err)
{
    OWNED char *parent = path_parent(path);
    *kind = PATH_IS_OTHER;
    if (json_object_get(known, path)) {
        *kind = (enum path_kind)json_integer_value(json_object_get(known, path));
        return true;
    }
    if (!str_eq(parent, "/") && !look_up(engine, reader, parent, known, kind, err))
        return false;
    if (*kind == PATH_IS_OTHER && !container_stat(engine, reader, path, kind, err))
        return false;
    json_object_set_new(known, path, json_integer(*kind));
    return true;
}

bool image_find_paths(const struct sandbox *sandbox, const char *image_id, const struct strs *paths,
                      enum path_test test, struct strs *found, struct err *err)
{
    OWNED char *name = reader_name(sandbox);
    OWNED_JSON json_t *known = json_object();
    OWNED_FD int lock = state_lock_within(ROLE_READER, LOCK_WITHOUT_BUILD_MS, err);
    bool ok = lock >= 0 && create_reader(sandbox, name, image_id, err);
    for (size_t i = 0; ok && i < paths->count; i++) {
        enum path_kind kind;
        ok = look_up(&sandbox->engine, name, paths->items[i], known, &kind, err);
        if (ok && kind == (test == PATHS_THAT_EXIST ? PATH_IS_OTHER : PATH_IS_LINK))
            strs_add(found, paths->items[i]);
    }
    return ok && check_reader(&sandbox->engine, name, err) &&
           container_remove(&sandbox->engine, name, err);
}

static json_t *load_cached(const char *key, const char *image_id)
{
    struct err damaged;
    OWNED_JSON json_t *files = NULL;
    bool is_current = state_load(KIND, key, &files, &damaged) &&
                      str_eq(json_text_at(files, "image_id"), image_id);
    return is_current ? json_incref(files) : NULL;
}

json_t *image_network_load(const struct sandbox *sandbox, const struct container_info *container,
                           struct err *err)
{
    if (sandbox->is_pod)
        return image_network_of_pushed(container->image_id, err);
    const char *base = label_of(&container->labels, LABEL_BASE_IMAGE);
    const char *image_id = *base ? base : container->image_id;
    OWNED_IMAGE_INPUTS struct image_inputs inputs = {0};
    OWNED_OBJECT struct object_info ours = {0};
    if (*label_of(&container->labels, LABEL_DEVCONTAINER)) {
        if (!image_inputs_make(sandbox->layout.config, &inputs, err) ||
            !image_ensure(sandbox, &inputs, IMAGE_IF_NEEDED, &ours, err))
            return NULL;
        image_id = ours.id;
    }
    struct state_key key = state_key(sandbox->names.login);
    json_t *cached = load_cached(key.text, image_id);
    if (cached)
        return cached;
    OWNED_FD int lock = state_lock_within(ROLE_READER, LOCK_WITHOUT_BUILD_MS, err);
    if (lock < 0)
        return NULL;
    cached = load_cached(key.text, image_id);
    if (cached)
        return cached;
    OWNED_JSON json_t *files = read_from_image(sandbox, image_id, err);
    if (files && state_save(KIND, key.text, files, err))
        return json_incref(files);
    err_context(err, "taking the gate's package hosts and CAs from the image");
    return NULL;
}

bool image_network_delete(const struct sandbox *sandbox, struct err *err)
{
    OWNED char *name = reader_name(sandbox);
    state_delete(KIND, state_key(sandbox->names.login).text);
    return remove_reader(&sandbox->engine, name, err) || err->kind == ERR_REFUSED;
}
