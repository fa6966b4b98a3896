/* Help and the man page, from the rows of the commands. */
#include "cli/cli.h"

#include <string.h>

static const char opening[] =
    ".TH SANDBOX 1 \"\" \"sandbox " SANDBOX_VERSION "\" \"User Commands\"\n"
    ".nh\n.ad l\n"
    ".SH NAME\n"
    "sandbox \\- a dev container in which your work GitHub identity cannot appear\n"
    ".SH SYNOPSIS\n"
    ".B sandbox\n.I COMMAND\n.RI [ OPTION ...]\n.br\n.B sandbox \\-\\-version\n"
    ".SH DESCRIPTION\n"
    ".B sandbox up\n"
    "starts a container on a folder of personal repositories, the workspace, and opens a shell\n"
    "there as the verified personal account. The first start pins the workspace to that account.\n"
    ".PP\n"
    "Results go to stdout, and notes and errors to stderr. Nothing prompts unless stdin is a\n"
    "terminal.\n"
    ".SH COMMANDS\n";

static const char reference[] =
    ".SH EXIT STATUS\n"
    "A command that runs another exits with that one's status, or 128+n after signal n. Else:\n"
    ".TP\n.B 0, 1, 2\nSuccess; a failure or a finding; wrong usage or settings.\n"
    ".TP\n.B 77\nRefused by a wall.\n"
    ".TP\n.B 124, 125\nThe command timed out; sandbox itself failed.\n"
    ".TP\n.B 126, 127\nThe command cannot be run; it was not found.\n"
    ".SH ENVIRONMENT\n"
    ".TP\n.B GH_TOKEN\nThe GitHub token. Without it, gh is asked.\n"
    ".TP\n.B DOCKER_HOST, DOCKER_CONTEXT\nThe engine, as for the docker CLI.\n"
    ".TP\n.B NO_COLOR\nIf it is not empty, a terminal gets no colour and no progress line.\n"
    ".TP\n.B SANDBOX_CONFIG\nAnother settings file.\n"
    ".SH FILES\n"
    ".TP\n.I $XDG_CONFIG_HOME/sandbox/mounts.env\nYour settings.\n"
    ".TP\n.I $XDG_CONFIG_HOME/sandbox/workspaces\nThose for one workspace, which beat them.\n"
    ".TP\n.I $XDG_STATE_HOME/sandbox\nPins, locks and baselines. No container sees it.\n"
    ".SH SETTINGS\n"
    "A flag beats the environment, which beats your file, which beats these defaults.\n"
    ".PP\n.nf\n";

static const char closing[] =
    ".fi\n"
    ".SH SEE ALSO\n"
    ".BR gh (1),\n.BR docker (1),\nand the manual in\n.I share/doc/sandbox\n"
    "under the prefix that sandbox is installed in.\n";

/* roff would run some of these, and turn the others into typography that no shell accepts. */
static void print_roff(const char *text, size_t length)
{
    static const char special[] = "\\-'`\"~^";
    static const char *const escapes[] = {"\\e",   "\\-",   "\\(aq", "\\(ga",
                                          "\\(dq", "\\(ti", "\\(ha"};
    print_text(*text == '.' ? "\\&" : "");
    for (size_t i = 0; i < length; i++) {
        const char *found = strchr(special, text[i]);
        print_text(found ? escapes[found - special] : (char[]){text[i], '\0'});
    }
}

static void print_in_font(char font, const char *before, const char *text)
{
    if (!text)
        return;
    print_text(before);
    print_text((char[]){'\\', 'f', font, '\0'});
    print_roff(text, strlen(text));
    print_text("\\fR");
}

/* An indented line is part of a table or an example, and keeps to itself. */
static void print_lines(const char *text)
{
    while (*text) {
        size_t length = strcspn(text, "\n");
        print_roff(text, length);
        print_text(!length ? ".sp\n" : *text == ' ' ? "\n.br\n" : "\n");
        text += length + (text[length] == '\n');
    }
}

static void print_entry(const struct command *command)
{
    print_in_font('B', ".TP\n", command->name);
    print_text(command->options ? " [\\fIOPTION\\fR...]" : "");
    print_in_font('I', " ", command->operands);
    print_in_font('R', "\n", command->summary);
    print_text(".\n");
    print_lines(command->details ? command->details : "");
    for (size_t i = 0; command->options && command->options[i]; i++) {
        const struct option *option = command->options[i];
        OWNED char *names = option->letter ? str_fmt("-%c, --%s", option->letter, option->name)
                                           : str_fmt("--%s", option->name);
        print_in_font('B', ".RS\n.TP\n", names);
        print_in_font('I', option_value_is_optional(option) ? "" : " ", option->value);
        print_in_font('R', "\n", option->help);
        print_text(".\n.RE\n");
    }
}

static void help_man_page(void)
{
    print_text(opening);
    for (size_t i = 0; command_at(i); i++)
        print_entry(command_at(i));
    print_text(reference);
    print_lines(embedded_find(SHIPPED_SETTINGS)->bytes);
    print_text(closing);
}

static const struct option man = {"man", 0, NULL, "Print the man page's source instead"};

void help_overview(void)
{
    print_text("A dev container in which your work GitHub identity cannot appear.\n\n"
               "Usage: sandbox COMMAND [OPTION...]\n");
    for (const struct command_group *group = command_groups; group->commands; group++) {
        if (group->title) {
            print_text("\n");
            print_line("%s", group->title);
        }
        for (const struct command *command = group->commands; command->name; command++)
            if (!strchr(command->name, ' '))
                print_line("  %-15s %s", command->name, command->summary);
    }
    print_text(
        "\n`sandbox help COMMAND` explains one, with its subcommands. `sandbox help settings`\n"
        "shows the default settings, and `sandbox --version` the version.\n");
}

static void print_option(const struct option *option)
{
    OWNED char *letter = option->letter ? str_fmt("-%c,", option->letter) : str_dup("");
    OWNED char *form =
        str_fmt("--%s%s%s", option->name, option_value_is_optional(option) ? "" : " ",
                option->value ? option->value : "");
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
    for (size_t i = 0, shown = 0; command_at(i); i++) {
        if (!args_subcommand_name(command, command_at(i)))
            continue;
        OWNED char *form = str_fmt("%s %s", command_at(i)->name,
                                   command_at(i)->operands ? command_at(i)->operands : "");
        print_text(shown++ ? "" : "\n");
        print_line("  %-20s %s", form, command_at(i)->summary);
    }
}

static bool help(const struct args *args, struct op *op, struct err *err)
{
    (void)op;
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
    for (size_t i = 0; command_at(i); i++) {
        if (str_eq(command_at(i)->name, topic)) {
            help_command(command_at(i));
            return true;
        }
    }
    return args_no_such_command(topic, err);
}

const struct command help_commands[] = {
    {
        .name = "help",
        .operands = "[COMMAND]",
        .summary = "Explain a command",
        .options = OPTIONS(&man),
        .most = 2,
        .run = help,
    },
    {0},
};
