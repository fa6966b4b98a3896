/* Snapshots' records. Each comes before its image and goes after it, so that whatever a kill leaves
 * can be found. */
#include "scratch/snapshot.h"

#include "git/git.h"
#include "scratch/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KIND "snapshots"

void snapshot_free(struct snapshot *snapshot)
{
    free(snapshot->name);
    json_release(&snapshot->state);
    fd_close(&snapshot->lock);
    *snapshot = SNAPSHOT_NONE;
}

const char *snapshot_text(const struct snapshot *snapshot, const char *key)
{
    return json_text_at(snapshot->state, key);
}

static void locate(const struct sandbox *sandbox, const char *name, struct snapshot *snapshot)
{
    OWNED char *both = str_fmt("%s/%s", sandbox->names.login ? sandbox->names.login : "", name);
    snapshot->name = str_dup(name);
    snapshot->key = state_key(both);
}

static char *lock_name(const struct snapshot *snapshot)
{
    return str_fmt("snapshot-%s", snapshot->key.text);
}

static char *all_folder(void)
{
    OWNED char *state = state_folder();
    return path_join(state, KIND);
}

static bool load(struct snapshot *snapshot, struct err *err)
{
    json_release(&snapshot->state);
    snapshot->state = NULL;
    return state_load(KIND, snapshot->key.text, &snapshot->state, err) ||
           err_hint(err, "If an upgrade does not help, `sandbox snapshots remove %s` drops it.",
                    snapshot->name);
}

static bool is_ready(json_t *record)
{
    return str_eq(json_text_at(record, "phase"), PHASE_READY);
}

static bool unknown(const char *name, struct err *err)
{
    err_usage(err, "there is no snapshot \"%.80s\"", name);
    err_code(err, CODE_NOT_FOUND);
    return err_hint(err, "`sandbox snapshots list` shows those that there are.");
}

bool snapshot_open(struct sandbox *sandbox, const char *name, struct snapshot *snapshot,
                   struct err *err)
{
    locate(sandbox, name, snapshot);
    return load(snapshot, err) && (is_ready(snapshot->state) || unknown(name, err));
}

int snapshot_hold(const struct snapshot *snapshot, struct err *err)
{
    OWNED char *name = lock_name(snapshot);
    OWNED_FD int lock = state_lock_shared(name, err);
    OWNED_JSON json_t *now = NULL;
    if (lock < 0 || !state_load(KIND, snapshot->key.text, &now, err))
        return -1;
    if (json_equal(now, snapshot->state))
        return fd_move(&lock);
    unknown(snapshot->name, err);
    return -1;
}

bool snapshot_check_use(const struct sandbox *sandbox, const struct snapshot *snapshot,
                        const char *top, struct err *err)
{
    const char *name = snapshot->name, *repository = snapshot_text(snapshot, "repository");
    OWNED char *git_folder = str_eq(top, repository) ? NULL : repo_git_folder(top);
    if (!str_eq(top, repository) && !str_eq(git_folder, snapshot_text(snapshot, "git_folder"))) {
        err_usage(err, "the snapshot %s is of %s, not of %s", name, repository, top);
        return err_hint(err, "Use it for that repository, or make a snapshot of this one.");
    }
    if (json_count_at(snapshot->state, "account_id") != sandbox->pin.account.id)
        err_refuse(err, "to use the snapshot %s: it was made as another account", name);
    else if (sandbox->layout.config->strict && !json_is_true(json_at(snapshot->state, "strict")))
        err_refuse(err, "to use the snapshot %s in strict mode: sudo could change its system",
                   name);
    else
        return true;
    return err_hint(err, "Make another, of a new scratch sandbox.");
}

bool snapshot_check_image(const struct sandbox *sandbox, const struct snapshot *snapshot,
                          struct err *err)
{
    bool exists;
    struct sandbox on_docker;
    if (!sandbox_on_docker(sandbox, &on_docker, err) ||
        !image_exists(&on_docker.engine, snapshot_text(snapshot, "image_id"), &exists, err))
        return false;
    if (exists)
        return true;
    err_set(err, "this engine does not have the snapshot %s", snapshot->name);
    err_code(err, CODE_NOT_FOUND);
    return err_hint(err,
                    "Choose its engine with DOCKER_HOST. If its image was removed, run `sandbox "
                    "snapshots remove %s`.",
                    snapshot->name);
}

