/* An instance's volumes, as export and import both need them. */
#include "volumes/internal.h"

#include "identity/identity.h"
#include "image/image.h"
#include "mounts/mounts.h"
#include "protocol/paths.h"
#include "volumes/volumes.h"

#include <unistd.h>

void volume_set_free(struct volume_set *set)
{
    strs_free(&set->volumes);
    strs_free(&set->with_secrets);
    fd_close(&set->lock);
    object_info_free(&set->image);
}

static void add(struct volume_set *set, const char *volume, bool has_secrets)
{
    if (!strs_has(&set->volumes, volume))
        strs_add(&set->volumes, volume);
    if (has_secrets && !strs_has(&set->with_secrets, volume))
        strs_add(&set->with_secrets, volume);
}

/* A tool's volumes by their usual names, and any other mounted at, in or over its folder. */
static void add_tool(struct volume_set *set, const char *login, const struct mounts *mounts,
                     const char *tool, const char *folder)
{
    OWNED char *usual = str_fmt("%s-%s", login, tool);
    OWNED char *masked = str_fmt("%s" MASKED_SUFFIX, usual);
    add(set, usual, true);
    add(set, masked, true);
    for (size_t i = 0; i < mounts->count; i++) {
        const struct mount *mount = &mounts->items[i];
        if (mount->kind == MOUNT_VOLUME &&
            (path_below(folder, mount->target) || path_below(mount->target, folder)))
            add(set, mount->source, true);
    }
}

/* The settings decide, so that no file can plant a volume for another instance to find. */
static bool list_volumes(struct sandbox *sandbox, struct volume_set *set, struct err *err)
{
    const char *login = sandbox->names.login;
    OWNED_PLAN struct mount_plan plan = {0};
    if (!mount_plan_make(&sandbox->layout, login, NULL, &plan, err))
        return false;
    for (size_t i = 0; i < plan.mounts.count; i++)
        if (plan.mounts.items[i].kind == MOUNT_VOLUME && plan.mounts.items[i].declared)
            add(set, plan.mounts.items[i].source, false);
    add_tool(set, login, &plan.mounts, "gh", PATH_GH_CONFIG);
    for (enum agent_id id = 0; id < AGENT_COUNT; id++) {
        OWNED char *folder = path_join(PATH_HOME, agent_table[id].folder);
        add_tool(set, login, &plan.mounts, agent_table[id].name, folder);
    }
    return true;
}

bool volume_set_open(struct sandbox *sandbox, struct volume_set *set, struct err *err)
{
    struct engine_traits traits;
    if (!sandbox_connect(sandbox, err) ||
        !identity_name_sandbox(sandbox, GITHUB_CHECK_IF_UNSEEN, err))
        return false;
    if (!engine_traits(&sandbox->engine, &traits, err) || !list_volumes(sandbox, set, err))
        return false;
    set->user = traits.rootless ? (struct owner){0, 0} : (struct owner){getuid(), getgid()};
    set->lock = sandbox_lock(sandbox, err);
    return set->lock >= 0 && volumes_recover_import(sandbox, err);
}

bool volume_set_ensure_image(const struct sandbox *sandbox, struct volume_set *set, struct err *err)
{
    OWNED_IMAGE_INPUTS struct image_inputs inputs = {0};
    return image_inputs_make(sandbox->layout.config, &inputs, err) &&
           image_ensure(sandbox, &inputs, IMAGE_IF_NEEDED, &set->image, err);
}

bool volume_set_find_container(const struct sandbox *sandbox, const struct strs *volumes,
                               char **name, struct err *err)
{
    for (size_t i = 0; i < volumes->count && !*name; i++) {
        OWNED_CONTAINERS struct container_list running = {0};
        struct container_filter filter = {.volume = volumes->items[i], .with_foreign = true};
        if (!container_list(&sandbox->engine, filter, &running, err))
            return false;
        if (running.count)
            *name = str_dup(running.items[0].name);
    }
    return true;
}

bool volume_set_load_pin(const struct object_info *volume, struct pin *pin, struct err *err)
{
    return !*volume->id || pin_load(label_of(&volume->labels, LABEL_WORKSPACE), pin, err);
}

json_t *volume_set_report(const char *volume, const struct repack *repack)
{
    if (repack->devices)
        log_warning("left out %lld device files of %s", (long long)repack->devices, volume);
    return json_pack("{s:s,s:I,s:I}", "name", volume, "entries", (json_int_t)repack->entries - 1,
                     "bytes", (json_int_t)repack->bytes);
}
