/* Round trips over random text. SANDBOX_TEST_SEED picks other text than the usual. */
#include "git/git.h"
#include "os/os.h"
#include "policy/github/routes.h"
#include "redact/redact.h"
#include "unit.h"

#include <ctype.h>
#include <regex.h>
#include <sodium.h>
#include <stdlib.h>

#define REVERSED "\xe2\x80\xae\xe2\x80\xac" /* a direction override, and its end */

enum {
    ROUNDS = 500
};

static uint64_t generator;

/* Each test starts afresh, so that a failure repeats whichever others ran. */
static int seed(void **state)
{
    (void)state;
    const char *given = getenv("SANDBOX_TEST_SEED");
    generator = given ? strtoull(given, NULL, 10) : 1;
    return sodium_init() < 0;
}

static size_t below(size_t limit)
{
    generator = generator * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(generator >> 33) % limit;
}

/* Mostly what some destination treats specially, and now and then any byte but NUL. */
static char *random_text(void)
{
    static const char *const pieces[] = {
        "'", "\"", "\\", "`",  "```",     "$a", "${a}", "$(a)", "~",        "*",
        "#", ";",  "&",  "=",  "%41",     "+",  "-",    "_",    ".",        "/",
        " ", "\t", "\n", "\r", "\x1b[2J", "a",  "Z",    "0",    "\xc3\xa9", REVERSED,
    };
    struct buf text = {0};
    for (size_t left = below(below(8) ? 8 : 120); left; left--) {
        if (below(8))
            buf_add(&text, pieces[below(COUNT(pieces))]);
        else
            buf_add_char(&text, (char)(1 + below(255)));
    }
    return buf_take(&text);
}

static void the_real_shell_reads_quoted_words_back(void **state)
{
    (void)state;
    OWNED_BUF struct buf script = {0};
    OWNED_BUF struct buf expected = {0};
    buf_add(&script, "printf '<%s>'");
    for (size_t i = 0; i < ROUNDS; i++) {
        OWNED char *text = random_text();
        buf_add_char(&script, ' ');
        buf_add_shell_word(&script, text);
        buf_addf(&expected, "<%s>", text);
    }
    struct proc shell = {ARGV("/bin/sh", "-c", script.data), (char *[]){NULL}, 30000};
    OWNED_SECRET struct secret *printed = NULL;
    struct err err;
    assert_true(proc_read_secret(&shell, &printed, &err));
    assert_non_null(printed);
    assert_string_equal(secret_open(printed), expected.data);
    secret_close(printed);
}

static void a_url_and_gits_configuration_read_values_back(void **state)
{
    (void)state;
    for (size_t i = 0; i < ROUNDS; i++) {
        OWNED char *text = random_text();
        OWNED_BUF struct buf query = {0};
        OWNED_STRS struct strs parameters = {0};
        buf_add(&query, "a=");
        buf_add_urlencoded(&query, text);
        form_parse(query.data, query.len, &parameters);
        assert_int_equal(parameters.count, 1);
        assert_string_equal(strs_value(&parameters, "a"), text);

        OWNED_BUF struct buf file = {0};
        OWNED_GITCONFIG struct gitconfig config = {0};
        buf_add(&file, "[user]\nname = ");
        buf_add_git_value(&file, text);
        for (char *at = text; *at; at++)
            *at = iscntrl((unsigned char)*at) ? ' ' : *at;
        assert_true(gitconfig_parse(&file, &config));
        assert_int_equal(config.count, 1);
        assert_string_equal(config.entries[0].value, text);
    }
}

static const char *one_variable(const void *value, const char *name)
{
    return str_eq(name, "V") ? value : NULL;
}

static void a_variables_value_is_never_expanded_or_split(void **state)
{
    (void)state;
    for (size_t i = 0; i < ROUNDS; i++) {
        OWNED char *text = random_text();
        OWNED char *expected = str_fmt("<%s>", text);
        OWNED_STRS struct strs words = {0};
        struct err err;
        assert_true(expand_words("<$V> \"<${V}>\" <${U:-$V}>", " ,",
                                 &(struct variables){one_variable, text}, &words, &err));
        assert_int_equal(words.count, 3);
        for (size_t w = 0; w < words.count; w++)
            assert_string_equal(words.items[w], expected);
    }
}

static void markdown_keeps_text_within_its_fence(void **state)
{
    (void)state;
    for (size_t i = 0; i < ROUNDS; i++) {
        OWNED char *text = random_text();
        OWNED_BUF struct buf block = {0};
        OWNED_BUF struct buf span = {0};
        buf_add_markdown_block(&block, text, strlen(text));
        buf_add_markdown_span(&span, text);
        const struct buf *const both[] = {&block, &span};
        for (size_t k = 0; k < COUNT(both); k++) {
            size_t size = strspn(both[k]->data, "`");
            OWNED char *fence = str_ndup(both[k]->data, size);
            assert_ptr_equal(strstr(both[k]->data + size, fence),
                             both[k]->data + both[k]->len - size - (both[k] == &block));
            assert_null(strpbrk(both[k]->data, both[k] == &block ? "\x1b\r" : "\x1b\r\n"));
            assert_null(strstr(both[k]->data, REVERSED));
        }
    }
}

