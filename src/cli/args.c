/* The table of commands, and reading a command line by it. */
#include "cli/cli.h"

#include <string.h>

const struct command_group command_groups[] = {
    {"Work in the sandbox", sandbox_commands},
    {NULL, attach_commands},
    {"Run agents and tests", run_commands},
    {NULL, scratch_commands},
    {NULL, snapshot_commands},
    {NULL, daemon_commands},
    {"Check the walls", check_commands},
    {NULL, net_commands},
    {"Set up and remove", config_commands},
    {NULL, manage_commands},
    {NULL, devcontainer_commands},
    {NULL, volumes_commands},
    {"Other", redact_commands},
    {NULL, completion_commands},
    {NULL, help_commands},
    {0},
};

const struct command *command_at(size_t index)
{
    for (const struct command_group *group = command_groups; group->commands; group++)
        for (const struct command *command = group->commands; command->name; command++)
            if (!index--)
                return command;
    return NULL;
}

const struct option option_workdir = {"workdir", 'w', "DIR",
                                      "Run there; a relative path starts at the working folder"};
const struct option option_env = {"env", 'e', "NAME[=VALUE]",
                                  "Set a variable, or pass the host's; repeatable"};
const struct option option_timeout = {"timeout", 0, "DURATION",
                                      "End it after 90, 90s, 500ms, 5m, 2h or 7d"};
const struct option option_block = {"block", 0, "RULE",
                                    "Deny a command, such as git or \"git push\"; repeatable"};
const struct option option_in = {"in", 0, "SCRATCH_ID", "Use that scratch sandbox"};
const struct option option_here = {"here", 0, NULL, "Start in the current folder"};
const struct option option_agent_settings = {
    "agent-settings", 0, "AGENT", "Copy in its settings and hooks, without secrets; repeatable"};
const struct option option_from = {"from", 0, "SNAPSHOT",
                                   "Start with its installed files, from its pool if any"};
const struct option option_name = {"name", 0, "NAME",
                                   "Name it; the same name again starts nothing"};
const struct option option_label = {"label", 0, "KEY=VALUE", "Label it; repeatable"};
const struct option option_label_filter = {"label", 0, "KEY[=VALUE]",
                                           "Only those with that label; repeatable"};
const struct option option_ref = {"ref", 0, "REF",
                                  "Clone that commit, without your uncommitted changes"};
const struct option option_include = {"include", 0, "PATH",
                                      "Also copy in that ignored path; repeatable"};
const struct option option_ttl = {"ttl", 0, "DURATION",
                                  "Remove it after that, and save its unmerged work"};
const struct option option_idle = {"idle", 0, "DURATION",
                                   "Stop it when nothing has run for that long"};
const struct option option_devcontainer = {"devcontainer", 0, "[=FILE]",
                                           "Use the repository's own devcontainer.json"};
const struct option option_json = {"json", 0, NULL, "Print the result as JSON"};

bool option_value_is_optional(const struct option *option)
{
    return option->value && str_starts(option->value, "[=");
}

/* Finds the option that word names, and in *attached a value that is part of the same word. */
static const struct option *find_option(const struct command *command, const char *word,
                                        const char **attached)
{
    bool is_long = word[1] == '-';
    size_t length = is_long ? strcspn(word, "=") : 2;
    *attached = word[length] ? word + length + is_long : NULL;
    for (size_t i = 0; command->options && command->options[i]; i++) {
        const struct option *option = command->options[i];
        if (is_long ? strlen(option->name) == length - 2 && str_starts(word + 2, option->name)
                    : option->letter == word[1])
            return option;
    }
    return NULL;
}

/* Where the subcommand's word would be: options of the family's, as in `ports --in ID add`, may
 * come before it. */
static size_t subcommand_place(const struct command *family, char *const *argv)
{
    size_t at = 1;
    while (!family->runs_command && argv[at] && *argv[at] == '-' && argv[at][1]) {
        const char *attached;
        const struct option *option = find_option(family, argv[at], &attached);
        if (!option)
            break;
        at +=
            option->value && !option_value_is_optional(option) && !attached && argv[at + 1] ? 2 : 1;
    }
    return at;
}

/* rest gets the words that are not the command's name. */
static bool find_command(char *const *argv, struct args *args, struct strs *rest)
{
    const struct command *family = NULL;
    for (size_t i = 0; command_at(i); i++)
        if (str_eq(command_at(i)->name, argv[0]) && !strchr(argv[0], ' '))
            family = args->command = command_at(i);
    if (!family)
        return false;
    size_t place = subcommand_place(family, argv);
    for (size_t i = 0; argv[place] && command_at(i); i++)
        if (str_eq(args_subcommand_name(family, command_at(i)), argv[place]))
            args->command = command_at(i);
    for (size_t i = 1; argv[i]; i++)
        if (i != place || args->command == family)
            strs_add(rest, argv[i]);
    return true;
}

const char *args_subcommand_name(const struct command *family, const struct command *command)
{
    size_t length = strlen(family->name);
    bool belongs = str_starts(command->name, family->name) && command->name[length] == ' ';
    return belongs ? command->name + length + 1 : NULL;
}

bool args_no_such_command(const char *name, struct err *err)
{
    OWNED char *guess = suggest_command(name);
    err_usage(err, "there is no command \"%.80s\"", name);
    return err_hint(err, "%s`sandbox help` lists them.", guess);
}

