/* The first line is a rule, and each further one a word of a command. */
#include "policy/block/block.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

/* A rule denies its own words, and names only programs whose shims stay in their folder. */
static void check_valid_rule(const struct strs *rules)
{
    OWNED_STRS struct strs words = {0};
    OWNED_STRS struct strs programs = {0};
    strs_split(&words, rules->items[0], " ");
    OWNED char *denied = block_match(rules, words.items[0], words.items + 1);
    if (!denied && !str_eq(words.items[0], BLOCK_DEPLOY))
        abort();
    block_programs(rules, &programs);
    for (size_t i = 0; i < programs.count; i++)
        if (strchr(programs.items[i], '/') || strchr(".", *programs.items[i]))
            abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    OWNED char *text = str_ndup((const char *)bytes, length);
    OWNED_STRS struct strs lines = {0};
    OWNED_STRS struct strs rules = {0};
    struct err err;
    strs_split(&lines, text, "\n");
    if (lines.count < 2)
        return 0;
    strs_add(&rules, lines.items[0]);
    OWNED char *denied = block_match(&rules, lines.items[1], lines.items + 2);
    if (denied && !str_starts(denied, lines.items[1]))
        abort();
    if (block_check_rule(rules.items[0], &err))
        check_valid_rule(&rules);
    char *const *command = block_sudo_command(lines.items + 1);
    if (command && !*command)
        abort();
    return 0;
}