static void every_name_gives_one_that_the_engine_takes(void **state)
{
    (void)state;
    regex_t image;
    assert_int_equal(regcomp(&image, "^[a-z0-9]+((_|__|-+)[a-z0-9]+)*$", REG_EXTENDED), 0);
    for (size_t i = 0; i < 10 * ROUNDS; i++) {
        OWNED char *text = random_text();
        OWNED char *login = login_from_name(text);
        assert_int_equal(regexec(&image, login, 0, NULL, 0), 0);
        assert_true(strlen(login) <= LOGIN_MAX && login_is_valid(login));
    }
    regfree(&image);
}

static size_t random_cut(size_t left)
{
    size_t size = 1 + below(below(2) ? 9 : 400);
    return size < left ? size : left;
}

/* The engine cuts a stream into frames of its own, and puts stderr between them. */
static void wrap(const struct buf *stream, struct buf *multiplexed)
{
    for (size_t at = 0, size; at < stream->len; at += size) {
        size = random_cut(stream->len - at);
        frame_add(multiplexed, 1, stream->data + at, size);
        if (!below(4))
            frame_add(multiplexed, 2, "noise", below(6));
    }
}

static void receive_in_pieces(const struct buf *stream, bool multiplexed, struct strs *words)
{
    int ends[2];
    assert_true(fd_pipe(ends));
    OWNED_FD int peer = ends[1];
    OWNED_CONN struct conn conn = conn_from_fd(ends[0], FRAME_REQUEST_MAX, multiplexed);
    for (size_t at = 0, size; at < stream->len; at += size) {
        size = random_cut(stream->len - at);
        assert_true(fd_write_all(peer, stream->data + at, size));
        conn_fill(&conn);
        for (struct frame frame; conn_next(&conn, &frame);)
            field_all(&frame, "arg", words);
    }
}

static void words_cross_the_channel_however_it_is_cut(void **state)
{
    (void)state;
    OWNED_STRS struct strs sent = {0};
    OWNED_BUF struct buf stream = {0};
    OWNED_BUF struct buf multiplexed = {0};
    for (size_t i = 0; i < ROUNDS; i++) {
        OWNED_BUF struct buf payload = {0};
        for (size_t left = below(4); left; left--) {
            strs_keep(&sent, random_text());
            field_add(&payload, "arg", sent.items[sent.count - 1]);
        }
        frame_add(&stream, FRAME_RUN, buf_str(&payload), payload.len);
    }
    wrap(&stream, &multiplexed);
    for (int is_wrapped = 0; is_wrapped < 2; is_wrapped++) {
        OWNED_STRS struct strs got = {0};
        receive_in_pieces(is_wrapped ? &multiplexed : &stream, is_wrapped, &got);
        assert_int_equal(got.count, sent.count);
        for (size_t i = 0; i < sent.count; i++)
            assert_string_equal(got.items[i], sent.items[i]);
    }
}

static void a_known_secret_goes_however_the_stream_is_cut(void **state)
{
    (void)state;
    static const char secret[] = "made0up1value2of3no4shape";
    OWNED_REDACTOR struct redactor *redactor = redactor_new();
    redactor_add_secret(redactor, secret, strlen(secret));
    for (size_t i = 0; i < ROUNDS; i++) {
        OWNED char *before = random_text();
        OWNED char *after = random_text();
        OWNED char *text = str_fmt("%s%s%s", before, secret, after);
        OWNED_BUF struct buf whole = {0};
        OWNED_BUF struct buf cut = {0};
        redact_all(redactor, text, strlen(text), &whole);
        for (size_t at = 0, size; text[at]; at += size) {
            size = random_cut(strlen(text + at));
            redactor_feed(redactor, text + at, size, &cut);
        }
        redactor_finish(redactor, &cut);
        assert_string_equal(cut.data, whole.data);
        assert_null(strstr(cut.data, secret));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_real_shell_reads_quoted_words_back, seed),
        cmocka_unit_test_setup(a_url_and_gits_configuration_read_values_back, seed),
        cmocka_unit_test_setup(a_variables_value_is_never_expanded_or_split, seed),
        cmocka_unit_test_setup(markdown_keeps_text_within_its_fence, seed),
        cmocka_unit_test_setup(every_name_gives_one_that_the_engine_takes, seed),
        cmocka_unit_test_setup(words_cross_the_channel_however_it_is_cut, seed),
        cmocka_unit_test_setup(a_known_secret_goes_however_the_stream_is_cut, seed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
