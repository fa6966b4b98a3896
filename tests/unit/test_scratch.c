#include "scratch/fill.h"
#include "scratch/work.h"
#include "unit.h"

#include <string.h>

static void names_that_could_reach_the_git_folder_are_faults(void **state)
{
    (void)state;
    static const char *const bad[] = {
        "",           ".",     "..",         "a/b",        ".git",
        ".GIT",       ".git.", "GIT~1",      ".git . .",   ".git::$DATA",
        "a\\.git\\b", "..\\a", ".g\u200cit", "\ufeff.git", ".gi\u206ft",
    };
    static const char *const good[] = {".github", ".gitmodules", "git", "a.git",
                                       "...",     "a\\b",        "é"};
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_non_null(git_name_problem(bad[i], strlen(bad[i]), false));
    for (size_t i = 0; i < COUNT(good); i++)
        assert_null(git_name_problem(good[i], strlen(good[i]), false));
    assert_non_null(git_name_problem(".GitModules", strlen(".GitModules"), true));
    char long_name[GIT_NAME_MAX + 1];
    memset(long_name, 'a', sizeof long_name);
    assert_null(git_name_problem(long_name, GIT_NAME_MAX, false));
    assert_non_null(git_name_problem(long_name, sizeof long_name, false));
}

static void a_remote_keeps_no_credential(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"https://me:p@ss@host.test/a/b.git?token=1", "https://host.test/a/b.git"},
        {"https://token@host.test/a", "https://host.test/a"},
        {"git@host.test:a/b", "git@host.test:a/b"},
        {"ssh://employee@host.test:22/a", "ssh://host.test:22/a"},
        {"https://me:pa/ss@host.test/a", NULL},
        {"/home/me/work", NULL},
        {"../a:b", NULL},
        {"file:///home/me/work", NULL},
        {"ext::ssh -i key host", NULL},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        OWNED char *url = git_url_public(rows[i][0]);
        assert_true(str_eq(url, rows[i][1]));
    }
}

static bool keep(void *seen, enum object_parser_type kind, const char *bytes, size_t length,
                 struct err *err)
{
    (void)err;
    buf_addf(seen, "%d[%.*s]", (int)kind, (int)length, bytes);
    return true;
}

static char *take_in(const char *stream)
{
    struct buf seen = {0};
    struct err err;
    OWNED_OBJECT_PARSER struct object_parser parser = {.take = keep, .context = &seen};
    if (!object_parser_feed(&parser, stream, strlen(stream), &err) ||
        !object_parser_finish(&parser, &err))
        buf_add(&seen, err.text);
    return buf_take(&seen);
}

static void objects_are_whole_and_within_limits(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"a blob 2\n\n\n\nb tree 0\n\n", "3[\n\n]2[]"},
        {"a blob 2\nx", "the sandbox's work was cut short"},
        {"a blob 1\nxy", "the sandbox sent something other"},
        {"a tag 1\nx\n", "the sandbox sent something other"},
        {"a blob -1\n", "the sandbox sent something other"},
        {"a blob 536870913\n", "refusing work that passes the limit"},
        {"a tree 16777217\n", "refusing work that passes the limit"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        OWNED char *seen = take_in(rows[i][0]);
        assert_true(str_starts(seen, rows[i][1]));
    }
}

static void settings_lose_their_secrets_in_every_format(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"config.toml", "model = \"kept\"\n[mcp_servers.a.env]\nAPI_KEY = \"Zq81hunter2x\"\n"},
        {"settings.json", "{ // a comment\n\"model\": \"kept\", \"apiKey\": \"Zq81hunter2x\"}"},
        {"settings.json", "{\"a\": {\"args\": [\"kept\", \"--api-key\", \"hunter2\"]}}"},
        {"settings.json", "{\"headers\": {\"Authorization\": \"hunter2\", \"Accept\": \"kept\"}}"},
        {"hook.sh", "echo kept known-hunter2-value\r\n"},
    };
    struct config config = {.refuse_patterns = "",
                            .env = (char *[]){"MY_TOKEN=known-hunter2-value", NULL}};
    CLEANUP(seed_filter_free)
    struct seed_filter filter = seed_filter_for(&config, "/h/.codex", ".codex");
    for (size_t i = 0; i < COUNT(rows); i++) {
        OWNED_BUF struct buf content = {0};
        buf_add(&content, rows[i][1]);
        assert_true(seed_filter_apply(&filter, rows[i][0], &content));
        assert_non_null(strstr(content.data, "kept"));
        assert_null(strstr(content.data, "hunter2"));
    }
    OWNED_BUF struct buf binary = {0};
    buf_add_bytes(&binary, "\177ELF\0", 5);
    assert_false(seed_filter_apply(&filter, "hook", &binary));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_that_could_reach_the_git_folder_are_faults),
        cmocka_unit_test(a_remote_keeps_no_credential),
        cmocka_unit_test(objects_are_whole_and_within_limits),
        cmocka_unit_test(settings_lose_their_secrets_in_every_format),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
