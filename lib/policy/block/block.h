/* Which commands a run is denied. A rule is a program and leading arguments, with spaces between,
 * or BLOCK_DEPLOY. */
#pragma once

#include "base/base.h"

#define BLOCK_DEPLOY "@deploy"

enum {
    BLOCK_RULE_MAX = 512,
    BLOCK_WORDS_MAX = 16
};

bool block_check_rule(char *rule, struct err *err);

/* Adds the programs that the rules speak of, each once. */
void block_programs(const struct strs *rules, struct strs *programs);

/* What is denied, such as "git push", or NULL. args are those after the program's name. */
char *block_match(const struct strs *rules, const char *program, char *const *args);

/* Where in sudo's arguments the command starts; NULL if they run none. */
char *const *block_sudo_command(char *const *args);
