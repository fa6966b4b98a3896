#include "unit.h"

#include "base/base.h"

struct pair {
    const char *given, *wanted;
};

static void a_capped_buffer_drops_all_from_the_first_overflow(void **state)
{
    (void)state;
    OWNED_BUF struct buf buf = BUF_CAPPED(5);
    assert_string_equal(buf_str(&buf), "");
    buf_addf(&buf, "%d", 1234);
    buf_add(&buf, "56");
    buf_add_char(&buf, '5');
    assert_true(buf.overflowed);
    OWNED char *taken = buf_take(&buf);
    assert_string_equal(taken, "1234");
    buf_add(&buf, "12345");
    assert_false(buf.overflowed);
    buf_add_char(&buf, '6');
    assert_true(buf.overflowed);
}

static void a_buffer_grows_and_wipes_what_it_lets_go(void **state)
{
    (void)state;
    OWNED_BUF struct buf buf = {0};
    for (int i = 0; i < 1000; i++)
        buf_addf(&buf, "%03d", i);
    buf_drop(&buf, 2991);
    assert_string_equal(buf.data, "997998999");
    buf_truncate(&buf, 3);
    static const char wiped[3000] = "997";
    assert_memory_equal(buf.data, wiped, sizeof wiped);
    buf_drop(&buf, 100);
    assert_int_equal(buf.len, 0);
}

static void check_encoder(void (*encode)(struct buf *, const char *), const struct pair *pairs)
{
    for (; pairs->given; pairs++) {
        OWNED_BUF struct buf out = {0};
        encode(&out, pairs->given);
        assert_string_equal(buf_str(&out), pairs->wanted);
    }
}
#define CHECK_ENCODER(encode, ...) check_encoder(encode, (struct pair[]){__VA_ARGS__, {0}})

static void printable(struct buf *out, const char *text)
{
    buf_add_printable(out, text, strlen(text));
}

static void markdown_block(struct buf *out, const char *text)
{
    buf_add_markdown_block(out, text, strlen(text));
}

static void text_stays_text_in_each_destination(void **state)
{
    (void)state;
    CHECK_ENCODER(buf_add_shell_word, {"a/b-c.d", "a/b-c.d"}, {"", "''"}, {"A=b", "'A=b'"},
                  {"~", "'~'"}, {"it's $(x)", "'it'\\''s $(x)'"});
    CHECK_ENCODER(buf_add_urlencoded, {"a-._~", "a-._~"}, {"a/b c&\xff", "a%2Fb%20c%26%FF"});
    CHECK_ENCODER(buf_add_git_value, {"a\"b\\#\n[c]", "\"a\\\"b\\\\# [c]\""});
    CHECK_ENCODER(printable, {"Zoë 😀", "Zoë 😀"}, {"\033[2J\n", "\\x1b[2J\\x0a"},
                  {"\xc2\x9b", "\\xc2\\x9b"}, {"\xe2\x82", "\\xe2\\x82"});
    CHECK_ENCODER(buf_add_markdown_span, {"a", "`a`"}, {"`a``", "``` `a`` ```"}, {"", "`  `"});
    CHECK_ENCODER(markdown_block, {"a\n```", "````text\na\n```\n````\n"});
}

static void only_valid_utf8_has_a_length(void **state)
{
    (void)state;
    static const char *const invalid[] = {
        "", "\x80", "\xc0\xaf", "\xe0\x80\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xc3(",
    };
    for (size_t i = 0; i < COUNT(invalid); i++)
        assert_int_equal(utf8_length(invalid[i], strlen(invalid[i])), 0);
    assert_int_equal(utf8_length("😀!", 5), 4);
    assert_int_equal(utf8_length("😀", 3), 0);
}

static bool parse_up_to_99(const char *text, int64_t *count)
{
    return parse_count(text, 99, count);
}

