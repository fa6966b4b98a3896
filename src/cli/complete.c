#include "cli/complete.h"

#include <string.h>

struct completion {
    const char *typed;
    struct strs *credentials;
};

static void add_candidate(const struct completion *self, const char *word, const char *meaning)
{
    if (str_starts(word, self->typed))
        strs_addf(self->credentials, "%s\t%s", word, meaning);
}

/* With no family, the commands themselves. */
static void complete_commands(const struct completion *self, const struct command *family)
{
    for (size_t i = 0; commands[i]; i++) {
        const char *name = family ? args_subcommand_name(family, commands[i]) : commands[i]->name;
        if (name && !strchr(name, ' '))
            add_candidate(self, name, commands[i]->summary);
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
        strs_add(self->credentials, COMPLETE_FILES);
    else if (!form[strspn(form, "abcdefghijklmnopqrstuvwxyz|")])
        strs_split(&choices, form, "|");
    for (size_t i = 0; i < choices.count; i++)
        add_candidate(self, choices.items[i], "");
}

static void complete_topics(const struct completion *self, const struct strs *given)
{
    for (size_t i = 0; given->count == 1 && commands[i]; i++)
        if (str_eq(commands[i]->name, given->items[0]))
            complete_commands(self, commands[i]);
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

void complete_words(char *const *words, struct strs *credentials)
{
    OWNED_STRS struct strs before = {0};
    for (; words[0] && words[1]; words++)
        strs_add(&before, words[0]);
    struct completion self = {words[0] ? words[0] : "", credentials};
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
