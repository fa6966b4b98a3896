#include "volumes/pause.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/path.h"
#include "container/activity.h"
#include "container/helper.h"

#include <sodium.h>
#include <unistd.h>

enum {
    WRITERS_WAIT_MS = 5000,
    RETRY_MAX_MS = 100,
    LISTING_MAX = 4 << 20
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
    return container_action(guard->engine, guard->container, "unpause", err);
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

void pause_end(struct pause *pause)
{
    struct err not_paused;
    fd_close(&pause->held);
    (void)job_finish(&pause->guard, NULL, &not_paused);
    job_release(&pause->guard);
}

static bool is_in_volumes(const char *path, json_t *container, const struct strs *volumes)
{
    size_t i;
    json_t *mount;
    json_array_foreach (json_at(container, "Mounts"), i, mount)
        if (strs_has(volumes, json_text_at(mount, "Name")) &&
            path_below(json_text_at(mount, "Destination"), path))
            return true;
    return false;
}

static bool list_open_files(struct helper_container *helper, json_t *container,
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

static bool await_writers(const struct sandbox *sandbox, json_t *container,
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
            OWNED char *names = activity_text(&open);
            log_warning("these stay open for writing, and are copied as they are at this instant: "
                        "%s",
                        names);
            return true;
        }
        if (!container_action(engine, name, "unpause", err))
            return false;
        clock_sleep_ms(1 + (int)randombytes_uniform(RETRY_MAX_MS)); /* out of step with a loop */
        if (!container_action(engine, name, "pause", err))
            return false;
    }
}

bool pause_begin(const struct sandbox *sandbox, const char *image, const struct strs *volumes,
                 struct pause *pause, struct err *err)
{
    const struct engine *engine = &sandbox->engine;
    const char *name = sandbox->names.container;
    OWNED_JSON json_t *container = NULL;
    OWNED_HELPER struct helper_container helper = HELPER_NONE;
    if (!object_inspect(engine, CONTAINER, name, &container, err))
        return err->kind == ERR_REFUSED;
    if (!container_is_up(container) || json_is_true(json_at(container, "State.Paused")))
        return true;
    struct helper_job job = {.verb = "writers",
                             .image = image,
                             .volumes = &(struct strs){0},
                             .processes_of = json_text_at(container, "Id")};
    if (!start_guard(engine, name, pause, err) || !helper_start(sandbox, &job, &helper, err))
        return false;
    if (!container_action(engine, name, "pause", err)) {
        log_note("%s; a file that changes meanwhile fails the export", err->text);
        return true;
    }
    log_note("%s is running, and is paused until the export ends", name);
    return await_writers(sandbox, container, &helper, volumes, err);
}
