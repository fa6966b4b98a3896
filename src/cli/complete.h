/* What may come next on a command line. The shells' scripts ask through `sandbox --complete`. */
#pragma once

#include "cli/command.h"

#define COMPLETE_FILES ":files"

/* words follow the program's name, and the last is the one being typed. Each offer is a word, a tab
 * and what it does; or the one offer is COMPLETE_FILES, which leaves the work to the shell. */
void complete_words(char *const *words, struct strs *credentials);
