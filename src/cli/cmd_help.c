#include "cli/help.h"

#include "cli/output.h"
#include "config/embedded.h"

static const struct option man = {"man", 0, NULL, "Print the man page's source instead"};

void help_overview(void)
{
    print_text("A dev container in which your work GitHub identity cannot appear.\n\n"
               "Usage: sandbox COMMAND [OPTION...]\n\n");
    for (size_t i = 0; commands[i]; i++)
        print_line("  %-15s %s", commands[i]->name, commands[i]->summary);
    print_text("\n`sandbox help COMMAND` explains one, `sandbox help settings` shows the default\n"
               "settings, and `sandbox --version` the version.\n");
}

static void print_option(const struct option *option)
{
    OWNED char *letter = option->letter ? str_fmt("-%c,", option->letter) : str_dup("");
    OWNED char *form = str_fmt("--%s %s", option->name, option->value ? option->value : "");
    print_line("  %-3s %-22s %s", letter, form, option->help);
}

void help_command(const struct command *command)
{
    print_line("Usage: sandbox %s%s%s%s", command->name, command->options ? " [OPTION...]" : "",
               command->operands ? " " : "", command->operands ? command->operands : "");
    print_text("\n");
    print_line("%s.", command->summary);
    if (command->details) {
        print_text("\n");
        print_text(command->details);
    }
    print_text(command->options ? "\n" : "");
    for (size_t i = 0; command->options && command->options[i]; i++)
        print_option(command->options[i]);
    for (size_t i = 0, shown = 0; commands[i]; i++) {
        if (!args_subcommand_name(command, commands[i]))
            continue;
        OWNED char *form =
            str_fmt("%s %s", commands[i]->name, commands[i]->operands ? commands[i]->operands : "");
        print_text(shown++ ? "" : "\n");
        print_line("  %-20s %s", form, commands[i]->summary);
    }
}

static bool run(const struct args *args, int *status, struct err *err)
{
    (void)status;
    OWNED char *topic = strs_join(&args->operands, " ");
    if (args_has(args, &man)) {
        help_man_page();
        return true;
    }
    if (!*topic) {
        help_overview();
        return true;
    }
    if (str_eq(topic, "settings")) {
        print_text(embedded_find(SHIPPED_SETTINGS)->bytes);
        return true;
    }
    for (size_t i = 0; commands[i]; i++) {
        if (str_eq(commands[i]->name, topic)) {
            help_command(commands[i]);
            return true;
        }
    }
    return args_no_such_command(topic, err);
}

const struct command cmd_help = {
    .name = "help",
    .operands = "[COMMAND]",
    .summary = "Explain a command",
    .options = OPTIONS(&man),
    .most = 2,
    .run = run,
};