static void numbers_are_read_strictly(void **state)
{
    (void)state;
    static const struct {
        bool (*parse)(const char *, int64_t *);
        const char *text;
        int64_t wanted; /* -1 if it is refused */
    } cases[] = {
        {parse_up_to_99, "099", 99},
        {parse_up_to_99, "100", -1},
        {parse_up_to_99, "", -1},
        {parse_up_to_99, "+1", -1},
        {parse_up_to_99, "1 ", -1},
        {parse_up_to_99, "18446744073709551617", -1},
        {parse_duration, "90", 90000},
        {parse_duration, "500ms", 500},
        {parse_duration, "1.5m", 90000},
        {parse_duration, "7d", 604800000},
        {parse_duration, "1h30m", -1},
        {parse_duration, "999999999999999d", -1},
        {parse_size, "4096", 4096},
        {parse_size, "1.5g", 3 << 29},
        {parse_size, "512MiB", 512 << 20},
        {parse_size, "1,5g", -1},
        {parse_size, "1.g", -1},
        {parse_size, "-1g", -1},
        {parse_billionths, "2", 2000000000},
        {parse_billionths, "0.25", 250000000},
        {parse_billionths, "1e3", -1},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        int64_t value = -1;
        assert_int_equal(cases[i].parse(cases[i].text, &value), cases[i].wanted >= 0);
        assert_int_equal(value, cases[i].wanted);
    }
}

static void paths_are_cut_at_slashes_only(void **state)
{
    (void)state;
    OWNED_ARENA struct arena arena = {0};
    assert_string_equal(arena_keep(&arena, path_join("/", "a")), "/a");
    assert_string_equal(arena_keep(&arena, path_join("/a", "")), "/a");
    assert_string_equal(arena_keep(&arena, path_join("/a", "/b")), "/b");
    assert_string_equal(arena_keep(&arena, path_parent("/a/b")), "/a");
    assert_string_equal(arena_keep(&arena, path_parent("/a")), "/");
    assert_string_equal(path_name("/a/b"), "b");
    assert_string_equal(path_below("/a", "/a/b/c"), "b/c");
    assert_string_equal(path_below("/a", "/a"), "");
    assert_string_equal(path_below("/", "/a"), "a");
    assert_null(path_below("/a", "/ab"));
    assert_null(path_below("/a/b", "/a"));
    assert_null(path_below("", "/a"));
}

static void a_star_stays_in_a_name_and_two_stand_for_any_folders(void **state)
{
    (void)state;
    static const struct {
        const char *glob, *path;
        bool matches;
    } rows[] = {
        {"**/config/**/*.pem", "/top/app/config/key.pem", true},
        {"**/config/**/*.pem", "/top/config/a/b/key.pem", true},
        {"**/config/**/*.pem", "/top/app/key.pem", false},
        {"**/fixtures/*.pem", "/top/app/fixtures/test.pem", true},
        {"**/fixtures/*.pem", "/top/app/fixtures/prod/live.pem", false},
        {"**/test*.env", "/top/app/tests/prod/real.env", false},
        {"**/a", "/top/a/b/a", true},
        {"./keys/**", "/top/keys/a/b", true},
        {"keys/**", "/top/keys", false},
        {"keys/**.pem", "/top/keys/a/b.pem", true},
        {"keys/*", "/top/keys/a/b", false},
        {"keys/*", "/other/keys/a", false},
        {"*.pem", "/other/a.pem", true},
    };
    for (size_t i = 0; i < COUNT(rows); i++)
        if (path_glob_matches(rows[i].glob, "/top", rows[i].path) != rows[i].matches)
            fail_msg("%s and %s", rows[i].glob, rows[i].path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_capped_buffer_drops_all_from_the_first_overflow),
        cmocka_unit_test(a_buffer_grows_and_wipes_what_it_lets_go),
        cmocka_unit_test(text_stays_text_in_each_destination),
        cmocka_unit_test(only_valid_utf8_has_a_length),
        cmocka_unit_test(numbers_are_read_strictly),
        cmocka_unit_test(paths_are_cut_at_slashes_only),
        cmocka_unit_test(a_star_stays_in_a_name_and_two_stand_for_any_folders),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
