#include "unit.h"

#include "cli/cli.h"

static struct err err;

static bool parse(const char *line, struct args *args)
{
    OWNED_STRS struct strs words = {0};
    strs_split(&words, line, " ");
    return args_parse(words.items, args, &err);
}

static void options_end_where_the_command_begins(void **state)
{
    (void)state;
    static const char *const cases[][4] = {
        {"exec -e A=1 -eB --env=C=3 ls -e --help", "exec", "env=A=1 env=B env=C=3", "ls -e --help"},
        {"exec --timeout -- -- --odd", "exec", "timeout=--", "--odd"},
        {"exec - --", "exec", "", "- --"},
        {"account use ann --json", "account use", "json=", "ann"},
        {"account --json", "account", "json=", ""},
        {"nuke -y --all", "nuke", "yes= all=", ""},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        OWNED_ARGS struct args args = {0};
        assert_true(parse(cases[i][0], &args));
        OWNED char *given = strs_join(&args.given, " ");
        OWNED char *operands = strs_join(&args.operands, " ");
        assert_string_equal(args.command->name, cases[i][1]);
        assert_string_equal(given, cases[i][2]);
        assert_string_equal(operands, cases[i][3]);
        assert_false(args.wants_help);
    }
}

static void a_repeated_option_gives_its_last_value_or_all(void **state)
{
    (void)state;
    OWNED_ARGS struct args args = {0};
    OWNED_STRS struct strs values = {0};
    const struct option env = {.name = "env"};
    assert_true(parse("up -e A --recreate -e B=1", &args));
    args_all(&args, &env, &values);
    assert_int_equal(values.count, 2);
    assert_string_equal(args_last(&args, &env), "B=1");
    assert_false(args_has(&args, &(struct option){.name = "re"}));
}

static void wrong_usage_is_named_without_a_value(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"u", "there is no command \"u\""},
        {"up --rec", "up has no option --rec"},
        {"up --token=hidden", "up has no option --token"},
        {"up -xhidden", "up has no option -x"},
        {"up --recreate=hidden", "--recreate takes no value"},
        {"up --env", "--env needs NAME[=VALUE]"},
        {"account use", "account use needs LOGIN"},
        {"account use a b", "account use does not take \"b\""},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        OWNED_ARGS struct args args = {0};
        assert_false(parse(cases[i][0], &args));
        assert_int_equal(err.kind, ERR_USAGE);
        assert_string_equal(err.text, cases[i][1]);
        assert_contains(err.hint, "`sandbox help");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_end_where_the_command_begins),
        cmocka_unit_test(a_repeated_option_gives_its_last_value_or_all),
        cmocka_unit_test(wrong_usage_is_named_without_a_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
