/* The man page, from the rows that help shows. */
#include "cli/help.h"

#include "cli/output.h"
#include "config/embedded.h"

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
        print_in_font('I', " ", option->value);
        print_in_font('R', "\n", option->help);
        print_text(".\n.RE\n");
    }
}

void help_man_page(void)
{
    print_text(opening);
    for (size_t i = 0; commands[i]; i++)
        print_entry(commands[i]);
    print_text(reference);
    print_lines(embedded_find(SHIPPED_SETTINGS)->bytes);
    print_text(closing);
}
