#include "scratch/storage.h"

#include "backend/docker/copy.h"
#include "base/fs.h"
#include "base/log.h"
#include "container/activity.h"
#include "container/container.h"
#include "egress/gate_container.h"
#include "image/image.h"
#include "sandbox/conn_cache.h"
#include "scratch/instance.h"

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

void scratch_spec_free(struct scratch_spec *spec)
{
    mount_plan_free(&spec->plan);
    json_release(&spec->image);
    json_release(&spec->container_spec.volumes);
    *spec = (struct scratch_spec){0};
}

bool scratch_spec_load(const struct sandbox *sandbox, json_t *container, struct scratch_spec *spec,
                       struct err *err)
{
    /* The socket's folder would be a mount from the host, so it has to be asked for. */
    bool has_socket = str_eq(sandbox_setting(sandbox, SET_TRANSPORT), "socket");
    scratch_spec_free(spec);
    mount_plan_for_scratch(&spec->plan);
    spec->channel = sandbox_key(sandbox);
    spec->container_spec = (struct container_spec){.sandbox = sandbox,
                                                   .plan = &spec->plan,
                                                   .channel = has_socket ? spec->channel.text : "",
                                                   .image_id = json_text_at(container, "Image")};
    return engine_traits(&sandbox->engine, &spec->container_spec.traits, err);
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
    OWNED_JSON json_t *volume = NULL;
    bool ok = object_inspect(&sandbox->engine, VOLUME, name, &volume, err);
    *found = volume != NULL;
    return ok;
}

bool storage_holds_clone(json_t *volume)
{
    return str_ends(json_text_at(volume, "Name"), volumes[0].suffix);
}

static bool ensure_volumes(const struct scratch *scratch, struct container_spec *container_spec,
                           struct err *err)
{
    const struct sandbox *sandbox = container_spec->sandbox;
    OWNED_JSON json_t *labels = container_spec_labels(sandbox);
    container_spec->volumes = json_object();
    for (size_t i = 0; i < COUNT(volumes); i++) {
        OWNED char *name = volume_name(sandbox, i);
        if (!json_is_true(json_at(json_at(scratch->state, "volumes"), volumes[i].suffix)))
            continue;
        if (!volume_ensure(&sandbox->engine, name, labels, NULL, err))
            return false;
        json_object_set_new(container_spec->volumes, name, json_string(volumes[i].target));
    }
    return true;
}

static bool make_from_image(struct scratch_spec *spec, struct job *gate, struct err *err)
{
    struct container_spec *container_spec = &spec->container_spec;
    container_spec->image_id = json_text_at(spec->image, "Id");
    bool has_gate = gate ? gate_ensure_async(container_spec, NULL, gate, err)
                         : gate_ensure_volume(container_spec->sandbox, err);
    return has_gate && container_create_from_spec(container_spec, err);
}

bool storage_make_container(const struct sandbox *sandbox, const struct scratch *scratch,
                            struct scratch_spec *spec, struct job *gate, struct err *err)
{
    OWNED_IMAGE_INPUTS struct image_inputs inputs = {0};
    if (!image_inputs_make(&sandbox->layout.settings, &inputs, err) ||
        !scratch_spec_load(sandbox, NULL, spec, err) ||
        !ensure_volumes(scratch, &spec->container_spec, err))
        return false;
    for (int attempt = 1;; attempt++) {
        if (!image_ensure(sandbox, &inputs, IMAGE_IF_NEEDED, &spec->image, err))
            return false;
        if (make_from_image(spec, gate, err))
            return true;
        if (attempt == IMAGE_ATTEMPTS || !image_is_gone(&sandbox->engine, spec->image))
            return false;
        if (gate)
            job_release(gate);
    }
}

bool storage_remove(const struct sandbox *sandbox, struct err *err)
{
    for (size_t i = 0; i < COUNT(volumes); i++) {
        OWNED char *name = volume_name(sandbox, i);
        OWNED_JSON json_t *volume = NULL;
        if (!object_inspect(&sandbox->engine, VOLUME, name, &volume, err) ||
            (volume && !object_remove(&sandbox->engine, VOLUME, name, err)))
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

static bool set_aside(const struct sandbox *sandbox, json_t *container, const char *old_name,
                      struct err *err)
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
    OWNED char *rename = str_fmt("rename?name=%s", old_name);
    if (json_is_true(json_at(container, "State.Paused")) &&
        !container_action(&sandbox->engine, name, "unpause", err))
        return false;
    return container_action(&sandbox->engine, name, "stop?t=5", err) &&
           container_action(&sandbox->engine, name, rename, err);
}

static void keep_limits(struct settings *settings, json_t *old)
{
    static const enum setting limits[] = {SET_MEMORY, SET_CPUS, SET_PIDS};
    for (size_t i = 0; i < COUNT(limits); i++)
        settings->values[limits[i]] =
            pool_keep(&settings->pool, container_recorded_setting(old, limits[i]));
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

static bool move_into_volumes(struct sandbox *sandbox, struct scratch *scratch, json_t *old,
                              const char *old_name, struct err *err)
{
    OWNED_SCRATCH_SPEC struct scratch_spec spec = {0};
    conn_cache_delete(sandbox);
    if (!gate_stop(sandbox, err) || !storage_remove(sandbox, err))
        return false;
    keep_limits(&sandbox->layout.settings, old);
    scratch_save_settings(sandbox, scratch);
    storage_choose(scratch, true);
    return storage_make_container(sandbox, scratch, &spec, NULL, err) &&
           copy_files(sandbox, scratch, old_name, err) && scratch_save(scratch, err);
}

bool migrate_scratch(struct sandbox *sandbox, struct scratch *scratch, struct err *err)
{
    const struct engine *engine = &sandbox->engine;
    OWNED char *old_name = migrate_old_name(sandbox);
    OWNED_JSON json_t *old = NULL;
    OWNED_JSON json_t *named = NULL;
    if (!object_inspect(engine, CONTAINER, old_name, &old, err) ||
        !sandbox_inspect(sandbox, &named, err))
        return false;
    if (!old && !named)
        return true;
    /* Beside an old one, the other is what an earlier try had begun to fill. */
    if (old ? !object_remove(engine, CONTAINER, sandbox->names.container, err)
            : !set_aside(sandbox, named, old_name, err))
        return false;
    if (!move_into_volumes(sandbox, scratch, old ? old : named, old_name, err))
        return err_context(err, "upgrading the scratch sandbox %s, whose work is safe in %s",
                           scratch->id, old_name);
    log_note("upgraded the scratch sandbox %s: its clone, home and /tmp were copied, and what apt "
             "installed stays in the stopped %s",
             scratch->id, old_name);
    return true;
}
