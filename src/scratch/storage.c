#include "scratch/scratch.h"

#include "egress/egress.h"

#include <stdio.h>
#include <unistd.h>

#define DRAFT "migration.tar"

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

/* A path that ends in "/." stands for what the folder holds. */
static const struct {
    const char *from, *into;
} copies[] = {
    {PATH_SCRATCH_VOLUME "/.", PATH_SCRATCH_VOLUME},
    {"/var/lib/sandbox-scratch", PATH_SCRATCH_VOLUME},
    {PATH_AGENT_FILES "/.", PATH_AGENT_FILES},
    {"/tmp/.", "/tmp"},
};

char *migrate_old_name(const struct sandbox *sandbox)
{
    return str_fmt("%s-old", sandbox->names.container);
}

static bool set_aside(const struct sandbox *sandbox, const struct container_info *container,
                      const char *old_name, struct err *err)
{
    const char *name = sandbox->names.container;
    OWNED_STRS struct strs running = {0};
    if (!activity_list(sandbox, container, &running, err))
        return false;
    if (running.count) {
        OWNED char *text = activity_text(&running);
        err_refuse(err, "to upgrade the scratch sandbox %s while these run in it: %s",
                   sandbox->names.scratch, text);
        err_code(err, CODE_BUSY);
        return err_hint(err,
                        "Let them end, or end them with `docker stop %s`, which keeps the work. "
                        "`docker exec -it %s tmux attach` joins a session.",
                        name, name);
    }

    if (container->state == CONTAINER_PAUSED && !container_unpause(&sandbox->engine, name, err))
        return false;
    return container_stop(&sandbox->engine, name, 5, err) &&
           container_rename(&sandbox->engine, name, old_name, err);
}

static void keep_limits(struct layout *layout, const struct container_info *old)
{
    static const enum setting limits[] = {SET_MEMORY, SET_CPUS, SET_PIDS};
    for (size_t i = 0; i < COUNT(limits); i++) {
        OWNED char *text = container_recorded_setting(old, limits[i]);
        layout_set(layout, limits[i], text);
    }
}

static bool copy_files(const struct sandbox *sandbox, const struct scratch *scratch,
                       const char *old_name, struct err *err)
{
    const struct engine *engine = &sandbox->engine;
    OWNED_FD int folder = dir_make(scratch->folder, 0700, err);
    if (folder < 0)
        return false;
    for (size_t i = 0; i < COUNT(copies); i++) {
        unlinkat(folder, DRAFT, 0);
        OWNED_FD int tar = file_create(folder, DRAFT, 0600, err);
        unlinkat(folder, DRAFT, 0);
        bool found = false;
        if (tar < 0 || !container_copy_from(engine, old_name, copies[i].from, tar, &found, err))
            return false;
        if (!found && i == 0)
            return err_set(err, "%s has no " PATH_SCRATCH_VOLUME, old_name);
        if (found && !container_copy_to(engine, sandbox->names.container, copies[i].into, tar, err))
            return false;
    }
    return true;
}

static bool move_into_volumes(struct sandbox *sandbox, struct scratch *scratch,
                              const struct container_info *old, const char *old_name,
                              struct err *err)
{
    conn_cache_delete(sandbox);
    if (!gate_stop(sandbox, err) || !storage_remove(sandbox, err))
        return false;
    keep_limits(&sandbox->layout, old);
    scratch_save_settings(sandbox, scratch);
    storage_choose(scratch, true);
    return storage_make_container(sandbox, scratch, err) &&
           copy_files(sandbox, scratch, old_name, err) && scratch_save(scratch, err);
}

bool migrate_scratch(struct sandbox *sandbox, struct scratch *scratch, struct err *err)
{
    const struct engine *engine = &sandbox->engine;
    OWNED char *old_name = migrate_old_name(sandbox);
    OWNED_CONTAINER struct container_info old = {0};
    OWNED_CONTAINER struct container_info named = {0};
    if (!container_inspect(engine, old_name, &old, err) || !sandbox_inspect(sandbox, &named, err))
        return false;
    if (!old.state && !named.state)
        return true;
    /* Beside an old one, the other is what an earlier try had begun to fill. */
    if (old.state ? !container_remove(engine, sandbox->names.container, err)
                  : !set_aside(sandbox, &named, old_name, err))
        return false;
    if (!move_into_volumes(sandbox, scratch, old.state ? &old : &named, old_name, err))
        return err_context(err, "upgrading the scratch sandbox %s, whose work is safe in %s",
                           scratch->id, old_name);
    log_note("upgraded the scratch sandbox %s: its clone, home and /tmp were copied, and what apt "
             "installed stays in the stopped %s",
             scratch->id, old_name);
    return true;
}
