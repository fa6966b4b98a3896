/* `nuke`: lists all that an instance has, as {kind, name}, and removes it. It does not ask GitHub.
 */
#include "ops/ops.h"

#include "egress/egress.h"
#include "instance/helper.h"
#include "services/services.h"
#include "volumes/volumes.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#define KIND_SCRATCH "scratch sandbox"
#define KIND_SNAPSHOT "snapshot"

static void add_to_remove(json_t *to_remove, const char *kind, const char *name)
{
    json_array_append_new(to_remove, json_pack("{s:s,s:o}", "kind", kind, "name", json_text(name)));
}

/* Skip objects that have our name but not our label. */
static bool is_foreign(const struct err *err)
{
    if (err->kind == ERR_REFUSED)
        log_note("%s", err->text);
    return err->kind == ERR_REFUSED;
}

static bool plan_scratch(const struct sandbox *sandbox, json_t *to_remove, struct err *err)
{
    OWNED_JSON json_t *rows = scratch_list(sandbox, false, err);
    size_t i;
    json_t *row;
    json_array_foreach (rows, i, row)
        if (str_eq(json_text_at(row, "login"), sandbox->names.login) &&
            !str_eq(json_text_at(row, "state"), "elsewhere"))
            add_to_remove(to_remove, KIND_SCRATCH, json_text_at(row, "id"));
    return rows != NULL;
}

/* An image that no record names is listed as one. */
static bool plan_snapshots(const struct sandbox *sandbox, json_t *to_remove, struct err *err)
{
    OWNED_OBJECTS struct object_list images = {0};
    OWNED_STRS struct strs known = {0};
    OWNED_JSON json_t *records = snapshot_records(sandbox);
    size_t i;
    json_t *record;
    json_array_foreach (records, i, record) {
        if (!str_eq(json_text_at(record, "engine"), sandbox->endpoint.address))
            continue;
        add_to_remove(to_remove, KIND_SNAPSHOT, json_text_at(record, "name"));
        strs_add(&known, json_text_at(record, "image_id"));
    }
    if (!object_list(&sandbox->engine, IMAGE, LABEL_ROLE "=" ROLE_SNAPSHOT, &images, err))
        return false;
    for (i = 0; i < images.count; i++) {
        const struct object_info *image = &images.items[i];
        bool is_tagged = image->tags.count && *image->tags.items[0] != '<';
        if (is_tagged && str_eq(label_of(&image->labels, LABEL_LOGIN), sandbox->names.login) &&
            !strs_has(&known, image->id))
            add_to_remove(to_remove, "image", image->tags.items[0]);
    }
    return true;
}

static bool plan_engine_objects(const struct sandbox *sandbox, json_t *to_remove, struct err *err)
{
    const struct engine *engine = &sandbox->engine;
    OWNED_CONTAINER struct container_info container = {0};
    OWNED_OBJECTS struct object_list volumes = {0};
    OWNED char *label = str_fmt(LABEL_LOGIN "=%s", sandbox->names.login);
    if ((!sandbox_inspect(sandbox, &container, err) && (container.state || !is_foreign(err))) ||
        !object_list(engine, VOLUME, label, &volumes, err))
        return false;
    OWNED_CONTAINER struct container_info gate = {0};
    if (!container_inspect(engine, sandbox->names.gate, &gate, err) && !is_foreign(err))
        return false;
    if (container.state)
        add_to_remove(to_remove, "container", sandbox->names.container);
    if (gate.state)
        add_to_remove(to_remove, "container", sandbox->names.gate);
    OWNED_STRS struct strs names = {0};
    for (size_t i = 0; i < volumes.count; i++)
        if (!*label_of(&volumes.items[i].labels, LABEL_SCRATCH))
            strs_add(&names, volumes.items[i].id);
    strs_sort(&names);
    for (size_t i = 0; i < names.count; i++)
        add_to_remove(to_remove, "volume", names.items[i]);
    return true;
}

