#include "mounts/diff.h"

#include "base/platform.h"
#include "config/state.h"
#include "protocol/paths.h"

#include <string.h>
#include <sys/stat.h>

bool mount_diff_has(json_t *container, const struct mount *mount)
{
    if (mount->kind == MOUNT_TMPFS)
        return json_object_get(json_at(container, "HostConfig.Tmpfs"), mount->target) != NULL;
    size_t i;
    json_t *made;
    json_array_foreach (json_at(container, "Mounts"), i, made)
        if (str_eq(json_string_value(json_object_get(made, "Destination")), mount->target))
            /* By its end: a virtual machine may show the host's paths below a prefix. */
            return json_is_true(json_object_get(made, "RW")) != mount->read_only &&
                   (mount->kind != MOUNT_BIND ||
                    str_ends(json_text_at(made, "Source"), mount_engine_source(mount)));
    return false;
}

bool mount_diff_has_target(json_t *container, const char *target)
{
    size_t i;
    json_t *made;
    json_array_foreach (json_at(container, "Mounts"), i, made)
        if (str_eq(json_text_at(made, "Destination"), target))
            return true;
    return false;
}

struct mount_diff mount_diff_of(json_t *container, const struct mount_plan *plan)
{
    struct mount_diff diff = {0};
    for (size_t i = 0; i < plan->mounts.count; i++) {
        const struct mount *mount = &plan->mounts.items[i];
        const struct wall *wall = wall_of(mount);
        if ((!wall && !mount->is_entry) || mount_diff_has(container, mount))
            continue;
        diff.has_missing = true;
        diff.lacks_required = diff.lacks_required || !wall || wall->is_required;
    }
    size_t i;
    json_t *made;
    json_array_foreach (json_at(container, "Mounts"), i, made) {
        const char *target = json_text_at(made, "Destination");
        const struct mount *planned = mounts_at(&plan->mounts, target);
        if (str_eq(json_text_at(made, "Type"), "bind") && !str_eq(target, PATH_CHANNEL) &&
            !(planned && str_ends(json_text_at(made, "Source"), mount_engine_source(planned))))
            diff.has_stale = true;
    }
    const char *tmpfs;
    json_object_foreach (json_at(container, "HostConfig.Tmpfs"), tmpfs, made)
        if (!str_eq(tmpfs, PATH_RUNTIME) && !mounts_at(&plan->mounts, tmpfs))
            diff.has_stale = true;
    return diff;
}

#define KIND "starts"

static char *describe_source(const struct mount *mount)
{
    struct stat info = {0};
    (void)lstat(mount->source, &info);
    return str_fmt("%llx %llx.%lx", (unsigned long long)info.st_ino,
                   (unsigned long long)PLATFORM_CHANGED(&info).tv_sec,
                   (unsigned long)PLATFORM_CHANGED(&info).tv_nsec);
}

bool mount_diff_save_start(const char *key, json_t *container, const struct mount_plan *plan,
                           struct err *err)
{
    OWNED_JSON json_t *stored = json_pack(
        "{s:s,s:{},s:{}}", "at", json_text_at(container, "State.StartedAt"), "sources", "named");
    for (size_t i = 0; i < plan->mounts.count; i++) {
        const struct mount *mount = &plan->mounts.items[i];
        OWNED char *source = mount->protects || mount->is_entry ? describe_source(mount) : NULL;
        if (source)
            json_object_set_new(json_at(stored, "sources"), state_key(mount->source).text,
                                json_string(source));
    }
    return state_save(KIND, key, stored, err);
}

json_t *mount_diff_load_start(const char *key)
{
    struct err ignored;
    json_t *stored = NULL;
    return state_load(KIND, key, &stored, &ignored) ? stored : NULL;
}

bool mount_diff_is_our_start(const char *key, json_t *container)
{
    OWNED_JSON json_t *stored = mount_diff_load_start(key);
    /* With no record, it was last started from another spelling of the engine's address. */
    return !stored ||
           str_eq(json_text_at(stored, "at"), json_text_at(container, "State.StartedAt"));
}

enum source_state mount_diff_source_of(json_t *start, const struct mount *mount)
{
    const char *was = json_text_at(json_at(start, "sources"), state_key(mount->source).text);
    OWNED char *now = describe_source(mount);
    if (!*was)
        return SOURCE_NEW;
    if (strncmp(was, now, strcspn(now, " ") + 1) != 0)
        return SOURCE_REPLACED;
    return str_eq(was, now) ? SOURCE_UNCHANGED : SOURCE_WRITTEN;
}

void mount_diff_filter_unreported(const char *key, json_t *start, const struct strs *paths,
                                  struct strs *unnamed)
{
    struct err ignored;
    json_t *named = json_at(start, "named");
    for (size_t i = 0; i < paths->count; i++) {
        struct state_key name = state_key(paths->items[i]);
        if (json_object_get(named, name.text))
            continue;
        strs_add(unnamed, paths->items[i]);
        json_object_set_new(named, name.text, json_true());
    }
    if (named && unnamed->count)
        (void)state_save(KIND, key, start, &ignored);
}

void mount_diff_delete_start(const char *key)
{
    state_delete(KIND, key);
}
