/* `volumes export`. A running sandbox is paused while its volumes are read. */
#include "volumes/internal.h"

#include "instance/container.h"
#include "instance/helper.h"
#include "volumes/volumes.h"

#include <sodium.h>
#include <stdio.h>
#include <unistd.h>

enum {
    WRITERS_WAIT_MS = 5000,
    RETRY_MAX_MS = 100,
    LISTING_MAX = 4 << 20
};

struct pause {
    struct job guard; /* unpauses the sandbox when `held` closes, however we end */
    int held;
};

struct guard {
    const struct engine *engine;
    const char *container;
    int ends[2];
};

static bool unpause_at_end(void *context, struct buf *output, struct err *err)
{
    struct guard *guard = context;
    fd_close(&guard->ends[1]);
    (void)fd_read_all(guard->ends[0], output);
    return container_unpause(guard->engine, guard->container, err);
}

static bool start_guard(const struct engine *engine, const char *container, struct pause *pause,
                        struct err *err)
{
    struct guard guard = {.engine = engine, .container = container};
    if (!fd_pipe(guard.ends))
        return err_sys(err, "cannot make a pipe");
    bool started = job_start(&pause->guard, JOB_DETACHED, unpause_at_end, &guard, err);
    fd_close(&guard.ends[0]);
    pause->held = guard.ends[1];
    return started;
}

static void pause_end(struct pause *pause)
{
    fd_close(&pause->held);
    (void)job_finish(&pause->guard, NULL, ERR_IGNORED);
    job_release(&pause->guard);
}

static bool is_in_volumes(const char *path, const struct container_info *container,
                          const struct strs *volumes)
{
    for (size_t i = 0; i < container->mounts.count; i++) {
        const struct container_mount *mount = &container->mounts.items[i];
        if (strs_has(volumes, mount->source) && path_below(mount->target, path))
            return true;
    }
    return false;
}

static bool list_open_files(struct helper_container *helper, const struct container_info *container,
                            const struct strs *volumes, struct strs *open, struct err *err)
{
    OWNED_BUF struct buf printed = BUF_CAPPED(LISTING_MAX);
    OWNED_STRS struct strs paths = {0};
    if (!helper_repeat(helper, &printed, err))
        return false;
    strs_split(&paths, buf_str(&printed), "\n");
    for (size_t i = 0; i < paths.count; i++)
        if (is_in_volumes(paths.items[i], container, volumes) && !strs_has(open, paths.items[i]))
            strs_add(open, paths.items[i]);
    return true;
}

static bool await_writers(const struct sandbox *sandbox, const struct container_info *container,
                          struct helper_container *helper, const struct strs *volumes,
                          struct err *err)
{
    const struct engine *engine = &sandbox->engine;
    const char *name = sandbox->names.container;
    for (int64_t deadline = clock_ms() + WRITERS_WAIT_MS;;) {
        OWNED_STRS struct strs open = {0};
        if (!list_open_files(helper, container, volumes, &open, err))
            return false;
        if (!open.count)
            return true;
        if (clock_left_ms(deadline) == 0) {
            OWNED char *names = strs_join_some(&open);
            log_warning("these stay open for writing, and are copied as they are at this instant: "
                        "%s",
                        names);
            return true;
        }
        if (!container_unpause(engine, name, err))
            return false;
        clock_sleep_ms(1 + (int)randombytes_uniform(RETRY_MAX_MS)); /* out of step with a loop */
        if (!container_pause(engine, name, err))
            return false;
    }
}

/* Pauses the sandbox, if it is up, at a moment when it has no file of the volumes open for writing.
 * Files that stay open are named in a warning. */
static bool pause_begin(const struct sandbox *sandbox, const char *image,
                        const struct strs *volumes, struct pause *pause, struct err *err)
{
    const struct engine *engine = &sandbox->engine;
    const char *name = sandbox->names.container;
    OWNED_CONTAINER struct container_info container = {0};
    OWNED_HELPER struct helper_container helper = HELPER_NONE;
    if (!container_inspect(engine, name, &container, err))
        return err->kind == ERR_REFUSED;
    if (container.state != CONTAINER_RUNNING)
        return true;
    struct helper_job job = {.verb = "writers",
                             .image = image,
                             .volumes = &(struct strs){0},
                             .processes_of = container.id};
    if (!start_guard(engine, name, pause, err) || !helper_start(sandbox, &job, &helper, err))
        return false;
    if (!container_pause(engine, name, err)) {
        log_note("%s; a file that changes meanwhile fails the export", err->text);
        return true;
    }
    log_note("%s is running, and is paused until the export ends", name);
    return await_writers(sandbox, &container, &helper, volumes, err);
}

