/* The life of a stay's folder, and what may not get into it. */
#include "tests/unit/test_autosave.h"

#include "base/base.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

static const char *save_command(const char *command)
{
    put(HISTORY, arena_fmt(&fixture.arena, "#101\n%s\n", command));
    assert_true(save());
    return arena_fmt(&fixture.arena, "%s", fixture.result.folder.data);
}

static void assert_save_leaves_inbox_alone(void)
{
    struct stat info;
    const struct timespec long_ago[2] = {{.tv_sec = 1}, {.tv_sec = 1}};
    assert_int_equal(utimensat(AT_FDCWD, "inbox", long_ago, 0), 0);
    assert_false(save());
    assert_int_equal(stat("inbox", &info), 0);
    assert_int_equal(info.st_mtime, 1);
}

static void one_folder_stays_current(void **unused)
{
    (void)unused;
    begin();
    assert_save_leaves_inbox_alone();
    assert_int_equal(fixture.result.folder.len + fixture.result.content.len, 0);
    save_command("one");
    const char *folder = save_command("two");
    assert_save_leaves_inbox_alone();
    assert_string_equal(fixture.result.folder.data, folder);
    assert_string_equal(names_in("inbox"), folder);
    assert_string_equal(names_in(saved_path("")), "history.txt summary.md");
    assert_contains(saved("summary.md"), "format 1");
    put(HISTORY, "");
    assert_false(save());
    assert_string_equal(names_in("inbox"), "");
}

static void what_the_user_touched_stays(void **unused)
{
    (void)unused;
    begin();
    save_command("one");
    const char *edited = saved_path("history.txt");
    put(edited, "ONE\n");
    assert_save_leaves_inbox_alone();
    save_command("two");
    const char *added = saved_path("notes");
    put(added, "mine");
    save_command("three");
    assert_int_equal(rename(saved_path(""), "inbox/kept"), 0);
    assert_save_leaves_inbox_alone();
    assert_int_equal(fixture.result.folder.len, 0);
    save_command("four");
    assert_string_equal(text_of(edited), "ONE\n");
    assert_string_equal(text_of(added), "mine");
    assert_string_equal(text_of("inbox/kept/history.txt"), "three\n");
    assert_string_equal(saved("history.txt"), "four\n");
}

static void a_taken_name_gets_a_number(void **unused)
{
    (void)unused;
    begin();
    for (int64_t s = 0; s < 60; s++)
        make_parent(arena_fmt(&fixture.arena, "inbox/%s/",
                              clock_compact(clock_wall_us() + s * 1000000).text));
    assert_true(str_ends(save_command("one"), "Z-2"));
}

/* The file size limit makes writes fail as a full disk does, or kills the writer in the act. */
static int save_with_little_room(void (*on_full)(int))
{
    int status;
    if (fork() == 0) {
        (void)signal(SIGXFSZ, on_full);
        (void)setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        (void)setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, 100});
        _exit(!try_save() && strstr(fixture.err.text, "inbox") && strstr(fixture.err.hint, "save"));
    }
    assert_true(wait(&status) > 0);
    return status;
}

static void a_failed_or_killed_save_loses_nothing(void **unused)
{
    (void)unused;
    begin();
    const char *folder = save_command("one");
    put(HISTORY, "#101\ntwo\n");
    assert_int_equal(WEXITSTATUS(save_with_little_room(SIG_IGN)), 1);
    assert_string_equal(names_in("inbox"), folder);
    assert_true(WIFSIGNALED(save_with_little_room(SIG_DFL)));
    assert_string_equal(names_in("inbox"),
                        arena_fmt(&fixture.arena, ".autosave-draft-octo %s", folder));
    assert_string_equal(saved("history.txt"), "one\n");
    assert_true(save());
    assert_string_equal(names_in("inbox"), fixture.result.folder.data);
}

static void a_kill_just_after_publishing_leaves_no_copy(void **unused)
{
    (void)unused;
    begin();
    const char *first = save_command("one");
    assert_int_equal(rename("state/published", "receipt"), 0);
    const char *second = save_command("two");
    assert_int_equal(rename("state/published", "state/pending"), 0);
    assert_int_equal(rename("receipt", "state/published"), 0);
    assert_contains(names_in("inbox"), first);
    assert_false(save());
    assert_string_equal(names_in("inbox"), second);
}