/* Loose objects never change, so links do for copies. */
static bool link_objects(const char *from_path, const char *to_path, struct err *err)
{
    OWNED char *source_path = path_join(from_path, "objects");
    OWNED char *target_path = path_join(to_path, "objects");
    OWNED_STRS struct strs folders = {0};
    OWNED_FD int source = dir_open(source_path, ERR_IGNORED);
    OWNED_FD int target = dir_make(target_path, 0700, err);
    if (target < 0 || (source >= 0 && !dir_list(source, &folders, err)))
        return false;
    for (size_t i = 0; i < folders.count; i++) {
        OWNED_STRS struct strs names = {0};
        OWNED_FD int from = dir_open_beneath(source, folders.items[i], ERR_IGNORED);
        OWNED_FD int to = from < 0 ? -1 : dir_make_beneath(target, folders.items[i], 0700, err);
        if (from >= 0 && (to < 0 || !dir_list(from, &names, err)))
            return false;
        for (size_t j = 0; j < names.count; j++)
            if (linkat(from, names.items[j], to, names.items[j], 0) < 0 && errno != EEXIST)
                return err_sys(err, "cannot link a file of %s", source_path);
    }
    return true;
}

static char *own_folder(const struct snapshot *snapshot)
{
    OWNED char *all = all_folder();
    return path_join(all, snapshot->key.text);
}

bool snapshot_give_history(const struct snapshot *snapshot, struct scratch *scratch,
                           struct err *err)
{
    OWNED char *folder = own_folder(snapshot);
    scratch_copy_history(json_at(snapshot->state, "history"), scratch->state);
    return link_objects(folder, scratch->folder, err);
}

/* With the lock. A record that cannot be read names no image, and `nuke` finds that. */
static bool erase(const struct sandbox *sandbox, struct snapshot *snapshot, struct err *err)
{
    OWNED char *all = all_folder();
    OWNED_FD int folder = dir_make(all, 0700, err);
    json_object_set_new(snapshot->state, "phase", json_string(PHASE_REMOVING));
    if (snapshot->state) /* a full disk must not stand in the way */
        (void)state_save(KIND, snapshot->key.text, snapshot->state, err);
    if (folder < 0 || !snapshot_remove_image(sandbox, snapshot, err) ||
        !dir_remove_tree(folder, snapshot->key.text, err))
        return err_context(err, "removing the snapshot %s", snapshot->name);
    state_delete(KIND, snapshot->key.text);
    return true;
}

static json_t *all_records(const struct sandbox *sandbox)
{
    OWNED char *all = all_folder();
    OWNED_FD int folder = dir_open(all, ERR_IGNORED);
    OWNED_STRS struct strs names = {0};
    json_t *records = json_array();
    if (folder >= 0)
        (void)dir_list(folder, &names, ERR_IGNORED);
    for (size_t i = 0; i < names.count; i++) {
        OWNED_JSON json_t *record = NULL;
        OWNED char *key = str_ndup(names.items[i], strcspn(names.items[i], "."));
        struct err err;
        if (!*key || !str_ends(names.items[i], ".json"))
            continue;
        if (!state_load(KIND, key, &record, &err))
            log_warning("%s", err.text);
        else if (str_eq(json_text_at(record, "login"), sandbox->names.login))
            scratch_insert_by_age(records, json_incref(record));
    }
    return records;
}

json_t *snapshot_records(const struct sandbox *sandbox)
{
    json_t *records = all_records(sandbox);
    for (size_t i = json_array_size(records); i--;)
        if (!is_ready(json_array_get(records, i)))
            json_array_remove(records, i);
    return records;
}

void snapshot_remove_unfinished(const struct sandbox *sandbox)
{
    OWNED_JSON json_t *records = all_records(sandbox);
    size_t i;
    json_t *record;
    json_array_foreach (records, i, record) {
        OWNED_SNAPSHOT struct snapshot snapshot = SNAPSHOT_NONE;
        struct err err;
        if (is_ready(record) || !str_eq(json_text_at(record, "engine"), sandbox->endpoint.address))
            continue;
        locate(sandbox, json_text_at(record, "name"), &snapshot);
        OWNED char *lock = lock_name(&snapshot);
        snapshot.lock = state_lock_within(lock, 0, &err);
        if (snapshot.lock < 0 || !load(&snapshot, &err) || is_ready(snapshot.state))
            continue;
        if (!erase(sandbox, &snapshot, &err))
            log_warning("%s", err.text);
        else if (*snapshot.name == '.')
            state_delete_lock(lock);
    }
}

bool snapshot_remove(struct sandbox *sandbox, const char *name, struct err *err)
{
    OWNED_SNAPSHOT struct snapshot snapshot = SNAPSHOT_NONE;
    locate(sandbox, name, &snapshot);
    OWNED char *lock = lock_name(&snapshot);
    if (load(&snapshot, err) ? !snapshot.state && !unknown(name, err) : err->code != CODE_DAMAGED)
        return false;
    if (!pool_remove(&snapshot, err))
        return false;
    snapshot.lock = state_lock(lock, err);
    (void)load(&snapshot, ERR_IGNORED);
    return snapshot.lock >= 0 && erase(sandbox, &snapshot, err);
}

