#include "ops/doctor_layout.h"

static json_t *describe_mounts(const struct mounts *mounts)
{
    json_t *list = json_array();
    for (const struct mount *mount = mounts->items; mount < mounts->items + mounts->count; mount++)
        json_array_append_new(
            list, json_pack("{s:s,s:o,s:o,s:b,s:o}", "kind", mount_kind_name(mount->kind), "source",
                            json_text(mount_engine_source(mount)), "target",
                            json_text(mount->target), "read_only", mount->read_only, "setting",
                            json_text(mount->declared ? mount->declared->name : NULL)));
    return list;
}

json_t *doctor_layout(const struct sandbox *sandbox, bool has_engine, const struct mounts *mounts)
{
    const struct layout *layout = &sandbox->layout;
    OWNED char *state = state_folder();
    OWNED char *engine = !has_engine ? NULL
                         : sandbox->endpoint.remote.kind != REMOTE_NONE
                             ? str_dup(sandbox->endpoint.address)
                             : str_fmt("unix://%s", sandbox->engine.socket);
    const struct {
        const char *name, *value;
    } rows[] = {
        {"login", sandbox->names.login},
        {"container", sandbox->names.container},
        {"image", sandbox->names.image},
        {"base_image", layout->settings.values[SET_BASE_IMAGE]},
        {"builder_image", layout->settings.values[SET_BUILDER_IMAGE]},
        {"engine", engine},
        {"workspace", layout->workspace},
        {"home", layout->home},
        {"inbox", layout->inbox},
        {"projects", layout->projects},
        {"checkout", layout->checkout},
        {"settings", layout->config},
        {"state", state},
    };
    json_t *object = json_object();
    for (size_t i = 0; i < COUNT(rows); i++)
        json_object_set_new(object, rows[i].name, json_text(rows[i].value));
    json_object_set_new(object, "mounts", describe_mounts(mounts));
    return object;
}
