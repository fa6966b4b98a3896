/* A command line, one word to a line, is wrong usage or fits its command; what is to be run keeps
 * its words. Each word is also tried as each kind of value that a flag or an operand can be. */
#include "cli/cli.h"
#include "fuzz.h"

#include <string.h>

static void check_line(const struct strs *words)
{
    OWNED_ARGS struct args args = {0};
    struct err err;
    must(words->items);
    if (!args_parse(words->items, &args, &err)) {
        must(err.kind == ERR_USAGE && *err.hint);
        return;
    }
    size_t count = args.operands.count;
    must(args.wants_help || (count >= args.command->least && count <= args.command->most));
    for (size_t i = 0; args.command->runs_command && args.command->most > 1 && i < count; i++)
        must(str_eq(args.operands.items[i], words->items[words->count - count + i]));
}

static void check_word(char *word)
{
    int64_t value = 0;
    must(!parse_count(word, 1000, &value) || value <= 1000);
    must(!parse_duration(word, &value) || value >= 0);
    must(!parse_size(word, &value) || value >= 0);
    must(!parse_billionths(word, &value) || value >= 0);

    OWNED char *login = login_from_name(word);
    must(login_is_valid(login) && strlen(login) <= LOGIN_MAX);

    OWNED_STRS struct strs env = {0};
    struct err err;
    (void)env_forward_requested(word, (char *[]){"A=1", "GITHUB_TOKEN=host", NULL}, &env, &err);
    must(!strs_has(&env, "GITHUB_TOKEN=host") || str_eq(word, "GITHUB_TOKEN=host"));
    (void)env_guard_check(word, (char *[]){"NAME=1", NULL}, &err);

    OWNED_ARENA struct arena arena = {0};
    struct repo_name repo;
    arena_keep(&arena, repo_host_path(word));
    if (repo_name_parse(word, &arena, &repo, &err))
        must(*repo.name && !strchr(repo.name, '/') && !str_eq(repo.name, ".") &&
             !str_eq(repo.name, "..") && (!repo.url || *repo.url != '-'));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    OWNED char *text = str_ndup((const char *)bytes, length);
    OWNED_STRS struct strs words = {0};
    for (char *rest = text; rest;)
        strs_add(&words, strsep(&rest, "\n"));
    check_line(&words);
    for (size_t i = 0; i < words.count; i++)
        check_word(words.items[i]);
    return 0;
}