static void other_instances_lose_only_stale_drafts(void **unused)
{
    (void)unused;
    const struct timespec long_ago[2] = {{.tv_sec = 1}, {.tv_sec = 1}};
    put("inbox/.autosave-draft-busy/summary.md", "x");
    put("inbox/.autosave-draft-dead/summary.md", "x");
    assert_int_equal(utimensat(AT_FDCWD, "inbox/.autosave-draft-dead", long_ago, 0), 0);
    begin();
    const char *folder = save_command("one");
    assert_string_equal(names_in("inbox"),
                        arena_fmt(&fixture.arena, ".autosave-draft-busy %s", folder));
}

static void secrets_reach_no_file(void **unused)
{
    (void)unused;
    const char *piped = "shapeless-piped-value", *given = "shapeless-given-value";
    redactor_add_secret(fixture.autosave.redactor, piped, strlen(piped));
    strs_addf(&fixture.env, "GIVEN_TOKEN=%s", given);
    put("home/bin/edited", arena_fmt(&fixture.arena, "use %s\nold\n", piped));
    begin();
    put("home/bin/edited", arena_fmt(&fixture.arena, "new\nuse '%s'\n", given));
    put(arena_fmt(&fixture.arena, "home/bin/%s", piped), "x\n");
    put("home/bin/clean", "x\n");
    log_variables("MY_TOKEN\0-\0=shapeless-typed-value\0"
                  "MY_TOKEN\0=shapeless-typed-value\0-\0"
                  "PLAIN\0=shapeless-piped-value\0=a\nshapeless-typed-value\0");
    save_command("login shapeless-typed-value shapeless-piped-value");
    const char *files[] = {"bin.diff", "env.diff", "history.txt", "replay.sh", "summary.md"};
    for (size_t i = 0; i < COUNT(files); i++)
        assert_lacks(saved(files[i]), "shapeless");
    assert_lacks(text_of("home/.sandbox_history"), "shapeless");
    assert_contains(saved("bin.diff"), "-old\n+new\n+use '");
    assert_contains(saved("replay.sh"),
                    "try put_file bin/clean 600 'x\n'\n"
                    "# Not replayed, as a secret was removed from it: ~/bin/ed");
}

static void a_plain_word_as_a_password_spares_other_text(void **unused)
{
    (void)unused;
    begin();
    log_variables("DB_PASSWORD\0-\0=postgres\0");
    put(STATUS, DPKG INSTALLED("postgresql", "17"));
    put(APT_ORIGINS, ORIGIN("postgresql", "17", "image"));
    assert_true(save());
    assert_string_equal(saved("env.diff"), "+DB_PASSWORD=[REDACTED]\n");
    assert_contains(saved("replay.sh"), "try apt_install postgresql\n");
}

static void names_stay_text(void **unused)
{
    (void)unused;
    begin();
    put(STATUS, DPKG INSTALLED("--purge", "1") INSTALLED("sudo-", "1") INSTALLED("a;b", "1"));
    put(APT_ORIGINS,
        ORIGIN("--purge", "1", "image") ORIGIN("sudo-", "1", "image") ORIGIN("a;b", "1", "image"));
    put("home/bin/`a`\n# b \x1b[2J", "x");
    put("home/bin/password=", "x");
    put("home/bin/plain", "x");
    assert_true(save());
    assert_lacks(saved("replay.sh"), "try apt_");
    assert_lacks(saved("replay.sh"), "\x1b");
    assert_lacks(saved("replay.sh"), "\n# b");
    assert_contains(saved("summary.md"), "`` ~/bin/`a`\\x0a# b \\x1b[2J 600 (text, 1 bytes) ``\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(one_folder_stays_current),
        FIXTURE_TEST(what_the_user_touched_stays),
        FIXTURE_TEST(a_taken_name_gets_a_number),
        FIXTURE_TEST(a_failed_or_killed_save_loses_nothing),
        FIXTURE_TEST(a_kill_just_after_publishing_leaves_no_copy),
        FIXTURE_TEST(other_instances_lose_only_stale_drafts),
        FIXTURE_TEST(secrets_reach_no_file),
        FIXTURE_TEST(a_plain_word_as_a_password_spares_other_text),
        FIXTURE_TEST(names_stay_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
