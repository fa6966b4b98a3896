/* The commands that show and change the settings. */
#include "cli/cli.h"

static const struct option workspace = {"workspace", 0, NULL,
                                        "Use the file for this workspace alone"};
static const struct option yes = {"yes", 'y', NULL, "Do not ask; needed without a terminal"};

static const char *first_operand(const struct args *args)
{
    return args->operands.count ? args->operands.items[0] : NULL;
}

static bool list(const struct args *args, struct op *op, struct err *err)
{
    return op_config_list(op, first_operand(args), args_has(args, &workspace), err);
}

static void print_list(const struct args *args, const struct op *op)
{
    static const struct column columns[] = {
        {"NAME", "name"}, {"SOURCE", "source"}, {"VALUE", "value"}};
    (void)args;
    print_table(op, op->result, columns, COUNT(columns));
}

static bool edit(const struct args *args, struct op *op, struct err *err)
{
    const char *name = args->command->name;
    struct config_request request = {
        .action = str_ends(name, " set")      ? CONFIG_SET
                  : str_ends(name, " add")    ? CONFIG_ADD
                  : str_ends(name, " remove") ? CONFIG_REMOVE
                                              : CONFIG_UNSET,
        .file = args_has(args, &workspace) ? CONFIG_OF_WORKSPACE : CONFIG_OF_USER,
        .name = first_operand(args),
        .values = {args->operands.items + 1, args->operands.count - 1}};
    return op_config_edit(op, &request, err);
}

static bool keep(const struct args *args, struct op *op, struct err *err)
{
    return op_keep(op, first_operand(args), args_has(args, &yes), err);
}

#define EDITS(verb, words, least_words, most_words, text)                     \
    {                                                                         \
        .name = "config " verb, .operands = (words), .summary = (text),       \
        .options = OPTIONS(&workspace, &option_json), .least = (least_words), \
        .most = (most_words), .run = edit                                     \
    }

const struct command config_commands[] = {
    {
        .name = "config",
        .summary = "Change the settings; alone, list each with its source",
        .details =
            "A change is checked before it is written, and keeps the file's comments. A NAME\n"
            "may leave out SANDBOX_. The workspace's file lies beside yours, and ranks\n"
            "between it and the environment.\n",
        .options = OPTIONS(&workspace, &option_json),
        .run = list,
        .print = print_list,
    },
    {
        .name = "config get",
        .operands = "NAME",
        .summary = "Print the value that is in force",
        .options = OPTIONS(&workspace, &option_json),
        .least = 1,
        .most = 1,
        .run = list,
    },
    EDITS("set", "NAME VALUE", 2, SIZE_MAX, "Give a setting a value"),
    EDITS("add", "NAME ITEM...", 2, SIZE_MAX, "Add to a list, and keep what it has"),
    EDITS("remove", "NAME ITEM...", 2, SIZE_MAX, "Take items out of a list"),
    EDITS("unset", "NAME", 1, 1, "Remove a setting from the file"),
    {
        .name = "keep",
        .operands = "[AUTOSAVE]",
        .summary = "Add the latest autosave's apt packages to the image",
        .details =
            "They go into SANDBOX_PACKAGES. A package that came from a file or from a source\n"
            "of your own is left out. AUTOSAVE is the folder of an earlier one.\n",
        .options = OPTIONS(&yes, &option_json),
        .most = 1,
        .run = keep,
    },
    {0},
};
