/* Questions for the person at the terminal. */
#pragma once

#include "base/mem.h"

#include <stdbool.h>

/* Whether stdin and stderr are a terminal, and this process is in its foreground. */
bool prompt_is_possible(void);

/* Prints the question on stderr. Only "y" or "yes" agrees. */
bool prompt_yes_no(const char *format, ...) PRINTF(1, 2);
