/* What each service is made of. */
#include "services/internal.h"

#include "config/service_spec.h"
#include "image/image.h"

#include <string.h>

/* Where an image that declares no volume is likely to keep its data. */
#define USUAL_DATA \
    "/data /var/lib/postgresql /var/lib/mysql /var/lib/redis /var/lib/valkey /var/lib/mongodb"

static void add_volume(json_t *service, const char *target)
{
    size_t i;
    json_t *mount;
    json_array_foreach (json_at(service, "mounts"), i, mount)
        if (str_eq(json_text_at(mount, "target"), target))
            return;
    json_array_append_new(
        json_at(service, "mounts"),
        json_pack("{s:s,s:s,s:o}", "type", "volume", "source", "", "target", json_text(target)));
}

static bool has_mount_near(json_t *service, const char *path)
{
    size_t i;
    json_t *mount;
    json_array_foreach (json_at(service, "mounts"), i, mount)
        if (path_below(json_text_at(mount, "target"), path) ||
            path_below(path, json_text_at(mount, "target")))
            return true;
    return false;
}

static bool add_volumes(const struct sandbox *sandbox, json_t *service,
                        const struct image_config *image, struct err *err)
{
    OWNED_STRS struct strs likely = {0};
    OWNED_STRS struct strs targets = {0};
    OWNED_STRS struct strs guessed = {0};
    const char *of_postgres = json_string_value(json_at(service, "environment.PGDATA"));
    of_postgres = of_postgres ? of_postgres : strs_value(&image->env, "PGDATA");
    strs_add_all(&targets, &image->volumes);
    if (!targets.count && !json_at(service, "build"))
        strs_split(&likely, USUAL_DATA, " ");
    bool is_kept = false;
    for (size_t i = 0; of_postgres && i < targets.count; i++)
        is_kept |= path_below(targets.items[i], of_postgres) != NULL;
    if (likely.count &&
        !image_find_paths(sandbox, image->id, &likely, PATHS_THAT_EXIST, &guessed, err))
        return false;
    if (of_postgres && *of_postgres == '/' && of_postgres[1] && !is_kept)
        strs_add(&guessed, of_postgres); /* the server makes it, so the image may lack it */
    for (size_t i = 0; i < targets.count; i++) {
        while (str_ends(targets.items[i], "/"))
            targets.items[i][strlen(targets.items[i]) - 1] = '\0';
        add_volume(service, targets.items[i]);
    }
    for (size_t i = 0; i < guessed.count; i++)
        if (!has_mount_near(service, guessed.items[i]))
            add_volume(service, guessed.items[i]);
    return true;
}

/* The user named this image, so it is pulled whatever the gate allows. */
static bool find_image(const struct engine *engine, json_t *service, struct image_config *image,
                       struct err *err)
{
    const char *name = json_text_at(service, "image");
    if (json_at(service, "imageId"))
        return image_config_inspect(engine, json_text_at(service, "imageId"), image, err);
    if (!image_config_inspect(engine, name, image, err))
        return false;
    if (!*image->id &&
        (!image_pull(engine, name, err) || !image_config_inspect(engine, name, image, err)))
        return false;
    image_resolve_command(service, image);
    return json_object_set_new(service, "imageId", json_string(image->id)) == 0;
}

static bool complete(const struct sandbox *sandbox, json_t *service, struct err *err)
{
    OWNED_IMAGE_CONFIG struct image_config image = {0};
    OWNED_STRS struct strs labels = {0};
    if (!find_image(&sandbox->engine, service, &image, err))
        return false;
    if (!json_array_size(json_at(service, "command")))
        return err_usage(err, "neither it nor its image has a command");
    image_blank_labels(&image.labels, &labels);
    json_object_update_missing_new(service, json_pack("{s:o,s:o,s:o,s:[]}", "health",
                                                      json_from_strs(&image.health), "listens",
                                                      json_from_strs(&image.ports), "labels",
                                                      json_from_strs(&labels), "mounts"));
    return add_volumes(sandbox, service, &image, err);
}

/* In place of a repository's of that name. A host's name has - where a variable's has _. */
static void add_own(json_t *environment, json_t *service)
{
    json_t *services = json_at(environment, "services");
    OWNED char *name = str_dup(json_text_at(service, "name"));
    for (size_t i = json_array_size(services); i--;)
        if (str_eq(json_text_at(json_array_get(services, i), "name"), name))
            json_array_remove(services, i);
    json_array_insert(services, 0, service);
    json_object_set_new(json_at(environment, "hosts"), name, json_true());
    for (char *at = name; (at = strchr(at, '_'));)
        *at = '-';
    json_object_set_new(json_at(environment, "hosts"), name, json_true());
}

bool services_plan(struct sandbox *sandbox, json_t *environment, struct err *err)
{
    OWNED_JSON json_t *own = service_specs_read(sandbox->layout.config, err);
    size_t i;
    json_t *service;
    json_object_update_missing_new(environment, json_pack("{s:[],s:{}}", "services", "hosts"));
    for (i = json_array_size(own); i--;)
        add_own(environment, json_array_get(own, i));
    json_array_foreach (json_at(environment, "services"), i, service)
        if (!complete(sandbox, service, err))
            return err_context(err, "the service %s", json_text_at(service, "name"));
    return own != NULL;
}