static bool choose_volumes(const struct sandbox *sandbox, const struct volume_set *set,
                           bool with_secrets, struct strs *chosen, struct err *err)
{
    OWNED_STRS struct strs left = {0};
    for (size_t i = 0; i < set->volumes.count; i++) {
        const char *name = set->volumes.items[i];
        OWNED_OBJECT struct object_info volume = {0};
        if (!object_inspect(&sandbox->engine, VOLUME, name, &volume, err)) {
            if (err->kind != ERR_REFUSED)
                return false;
            log_note("leaving out %s, which sandbox did not make", name);
        }
        if (*volume.id)
            strs_add(with_secrets || !strs_has(&set->with_secrets, name) ? chosen : &left, name);
    }
    OWNED char *names = strs_join(&left, ", ");
    if (left.count)
        log_note("leaving out %s; --credentials includes them, encrypted", names);
    if (chosen->count)
        return true;
    err_set(err, "%s has no volume to export on this engine", sandbox->names.login);
    return err_hint(err, "`sandbox list` shows the instances, and SANDBOX_LOGIN chooses one.");
}

static bool find_account(const struct sandbox *sandbox, struct manifest *manifest, struct err *err)
{
    for (size_t i = 0; i < manifest->volumes.count && !manifest->account_id; i++) {
        OWNED_OBJECT struct object_info volume = {0};
        CLEANUP(pin_free) struct pin pin = {0};
        if (!object_inspect(&sandbox->engine, VOLUME, manifest->volumes.items[i], &volume, err) ||
            !volume_set_load_pin(&volume, &pin, err))
            return false;
        manifest->account_id = pin.account.id;
    }
    if (!manifest->account_id)
        manifest->account_id = sandbox->pin.account.id;
    return true;
}

static bool explain_failure(const struct sandbox *sandbox, char *volume, struct err *err)
{
    OWNED char *user = NULL;
    if (!*err->hint &&
        volume_set_find_container(sandbox, &(struct strs){&volume, 1}, &user, ERR_IGNORED) && user)
        err_hint(err, "If %s wrote to it meanwhile, stop that and try again.", user);
    return err_context(err, "exporting %s", volume);
}

static bool pack(const struct sandbox *sandbox, const struct volume_set *set, char *volume,
                 struct volume_archive *archive, json_t *moved, struct err *err)
{
    OWNED_HELPER struct helper_container helper = HELPER_NONE;
    struct helper_job job = {.verb = "pack",
                             .image = set->image.id,
                             .volumes = &(struct strs){&volume, 1},
                             .option = archive->encrypted ? NULL : "without-tokens"};
    struct repack repack = {
        .in = helper_output(&helper), .out = volume_archive_volume_out(archive), .volume = volume};
    if (!helper_start(sandbox, &job, &helper, err) || !repack_run(&repack, err) ||
        !helper_wait(&helper, NULL, err) ||
        !volume_archive_put(archive, VOLUME_ARCHIVE_VOLUME_END, (struct chunk){0}, err))
        return explain_failure(sandbox, volume, err);
    json_array_append_new(moved, volume_set_report(volume, &repack));
    return true;
}

bool volumes_export(struct sandbox *sandbox, struct secret *passphrase, struct byte_sink out,
                    json_t *moved, struct err *err)
{
    OWNED_VOLUME_SET struct volume_set set = VOLUME_SET_NONE;
    OWNED_MANIFEST struct manifest manifest = {0};
    OWNED_VOLUME_ARCHIVE struct volume_archive archive = {0};
    OWNED_BUF struct buf text = {0};
    if (!volume_set_open(sandbox, &set, err))
        return false;
    if (!choose_volumes(sandbox, &set, passphrase != NULL, &manifest.volumes, err))
        return false;
    if (!find_account(sandbox, &manifest, err) || !volume_set_ensure_image(sandbox, &set, err))
        return false;
    fd_close(&set.lock); /* the reader may be an import of this login, on another engine */
    CLEANUP(pause_end) struct pause pause = {.guard = JOB_NONE, .held = -1};
    if (!pause_begin(sandbox, set.image.id, &manifest.volumes, &pause, err))
        return false;
    (void)snprintf(manifest.login, sizeof manifest.login, "%s", sandbox->names.login);
    manifest.user = set.user;
    manifest_write(&manifest, &text);
    if (!volume_archive_begin(&archive, out, passphrase, err))
        return false;
    if (!volume_archive_put(&archive, VOLUME_ARCHIVE_MANIFEST, (struct chunk){text.data, text.len},
                            err))
        return false;
    for (size_t i = 0; i < manifest.volumes.count; i++)
        if (!pack(sandbox, &set, manifest.volumes.items[i], &archive, moved, err))
            return false;
    return volume_archive_put(&archive, VOLUME_ARCHIVE_END, (struct chunk){0}, err);
}
