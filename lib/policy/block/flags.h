/* Telling a command's flags, and their values, from its words. */
#pragma once

#include <stdbool.h>

enum flag_value {
    FLAG_ALONE,
    FLAG_TAKES_NEXT,
    FLAG_UNKNOWN,
};

bool flag_is_flag(const char *arg);

/* For a flag that comes before the subcommand. With program NULL, only its form counts. */
enum flag_value flag_value_of(const char *program, const char *flag);

/* Whether word matches any of the globs, which have spaces between. */
bool flag_matches_globs(const char *word, const char *globs);
