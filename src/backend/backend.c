#include "backend/backend.h"

#include <stdlib.h>

const char *label_of(const struct strs *labels, const char *name)
{
    const char *value = strs_value(labels, name);
    return value ? value : "";
}

void container_mounts_add(struct container_mounts *mounts, struct container_mount mount)
{
    if (mounts->count % 64 == 0)
        mounts->items = mem_resize(mounts->items, mounts->count + 64, sizeof mount);
    mounts->items[mounts->count++] = mount;
}

void container_spec_free(struct container_spec *spec)
{
    struct strs *lists[] = {&spec->command, &spec->env, &spec->labels, &spec->capabilities,
                            &spec->hosts};
    for (size_t i = 0; i < COUNT(lists); i++)
        strs_free(lists[i]);
    free(spec->mounts.items);
    arena_free(&spec->arena);
}

void container_info_free(struct container_info *container)
{
    strs_free(&container->labels);
    strs_free(&container->env);
    free(container->mounts.items);
    json_decref(container->raw);
    *container = (struct container_info){0};
}

bool container_is_up(const struct container_info *container)
{
    return container->state == CONTAINER_RUNNING || container->state == CONTAINER_PAUSED;
}

void container_list_free(struct container_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        container_info_free(&list->items[i]);
    free(list->items);
}

bool backend_refuse_foreign(const char *kind, const char *name, struct err *err)
{
    err_refuse(err, "to touch the %s %s, which sandbox did not make", kind, name);
    return err_hint(err, "Rename or remove it yourself, or run `sandbox config --workspace set "
                         "SANDBOX_LOGIN NAME`.");
}

bool container_inspect(const struct engine *engine, const char *name,
                       struct container_info *container, struct err *err)
{
    OWNED_CONTAINER struct container_info found = {0};
    if (!engine->backend->inspect(engine, name, &found, err))
        return false;
    /* A container inherits its image's labels, so one made by `docker run` lacks only the login. */
    if (found.state && (!str_eq(label_of(&found.labels, LABEL_MANAGED), "1") ||
                        !*label_of(&found.labels, LABEL_LOGIN)))
        return backend_refuse_foreign("container", name, err);
    container_info_free(container);
    *container = found;
    found = (struct container_info){0};
    return true;
}

bool container_create(const struct engine *engine, const struct container_spec *spec,
                      struct err *err)
{
    return engine->backend->create(engine, spec, err);
}

bool container_list(const struct engine *engine, struct container_filter filter,
                    struct container_list *list, struct err *err)
{
    return engine->backend->list(engine, filter, list, err);
}

bool container_remove(const struct engine *engine, const char *name, struct err *err)
{
    return engine->backend->remove(engine, name, err);
}