static bool misused(const struct args *args, const char *guess, struct err *err)
{
    return err_hint(err, "%s`sandbox help %s` shows how to use it.", guess, args->command->name);
}

static bool take_option(char *const **at, struct args *args, struct err *err)
{
    const char *word = **at, *value;
    const struct option *option = find_option(args->command, word, &value);
    /* Only the name is quoted back: a value may be a secret. */
    int shown = word[1] == '-' ? (int)strcspn(word, "=") : 2;
    if (!option) {
        OWNED char *guess = suggest_option(args->command, word);
        err_usage(err, "%s has no option %.*s", args->command->name, shown, word);
        return misused(args, guess, err);
    }
    if (!option->value && value)
        return err_usage(err, "%.*s takes no value", shown, word) || misused(args, "", err);
    if (option->value && !value && !option_value_is_optional(option)) {
        value = *++*at;
        if (!value) {
            args->lacks_value = option;
            return err_usage(err, "%s needs %s", word, option->value) || misused(args, "", err);
        }
    }
    strs_addf(&args->given, "%s=%s", option->name, value ? value : "");
    return true;
}

static bool take_words(char *const *at, struct args *args, struct err *err)
{
    for (; *at; at++) {
        if (args->options_ended || **at != '-' || !(*at)[1]) {
            strs_add(&args->operands, *at);
            args->options_ended =
                args->options_ended || (args->command->runs_command && args->command->most > 1);
        } else if (str_eq(*at, "--")) {
            args->options_ended = true;
        } else if (str_eq(*at, "--help") || str_eq(*at, "-h")) {
            args->wants_help = true;
        } else if (!take_option(&at, args, err)) {
            return false;
        }
    }
    return true;
}

bool args_parse(char *const *argv, struct args *args, struct err *err)
{
    OWNED_STRS struct strs rest = {0};
    if (!find_command(argv, args, &rest))
        return args_no_such_command(argv[0], err);
    const struct command *command = args->command;
    OWNED char *guess = suggest_subcommand(command, rest.count ? rest.items[0] : "");
    /* A mistyped subcommand is the cause, and not the options that only it has. */
    if (rest.count && !take_words(rest.items, args, err))
        return *guess && misused(args, guess, err);
    if (args->wants_help)
        return true;
    if (args->operands.count < command->least)
        err_usage(err, "%s needs %s", command->name, command->operands);
    else if (args->operands.count > command->most)
        err_usage(err, "%s does not take \"%.80s\"", command->name,
                  args->operands.items[command->most]);
    else
        return true;
    return misused(args, guess, err);
}

void args_free(struct args *args)
{
    strs_free(&args->given);
    strs_free(&args->operands);
}

static const char *value_at(const struct args *args, size_t index, const struct option *option)
{
    const char *given = args->given.items[index];
    size_t length = strlen(option->name);
    return str_starts(given, option->name) && given[length] == '=' ? given + length + 1 : NULL;
}

const char *args_last(const struct args *args, const struct option *option)
{
    for (size_t i = args->given.count; i--;)
        if (value_at(args, i, option))
            return value_at(args, i, option);
    return NULL;
}

bool args_has(const struct args *args, const struct option *option)
{
    return args_last(args, option) != NULL;
}

void args_all(const struct args *args, const struct option *option, struct strs *values)
{
    for (size_t i = 0; i < args->given.count; i++)
        if (value_at(args, i, option))
            strs_add(values, value_at(args, i, option));
}

bool args_read_command(const struct args *args, struct command_request *command, struct err *err)
{

    command->scratch_id = args_last(args, &option_in);
    command->workdir = args_last(args, &option_workdir);
    if (args_has(args, &option_here))
        command->start = START_HERE;
    strs_add_all(&command->argv, &args->operands);
    args_all(args, &option_env, &command->env);
    args_all(args, &option_block, &command->block);
    return args_read_duration(args, &option_timeout, &command->timeout_ms, err);
}

bool args_read_scratch(const struct args *args, struct scratch_options *options, struct err *err)
{
    options->snapshot = args_last(args, &option_from);
    options->ref = args_last(args, &option_ref);
    options->name = args_last(args, &option_name);
    args_all(args, &option_agent_settings, &options->agents);
    args_all(args, &option_label, &options->labels);
    args_all(args, &option_include, &options->includes);
    return args_read_duration(args, &option_ttl, &options->ttl_ms, err) &&
           args_read_duration(args, &option_idle, &options->idle_ms, err);
}

bool args_read_duration(const struct args *args, const struct option *option, int64_t *ms,
                        struct err *err)
{
    const char *text = args_last(args, option);
    if (!text || parse_duration(text, ms))
        return true;
    err_usage(err, "--%s: \"%.80s\" is not a duration", option->name, text);
    return err_hint(err, "Write one such as 90, 90s, 500ms, 5m, 2h or 7d; 0 means no limit.");
}

bool args_read_count(const struct args *args, const struct option *option, int64_t *count,
                     struct err *err)
{
    const char *text = args_last(args, option);
    return !text || parse_count(text, INT64_MAX / 2, count) ||
           err_usage(err, "--%s: \"%.80s\" is not a whole number", option->name, text);
}
