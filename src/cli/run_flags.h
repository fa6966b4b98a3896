/* The options that every command that runs something shares. */
#pragma once

#include "cli/command.h"
#include "cli/scratch_flags.h"
#include "run/recorder.h"

extern const struct option option_workdir, option_env, option_timeout, option_block;
#define RUN_FLAGS &option_workdir, &option_env, &option_timeout, &option_block, &option_in

/* Adds what -e asks for. */
bool run_flags_env(const struct args *args, struct strs *env, struct err *err);

/* Whether a path or glob is relative, never climbs, and is of a sane length. */
bool run_flags_path_is_below(const char *path);

/* All of a request but its mode and streams. The operands become its argv. It opens the sandbox,
 * unless that is a scratch one that was entered. */
bool run_flags_read(const struct args *args, struct sandbox *sandbox, struct run_request *request,
                    struct err *err);

/* Runs it with a record, and prints the folder as it starts or, with --json, the record. */
bool run_recorded(const struct args *args, struct sandbox *sandbox, struct run_request *request,
                  const struct headless_options *options, int *status, struct err *err);
