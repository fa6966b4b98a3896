/* Commands and their options are rows: parsing and help read the same ones. */
#pragma once

#include "base/err.h"
#include "base/strs.h"

#include <limits.h>

struct option {
    const char *name;  /* without the dashes */
    char letter;       /* optional */
    const char *value; /* what it takes, as help shows it; NULL for a switch */
    const char *help;
};
#define OPTIONS(...) ((const struct option *const[]){__VA_ARGS__, NULL})

extern const struct option option_json;

struct command;
struct args {
    const struct command *command;
    struct strs given; /* NAME=VALUE, in order */
    struct strs operands;
    bool wants_help;
    bool options_ended;
    const struct option *lacks_value; /* the last word, if it is an option that needs one */
};
#define OWNED_ARGS CLEANUP(args_free)

struct command {
    const char *name;     /* one word, or two for a subcommand */
    const char *operands; /* as help shows them; NULL for none */
    const char *summary;
    const char *details; /* optional; lines of at most 80 columns */
    const struct option *const *options;
    size_t least, most; /* operands */
    bool runs_command;  /* options end at its first operand; our failures exit with 125 */
    /* *status is 0 beforehand. After a failure, a status that is still 0 follows from err. */
    bool (*run)(const struct args *args, int *status, struct err *err);
};

extern const struct command *const commands[]; /* NULL-terminated, in the order of help */

/* The second word of command's name, if the first is family's name; else NULL. */
const char *args_subcommand_name(const struct command *family, const struct command *command);

bool args_no_such_command(const char *name, struct err *err); /* always false */

/* argv is what follows the program's name. */
bool args_parse(char *const *argv, struct args *args, struct err *err);
void args_free(struct args *args);

bool args_has(const struct args *args, const struct option *option);
const char *args_last(const struct args *args, const struct option *option); /* or NULL */
void args_all(const struct args *args, const struct option *option, struct strs *values);
