/* The options by which other commands reach a scratch sandbox. */
#pragma once

#include "cli/command.h"
#include "scratch/up.h"

extern const struct option option_in, option_scratch, option_agent_settings;

/* sandbox_open, or with --in that scratch sandbox. */
bool scratch_flags_open(const struct args *args, struct sandbox *sandbox, struct err *err);

/* `sandbox up` is no cure for what was run with --in. */
void scratch_flags_adapt_hint(const struct args *args, struct err *err);

/* repository is NULL for the current folder's. */
bool scratch_flags_request(const struct args *args, const char *repository, struct sandbox *sandbox,
                           struct scratch_request *request, struct err *err);
