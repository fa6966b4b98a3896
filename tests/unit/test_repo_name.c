#include "policy/policy.h"
#include "unit.h"

static void every_form_gives_one_place(void **state)
{
    (void)state;
    static const char *const forms[] = {
        "octo/cat",
        "octo/cat.git",
        "github.com/octo/cat/",
        "https://GitHub.com/octo/cat.git/",
        "git@github.com:octo/cat.git",
        "git@github-home:octo/cat",
        "ssh://git@ssh.github.com:443/octo/cat",
    };
    for (size_t i = 0; i < COUNT(forms); i++) {
        OWNED_ARENA struct arena arena = {0};
        struct repo_name repo;
        struct err err;
        assert_true(repo_name_parse(forms[i], &arena, &repo, &err));
        assert_string_equal(repo.name, "cat");
        assert_string_equal(repo.host_path, "github.com/octo/cat");
    }
}

static void other_hosts_and_bare_names(void **state)
{
    (void)state;
    OWNED_ARENA struct arena arena = {0};
    struct repo_name repo;
    struct err err;
    assert_true(repo_name_parse("https://git.example.com:8443/a/b/c.git", &arena, &repo, &err));
    assert_string_equal(repo.url, "https://git.example.com:8443/a/b/c.git");
    assert_string_equal(repo.host_path, "git.example.com/a/b/c");
    assert_true(repo_name_parse(".github", &arena, &repo, &err));
    assert_string_equal(repo.name, ".github");
    assert_null(repo.url);
}

static void what_names_no_folder_is_turned_down(void **state)
{
    (void)state;
    static const char *const bad[] = {
        "",
        ".",
        "..",
        ".git",
        "a/.GIT",
        "a/-b",
        "../a",
        "./a",
        "a/b/../c",
        "https://",
        "https://host",
        "a b",
        "git@",
        "host:a/b",
        "ssh://-host/a",
        "git@-host:a",
        "ftp://host/a",
    };
    for (size_t i = 0; i < COUNT(bad); i++) {
        OWNED_ARENA struct arena arena = {0};
        struct repo_name repo;
        struct err err;
        if (repo_name_parse(bad[i], &arena, &repo, &err) || err.kind != ERR_USAGE)
            fail_msg("\"%s\" was not wrong usage", bad[i]);
    }
}

static void a_place_holds_no_credential(void **state)
{
    (void)state;
    OWNED char *host_path = repo_host_path("https://me:p@ss@example.com/a/b.git?key=1");
    assert_string_equal(host_path, "example.com/a/b");
    assert_null(repo_host_path("/srv/git/a:b"));
    assert_null(repo_host_path("../a"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_gives_one_place),
        cmocka_unit_test(other_hosts_and_bare_names),
        cmocka_unit_test(what_names_no_folder_is_turned_down),
        cmocka_unit_test(a_place_holds_no_credential),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
