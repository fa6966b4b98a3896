#include "scratch/destroy.h"

#include "base/log.h"
#include "scratch/storage.h"

#include <string.h>

static const char *state_of(const struct sandbox *sandbox, const struct scratch *scratch,
                            const char *on_engine)
{
    bool is_ready = str_eq(scratch_text(scratch, "phase"), PHASE_READY);
    bool is_held = scratch_is_held(scratch);
    if (!is_ready && is_held)
        return scratch->state ? scratch_text(scratch, "phase") : PHASE_CREATING;
    if (!*on_engine && scratch_is_on_other_engine(sandbox, scratch))
        return "elsewhere";
    if (!is_ready || (*scratch_text(scratch, "run") && !is_held))
        return "abandoned";
    return *on_engine ? on_engine : "lost";
}

static json_t *describe(const struct sandbox *sandbox, const struct scratch *scratch, json_t *known)
{
    static const char *const keys[] = {"created", "repository", "login", "workspace", "run"};
    json_t *row = json_pack("{s:s,s:s}", "id", scratch->id, "state",
                            state_of(sandbox, scratch, json_text_at(known, "state")));
    for (size_t i = 0; i < COUNT(keys); i++) {
        const char *text =
            scratch_text(scratch->state ? scratch : &(struct scratch){.state = known}, keys[i]);
        json_object_set_new(row, keys[i], json_text(*text ? text : NULL));
    }
    const char *login = json_text_at(row, "login");
    json_object_set_new(row, "container",
                        *login ? json_sprintf("%s-scratch-%s", login, scratch->id) : json_null());
    return row;
}

/* "" for what holds no work, such as a gate. */
static const char *state_on_engine(enum object_kind kind, json_t *object)
{
    if (!str_eq(object_label(object, LABEL_ROLE), ROLE_SCRATCH))
        return "";
    if (kind == VOLUME)
        return storage_holds_clone(object) ? "stopped" : "";
    const char *state = json_text_at(object, "State");
    return str_eq(state, "running") || str_eq(state, "paused") ? state : "stopped";
}

/* By id. A gate or its volume may be all that is left of one. */
static bool ask_engine(const struct engine *engine, enum object_kind kind, json_t *known,
                       struct err *err)
{
    OWNED_JSON json_t *objects = NULL;
    if (!object_list(engine, kind, LABEL_SCRATCH, &objects, err))
        return false;
    size_t i;
    json_t *object;
    json_array_foreach (objects, i, object) {
        const char *id = object_label(object, LABEL_SCRATCH);
        const char *state = state_on_engine(kind, object);
        const char *so_far = json_text_at(json_object_get(known, id), "state");
        bool says_more = !*so_far || (*state && str_eq(so_far, "stopped"));
        if (scratch_id_is_valid(id) && says_more)
            json_object_set_new(known, id,
                                json_pack("{s:s,s:s,s:s}", "state", state, "login",
                                          object_label(object, LABEL_LOGIN), "workspace",
                                          object_label(object, LABEL_WORKSPACE)));
    }
    return true;
}

static void insert_by_age(json_t *rows, json_t *row)
{
    size_t at = json_array_size(rows);
    while (at && strcmp(json_text_at(json_array_get(rows, at - 1), "created"),
                        json_text_at(row, "created")) > 0)
        at--;
    json_array_insert_new(rows, at, row);
}

json_t *scratch_list(const struct sandbox *sandbox, struct err *err)
{
    OWNED_JSON json_t *known = json_object();
    OWNED_STRS struct strs ids = {0};
    if (!ask_engine(&sandbox->engine, CONTAINER, known, err) ||
        !ask_engine(&sandbox->engine, VOLUME, known, err))
        return NULL;
    scratch_ids(&ids);
    const char *id;
    json_t *facts;
    json_object_foreach (known, id, facts)
        if (!strs_has(&ids, id) && str_eq(json_text_at(facts, "login"), sandbox->names.login))
            strs_add(&ids, id);
    json_t *rows = json_array();
    for (size_t i = 0; i < ids.count; i++) {
        OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
        if (!scratch_load(ids.items[i], &scratch, err))
            log_warning("%s", err->text);
        insert_by_age(rows, describe(sandbox, &scratch, json_object_get(known, scratch.id)));
    }
    return rows;
}
