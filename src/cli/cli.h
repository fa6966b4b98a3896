/* The command line. Commands and their options are rows: parsing, help, completion and the man
 * page read the same ones. */
#pragma once

#include "ops/ops.h"

#include <limits.h>

struct option {
    const char *name;  /* without the dashes */
    char letter;       /* optional */
    const char *value; /* what it takes, as help shows it; NULL for a switch */
    const char *help;
};
#define OPTIONS(...) ((const struct option *const[]){__VA_ARGS__, NULL})

extern const struct option option_json, option_workdir, option_env, option_timeout, option_block,
    option_in, option_here, option_agent_settings, option_from, option_name, option_label,
    option_label_filter, option_ref, option_include, option_ttl, option_idle, option_devcontainer;
/* Its value is optional, and so only follows an =. */
bool option_value_is_optional(const struct option *option);
#define RUN_FLAGS &option_workdir, &option_env, &option_timeout, &option_block, &option_in

#define SCRATCH_FLAGS \
    &option_from, &option_ref, &option_include, &option_ttl, &option_idle, &option_agent_settings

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
    bool (*run)(const struct args *args, struct op *op, struct err *err); /* calls an operation */
    /* Optional: renders a result without --json. The default prints its summary. */
    void (*print)(const struct args *args, const struct op *op);
};

/* Each cmd_ file has some rows, ended by an empty one. */
extern const struct command sandbox_commands[], run_commands[], scratch_commands[],
    snapshot_commands[], daemon_commands[], attach_commands[], devcontainer_commands[],
    config_commands[], check_commands[], net_commands[], manage_commands[], volumes_commands[],
    redact_commands[], completion_commands[], help_commands[];

struct command_group {
    const char *title; /* in help; NULL continues the one before */
    const struct command *commands;
};
extern const struct command_group command_groups[];
const struct command *command_at(size_t index); /* in the order of help; NULL past the last */

/* The second word of command's name, if the first is family's name; else NULL. */
const char *args_subcommand_name(const struct command *family, const struct command *command);

bool args_no_such_command(const char *name, struct err *err); /* always false */

/* argv is what follows the program's name. */
bool args_parse(char *const *argv, struct args *args, struct err *err);
void args_free(struct args *args);

bool args_has(const struct args *args, const struct option *option);
const char *args_last(const struct args *args, const struct option *option); /* or NULL */
void args_all(const struct args *args, const struct option *option, struct strs *values);
/* The operands, and those of RUN_FLAGS that are given. */
bool args_read_command(const struct args *args, struct command_request *command, struct err *err);

/* Those of SCRATCH_FLAGS that are given, with the name and the labels. */
bool args_read_scratch(const struct args *args, struct scratch_options *options, struct err *err);
bool args_read_duration(const struct args *args, const struct option *option, int64_t *ms,
                        struct err *err);
bool args_read_count(const struct args *args, const struct option *option, int64_t *count,
                     struct err *err);

/* Each gives a question and a space, to put before a hint; or "". */
char *suggest_command(const char *word);
char *suggest_subcommand(const struct command *family, const char *word);
char *suggest_option(const struct command *command, const char *word);

void help_overview(void);
void help_command(const struct command *command);
/* Prints what may follow: on each line a word, a tab and its meaning; or a request for files. */
void completion_print(char *const *words);

/* Results, on stdout. */

/* One line, with unprintable bytes escaped. main reports a failure to write. */
void print_line(const char *format, ...) PRINTF(1, 2);
bool print_bytes(const char *bytes, size_t length);
void print_text(const char *text); /* our own, as it is */
/* A word such as ok or broken, padded to width, in the colour of its meaning. It ends no line. */
void print_verdict(const char *word, int width);
void print_json(const json_t *value);

struct column {
    const char *title, *key;
};
/* An array of objects, in aligned columns. A summary, which says that it is empty, replaces it. */
void print_table(const struct op *op, json_t *rows, const struct column *columns, size_t count);

char *port_sentence(json_t *port); /* of a row of ports_to_json */

bool output_flush(struct err *err);
