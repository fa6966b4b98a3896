#include "scratch/migrate.h"

#include "backend/docker/copy.h"
#include "base/fs.h"
#include "base/log.h"
#include "container/activity.h"
#include "egress/gate_container.h"
#include "policy/agent.h"
#include "scratch/storage.h"

#include <unistd.h>

#define DRAFT "migration.tar"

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
