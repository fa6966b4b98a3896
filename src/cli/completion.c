/* What may come next on a command line. The shells' scripts ask through `sandbox --complete`. */
#include "cli/cli.h"

#include <string.h>

#define COMPLETE_FILES ":files"

struct completion {
    const char *typed;
    struct strs *candidates;
};

static void add_candidate(const struct completion *self, const char *word, const char *meaning)
{
    if (str_starts(word, self->typed))
        strs_addf(self->candidates, "%s\t%s", word, meaning);
}

/* With no family, the commands themselves. */
static void complete_commands(const struct completion *self, const struct command *family)
{
    for (size_t i = 0; command_at(i); i++) {
        const char *name =
            family ? args_subcommand_name(family, command_at(i)) : command_at(i)->name;
        if (name && !strchr(name, ' '))
            add_candidate(self, name, command_at(i)->summary);
    }
}

static void complete_options(const struct completion *self, const struct command *command)
{
    for (size_t i = 0; command->options && command->options[i]; i++) {
        OWNED char *word = str_fmt("--%s", command->options[i]->name);
        add_candidate(self, word, command->options[i]->help);
    }
    add_candidate(self, "--help", "Explain this command");
}

/* form is what help shows: FILE, [PATH...], a|b|c, or something that only the user knows. */
static void complete_value(const struct completion *self, const char *form)
{
    OWNED_STRS struct strs choices = {0};
    if (str_eq(form, "FILE") || str_eq(form, "[PATH...]"))
        strs_add(self->candidates, COMPLETE_FILES);
    else if (!form[strspn(form, "abcdefghijklmnopqrstuvwxyz|")])
        strs_split(&choices, form, "|");
    for (size_t i = 0; i < choices.count; i++)
        add_candidate(self, choices.items[i], "");
}

static void complete_topics(const struct completion *self, const struct strs *given)
{
    for (size_t i = 0; given->count == 1 && command_at(i); i++)
        if (str_eq(command_at(i)->name, given->items[0]))
            complete_commands(self, command_at(i));
    if (given->count)
        return;
    complete_commands(self, NULL);
    add_candidate(self, "settings", "Show the default settings");
}

static void complete_arguments(const struct completion *self, const struct args *args)
{
    const struct command *command = args->command;
    if (args->lacks_value) {
        complete_value(self, args->lacks_value->value);
    } else if (*self->typed == '-' && !args->options_ended) {
        complete_options(self, command);
    } else if (str_eq(command->name, "help")) {
        complete_topics(self, &args->operands);
    } else {
        if (!args->operands.count && !args->given.count)
            complete_commands(self, command);
        if (command->operands && args->operands.count < command->most)
            complete_value(self, command->operands);
    }
}

/* words follow the program's name, and the last is the one being typed. */
static void complete_words(char *const *words, struct strs *candidates)
{
    OWNED_STRS struct strs before = {0};
    for (; words[0] && words[1]; words++)
        strs_add(&before, words[0]);
    struct completion self = {words[0] ? words[0] : "", candidates};
    OWNED_ARGS struct args args = {0};
    struct err unfinished;
    if (before.count)
        (void)args_parse(before.items, &args, &unfinished);
    if (args.command) {
        complete_arguments(&self, &args);
    } else if (!before.count && *self.typed == '-') {
        add_candidate(&self, "--help", "List the commands");
        add_candidate(&self, "--version", "Show the version");
    } else if (!before.count) {
        complete_commands(&self, NULL);
    }
}

void completion_print(char *const *words)
{
    OWNED_STRS struct strs candidates = {0};
    complete_words(words, &candidates);
    for (size_t i = 0; i < candidates.count; i++) {
        print_text(candidates.items[i]);
        print_text("\n");
    }
}

/* bash cuts words at = and :, so they are taken from the line itself. This works in bash 3.2. */
static const char bash_script[] =
    "# bash completion for sandbox\n"
    "_sandbox() {\n"
    "    local line=${COMP_LINE:0:COMP_POINT} program=${1/#\\~\\//$HOME/} words offer\n"
    "    # shellcheck disable=SC2162 # a backslash keeps a word whole\n"
    "    read -a words <<<\"$line\"\n"
    "    [[ $line != *[!\\\\][[:space:]] ]] || words+=('')\n"
    "    COMPREPLY=()\n"
    "    while IFS=$'\\t' read -r offer _; do\n"
    "        if [[ $offer == " COMPLETE_FILES " ]]; then\n"
    "            compopt -o default 2>/dev/null && return\n"
    "            while IFS= read -r offer; do COMPREPLY+=(\"$offer\"); done < <(compgen -f -- "
    "\"$2\")\n"
    "        else\n"
    "            COMPREPLY+=(\"$offer\")\n"
    "        fi\n"
    "    done < <(\"$program\" --complete \"${words[@]:1}\" 2>/dev/null)\n"
    "}\n"
    "complete -F _sandbox sandbox\n";

static const char zsh_script[] =
    "#compdef sandbox\n"
    "_sandbox() {\n"
    "    local -a offers\n"
    "    local program=${${(Q)words[1]}/#\\~\\//$HOME/}\n"
    "    offers=(${(f)\"$($program --complete \"${(@Q)words[2,CURRENT-1]}\" \"$PREFIX\" "
    "2>/dev/null)\"})\n"
    "    if [[ $offers[1] == " COMPLETE_FILES " ]]; then\n"
    "        _files\n"
    "    else\n"
    "        offers=(${${offers%$'\\t'}/$'\\t'/:})\n"
    "        _describe sandbox offers\n"
    "    fi\n"
    "}\n"
    "if [[ $funcstack[1] == _sandbox ]]; then _sandbox \"$@\"; else compdef _sandbox sandbox; fi\n";

static const char fish_script[] =
    "# fish completion for sandbox\n"
    "function __sandbox_complete\n"
    "    set -l words (commandline -opc)\n"
    "    set -l typed (commandline -ct)\n"
    "    set -l program (string replace -r '^~/' $HOME/ -- $words[1])\n"
    "    set -e words[1]\n"
    "    set -l offers ($program --complete $words \"$typed\" 2>/dev/null)\n"
    "    if test \"$offers[1]\" = " COMPLETE_FILES "\n"
    "        __fish_complete_path \"$typed\"\n"
    "    else\n"
    "        string join \\n -- $offers\n"
    "    end\n"
    "end\n"
    "complete -c sandbox -f -a '(__sandbox_complete)'\n";

static bool print_script(const struct args *args, struct op *op, struct err *err)
{
    (void)op;
    static const char *const shells[] = {"bash", "zsh", "fish"};
    static const char *const scripts[] = {bash_script, zsh_script, fish_script};
    const char *shell = args->operands.items[0];
    for (size_t i = 0; i < COUNT(shells); i++) {
        if (str_eq(shell, shells[i])) {
            print_text(scripts[i]);
            return true;
        }
    }
    err_usage(err, "there is no completion for \"%.80s\"", shell);
    return err_hint(err, "Choose bash, zsh or fish.");
}

const struct command completion_commands[] = {
    {
        .name = "completion",
        .operands = "bash|zsh|fish",
        .summary = "Print the script that makes a shell complete commands and options",
        .details = "`make install` and the packages install all three. To load one by hand:\n"
                   "  bash   eval \"$(sandbox completion bash)\"\n"
                   "  zsh    eval \"$(sandbox completion zsh)\", after compinit\n"
                   "  fish   sandbox completion fish | source\n",
        .least = 1,
        .most = 1,
        .run = print_script,
    },
    {0},
};
