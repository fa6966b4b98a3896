/* The commands for a repository's own environment, and for services. */
#include "cli/cli.h"

#include "devcontainer/devcontainer.h"

#include <string.h>

static bool show(const struct args *args, struct op *op, struct err *err)
{
    return op_devcontainer_show(op, args->operands.count ? args->operands.items[0] : "", err);
}

static void print_value(const char *title, json_t *value)
{
    OWNED_BUF struct buf text = {0};
    if (json_is_string(value))
        buf_add(&text, json_string_value(value));
    else if (value)
        buf_add_json(&text, value, JSON_ENCODE_ANY);
    if (value)
        print_line("%-21s %s", title, buf_str(&text));
}

static void print_plan(const struct args *args, const struct op *op)
{
    /* A title, the key, and for a list of objects the key in each. */
    static const char *const rows[][3] = {
        {"file", "file"},
        {"name", "name"},
        {"image", "image"},
        {"Dockerfile", "build.dockerfile"},
        {"context", "build.context"},
        {"Feature", "features", "id"},
        {"service", "services", "name"},
        {"user", "remoteUser"},
        {"folder", "workspaceFolder"},
        {"volume", "mounts", "target"},
        {"links", "links"},
        {"ports", "ports"},
        {"containerEnv", "containerEnv"},
        {"containerEnv", "secretEnv"},
        {"remoteEnv", "remoteEnv"},
        {"entrypoint", "entrypoints", ""},
        {"onCreateCommand", "onCreateCommands", ""},
        {"updateContentCommand", "updateContentCommands", ""},
        {"postCreateCommand", "postCreateCommands", ""},
        {"postStartCommand", "postStartCommands", ""},
        {"postAttachCommand", "postAttachCommands", ""},
        {"not known yet", "unknown", ""},
    };
    size_t i;
    json_t *item;
    (void)args;
    for (size_t row = 0; row < COUNT(rows); row++) {
        json_t *value = json_at(op->result, rows[row][1]);
        if (!rows[row][2] && (!json_is_object(value) || json_object_size(value)))
            print_value(rows[row][0], value);
        json_array_foreach (rows[row][2] ? value : NULL, i, item)
            print_value(rows[row][0], json_at(item, rows[row][2]));
    }
    json_array_foreach (json_at(op->result, "dropped"), i, item) {
        OWNED char *line = devcontainer_dropped_text(item);
        print_line("%-21s %s", "dropped", line);
    }
}

static bool list(const struct args *args, struct op *op, struct err *err)
{
    return op_services_list(op, args_last(args, &option_in), err);
}

static void print_list(const struct args *args, const struct op *op)
{
    static const struct column columns[] = {
        {"NAME", "name"}, {"STATE", "state"}, {"IMAGE", "image"}};
    (void)args;
    print_table(op, op->result, columns, COUNT(columns));
}

static bool logs(const struct args *args, struct op *op, struct err *err)
{
    return op_services_logs(op, args_last(args, &option_in), args->operands.items[0], err);
}

static void print_log(const struct args *args, const struct op *op)
{
    json_t *log = json_at(op->result, "log");
    OWNED_BUF struct buf text = {0};
    (void)args;
    buf_add_printable_lines(&text, json_string_value(log), json_string_length(log));
    print_text(buf_str(&text));
}

static bool restart(const struct args *args, struct op *op, struct err *err)
{
    return op_services_restart(op, args_last(args, &option_in), args->operands.items[0], err);
}

#define SERVICE_OPTIONS OPTIONS(&option_in, &option_devcontainer, &option_json)

const struct command devcontainer_commands[] = {
    {
        .name = "devcontainer show",
        .operands = "[FOLDER]",
        .summary = "Show what --devcontainer would use, and what it would drop",
        .details = "It runs and builds nothing, and needs no engine. It asks their registries for\n"
                   "the Features, and for the label of an image that the engine lacks.\n",
        .options = OPTIONS(&option_devcontainer, &option_json),
        .most = 1,
        .run = show,
        .print = print_plan,
    },
    {
        .name = "services",
        .summary = "Manage the databases and other services; alone, list them",
        .details = "They come from a devcontainer's Compose file, and from settings such as\n"
                   "SANDBOX_SERVICE_DB=\"postgres:17 POSTGRES_PASSWORD=dev\".\n",
        .options = SERVICE_OPTIONS,
        .run = list,
        .print = print_list,
    },
    {
        .name = "services list",
        .summary = "List them",
        .options = SERVICE_OPTIONS,
        .run = list,
        .print = print_list,
    },
    {
        .name = "services logs",
        .operands = "NAME",
        .summary = "Print the last 2,000 lines of one's output",
        .options = SERVICE_OPTIONS,
        .least = 1,
        .most = 1,
        .run = logs,
        .print = print_log,
    },
    {
        .name = "services restart",
        .operands = "NAME",
        .summary = "Start one afresh, with its data, and wait until it is ready",
        .options = SERVICE_OPTIONS,
        .least = 1,
        .most = 1,
        .run = restart,
    },
    {0},
};