struct taking {
    const struct sandbox *sandbox;
    const struct scratch *scratch;
    const struct container_info *container;
    struct snapshot *snapshot;
};

static void begin_record(const struct taking *self)
{
    static const char *const copied[] = {"login", "engine", "repository", "git_folder",
                                         "account_id"};
    struct snapshot *snapshot = self->snapshot;
    const char *name = snapshot->name;
    json_t *history = json_object();
    scratch_copy_history(self->scratch->state, history);
    /* Another state folder may have a snapshot of this name. */
    OWNED char *tag = str_fmt("%s/sandbox-snapshot:%s-%08x", self->sandbox->names.login,
                              *name == '.' ? "fork" : name, randombytes_random());
    json_release(&snapshot->state);
    snapshot->state =
        json_pack("{s:s,s:s,s:s,s:s,s:s,s:b,s:o}", "phase", PHASE_CREATING, "name", name, "tag",
                  tag, "scratch_id", self->scratch->id, "created", clock_iso(clock_wall_us()).text,
                  "strict", self->sandbox->layout.config->strict, "history", history);
    json_object_set(snapshot->state, KEY_ENVIRONMENT, self->sandbox->layout.environment);
    for (size_t i = 0; i < COUNT(copied); i++)
        json_object_set(snapshot->state, copied[i], json_at(self->scratch->state, copied[i]));
}

/* In a job, so that a killed caller leaves no sandbox paused. */
static bool take(void *context, struct buf *output, struct err *err)
{
    (void)output;
    const struct taking *self = context;
    struct snapshot *snapshot = self->snapshot;
    OWNED char *folder = own_folder(snapshot);
    begin_record(self);
    bool ok = state_save_synced(KIND, snapshot->key.text, snapshot->state, err) &&
              link_objects(self->scratch->folder, folder, err) &&
              snapshot_make_image(self->sandbox, self->container, snapshot, err);
    if (ok && *snapshot->name != '.')
        json_object_set_new(snapshot->state, "phase", json_string(PHASE_READY));
    if (ok && state_save_synced(KIND, snapshot->key.text, snapshot->state, err))
        return true;
    (void)erase(self->sandbox, snapshot, ERR_IGNORED);
    return err_context(err, "copying the files of %s", self->scratch->id);
}

static void name_left_out(const struct snapshot *snapshot)
{
    size_t i;
    json_t *path;
    json_array_foreach (json_at(snapshot->state, "left_out"), i, path)
        log_warning("left out of the copy: the login or secret in %s", json_string_value(path));
}

bool snapshot_take(const struct sandbox *sandbox, const struct scratch *scratch,
                   const struct container_info *container, const char *name,
                   struct snapshot *snapshot, struct err *err)
{
    OWNED char *own_name = name ? str_dup(name) : str_fmt(".%08x", randombytes_random());
    struct sandbox_address address = channel_address_of(sandbox, container);
    OWNED_CONN struct conn awake = CONN_CLOSED;
    if (!channel_hold(&address, &awake, err))
        return false;
    snapshot_remove_unfinished(sandbox);
    locate(sandbox, own_name, snapshot);
    OWNED char *lock = lock_name(snapshot);
    snapshot->lock = state_lock(lock, err);
    if (snapshot->lock < 0 || !load(snapshot, err))
        return false;
    if (is_ready(snapshot->state)) {
        err_usage(err, "there is a snapshot %s already", own_name);
        return err_hint(err, "Choose another name, or run `sandbox snapshots remove %s`.",
                        own_name);
    }
    if ((snapshot->state && !erase(sandbox, snapshot, err)) ||
        !job_run(take, &(struct taking){sandbox, scratch, container, snapshot}, NULL, err) ||
        !load(snapshot, err))
        return false;
    name_left_out(snapshot);
    return true;
}

bool snapshot_create(struct sandbox *sandbox, struct scratch *scratch, const char *name,
                     struct snapshot *snapshot, struct err *err)
{
    OWNED_CONTAINER struct container_info container = {0};
    if (!sandbox_require_docker(sandbox, "a snapshot or a fork of a running sandbox", err))
        return false;
    OWNED_FD int lock = scratch_find(sandbox, scratch, &container, err);
    return lock >= 0 && container_resume(sandbox, &container, err) &&
           sandbox_inspect(sandbox, &container, err) &&
           snapshot_take(sandbox, scratch, &container, name, snapshot, err);
}
