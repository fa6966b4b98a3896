#include "volumes/import_txn.h"

#include "base/clock.h"
#include "base/log.h"
#include "container/helper.h"
#include "os/backoff.h"

#include <stdio.h>

#define LABEL_IMPORT LABEL_TRANSFER ".import"
#define LABEL_VOLUMES LABEL_TRANSFER ".volumes"
#define LABEL_NEW_VOLUMES LABEL_TRANSFER ".new"
#define BEGUN "import-begun"
#define COMMITTED "import-committed"

enum {
    OUTPUT_MAX = 128 << 10,
    STARTING_S = 60
};

static bool save_phase(const struct sandbox *sandbox, const char *step,
                       const struct import_txn *txn, struct err *err)
{
    OWNED_JSON json_t *config = helper_spec(sandbox, txn->image, step);
    OWNED char *name = str_fmt("%s-%s", sandbox->names.login, step);
    OWNED char *all = strs_join(&txn->volumes, " ");
    OWNED char *fresh = strs_join(&txn->new_volumes, " ");
    json_object_update_new(json_at(config, "Labels"),
                           json_pack("{s:s,s:s,s:s}", LABEL_IMPORT, txn->id, LABEL_VOLUMES, all,
                                     LABEL_NEW_VOLUMES, str_eq(step, BEGUN) ? fresh : ""));
    return container_create(&sandbox->engine, name, config, err);
}

bool import_txn_begin(const struct sandbox *sandbox, struct import_txn *txn, struct err *err)
{
    (void)snprintf(txn->id, sizeof txn->id, "%llx", (unsigned long long)clock_wall_us());
    for (struct backoff backoff = {0}; !save_phase(sandbox, BEGUN, txn, err);)
        if (!backoff_retry(&backoff, err) || !import_txn_recover(sandbox, err))
            return false;
    return true;
}

bool import_txn_commit(const struct sandbox *sandbox, const struct import_txn *txn, struct err *err)
{
    return save_phase(sandbox, COMMITTED, txn, err);
}

static bool run_helper(const struct sandbox *sandbox, const struct helper_job *job,
                       struct strs *lines, struct err *err)
{
    OWNED_HELPER struct helper_container helper = HELPER_NONE;
    OWNED_BUF struct buf output = BUF_CAPPED(OUTPUT_MAX);
    if (job->volumes->count &&
        (!helper_start(sandbox, job, &helper, err) || !helper_wait(&helper, &output, err)))
        return false;
    strs_split(lines, buf_str(&output), "\n");
    strs_remove(lines, ".done");
    return true;
}

bool import_txn_clear_staging(const struct sandbox *sandbox, const struct import_txn *txn,
                              struct strs *occupied, struct err *err)
{
    struct helper_job job = {.verb = "discard", .image = txn->image, .volumes = &txn->volumes};
    return run_helper(sandbox, &job, occupied, err);
}

static bool list_containers(const struct sandbox *sandbox, json_t **containers, struct err *err)
{
    OWNED char *label = str_fmt(LABEL_TRANSFER "=%s", sandbox->names.login);
    return object_list(&sandbox->engine, CONTAINER, label, containers, err);
}

static bool remove_container(const struct sandbox *sandbox, json_t *container, struct err *err)
{
    return !container ||
           object_remove(&sandbox->engine, CONTAINER, json_text_at(container, "Id"), err);
}

/* An export holds no lock, since it may be piped into an import of the same login. */
static bool is_exporting(json_t *container)
{
    const char *state = json_text_at(container, "State");
    bool is_starting = str_eq(state, "created") &&
                       clock_wall_s() - json_count_at(container, "Created") < STARTING_S;
    const char *step = object_label(container, LABEL_TRANSFER_STEP);
    return (str_eq(step, "pack") || str_eq(step, "writers")) &&
           (is_starting || str_eq(state, "running"));
}

