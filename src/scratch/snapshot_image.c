/* A snapshot's image. entrypoint/snapshot does the copying, in a container that is then committed.
 */
#include "scratch/snapshot.h"

#include "instance/helper.h"

#include <string.h>

static char *helper_name(const struct sandbox *sandbox, const struct snapshot *snapshot)
{
    return str_fmt("%s-" ROLE_SNAPSHOT "-%.12s", sandbox->names.login, snapshot->key.text);
}

/* The image gets its settings and labels, so it differs from ours only where it must. */
static bool start_helper(const struct sandbox *sandbox, const struct container_info *container,
                         const struct snapshot *snapshot, const char *base,
                         struct helper_container *helper, struct err *err)
{
    OWNED char *name = helper_name(sandbox, snapshot);
    OWNED_CONTAINER_SPEC struct container_spec spec = {.name = name,
                                                       .image = base,
                                                       .has_stdin = true,
                                                       .filters_system_calls = true,
                                                       .processes_of = container->id};
    strs_add(&spec.command, "--snapshot");
    strs_split(&spec.capabilities, "CHOWN DAC_OVERRIDE FOWNER FSETID SETUID SETGID SYS_PTRACE",
               " ");
    strs_addf(&spec.labels, LABEL_LOGIN "=%s", sandbox->names.login);
    strs_add(&spec.labels, LABEL_ROLE "=" ROLE_SNAPSHOT);
    image_add_derived_labels(base, &spec.labels);
    return helper_run(&sandbox->engine, &spec, helper, err);
}

/* What runs is paused meanwhile, so that all files are of one moment. */
static bool copy_files(const struct sandbox *sandbox, const struct container_info *container,
                       struct helper_container *helper, struct err *err)
{
    OWNED_STRS struct strs running = {0};
    if (!activity_list(sandbox, container, &running, err))
        return false;
    if (running.count && !container_pause(&sandbox->engine, container->id, err)) {
        OWNED char *names = strs_join_some(&running);
        return err_hint(err, "End what runs there (%s), and try again.", names);
    }
    bool ok = helper_repeat(helper, NULL, err);
    if (running.count) /* a command may have done so */
        (void)container_unpause(&sandbox->engine, container->id, ERR_IGNORED);
    return ok;
}

bool snapshot_make_image(const struct sandbox *sandbox, const struct container_info *container,
                         const struct snapshot *snapshot, struct err *err)
{
    const struct engine *engine = &sandbox->engine;
    const char *tag = snapshot_text(snapshot, "tag");

    OWNED_OBJECT struct object_info base = {0};
    OWNED_OBJECT struct object_info made = {0};
    OWNED_HELPER struct helper_container helper = HELPER_NONE;
    OWNED_BUF struct buf report = BUF_CAPPED(1 << 20);
    if (sandbox->layout.config->strict && json_at(sandbox->layout.environment, "file")) {
        err_refuse(err,
                   "to snapshot a devcontainer in strict mode: its own rsync would run as root");
        return err_hint(err, "Install what you need in its Dockerfile.");
    }
    if (!storage_find_image(sandbox, &base, err) ||
        !start_helper(sandbox, container, snapshot, base.id, &helper, err))
        return false;
    if (!copy_files(sandbox, container, &helper, err) || !helper_repeat(&helper, &report, err) ||
        !container_wait(engine, helper.name, err) ||
        !container_commit(engine, helper.name, tag, err) ||
        !object_inspect(engine, IMAGE, tag, &made, err))
        return false;
    json_t *left_out = json_loads(buf_str(&report), JSON_DISABLE_EOF_CHECK, NULL);
    json_object_set_new(snapshot->state, "left_out", left_out ? left_out : json_array());
    json_object_set_new(snapshot->state, "image_id", json_text(made.id));
    json_object_set_new(snapshot->state, "size", json_integer(made.size - base.size));
    return *made.id || err_set(err, "the image %s was removed meanwhile", tag);
}

bool snapshot_remove_image(const struct sandbox *sandbox, const struct snapshot *snapshot,
                           struct err *err)
{
    const char *tag = snapshot_text(snapshot, "tag");
    OWNED char *name = helper_name(sandbox, snapshot);
    OWNED_CONTAINER struct container_info helper = {0};
    OWNED_OBJECT struct object_info image = {0};
    if (!container_inspect(&sandbox->engine, name, &helper, err) ||
        (helper.state && !container_remove(&sandbox->engine, helper.id, err)))
        return false;
    return !*tag || (object_inspect(&sandbox->engine, IMAGE, tag, &image, err) &&
                     (!*image.id || image_untag(&sandbox->engine, tag, err)));
}
