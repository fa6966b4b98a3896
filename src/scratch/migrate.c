/* Moves the work of a 0.1.0 scratch sandbox out of its container, into volumes. */
#include "scratch/scratch.h"

#include "egress/egress.h"

#include <stdio.h>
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

static bool set_aside(const struct sandbox *sandbox, const struct container_info *container,
                      const char *old_name, struct err *err)
{
    const char *name = sandbox->names.container;
    OWNED_STRS struct strs running = {0};
    if (!activity_list(sandbox, container, &running, err))
        return false;
    if (running.count) {
        OWNED char *text = strs_join_some(&running);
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

bool scratch_migrate(struct sandbox *sandbox, struct scratch *scratch, struct err *err)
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