static void plan_folder(const struct sandbox *sandbox, json_t *to_remove, const char *kind,
                        const char *path, enum setting named_by)
{
    if (!file_exists(AT_FDCWD, path))
        return;
    /* A setting in the user's own file names the same folder for every workspace. */
    OWNED_OTHER_PINS struct other_pins others = {0};
    if (!path_below(sandbox->layout.workspace, path))
        other_pins_load(sandbox->layout.workspace, &others);
    if (others.count)
        log_note("keeping %s: another workspace may use it", path);
    else if (strs_has(&sandbox->pin.made, path) || !*config_text(sandbox->layout.config, named_by))
        add_to_remove(to_remove, kind, path);
    else
        log_note("keeping %s: it had files of yours before the sandbox used it", path);
}

static bool has_other_instances(const struct sandbox *sandbox)
{
    bool is_listed = strs_value(&sandbox->pin.homes, sandbox->names.login) != NULL;
    return sandbox->pin.homes.count > (is_listed ? 1 : 0);
}

/* Each goes before the one that it was built on. */
static bool plan_devcontainer_images(const struct sandbox *sandbox, json_t *to_remove,
                                     struct err *err)
{
    static const char *const roles[] = {"*-sandbox", "*-features", "*-base *-service-*"};
    OWNED char *prefix = str_fmt("%s/" DEVCONTAINER_IMAGE ":", sandbox->names.login);
    OWNED_OBJECTS struct object_list images = {0};
    OWNED_STRS struct strs tags = {0};
    if (!object_list(&sandbox->engine, IMAGE, NULL, &images, err))
        return false;
    for (size_t i = 0; i < images.count; i++)
        strs_add_all(&tags, &images.items[i].tags);
    for (size_t role = 0; role < COUNT(roles); role++)
        for (size_t i = 0; i < tags.count; i++)
            if (str_starts(tags.items[i], prefix) &&
                str_matches_any(roles[role], tags.items[i] + strlen(prefix), 0))
                add_to_remove(to_remove, "image", tags.items[i]);
    return true;
}

static bool plan_images(const struct sandbox *sandbox, json_t *to_remove, struct err *err)
{
    if (!plan_devcontainer_images(sandbox, to_remove, err))
        return false;
    const char *names[] = {sandbox->names.image, sandbox->names.gate_image,
                           sandbox->names.builder_image};
    for (size_t i = 0; i < COUNT(names); i++) {
        OWNED_OBJECT struct object_info image = {0};
        if (!object_inspect(&sandbox->engine, IMAGE, names[i], &image, err) && !is_foreign(err))
            return false;
        if (*image.id)
            add_to_remove(to_remove, "image", names[i]);
    }
    return true;
}

/* What a revert replaced may be the only copy of the user's own edit. */
static void note_reverted_files(void)
{
    OWNED char *state = state_folder();
    OWNED char *path = path_join(state, "reverted");
    if (path_is_dir(path))
        log_note("keeping %s, with the files that `audit --revert` replaced", path);
}

/* The image goes after the folders, since emptying those may take a container. */
static bool nuke_plan(struct sandbox *sandbox, bool all, json_t **to_remove, struct err *err)
{
    const struct layout *layout = &sandbox->layout;
    *to_remove = json_array();
    if (!identity_find_sandbox(sandbox, err) || !plan_scratch(sandbox, *to_remove, err) ||
        !plan_snapshots(sandbox, *to_remove, err) || !plan_engine_objects(sandbox, *to_remove, err))
        return false;
    bool is_last = all && !has_other_instances(sandbox);
    if (all)
        plan_folder(sandbox, *to_remove, "home", layout->home, SET_HOME_DIR);
    if (is_last)
        plan_folder(sandbox, *to_remove, "inbox", layout->inbox, SET_INBOX_DIR);
    else if (all)
        log_note("keeping the inbox and the pin, which other instances on this workspace use");
    if (!plan_images(sandbox, *to_remove, err))
        return false;
    if (is_last && pin_exists(layout->workspace))
        add_to_remove(*to_remove, "pin", layout->workspace);
    if (is_last)
        note_reverted_files();
    return true;
}

