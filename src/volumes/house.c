#include "volumes/house.h"

#include "base/encode.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/path.h"
#include "identity/enrol.h"
#include "image/image.h"
#include "mounts/mount_plan.h"
#include "policy/llm.h"
#include "protocol/places.h"
#include "volumes/pending.h"

#include <unistd.h>

void house_free(struct house *house)
{
    strs_free(&house->volumes);
    strs_free(&house->with_secrets);
    fd_close(&house->lock);
    json_release(&house->image);
}

static void add(struct house *house, const char *volume, bool has_secrets)
{
    if (!strs_has(&house->volumes, volume))
        strs_add(&house->volumes, volume);
    if (has_secrets && !strs_has(&house->with_secrets, volume))
        strs_add(&house->with_secrets, volume);
}

/* A tool's volumes by their usual names, and any other mounted at, in or over its folder. */
static void add_tool(struct house *house, const char *login, const struct mounts *mounts,
                     const char *tool, const char *folder)
{
    OWNED char *usual = str_fmt("%s-%s", login, tool);
    OWNED char *masked = str_fmt("%s-masked", usual);
    add(house, usual, true);
    add(house, masked, true);
    for (size_t i = 0; i < mounts->count; i++) {
        const struct mount *mount = &mounts->items[i];
        if (mount->kind == MOUNT_VOLUME &&
            (path_below(folder, mount->target) || path_below(mount->target, folder)))
            add(house, mount->source, true);
    }
}

/* The settings decide, so that no file can plant a volume for another instance to find. */
static bool list_volumes(struct sandbox *sandbox, struct house *house, struct err *err)
{
    const char *login = sandbox->names.login;
    OWNED_PLAN struct mount_plan plan = {0};
    if (!mount_plan_make(&sandbox->layout, login, NULL, &plan, err))
        return false;
    for (size_t i = 0; i < plan.mounts.count; i++)
        if (plan.mounts.items[i].kind == MOUNT_VOLUME && plan.mounts.items[i].declared)
            add(house, plan.mounts.items[i].source, false);
    add_tool(house, login, &plan.mounts, "gh", PLACE_GH_CONFIG);
    for (enum llm_id id = 0; id < LLM_COUNT; id++) {
        OWNED char *folder = path_join(PLACE_HOME, llms[id].folder);
        add_tool(house, login, &plan.mounts, llms[id].name, folder);
    }
    return true;
}

bool house_enter(struct sandbox *sandbox, struct house *house, struct err *err)
{
    struct engine_traits traits;
    if (!sandbox_connect(sandbox, err) || !sandbox_name_by_token(sandbox, ASK_IF_UNSEEN, err) ||
        !engine_traits(&sandbox->engine, &traits, err) || !list_volumes(sandbox, house, err))
        return false;
    house->user = traits.rootless ? (struct owner){0, 0} : (struct owner){getuid(), getgid()};
    house->lock = sandbox_lock(sandbox, err);
    return house->lock >= 0 && pending_recover(sandbox, err);
}

bool house_provide_image(const struct sandbox *sandbox, struct house *house, struct err *err)
{
    OWNED_RECIPE struct recipe recipe = {0};
    return recipe_make(&sandbox->layout.settings, &recipe, err) &&
           image_provide(sandbox, &recipe, IMAGE_IF_NEEDED, &house->image, err);
}

bool house_find_user(const struct sandbox *sandbox, const struct strs *volumes, char **name,
                     struct err *err)
{
    for (size_t i = 0; i < volumes->count && !*name; i++) {
        OWNED char *filter = str_fmt("{\"volume\":[\"%s\"]}", volumes->items[i]);
        OWNED_BUF struct buf path = {0};
        OWNED_JSON json_t *running = NULL;
        buf_add(&path, "/containers/json?filters=");
        buf_add_urlencoded(&path, filter);
        if (!engine_call(&sandbox->engine,
                         &(struct engine_call){.method = "GET", .path = path.data}, &running, err))
            return false;
        json_t *names = json_at(json_array_get(running, 0), "Names");
        const char *first = json_string_value(json_array_get(names, 0));
        if (first)
            *name = str_dup(first + (*first == '/'));
    }
    return true;
}

bool house_load_pin(json_t *volume, struct pin *pin, struct err *err)
{
    return !volume || pin_load(object_label(volume, LABEL_WORKSPACE), pin, err);
}

json_t *house_report(const char *volume, const struct repack *repack)
{
    if (repack->devices)
        log_warning("left out %lld device files of %s", (long long)repack->devices, volume);
    return json_pack("{s:s,s:I,s:I}", "name", volume, "entries", (json_int_t)repack->entries - 1,
                     "bytes", (json_int_t)repack->bytes);
}