/* Mounting one that is gone would make it again, without our labels. */
static bool list_surviving(const struct sandbox *sandbox, json_t *save_phase, struct strs *volumes,
                           struct err *err)
{
    OWNED_STRS struct strs names = {0};
    strs_split(&names, object_label(save_phase, LABEL_VOLUMES), " ");
    for (size_t i = 0; i < names.count; i++) {
        OWNED_JSON json_t *volume = NULL;
        if (volume_name_is_valid(names.items[i]) &&
            !object_inspect(&sandbox->engine, VOLUME, names.items[i], &volume, err))
            return false;
        if (volume)
            strs_add(volumes, names.items[i]);
    }
    return true;
}

static bool finish_one(const struct sandbox *sandbox, json_t *save_phase, const char *verb,
                       struct err *err)
{
    OWNED_STRS struct strs volumes = {0};
    OWNED_STRS struct strs occupied = {0};
    OWNED_STRS struct strs fresh = {0};
    struct helper_job job = {
        .verb = verb, .image = json_text_at(save_phase, "ImageID"), .volumes = &volumes};
    if (!list_surviving(sandbox, save_phase, &volumes, err) ||
        !run_helper(sandbox, &job, &occupied, err))
        return false;
    strs_split(&fresh, object_label(save_phase, LABEL_NEW_VOLUMES), " ");
    for (size_t i = 0; i < volumes.count; i++)
        if (strs_has(&fresh, volumes.items[i]) && !strs_has(&occupied, volumes.items[i]) &&
            !object_remove(&sandbox->engine, VOLUME, volumes.items[i], err))
            return false;
    return true;
}

/* committed is optional. */
static bool finish_all(const struct sandbox *sandbox, json_t *begun, json_t *committed,
                       bool prints_note, struct err *err)
{
    if (prints_note)
        log_note("%s an import of volumes that was interrupted",
                 committed ? "finishing" : "undoing");
    /* In this order: the first mark alone would mean "undo". */
    if (finish_one(sandbox, committed ? committed : begun, committed ? "commit" : "discard", err) &&
        remove_container(sandbox, begun, err) && remove_container(sandbox, committed, err))
        return true;
    err_hint(err, "Nothing is lost; the next `sandbox up` tries again.");
    return err_context(err, "%s the import", committed ? "finishing" : "undoing");
}

static bool finish(const struct sandbox *sandbox, bool prints_note, struct err *err)
{
    OWNED_JSON json_t *containers = NULL;
    json_t *begun = NULL, *committed = NULL, *container;
    size_t i;
    if (!list_containers(sandbox, &containers, err))
        return false;
    json_array_foreach (containers, i, container) {
        const char *step = object_label(container, LABEL_TRANSFER_STEP);
        if (str_eq(step, BEGUN))
            begun = container;
        else if (str_eq(step, COMMITTED))
            committed = container;
        else if (!is_exporting(container) && !remove_container(sandbox, container, err))
            return false;
    }
    /* The engine may act on a killed import's last request after that import was undone. */
    if (!str_eq(object_label(begun, LABEL_IMPORT), object_label(committed, LABEL_IMPORT))) {
        if (!remove_container(sandbox, committed, err))
            return false;
        committed = NULL;
    }
    return !begun || finish_all(sandbox, begun, committed, prints_note, err);
}

bool import_txn_finish(const struct sandbox *sandbox, struct err *err)
{
    return finish(sandbox, false, err);
}

bool import_txn_recover(const struct sandbox *sandbox, struct err *err)
{
    return finish(sandbox, true, err);
}

bool import_txn_abort(const struct sandbox *sandbox, struct err *err)
{
    OWNED_JSON json_t *containers = NULL;
    bool ok = list_containers(sandbox, &containers, err);
    for (size_t i = 0; ok && i < json_array_size(containers); i++)
        ok = remove_container(sandbox, json_array_get(containers, i), err);
    return ok;
}