static bool remove_roots_files(const struct sandbox *sandbox, int parent, const char *path,
                               struct err *err)
{
    if (err->cause != EACCES && err->cause != EPERM)
        return false;
    if (root_cleanup_empty_folder(sandbox, parent, path, err) &&
        dir_remove_tree(parent, path_name(path), err))
        return true;
    return err_hint(err, "It holds files that were made with sudo inside; remove it with sudo.");
}

static bool remove_folder(struct sandbox *sandbox, const char *path, struct err *err)
{
    OWNED char *parent = path_parent(path);
    OWNED_FD int folder = layout_open(&sandbox->layout, parent, 0, err);
    if (folder >= 0 && (dir_remove_tree(folder, path_name(path), err) ||
                        remove_roots_files(sandbox, folder, path, err))) {
        strs_remove(&sandbox->pin.made, path);
        return true;
    }
    return err_context(err, "removing %s", path);
}

static bool remove_one(struct sandbox *sandbox, const char *kind, const char *name, struct err *err)
{
    if (str_eq(kind, "container") && str_eq(name, sandbox->names.gate))
        return gate_remove(sandbox, err);
    if (str_eq(kind, "container")) {
        const char *was;
        return op_discard(sandbox, &was, &(struct save_result){0}, err);
    }
    if (str_eq(kind, "volume") || str_eq(kind, "image"))
        return object_remove(&sandbox->engine, str_eq(kind, "image") ? IMAGE : VOLUME, name, err);
    if (str_eq(kind, "pin")) {
        pin_delete(&sandbox->pin);
        audit_delete(sandbox->layout.workspace);
        events_delete(sandbox->layout.workspace);
        name_remove_scope(sandbox->layout.inbox);
        editor_delete(sandbox->layout.workspace);
        mount_state_delete(&sandbox->layout);
        return true;
    }
    return remove_folder(sandbox,
                         str_eq(kind, "home") ? sandbox->layout.home : sandbox->layout.inbox, err);
}

static bool leave_workspace(struct sandbox *sandbox, struct err *err)
{
    struct pin *pin = &sandbox->pin;
    const char *home = strs_value(&pin->homes, sandbox->names.login);
    if (!home || !pin_exists(pin->workspace))
        return true;
    OWNED char *entry = str_fmt("%s=%s", sandbox->names.login, home);
    strs_remove(&pin->homes, entry);
    return pin_save(pin, err);
}

/* A pool goes with its snapshot, unless the record of that is damaged or lost. */
static void remove_stray_pools(const struct sandbox *sandbox)
{
    struct err err;
    OWNED_JSON json_t *rows = scratch_list(sandbox, true, &err);
    size_t i;
    json_t *row;
    json_array_foreach (rows, i, row)
        if (str_eq(json_text_at(row, "login"), sandbox->names.login) &&
            !scratch_destroy(json_text_at(row, "id"), true, &err))
            log_warning("%s", err.text);
}

static void warn_of(const struct err *err)
{
    log_warning("%s%s%s", err->text, *err->hint ? ". " : "", err->hint);
}

/* With the snapshots. Returns how many could not be removed. */
static size_t remove_scratch_sandboxes(struct sandbox *sandbox, json_t *to_remove, json_t *removed)
{
    size_t i, failures = 0;
    json_t *item;
    json_array_foreach (to_remove, i, item) {
        struct err err;
        OWNED_STRS struct strs saved = {0};
        const char *kind = json_text_at(item, "kind"), *name = json_text_at(item, "name");
        bool is_snapshot = str_eq(kind, KIND_SNAPSHOT);
        if (!is_snapshot && !str_eq(kind, KIND_SCRATCH))
            continue;
        if (is_snapshot ? !snapshot_remove(sandbox, name, &err)
                        : !scratch_save_and_remove(name, &saved, &err)) {
            warn_of(&err);
            failures++;
            continue;
        }
        if (!is_snapshot)
            json_object_set_new(item, "unmerged_work", json_from_strs(&saved));
        json_array_append(removed, item);
    }
    remove_stray_pools(sandbox);
    snapshot_remove_unfinished(sandbox);
    return failures;
}

