/* What a mistyped word was probably meant to be. */
#include "cli/cli.h"

#include <ctype.h>
#include <string.h>

enum {
    WORD_MAX = 40,
    PREFIX_LEAST = 3
};

static size_t least_of(size_t a, size_t b)
{
    return a < b ? a : b;
}

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* An edit adds, drops or changes a letter, or swaps two neighbours. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t rows = strlen(a), columns = strlen(b), cost[WORD_MAX + 1][WORD_MAX + 1];
    if (rows > WORD_MAX || columns > WORD_MAX)
        return WORD_MAX;
    for (size_t i = 0; i <= rows; i++) {
        for (size_t k = 0; k <= columns; k++) {
            cost[i][k] = i + k;
            if (i && k)
                cost[i][k] = least_of(least_of(cost[i - 1][k], cost[i][k - 1]) + 1,
                                      cost[i - 1][k - 1] + !same_letter(a[i - 1], b[k - 1]));
            if (i > 1 && k > 1 && same_letter(a[i - 1], b[k - 2]) &&
                same_letter(a[i - 2], b[k - 1]))
                cost[i][k] = least_of(cost[i][k], cost[i - 2][k - 2] + 1);
        }
    }
    return cost[rows][columns];
}

/* The nearest name, or else the only one that word begins; NULL for none. */
static const char *suggest_name(const char *word, const struct strs *names)
{
    const char *nearest = NULL, *begun = NULL;
    size_t length = strlen(word), too_many = length < 6 ? 2 : 3, begins = 0;
    for (size_t i = 0; i < names->count; i++) {
        size_t edits = edit_distance(word, names->items[i]);
        if (edits < too_many) {
            nearest = names->items[i];
            too_many = edits;
        }
        if (length >= PREFIX_LEAST && str_starts(names->items[i], word) && !begins++)
            begun = names->items[i];
    }
    return nearest ? nearest : begins == 1 ? begun : NULL;
}

static char *ask(const char *prefix, const char *name)
{
    return name ? str_fmt("Did you mean `%s%s`? ", prefix, name) : str_dup("");
}

char *suggest_command(const char *word)
{
    OWNED_STRS struct strs names = {0};
    OWNED char *as_second = str_fmt(" %s", word);
    const char *unqualified = NULL;
    for (size_t i = 0; command_at(i); i++) {
        if (!strchr(command_at(i)->name, ' ') == !strchr(word, ' '))
            strs_add(&names, command_at(i)->name);
        if (!unqualified && str_ends(command_at(i)->name, as_second))
            unqualified = command_at(i)->name;
    }
    strs_add(&names, "--version");
    strs_add(&names, "--help");
    return ask("sandbox ", unqualified ? unqualified : suggest_name(word, &names));
}

char *suggest_subcommand(const struct command *family, const char *word)
{
    OWNED_STRS struct strs names = {0};
    OWNED char *prefix = str_fmt("sandbox %s ", family->name);
    for (size_t i = 0; command_at(i); i++)
        if (args_subcommand_name(family, command_at(i)))
            strs_add(&names, args_subcommand_name(family, command_at(i)));
    return ask(prefix, suggest_name(word, &names));
}

char *suggest_option(const struct command *command, const char *word)
{
    OWNED_STRS struct strs names = {0};
    word += strspn(word, "-");
    OWNED char *name = str_ndup(word, strcspn(word, "="));
    for (size_t i = 0; command->options && command->options[i]; i++)
        strs_add(&names, command->options[i]->name);
    strs_add(&names, "help");
    return ask("--", suggest_name(name, &names));
}
