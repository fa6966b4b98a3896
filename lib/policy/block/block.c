#include "policy/block/block.h"

#include "policy/block/deploy.h"
#include "policy/block/flags.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

#define PROGRAM_NAME "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._+-"

enum {
    PROGRAM_NAME_MAX = 100
};

static const char *problem_with(const char *rule, const struct strs *words)
{
    if (strlen(rule) > BLOCK_RULE_MAX || words->count > BLOCK_WORDS_MAX)
        return "is past the limit of 16 words and 512 bytes";
    for (const char *at = rule; *at; at++)
        if (iscntrl((unsigned char)*at) || strchr("\"',*", *at))
            return "holds a quote, a comma, a * or a control character";
    const char *program = words->count ? words->items[0] : "";
    if (str_eq(program, BLOCK_DEPLOY) && words->count == 1)
        return NULL;
    if (!*program || strchr("-.", *program) || program[strspn(program, PROGRAM_NAME)] ||
        strlen(program) > PROGRAM_NAME_MAX)
        return "does not start with a program's bare name";
    return NULL;
}

bool block_check_rule(char *rule, struct err *err)
{
    OWNED_STRS struct strs words = {0};
    strs_split(&words, rule, " ");
    const char *problem = problem_with(rule, &words);
    if (!problem)
        return true;
    err_usage(err, "the rule \"%.80s\" %s", rule, problem);
    return err_hint(err, "A rule is a program and leading arguments, such as git or \"gh workflow "
                         "run\", or " BLOCK_DEPLOY ".");
}

void block_programs(const struct strs *rules, struct strs *programs)
{
    for (size_t i = 0; i < rules->count; i++) {
        OWNED_STRS struct strs named = {0};
        const char *rule = rules->items[i] + strspn(rules->items[i], " ");
        if (str_starts(rule, BLOCK_DEPLOY))
            deploy_programs(&named);
        else
            strs_keep(&named, str_ndup(rule, strcspn(rule, " ")));
        for (size_t k = 0; k < named.count; k++)
            if (!strs_has(programs, named.items[k]))
                strs_add(programs, named.items[k]);
    }
}

/* How many of the wanted words this one argument is: --context=prod may be two. */
static size_t words_in(const char *arg, char *const *wanted)
{
    if (str_eq(arg, *wanted))
        return 1;
    size_t length = strlen(*wanted);
    if (!flag_is_flag(arg) || !str_starts(arg, *wanted) || arg[length] != '=')
        return 0;
    return str_eq(arg + length + 1, wanted[1]) ? 2 : 1;
}

/* A flag may or may not take the next argument, so every reading is followed at once. Bit n of a
 * set stands for a reading that has found n of the rule's words. */
static bool matches(const struct strs *rule, char *const *args)
{
    uint32_t at_word = 1U << 1, at_value = 0, whole = 1U << rule->count;
    for (; *args && (at_word || at_value) && !(at_word & whole); args++) {
        uint32_t before = at_word;
        at_word = at_value;
        at_value = 0;
        for (size_t n = 1; n < rule->count; n++) {
            if (!(before & 1U << n))
                continue;
            size_t found = words_in(*args, rule->items + n);
            at_word |= found ? 1U << (n + found) : 0;
            if (flag_is_flag(rule->items[n])) { /* it may stand anywhere later */
                at_word |= 1U << n;
            } else if (flag_is_flag(*args)) {
                enum flag_value value = flag_value_of(n == 1 ? rule->items[0] : NULL, *args);
                at_word |= value != FLAG_TAKES_NEXT ? 1U << n : 0;
                at_value |= value != FLAG_ALONE ? 1U << n : 0;
            }
        }
    }
    return (at_word & whole) != 0;
}

/* git gets its credentials this way, and a rule for gh is not one for git. */
static bool is_spared(const struct strs *rule, char *const *args)
{
    return str_eq(rule->items[0], "gh") && str_eq(args[0], "auth") &&
           str_eq(args[1], "git-credential") && !strs_has(rule, "git-credential");
}

static char *match_rule(const char *text, const char *program, char *const *args)
{
    OWNED_STRS struct strs rule = {0};
    strs_split(&rule, text, " ");
    if (!rule.count || rule.count > BLOCK_WORDS_MAX)
        return NULL;
    if (str_eq(rule.items[0], BLOCK_DEPLOY))
        return deploy_match(program, args);
    bool denies = str_eq(rule.items[0], program) && matches(&rule, args) && !is_spared(&rule, args);
    return denies ? strs_join(&rule, " ") : NULL;
}

/* Of several rules that apply, the widest is named. */
char *block_match(const struct strs *rules, const char *program, char *const *args)
{
    OWNED_POOL struct pool pool = {0};
    const char *widest = NULL;
    for (size_t i = 0; i < rules->count; i++) {
        const char *denied = pool_keep(&pool, match_rule(rules->items[i], program, args));
        if (denied && (!widest || strlen(denied) < strlen(widest)))
            widest = denied;
    }
    return widest ? str_dup(widest) : NULL;
}
