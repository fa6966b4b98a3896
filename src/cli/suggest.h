/* What a mistyped word was probably meant to be. */
#pragma once

#include "cli/command.h"

/* The name that is fewest slips away, or else the only one that word begins; NULL for none. */
const char *suggest_name(const char *word, const struct strs *names);

/* Each gives a question and a space, to put before a cure; or "". */
char *suggest_command(const char *word);
char *suggest_subcommand(const struct command *family, const char *word);
char *suggest_option(const struct command *command, const char *word);
