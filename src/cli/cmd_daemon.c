/* The commands for programs that use sandboxes: `events` and `mcp`. */
#include "cli/cli.h"

#include "mcp/mcp.h"

#include <errno.h>

static const struct option follow = {"follow", 'f', NULL, "Keep printing new ones"};
static const struct option since = {"since", 0, "CURSOR",
                                    "Only those after the event with that cursor"};
static const struct option given = {"in", 0, "SCRATCH_ID",
                                    "Also let it use that scratch sandbox; repeatable"};

static bool print_event(json_t *event, struct err *err)
{
    print_json(event);
    return print_bytes("", 0) || output_flush(err);
}

static bool events(const struct args *args, struct op *op, struct err *err)
{
    int64_t cursor = 0;
    bool ok = args_read_count(args, &since, &cursor, err) &&
              op_events(cursor, args_has(args, &follow), print_event, output_flush, err);
    (void)op;
    return ok || err->cause == EPIPE;
}

static bool serve_mcp(const struct args *args, struct op *op, struct err *err)
{
    OWNED_SCRATCH_OPTIONS struct scratch_options options = {
        .repository = args->operands.count ? args->operands.items[0] : NULL};
    OWNED_STRS struct strs ids = {0};
    (void)op;
    args_all(args, &given, &ids);
    if (!args_read_scratch(args, &options, err))
        return false;
    if (!args_has(args, &option_idle))
        options.idle_ms = MCP_IDLE_MS;
    return mcp_serve(&options, &ids, err);
}

const struct command daemon_commands[] = {
    {
        .name = "events",
        .summary = "Print the workspace's events, one JSON object a line",
        .details =
            "They tell of runs, scratch sandboxes, merges and the gate's refusals. Store the\n"
            "last `cursor` that you have handled, and give it to --since.\n",
        .options = OPTIONS(&follow, &since, &option_json),
        .run = events,
    },
    {
        .name = "mcp",
        .operands = "[REPO]",
        .summary = "Serve scratch sandboxes to an agent, by MCP on stdio",
        .details =
            "The agent gets sandboxes of the repository that holds REPO or the current\n"
            "folder, made with these options. They stop after 30 idle minutes unless --idle\n"
            "says otherwise. It cannot merge: you do that, with `sandbox scratch merge`.\n",
        .options = OPTIONS(&given, &option_label, SCRATCH_FLAGS),
        .most = 1,
        .run = serve_mcp,
    },
    {0},
};
