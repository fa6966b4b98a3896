/* A passphrase comes from a file, a descriptor or the terminal, and never from argv. */
#pragma once

#include "base/secret.h"
#include "cli/command.h"

extern const struct option option_passphrase_file, option_passphrase_fd;
#define PASSPHRASE_FLAGS &option_passphrase_file, &option_passphrase_fd

bool passphrase_is_named(const struct args *args);

/* A new one is typed twice. */
struct secret *passphrase_get(const struct args *args, bool is_new, struct err *err);
