/* Operations on snapshots, forks and pools. */
#include "ops/ops.h"

#include "scratch/pool.h"

enum {
    FORKS_MAX = 64,
    /* The first command in the sandbox that was just claimed goes first. */
    FILL_DELAY_MS = 300
};

static json_t *describe(json_t *record)
{
    static const char *const keys[] = {"name",       "size",     "created", "repository",
                                       "scratch_id", "left_out", "tag"};
    json_t *row = json_object();
    for (size_t i = 0; i < COUNT(keys); i++)
        json_object_set(row, str_eq(keys[i], "tag") ? "image" : keys[i], json_at(record, keys[i]));
    return row;
}

bool op_snapshots_create(struct op *op, const char *id, const char *name, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    OWNED_SNAPSHOT struct snapshot snapshot = SNAPSHOT_NONE;
    if (!name_check(name, "a snapshot", err) || !scratch_open(id, &scratch, &sandbox, err) ||
        !snapshot_create(&sandbox, &scratch, name, &snapshot, err))
        return false;
    op->result = describe(snapshot.state);
    op->summary = str_fmt("made the snapshot %s, of %.1f MB", name,
                          (double)json_count_at(op->result, "size") / 1e6);
    return true;
}

static bool open_instance(struct sandbox *sandbox, struct err *err)
{
    if (!sandbox_open(sandbox, err) || !identity_find_sandbox(sandbox, err))
        return false;
    snapshot_remove_unfinished(sandbox);
    return true;
}

bool op_snapshots_list(struct op *op, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    if (!open_instance(&sandbox, err))
        return false;
    OWNED_JSON json_t *records = snapshot_records(&sandbox);
    size_t i;
    json_t *record;
    op->result = json_array();
    json_array_foreach (records, i, record)
        json_array_append_new(op->result, describe(record));
    if (!json_array_size(records))
        op->summary = str_dup("there is no snapshot");
    return true;
}

bool op_snapshots_remove(struct op *op, const char *name, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    if (!open_instance(&sandbox, err) || !snapshot_remove(&sandbox, name, err))
        return false;
    op->result = json_pack("{s:s}", "removed", name);
    op->summary = str_fmt("removed the snapshot %s", name);
    return true;
}

bool op_scratch_fork(struct op *op, const char *id, const char *count, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    OWNED_STRS struct strs ids = {0};
    int64_t wanted = 1;
    if (count && (!parse_count(count, FORKS_MAX, &wanted) || !wanted))
        return err_usage(err, "--count needs a number from 1 to %d", FORKS_MAX);
    if (!scratch_enter(id, &sandbox, err) || !scratch_load(id, &scratch, err))
        return false;
    bool ok = scratch_fork(&sandbox, &scratch, (size_t)wanted, &ids, err);
    if (ids.count)
        op->result = json_pack("{s:s,s:o}", "parent", scratch.id, "ids", json_from_strs(&ids));
    return ok;
}

bool op_scratch_restore(struct op *op, const char *id, const char *name, struct err *err)
{
    op->result = scratch_restore(id, name, err);
    if (!op->result)
        return false;
    op->summary = str_fmt("restored %s to %s; what it had before is the snapshot %s", id, name,
                          json_text_at(op->result, "kept_snapshot"));
    return true;
}

static bool prepare_pool(const char *name, struct sandbox *sandbox, struct scratch_request *request,
                         struct err *err)
{
    struct scratch_options options = {.snapshot = name, .takes_snapshots_repository = true};
    return sandbox_open(sandbox, err) && op_prepare_scratch(sandbox, &options, request, err);
}

bool op_pool_set(struct op *op, const char *name, const char *size, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_SCRATCH_REQUEST struct scratch_request request = {0};
    int64_t count;
    if (!parse_count(size, POOL_SIZE_MAX, &count))
        return err_usage(err, "a pool's size is a number from 0 to %d", POOL_SIZE_MAX);
    if (!prepare_pool(name, &sandbox, &request, err) ||
        !pool_set(&sandbox, &request, (size_t)count, err))
        return false;
    op->result = json_pack("{s:s,s:I}", "snapshot", name, "size", (json_int_t)count);
    op->summary = count ? str_fmt("the pool of %s has %lld ready", name, (long long)count)
                        : str_fmt("%s has no pool", name);
    return true;
}

bool op_pool_fill(const char *name, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_SCRATCH_REQUEST struct scratch_request request = {0};
    clock_sleep_ms(FILL_DELAY_MS);
    return prepare_pool(name, &sandbox, &request, err) && pool_fill(&sandbox, &request, err);
}

bool op_pool_list(struct op *op, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    if (!open_instance(&sandbox, err))
        return false;
    if (!scratch_choose_settings(&sandbox, err))
        return false;
    OWNED_JSON json_t *records = snapshot_records(&sandbox);
    size_t i;
    json_t *record;
    op->result = json_array();
    json_array_foreach (records, i, record) {
        OWNED_SNAPSHOT struct snapshot snapshot = SNAPSHOT_NONE;
        if (snapshot_open(&sandbox, json_text_at(record, "name"), &snapshot, ERR_IGNORED))
            json_array_append_new(op->result, pool_describe(&sandbox, &snapshot));
    }
    if (!json_array_size(op->result))
        op->summary = str_dup("there is no pool");
    return true;
}
