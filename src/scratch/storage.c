/* The volumes that hold a scratch sandbox's clone, home and skills. */
#include "scratch/scratch.h"

#include "egress/egress.h"

#include <stdio.h>

static const struct {
    const char *suffix, *target;
} volumes[] = {{"workspace", PATH_SCRATCH_VOLUME}, {"skills", PATH_AGENT_FILES}};

static char *volume_name(const struct sandbox *sandbox, size_t which)
{
    return str_fmt("%s-%s", sandbox->names.container, volumes[which].suffix);
}

void storage_choose(struct scratch *scratch, bool has_skills)
{
    json_object_set_new(
        scratch->state, "volumes",
        json_pack("{s:b,s:b}", volumes[0].suffix, true, volumes[1].suffix, has_skills));
}

bool storage_is_chosen(const struct scratch *scratch)
{
    return json_at(scratch->state, "volumes") != NULL;
}

bool storage_find(const struct sandbox *sandbox, bool *found, struct err *err)
{
    OWNED char *name = volume_name(sandbox, 0);
    OWNED_OBJECT struct object_info volume = {0};
    bool ok = object_inspect(&sandbox->engine, VOLUME, name, &volume, err);
    *found = *volume.id;
    return ok;
}

bool storage_holds_clone(const char *volume)
{
    return str_ends(volume, volumes[0].suffix);
}

void storage_list_volumes(const struct sandbox *sandbox, const struct scratch *scratch,
                          struct strs *list)
{
    for (size_t i = 0; i < COUNT(volumes); i++) {
        OWNED char *name = volume_name(sandbox, i);
        if (json_is_true(json_at(json_at(scratch->state, "volumes"), volumes[i].suffix)))
            strs_addf(list, "%s=%s", name, volumes[i].target);
    }
}

/* Where a repository's image is gone, ours still gets the work out. */
bool storage_find_image(const struct sandbox *sandbox, struct object_info *image, struct err *err)
{
    OWNED_IMAGE_INPUTS struct image_inputs inputs = {0};
    const char *own = json_text_at(sandbox->layout.environment, "imageId");
    if (*own && !object_inspect(&sandbox->engine, IMAGE, own, image, err))
        return false;
    if (*own && !*image->id)
        log_warning("the image of %s is gone, so the usual one takes its place",
                    json_text_at(sandbox->layout.environment, "file"));
    return *image->id || (image_inputs_make(sandbox->layout.config, &inputs, err) &&
                          image_ensure(sandbox, &inputs, IMAGE_IF_NEEDED, image, err));
}

bool storage_make_container(const struct sandbox *sandbox, const struct scratch *scratch,
                            struct err *err)
{

    OWNED_OBJECT struct object_info image = {0};
    OWNED_PLAN struct mount_plan plan = {0};
    OWNED_STRS struct strs list = {0};
    struct sandbox_spec spec;
    mount_plan_for_scratch(&plan);
    storage_list_volumes(sandbox, scratch, &list);
    const char *snapshot = scratch_text(scratch, KEY_IMAGE);
    if (!sandbox_spec_init(&spec, sandbox, &plan.mounts, err) ||
        (*snapshot && !object_inspect(&sandbox->engine, IMAGE, snapshot, &image, err)))
        return false;
    spec.is_snapshot = *image.id;
    if (!spec.is_snapshot && !storage_find_image(sandbox, &image, err))
        return false;
    spec.volumes = &list;
    (void)snprintf(spec.image_id, sizeof spec.image_id, "%.95s", image.id);
    return gate_ensure_volume(sandbox, err) && sandbox_spec_create(&spec, err);
}

bool storage_remove(const struct sandbox *sandbox, struct err *err)
{
    for (size_t i = 0; i < COUNT(volumes); i++) {
        OWNED char *name = volume_name(sandbox, i);
        OWNED_OBJECT struct object_info volume = {0};
        if (!object_inspect(&sandbox->engine, VOLUME, name, &volume, err) ||
            (*volume.id && !object_remove(&sandbox->engine, VOLUME, name, err)))
            return false;
    }
    return true;
}
