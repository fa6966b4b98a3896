#include "container/root_cleanup.h"

#include "base/path.h"
#include "container/helper.h"
#include "container/spec.h"

#include <fcntl.h>
#include <sys/stat.h>

#define TARGET "/doomed"
/* The engine takes a path, and another sandbox could put a link there meanwhile. */
#define SCRIPT \
    "[ \"$(stat -c %d:%i " TARGET ")\" = \"$0\" ] && find " TARGET " -xdev -mindepth 1 -delete"

/* After a plain `nuke`, only the base image is left. */
static const char *choose_image(const struct sandbox *sandbox, struct err *err)
{
    const char *images[] = {sandbox->names.image, sandbox_setting(sandbox, SET_BASE_IMAGE)};
    for (size_t i = 0; i < COUNT(images); i++) {
        bool exists;
        if (!image_exists(&sandbox->engine, images[i], &exists, err))
            return NULL;
        if (exists)
            return images[i];
    }
    err_set(err, "the engine has no image to do that with");
    return NULL;
}

/* A kind of porter, so that the next command removes one that was left behind. */
static json_t *describe(const struct sandbox *sandbox, const char *image, const char *path,
                        const struct stat *folder)
{
    OWNED char *identity = str_fmt("%llu:%llu", (unsigned long long)folder->st_dev,
                                   (unsigned long long)folder->st_ino);
    json_t *config = helper_spec(sandbox, image, "sweep");
    json_object_update_new(config, json_pack("{s:[s],s:[s,s,s]}", "Entrypoint", "/bin/sh", "Cmd",
                                             "-c", "PATH=/usr/bin:/bin; " SCRIPT, identity));
    json_array_append_new(
        json_at(config, "HostConfig.Mounts"),
        json_pack("{s:s,s:o,s:s}", "Type", "bind", "Source", json_text(path), "Target", TARGET));
    return config;
}

bool root_cleanup_empty_folder(const struct sandbox *sandbox, int parent, const char *path,
                               struct err *err)
{
    const struct engine *engine = &sandbox->engine;
    struct container_spec spec = {0};
    struct stat folder;
    if (fstatat(parent, path_name(path), &folder, AT_SYMLINK_NOFOLLOW) < 0)
        return err_sys(err, "cannot examine it");
    if (!engine_traits(engine, &spec.traits, err))
        return false;
    if (!S_ISDIR(folder.st_mode) || !spec.traits.shares_kernel)
        return err_set(err, "it is no folder that the engine can see");
    const char *image = choose_image(sandbox, err);
    if (!image)
        return false;
    OWNED_JSON json_t *config = describe(sandbox, image, path, &folder);
    OWNED char *name = str_fmt("%s-sweeper", sandbox->names.login);
    container_spec_adapt_to_engine(&spec, json_at(config, "HostConfig"));
    if (!container_create(engine, name, config, err))
        return false;
    bool ran =
        container_action(engine, name, "start", err) && container_action(engine, name, "wait", err);
    return object_remove(engine, CONTAINER, name, ran ? err : &(struct err){0}) && ran;
}
