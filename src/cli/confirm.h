/* Asking before a sandbox is taken down under its commands. */
#pragma once

#include "cli/command.h"
#include "instance/sandbox.h"

extern const struct option option_yes;

/* If anything runs in the sandbox, this names it. On a terminal it then asks, unless --yes is
 * given. ended is optional, and gets the names. */
bool confirm_ending(const struct args *args, struct sandbox *sandbox, struct strs *ended,
                    struct err *err);
