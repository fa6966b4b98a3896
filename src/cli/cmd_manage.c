/* The commands that set a sandbox up, and remove it. */
#include "cli/cli.h"

static const struct option no_cache = {"no-cache", 0, NULL,
                                       "Run every step again, which fetches current packages"};
static const struct option check = {"check", 0, NULL,
                                    "Write nothing; exit with 1 unless it is current"};
static const struct option force = {"force", 0, NULL, "Replace a file of your own"};
static const struct option start = {"start", 0, "FOLDER",
                                    "What the file has the editor run: `up`, for that folder"};
static const struct option all = {"all", 0, NULL,
                                  "Also the home; and the inbox and pin, unless they are shared"};
static const struct option yes = {"yes", 'y', NULL, "Do not ask; needed without a terminal"};

static bool account(const struct args *args, struct op *op, struct err *err)
{
    return op_account(op, args->operands.count ? args->operands.items[0] : NULL, err);
}

static bool list(const struct args *args, struct op *op, struct err *err)
{
    (void)args;
    return op_list(op, err);
}

static void print_list(const struct args *args, const struct op *op)
{
    static const struct column columns[] = {{"LOGIN", "login"},
                                            {"STATE", "state"},
                                            {"CONTAINER", "container"},
                                            {"WORKSPACE", "workspace"}};
    (void)args;
    print_table(op, op->result, columns, COUNT(columns));
}

static bool rebuild(const struct args *args, struct op *op, struct err *err)
{
    return op_rebuild(op, args_has(args, &no_cache), err);
}

static bool devcontainer(const struct args *args, struct op *op, struct err *err)
{
    struct devcontainer_request request = {args_last(args, &start), args_has(args, &check),
                                           args_has(args, &force)};
    if ((request.start && args->given.count > 1) || (request.check && request.force))
        return err_usage(err, "--start goes alone, and --check without --force");
    return op_devcontainer(op, &request, err);
}

static bool nuke(const struct args *args, struct op *op, struct err *err)
{
    return op_nuke(op, args_has(args, &all), args_has(args, &yes), err);
}

static void print_removed(const struct args *args, const struct op *op)
{
    size_t i, k;
    json_t *item, *path;
    (void)args;
    json_array_foreach (json_at(op->result, "removed"), i, item) {
        print_line("removed the %s %s", json_text_at(item, "kind"), json_text_at(item, "name"));
        json_array_foreach (json_at(item, "unmerged_work"), k, path)
            print_line("  its unmerged work is kept in %s", json_string_value(path));
    }
    if (op->summary)
        print_line("%s", op->summary);
}

const struct command manage_commands[] = {
    {
        .name = "list",
        .summary = "List every sandbox on this engine",
        .options = OPTIONS(&option_json),
        .run = list,
        .print = print_list,
    },
    {
        .name = "account",
        .summary = "Show the GitHub account that this workspace is pinned to",
        .options = OPTIONS(&option_json),
        .run = account,
    },
    {
        .name = "account use",
        .operands = "LOGIN",
        .summary = "Pin this workspace to another account",
        .details =
            "GH_TOKEN or gh must hold a token of that account. Its login becomes the default\n"
            "instance, with a home and volumes of its own; the old instance is left as it is.\n",
        .options = OPTIONS(&option_json),
        .least = 1,
        .most = 1,
        .run = account,
    },
    {
        .name = "rebuild",
        .summary = "Build the images again",
        .options = OPTIONS(&no_cache, &option_devcontainer, &option_json),
        .run = rebuild,
    },
    {
        .name = "devcontainer",
        .summary = "Write .devcontainer/devcontainer.json, for editors",
        .details =
            "It goes in the current folder, if that is in the workspace. An editor that\n"
            "opens the folder then runs `up`, and works in that very container. The file keeps\n"
            "the settings that are in your environment now, and holds no secret.\n",
        .options = OPTIONS(&check, &force, &start, &option_json),
        .run = devcontainer,
    },
    {
        .name = "nuke",
        .summary = "Remove this login's container, image and volumes",
        .details =
            "Its scratch sandboxes go too. Their unmerged work is first saved as a patch in\n"
            "~/.local/state/sandbox/unmerged.\n",
        .options = OPTIONS(&all, &yes, &option_devcontainer, &option_json),
        .run = nuke,
        .print = print_removed,
    },
    {0},
};