static bool nuke_apply(struct sandbox *sandbox, bool all, json_t *to_remove, json_t *removed,
                       struct err *err)
{
    /* Before the workspace's lock: a command that holds a scratch sandbox's may wait for that. */
    size_t i, failures = remove_scratch_sandboxes(sandbox, to_remove, removed);
    OWNED_FD int workspace_lock = pin_lock(sandbox->layout.workspace, err);
    OWNED_FD int lock = workspace_lock < 0 ? -1 : sandbox_lock(sandbox, err);
    if (lock < 0 || !pin_load(sandbox->layout.workspace, &sandbox->pin, err) ||
        !volumes_abort_import(sandbox, err) || !services_stop(sandbox, err) ||
        !image_network_delete(sandbox, err))
        return false;
    ports_delete(sandbox);
    services_delete_state(sandbox);
    environment_delete(sandbox);
    mux_remove_dead_sockets();
    json_t *item;
    json_array_foreach (to_remove, i, item) {
        const char *kind = json_text_at(item, "kind");
        /* The pin is how a second try finds what is left. */
        if (str_eq(kind, KIND_SCRATCH) || str_eq(kind, KIND_SNAPSHOT) ||
            (str_eq(kind, "pin") && failures))
            continue;
        if (remove_one(sandbox, kind, json_text_at(item, "name"), err)) {
            json_array_append(removed, item);
            continue;
        }
        if (str_eq(kind, "container"))
            return false;
        warn_of(err);
        failures++;
    }
    if (failures)
        return err_set(err, "%zu of %zu could not be removed", failures,
                       json_array_size(to_remove));
    return !all || leave_workspace(sandbox, err);
}

static void name_what_runs(struct sandbox *sandbox, const char *verb)
{
    OWNED_STRS struct strs running = {0};
    (void)activity_inspect(sandbox, &running, ERR_IGNORED);
    OWNED char *text = strs_join_some(&running);
    if (running.count)
        log_warning("%s what runs in %s: %s", verb, sandbox->names.container, text);
}

static void name_what_runs_in_scratch(const char *id)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    if (scratch_open(id, &scratch, &sandbox, ERR_IGNORED))
        name_what_runs(&sandbox, "would end");
}

static bool confirm(const struct op *op, struct sandbox *sandbox, json_t *to_remove,
                    struct err *err)
{
    size_t i;
    json_t *item;
    json_array_foreach (to_remove, i, item) {
        const char *kind = json_text_at(item, "kind"), *name = json_text_at(item, "name");
        bool is_scratch = str_eq(kind, KIND_SCRATCH);
        log_note("would remove the %s %s%s", kind, name,
                 is_scratch ? ", after saving its unmerged work" : "");
        if (is_scratch)
            name_what_runs_in_scratch(name);
    }
    name_what_runs(sandbox, "would end");
    if (!op->ask) {
        err_usage(err, "nothing was removed: there is no terminal to ask on");
        return err_hint(err, "Add --yes.");
    }
    return op->ask("Remove these for good?") || err_set(err, "nothing was removed");
}

bool op_nuke(struct op *op, bool all, bool yes, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_JSON json_t *to_remove = NULL;
    if (!op_open_sandbox(op, NULL, &sandbox, err) || !nuke_plan(&sandbox, all, &to_remove, err))
        return false;
    if (yes)
        name_what_runs(&sandbox, "ending");
    else if (json_array_size(to_remove) && !confirm(op, &sandbox, to_remove, err))
        return false;
    op->result = json_pack("{s:s,s:[]}", "login", sandbox.names.login, "removed");
    if (!json_array_size(to_remove))
        op->summary = str_fmt("nothing of %s to remove", sandbox.names.login);
    return nuke_apply(&sandbox, all, to_remove, json_at(op->result, "removed"), err);
}
