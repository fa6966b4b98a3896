/* The commands of snapshots and pools. */
#include "cli/cli.h"

static bool create(const struct args *args, struct op *op, struct err *err)
{
    return op_snapshots_create(op, args->operands.items[0], args->operands.items[1], err);
}

static bool list(const struct args *args, struct op *op, struct err *err)
{
    (void)args;
    return op_snapshots_list(op, err);
}

static void print_list(const struct args *args, const struct op *op)
{
    static const struct column columns[] = {
        {"NAME", "name"}, {"SIZE", "size"}, {"CREATED", "created"}, {"REPOSITORY", "repository"}};
    OWNED_JSON json_t *rows = json_deep_copy(op->result);
    size_t i;
    json_t *row;
    (void)args;
    json_array_foreach (rows, i, row)
        json_object_set_new(row, "size",
                            json_sprintf("%.1f MB", (double)json_count_at(row, "size") / 1e6));
    print_table(op, rows, columns, COUNT(columns));
}

static bool remove_one(const struct args *args, struct op *op, struct err *err)
{
    return op_snapshots_remove(op, args->operands.items[0], err);
}

static bool set_pool(const struct args *args, struct op *op, struct err *err)
{
    return op_pool_set(op, args->operands.items[0], args->operands.items[1], err);
}

static bool list_pools(const struct args *args, struct op *op, struct err *err)
{
    (void)args;
    return op_pool_list(op, err);
}

static void print_pools(const struct args *args, const struct op *op)
{
    static const struct column columns[] = {
        {"SNAPSHOT", "snapshot"}, {"SIZE", "size"}, {"READY", "ready"}, {"SETTINGS", "usable"}};
    OWNED_JSON json_t *rows = json_deep_copy(op->result);
    size_t i;
    json_t *row;
    (void)args;
    json_array_foreach (rows, i, row)
        json_object_set_new(row, "usable",
                            json_string(json_is_true(json_at(row, "usable")) ? "same" : "other"));
    print_table(op, rows, columns, COUNT(columns));
}

const struct command snapshot_commands[] = {
    {
        .name = "snapshots",
        .summary = "Work with copies of scratch sandboxes; alone, list them",
        .details = "Install dependencies once, take a snapshot, and start each agent from it with\n"
                   "`scratch create --from NAME` or `run-headless --scratch --from NAME`.\n",
        .options = OPTIONS(&option_json),
        .run = list,
        .print = print_list,
    },
    {
        .name = "snapshots create",
        .operands = "ID NAME",
        .summary = "Copy a scratch sandbox's clone, home and system",
        .details = "What runs there is paused meanwhile. Logins are left out, and those that were\n"
                   "made inside are named.\n",
        .options = OPTIONS(&option_json),
        .least = 2,
        .most = 2,
        .run = create,
    },
    {
        .name = "snapshots list",
        .summary = "List them, with their sizes",
        .options = OPTIONS(&option_json),
        .run = list,
        .print = print_list,
    },
    {
        .name = "snapshots remove",
        .operands = "NAME",
        .summary = "Remove one and its pool; sandboxes made from it go on",
        .options = OPTIONS(&option_json),
        .least = 1,
        .most = 1,
        .run = remove_one,
    },
    {
        .name = "pool",
        .summary = "Work with pools of started sandboxes; alone, list them",
        .details = "`--from SNAPSHOT` takes a sandbox from that snapshot's pool, which then fills\n"
                   "again in the background. A sandbox gets its logins only when it is taken.\n",
        .options = OPTIONS(&option_json),
        .run = list_pools,
        .print = print_pools,
    },
    {
        .name = "pool set",
        .operands = "SNAPSHOT SIZE",
        .summary = "Keep that many started; 0 removes the pool",
        .details = "It returns when the pool is full. Only commands with the same settings and\n"
                   "account take from it.\n",
        .options = OPTIONS(&option_json),
        .least = 2,
        .most = 2,
        .run = set_pool,
    },
    {
        .name = "pool list",
        .summary = "List them, with how many sandboxes are ready",
        .options = OPTIONS(&option_json),
        .run = list_pools,
        .print = print_pools,
    },
    {0},
};
