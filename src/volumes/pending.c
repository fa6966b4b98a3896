#include "volumes/pending.h"

#include "base/clock.h"
#include "base/log.h"
#include "container/porter.h"
#include "os/patience.h"

#include <stdio.h>

#define LABEL_IMPORT LABEL_TRANSFER ".import"
#define LABEL_VOLUMES LABEL_TRANSFER ".volumes"
#define LABEL_NEW_VOLUMES LABEL_TRANSFER ".new"
#define BEGUN "import-begun"
#define COMMITTED "import-committed"

enum {
    SAID_MAX = 128 << 10,
    STARTING_S = 60
};

static bool mark(const struct sandbox *sandbox, const char *step, const struct pending *pending,
                 struct err *err)
{
    OWNED_JSON json_t *spec = porter_spec(sandbox, pending->image, step);
    OWNED char *name = str_fmt("%s-%s", sandbox->names.login, step);
    OWNED char *all = strs_join(&pending->volumes, " ");
    OWNED char *fresh = strs_join(&pending->new_volumes, " ");
    json_object_update_new(json_at(spec, "Labels"),
                           json_pack("{s:s,s:s,s:s}", LABEL_IMPORT, pending->id, LABEL_VOLUMES, all,
                                     LABEL_NEW_VOLUMES, str_eq(step, BEGUN) ? fresh : ""));
    return container_create(&sandbox->engine, name, spec, err);
}

bool pending_begin(const struct sandbox *sandbox, struct pending *pending, struct err *err)
{
    (void)snprintf(pending->id, sizeof pending->id, "%llx", (unsigned long long)clock_wall_us());
    for (struct patience patience = {0}; !mark(sandbox, BEGUN, pending, err);)
        if (!patience_again(&patience, err) || !pending_recover(sandbox, err))
            return false;
    return true;
}

bool pending_commit(const struct sandbox *sandbox, const struct pending *pending, struct err *err)
{
    return mark(sandbox, COMMITTED, pending, err);
}

static bool run_errand(const struct sandbox *sandbox, const struct errand *errand,
                       struct strs *lines, struct err *err)
{
    OWNED_PORTER struct porter porter = PORTER_NONE;
    OWNED_BUF struct buf said = BUF_CAPPED(SAID_MAX);
    if (errand->volumes->count &&
        (!porter_send(sandbox, errand, &porter, err) || !porter_await(&porter, &said, err)))
        return false;
    strs_split(lines, buf_str(&said), "\n");
    strs_remove(lines, ".done");
    return true;
}

bool pending_clear(const struct sandbox *sandbox, const struct pending *pending,
                   struct strs *occupied, struct err *err)
{
    struct errand errand = {
        .verb = "discard", .image = pending->image, .volumes = &pending->volumes};
    return run_errand(sandbox, &errand, occupied, err);
}

static bool list_containers(const struct sandbox *sandbox, json_t **containers, struct err *err)
{
    OWNED char *label = str_fmt(LABEL_TRANSFER "=%s", sandbox->names.login);
    return object_list(&sandbox->engine, CONTAINER, label, containers, err);
}

static bool dismiss(const struct sandbox *sandbox, json_t *container, struct err *err)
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
static bool list_surviving(const struct sandbox *sandbox, json_t *mark, struct strs *volumes,
                           struct err *err)
{
    OWNED_STRS struct strs names = {0};
    strs_split(&names, object_label(mark, LABEL_VOLUMES), " ");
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

static bool conclude(const struct sandbox *sandbox, json_t *mark, const char *verb, struct err *err)
{
    OWNED_STRS struct strs volumes = {0};
    OWNED_STRS struct strs occupied = {0};
    OWNED_STRS struct strs fresh = {0};
    struct errand errand = {
        .verb = verb, .image = json_text_at(mark, "ImageID"), .volumes = &volumes};
    if (!list_surviving(sandbox, mark, &volumes, err) ||
        !run_errand(sandbox, &errand, &occupied, err))
        return false;
    strs_split(&fresh, object_label(mark, LABEL_NEW_VOLUMES), " ");
    for (size_t i = 0; i < volumes.count; i++)
        if (strs_has(&fresh, volumes.items[i]) && !strs_has(&occupied, volumes.items[i]) &&
            !object_remove(&sandbox->engine, VOLUME, volumes.items[i], err))
            return false;
    return true;
}

/* committed is optional. */
static bool conclude_all(const struct sandbox *sandbox, json_t *begun, json_t *committed,
                         bool aloud, struct err *err)
{
    if (aloud)
        log_note("%s an import of volumes that was interrupted",
                 committed ? "finishing" : "undoing");
    /* In this order: the first mark alone would mean "undo". */
    if (conclude(sandbox, committed ? committed : begun, committed ? "commit" : "discard", err) &&
        dismiss(sandbox, begun, err) && dismiss(sandbox, committed, err))
        return true;
    err_cure(err, "Nothing is lost; the next `sandbox up` tries again.");
    return err_context(err, "%s the import", committed ? "finishing" : "undoing");
}

static bool settle(const struct sandbox *sandbox, bool aloud, struct err *err)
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
        else if (!is_exporting(container) && !dismiss(sandbox, container, err))
            return false;
    }
    /* The engine may act on a killed import's last request after that import was undone. */
    if (!str_eq(object_label(begun, LABEL_IMPORT), object_label(committed, LABEL_IMPORT))) {
        if (!dismiss(sandbox, committed, err))
            return false;
        committed = NULL;
    }
    return !begun || conclude_all(sandbox, begun, committed, aloud, err);
}

bool pending_settle(const struct sandbox *sandbox, struct err *err)
{
    return settle(sandbox, false, err);
}

bool pending_recover(const struct sandbox *sandbox, struct err *err)
{
    return settle(sandbox, true, err);
}

bool pending_abandon(const struct sandbox *sandbox, struct err *err)
{
    OWNED_JSON json_t *containers = NULL;
    bool ok = list_containers(sandbox, &containers, err);
    for (size_t i = 0; ok && i < json_array_size(containers); i++)
        ok = dismiss(sandbox, json_array_get(containers, i), err);
    return ok;
}
