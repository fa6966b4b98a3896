#include "unit.h"

#include "policy/policy.h"

#define ENV(...) ((char *[]){__VA_ARGS__, NULL})

static struct err err;

static void patterns_match_names_anywhere_and_in_any_case(void **state)
{
    (void)state;
    static const struct {
        const char *patterns;
        char *entry;
        bool refused;
    } cases[] = {
        {ENV_GUARD_DEFAULT_PATTERNS, "my_ideogram_key=1", true},
        {ENV_GUARD_DEFAULT_PATTERNS, "ANTHROPIC_INTERNAL=", true},
        {ENV_GUARD_DEFAULT_PATTERNS, "ANTHROPIC_API_KEY=IDEOGRAM", false},
        {"other", "github_token", true},
        {"other", "GH_ENTERPRISE_TOKEN=1", true},
        {"other", "GITHUB_TOKENS=1", false},
        {"one, two|acme", "X_ACME_Y=1", true},
        {"^acme", "X_ACME=1", false},
        {"acme$", "ACME_X=1", false},
        {"^a?m*e$", "ACM_E=1", true},
        {"*KEY*", "GIT_CONFIG_KEY_0=include.path", false},
        {" ", "GITHUB_TOKEN=1", false},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        if (env_guard_check(cases[i].patterns, ENV(cases[i].entry), &err) == cases[i].refused)
            fail_msg("%s against %s", cases[i].entry, cases[i].patterns);
}

static void a_refusal_names_each_variable_and_no_value(void **state)
{
    (void)state;
    assert_false(
        env_guard_check("acme", ENV("ACME=hidden", "FINE=1", "GITHUB_TOKEN=hidden"), &err));
    assert_int_equal(err.kind, ERR_REFUSED);
    assert_contains(err.text, "refusing ACME, GITHUB_TOKEN:");
    assert_null(strstr(err.text, "hidden"));
}

static void a_bad_pattern_stops_everything(void **state)
{
    (void)state;
    static const char *const bad[] = {"A.*", "(A|B)", "[AB]", "A^", "A$B", "^", "A\\"};
    for (size_t i = 0; i < COUNT(bad); i++) {
        assert_false(env_guard_check(bad[i], ENV("FINE=1"), &err));
        assert_int_equal(err.kind, ERR_USAGE);
    }
}

static void any_name_gives_a_login_that_an_image_may_have(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"Octo-Cat", "octo-cat"},
        {"old--name-", "old--name"},
        {"ann__b_corp", "ann__b_corp"},
        {"a___b-_c", "a-b-c"},
        {"ann.lee", "ann-lee"},
        {"CORP\\ann", "corp-ann"},
        {"_www", "www"},
        {"日本", "user"},
        {"", "user"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        OWNED char *login = login_from_name(cases[i][0]);
        assert_string_equal(login, cases[i][1]);
        assert_true(login_is_valid(login));
        assert_int_equal(login_is_valid(cases[i][0]), str_eq(login, cases[i][0]));
    }
    OWNED char *long_name = str_fmt("%0*d-b", LOGIN_MAX - 1, 0);
    OWNED char *cut = login_from_name(long_name);
    assert_int_equal(strlen(cut), LOGIN_MAX - 1);
}

static void other_names_are_checked(void **state)
{
    (void)state;
    assert_true(account_name_is_valid("Octo-Cat_corp"));
    assert_false(account_name_is_valid("-a") || account_name_is_valid("a[bot]"));
    assert_true(account_is_enterprise_managed("ann_corp"));
    assert_false(account_is_enterprise_managed("ann-corp"));
    assert_true(volume_name_is_valid("a.b"));
    assert_false(volume_name_is_valid("a") || volume_name_is_valid("..") ||
                 volume_name_is_valid("a/b"));
    assert_int_equal(variable_name_length("_a1=b"), 3);
    assert_int_equal(variable_name_length("1a"), 0);
}

static void assert_forwards(char *glob, char *const *host, const char *wanted)
{
    OWNED_STRS struct strs env = {0};
    env_forward_allowed(&(struct strs){&glob, 1}, host, &env);
    OWNED char *joined = strs_join(&env, " ");
    assert_string_equal(joined, wanted);
}

static void the_allowlist_never_passes_the_hosts_identity_or_loopback(void **state)
{
    (void)state;
    assert_forwards("LC_*", ENV("LC_ALL=C", "lc_x=1", "XLC_A=1", "LC_%%=()"), "LC_ALL=C");
    assert_forwards("*",
                    ENV("GH_TOKEN=1", "GITHUB_TOKEN=1", "SSH_AUTH_SOCK=1", "GIT_AUTHOR_EMAIL=1",
                        "GIT_CONFIG_COUNT=1", "CODEX_HOME=1", "DOCKER_HOST=1", "PATH=1",
                        "EDITOR=vi"),
                    "EDITOR=vi");
    assert_forwards("*",
                    ENV("http_proxy=localhost:1", "HTTP_PROXY=http://a:b@127.0.0.1:1",
                        "https_proxy=http://[::1]", "HTTPS_PROXY=http://localhost.test",
                        "no_proxy=localhost"),
                    "HTTPS_PROXY=http://localhost.test no_proxy=localhost");
}

static void a_flag_sets_or_passes_a_variable_but_no_github_token(void **state)
{
    (void)state;
    OWNED_STRS struct strs env = {0};
    static const char *const flags[] = {"A=1", "B=x=y", "A", "UNSET", "C="};
    for (size_t i = 0; i < COUNT(flags); i++)
        assert_true(env_forward_requested(flags[i], ENV("AB=0", "A=2"), &env, &err));
    OWNED char *joined = strs_join(&env, " ");
    assert_string_equal(joined, "A=2 B=x=y C=");
    assert_false(env_forward_requested("GH_TOKEN=1", ENV("A=1"), &env, &err));
    assert_int_equal(err.kind, ERR_REFUSED);
    assert_false(env_forward_requested("pasted-by-mistake", ENV("A=1"), &env, &err));
    assert_int_equal(err.kind, ERR_USAGE);
    assert_null(strstr(err.text, "pasted"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_match_names_anywhere_and_in_any_case),
        cmocka_unit_test(a_refusal_names_each_variable_and_no_value),
        cmocka_unit_test(a_bad_pattern_stops_everything),
        cmocka_unit_test(any_name_gives_a_login_that_an_image_may_have),
        cmocka_unit_test(other_names_are_checked),
        cmocka_unit_test(the_allowlist_never_passes_the_hosts_identity_or_loopback),
        cmocka_unit_test(a_flag_sets_or_passes_a_variable_but_no_github_token),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
