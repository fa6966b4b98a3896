/* The rule BLOCK_DEPLOY: verbs that change something outside the sandbox. */
#pragma once

#include "base/strs.h"

void deploy_programs(struct strs *programs);                /* with repeats */
char *deploy_match(const char *program, char *const *args); /* as block_match */
