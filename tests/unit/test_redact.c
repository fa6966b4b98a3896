#include "redact/redact.h"
#include "redact/vendors.h"
#include "unit.h"

#include <sodium.h>

/* Tokens are made at run time, so that no scanner flags this file. */
static void add_random(struct buf *out, const char *alphabet, size_t length)
{
    static uint64_t state = 1;
    for (size_t i = 0; i < length; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        buf_add_char(out, alphabet[(state >> 33) % strlen(alphabet)]);
    }
}

#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define ALNUM UPPER "abcdefghijklmnopqrstuvwxyz"
#define HEX "3f9c1e7ab04d5268c7e1f0a9b3d84c62"
#define UUID "3f9c1e7a-b04d-5268-c7e1-f0a9b3d84c62"

/* Feeds the input in pieces of several sizes, and then filters the result again. */
static void check_with(struct redactor *redactor, const char *input, const char *expected)
{
    static const size_t PIECES[] = {SIZE_MAX, 1, 7, 4099};
    size_t length = strlen(input);
    for (size_t i = 0; i < COUNT(PIECES); i++) {
        OWNED_BUF struct buf out = {0};
        for (size_t at = 0, size; at < length; at += size) {
            size = PIECES[i] < length - at ? PIECES[i] : length - at;
            redactor_feed(redactor, input + at, size, &out);
        }
        redactor_finish(redactor, &out);
        assert_string_equal(buf_str(&out), expected);
    }
    OWNED_BUF struct buf again = {0};
    redact_all(redactor, expected, strlen(expected), &again);
    assert_string_equal(buf_str(&again), expected);
}

/* In a pattern, «x» is a secret x, and § is 40 random letters and digits. */
static void check(const char *pattern)
{
    OWNED_BUF struct buf input = {0};
    OWNED_BUF struct buf expected = {0};
    bool secret = false;
    for (const char *at = pattern; *at; at++) {
        size_t start = input.len;
        if (strncmp(at, "«", 2) == 0 || strncmp(at, "»", 2) == 0) {
            secret = !secret;
            buf_add(&expected, secret ? "[REDACTED]" : "");
            at++;
        } else if (strncmp(at, "§", 2) == 0) {
            add_random(&input, ALNUM, 40);
            at++;
        } else {
            buf_add_char(&input, *at);
        }
        if (!secret)
            buf_add(&expected, buf_str(&input) + start);
    }
    OWNED_REDACTOR struct redactor *redactor = redactor_new();
    check_with(redactor, buf_str(&input), buf_str(&expected));
}

static void every_vendor_row_matches(void **state)
{
    (void)state;
    for (size_t i = 0; i < VENDOR_SHAPE_COUNT; i++) {
        const struct shape *shape = &VENDOR_SHAPES[i];
        assert_in_range(strnlen(shape->prefix, sizeof shape->prefix), 3, sizeof shape->prefix - 1);
        OWNED_BUF struct buf body = {0};
        bool is_upper = shape->body == BODY_UPPER;
        add_random(&body,
                   shape->body == BODY_HEX ? "0123456789abcdef"
                   : is_upper              ? UPPER
                                           : ALNUM,
                   shape->shortest);
        if (shape->body == BODY_JWT)
            body.data[body.len / 2] = '.';
        const char *kept = shape->prefix[0] == ':' ? "12345678:" : "";
        if (shape->body == BODY_PATH)
            kept = shape->prefix;
        const char *gone = shape->body == BODY_PATH ? "" : shape->prefix + (*kept != 0);
        OWNED char *pattern = str_fmt("got %s«%s%s», fine\n", kept, gone, body.data);
        check(pattern);
    }
}

static void replaces_the_secret_and_nothing_else(void **state)
{
    static const char *const PATTERNS[] = {
        "\x1b[1m«ghp_§»\x1b[0m, \"a\\n«sk-§»\\n\", task-§, «ghp_§§§».\r\n",
        "word\x1b[31m«npm_§»",
        "a=1&access_token=«§»&b=2 x=%3D«hf_§»",
        "export DB_PASSWORD=\"«two \\\"quoted\\\" words»\" # note",
        "{\"cmd\": \"export API_KEY=\\\"«a b§»\\\"\\nnext\", \"n\": 1}",
        "{\"msg\":\"TOKEN=«§»\",\"n\":1}",
        "\x1b[36mTOKEN\x1b[0m=\x1b[33m«§»\x1b[0m",
        "AWS_SECRET_ACCESS_KEY=«/§» aws s3 ls",
        "POSTGRES_PASSWORD=«postgres» PIN_PASSWORD=«$x7!Kq;9z&Lm2#Vb»",
        "  password: «swordfish»\n",
        "connect(password=«§», port=1)",
        "Server=db;Password=«§»;User Id=sa;PWD=«§»",
        "- name: DB_PASSWORD\n  value: «§»\n- name: COMMIT\n  value: 3f9c1e7ab04d5268c7e1\n",
        "redis://:«§»@cache:6379 https://me:«a/b@c§»@host/x@y https://«§»:x-oauth-basic@host",
        "curl -sSu me:«hunter2» -H 'Authorization: Basic «§==»' host",
        "Cookie: theme=dark; sid=«§»; other=«§»\r\n",
        "curl -u «§»: host; curl -u me:'«a b c»' host; lftp -u me,«hunter2» host",
        "mysql -u root -p«hunter2» app; mkdir -p build",
        "sshpass -p «hunter2» ssh -p 2222 host",
        "docker login -p «hunter2» host && docker run -p 8080:80 app",
        "echo -n '«hunter2»' | docker login --password-stdin; echo hunter2 | wc",
        "DB_PASSWORD=«a\\nb\"!c'#d\\ §» next",
        "Authorization: Bearer «§'.»\x1b[n\"Bearer «§»",
        "sshpass -p«§» ssh host",
        "htpasswd -b users me «§» | cat",
        "machine host login me password «swordfish»\n",
        "[\"tool\", \"--password\", \"«§»\"]",
    };
    (void)state;
    for (size_t i = 0; i < COUNT(PATTERNS); i++)
        check(PATTERNS[i]);
}

static void random_words_go_without_a_known_prefix_or_name(void **state)
{
    static const char *const PATTERNS[] = {
        "«§»\n",
        "acme = '«§»' # «acme_§»\n",
        "+«§»\n",
        "{\"log\": \"saw\\n«§»\\n\"}",
        "call([\"«8-§»\"])",
        "acme: «§/§»\n",
        "«acme_live_" HEX "» «acm_" HEX "»",
        "the secret for staging «" HEX "»",
        "acme key «" HEX "», acme secret «" UUID "»",
        "Your new API key is:\n\n«" HEX "»\n" HEX "\n",
        "Activation key: «7KQ2X-9ZJ4W-XQ8VB-3MZKP»",
        "https://host/maps?key=«" HEX "»&zoom=3",
    };
    (void)state;
    for (size_t i = 0; i < COUNT(PATTERNS); i++)
        check(PATTERNS[i]);
}

static void random_words_stay_if_they_are_ids_or_data(void **state)
{
    static const char *const PATTERNS[] = {
        "client_id: §, checksum §, next_page_token=§",
        "/srv/cache/§ §.png https://host.example/d/§/edit",
        "acme " HEX " acme=" UUID " req_" HEX,
        "example.com/token v1.1.0 h1:§Ab3=",
        "Your checksum is:\n" HEX "\n",
        "-----BEGIN CERTIFICATE-----\n§§\n§§\n§\n-----END CERTIFICATE-----\n",
        "data: §§§§§§§§§§§",
    };
    (void)state;
    for (size_t i = 0; i < COUNT(PATTERNS); i++)
        check(PATTERNS[i]);
}

static void a_colour_that_ends_inside_a_secret_still_ends(void **state)
{
    (void)state;
    OWNED_REDACTOR struct redactor *redactor = redactor_new();
    OWNED_BUF struct buf line = {0};
    buf_add(&line, "\x1b[31mghp_\x1b[m");
    add_random(&line, ALNUM, 36);
    check_with(redactor, line.data, "\x1b[31m[REDACTED]\x1b[m");
}

static void check_key(const char *format)
{
    OWNED_BUF struct buf pattern = {0};
    for (; *format; format++) {
        if (*format == '<' || *format == '>')
            buf_addf(&pattern, "-----%s %s KEY-----", *format == '<' ? "BEGIN" : "END", "PRIVATE");
        else
            buf_add_char(&pattern, *format);
    }
    check(pattern.data);
}

static void private_keys_lose_their_rows(void **state)
{
    (void)state;
    check_key("<\n«§§»\n«§§»\n«q7Zx==»\n>\n§§\n");
    check_key("+<\r\n+«§§»\r\n+«+§§»\r\n+«q7Zx9KpW»\r\n+>\r\n");
    check_key("9 web | <\n10 web | «§§»\n10 db | ready\n11 web | «§§»\n12 web | >\n");
    check_key("----- <\n----- «§§»\n----- «q7Zx9KpW»");
    check_key("<\nProc-Type: 4,ENCRYPTED\n\n«§§»\n>\n");
    check_key("{\"private_key\": \"<\\n«§§\\n§§\\nq7==»\\n>\\n\", \"id\": \"§\"}");
}

static void a_key_without_an_end_costs_no_other_text(void **state)
{
    (void)state;
    check_key("<\n«§§»\nDone\ncommit 9fceb02d0ae598e95dc970b74767f19372d61af8\na\nb\nc\n§§\n");
    check_key("<\n«§§»\n-----BEGIN CERTIFICATE-----\n§§\n");
}

static void a_line_is_written_as_soon_as_it_is_whole(void **state)
{
    (void)state;
    OWNED_REDACTOR struct redactor *redactor = redactor_new();
    OWNED_BUF struct buf out = {0};
    redactor_feed(redactor, "a\nb", 3, &out);
    assert_string_equal(buf_str(&out), "a\n");
    redactor_feed(redactor, "\n", 1, &out);
    assert_string_equal(buf_str(&out), "a\nb\n");
}

/* Each shift makes the cuts fall at other places in the secrets. */
static void long_lines_are_cut_without_a_trace(void **state)
{
    (void)state;
    for (size_t shift = 0; shift < 53; shift += 13) {
        OWNED_BUF struct buf pattern = {0};
        add_random(&pattern, " ", shift);
        for (size_t i = 0; i < 3500; i++)
            buf_add(&pattern, "«ghp_§» , ok .. \x1b[0mTOKEN='«§»' ");
        check(pattern.data);
    }
    OWNED_BUF struct buf endless = {0};
    buf_add(&endless, "a TOKEN=«");
    add_random(&endless, ALNUM, 400000);
    buf_add(&endless, "» b\n");
    check(endless.data);
}

static void known_values_go_in_every_spelling(void **state)
{
    static const char SECRET[] = "it's \"open\" sesame/+?";
    (void)state;
    OWNED_REDACTOR struct redactor *redactor = redactor_new();
    redactor_add_secret(redactor, SECRET, strlen(SECRET));
    redactor_add_secret(redactor, "short", 5);
    redactor_add_secret(redactor, "REDACTED", 8);
    redactor_add_secret(redactor, "8letters\n", 9);
    redactor_add_secret(redactor, "first line\r\nsecond line\n", 24);
    check_with(redactor, "xit's \"open\" sesame/+?y short", "x[REDACTED]y short");
    check_with(redactor, "it's \\\"open\\\" sesame\\/+?", "[REDACTED]");
    check_with(redactor, "q=it%27s%20%22open%22%20sesame%2F%2b%3F&", "q=[REDACTED]&");
    check_with(redactor, "q=it's+%22open%22+sesame/%2B%3F", "q=[REDACTED]");
    check_with(redactor, "first line\nsecond line\n", "[REDACTED]\n[REDACTED]\n");
    check_with(redactor, "it's \"open\" sesame", "it's \"open\" sesame");
    for (int shift = 0; shift < 10; shift++) {
        OWNED char *line = str_fmt("%*s8letters\n", shift, "");
        OWNED char *expected = str_fmt("%*s[REDACTED]\n", shift, "");
        check_with(redactor, line, expected);
    }
}

static void known_values_go_in_base64(void **state)
{
    static const int VARIANTS[] = {sodium_base64_VARIANT_ORIGINAL,
                                   sodium_base64_VARIANT_URLSAFE_NO_PADDING};
    (void)state;
    OWNED_BUF struct buf secret = {0};
    add_random(&secret, ALNUM "?>~?>~?>~", 90);
    OWNED_REDACTOR struct redactor *redactor = redactor_new();
    redactor_add_secret(redactor, secret.data, secret.len);
    for (size_t i = 0; i < 3 * COUNT(VARIANTS); i++) {
        OWNED char *pair = str_fmt("%.*s%s", (int)i % 3, "u:", secret.data);
        char code[160];
        sodium_bin2base64(code, sizeof code, (unsigned char *)pair, strlen(pair), VARIANTS[i / 3]);
        OWNED char *wrapped = str_fmt("data %.76s\n%s\n", code, code + 76);
        OWNED char *expected = str_fmt("data %.*s[REDACTED]\n[REDACTED]\n", (int)i % 3, code);
        check_with(redactor, wrapped, expected);
    }
}

static void names_are_told_by_their_ending(void **state)
{
    static const char *const SECRET[] = {
        "GH_TOKEN",   "PGPASSWORD",    "apiKey",  "--client-secret", "x-api-key",    "MYSQL_PWD",
        "STRIPE_KEY", "GH_TOKEN_WORK", "TOKEN_2", "_authToken",      "Authorization"};
    static const char *const PLAIN[] = {"",       "PWD",        "OLDPWD",         "key",
                                        "MONKEY", "max_tokens", "TOKEN_FILE",     "SSH_AUTH_SOCK",
                                        "BYPASS", "GPG_KEY",    "GIT_AUTHOR_NAME"};
    (void)state;
    for (size_t i = 0; i < COUNT(SECRET); i++)
        if (!redact_name_is_secret(SECRET[i], strlen(SECRET[i])))
            fail_msg("%s should be secret", SECRET[i]);
    for (size_t i = 0; i < COUNT(PLAIN); i++)
        if (redact_name_is_secret(PLAIN[i], strlen(PLAIN[i])))
            fail_msg("%s should be plain", PLAIN[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_vendor_row_matches),
        cmocka_unit_test(replaces_the_secret_and_nothing_else),
        cmocka_unit_test(random_words_go_without_a_known_prefix_or_name),
        cmocka_unit_test(random_words_stay_if_they_are_ids_or_data),
        cmocka_unit_test(a_colour_that_ends_inside_a_secret_still_ends),
        cmocka_unit_test(private_keys_lose_their_rows),
        cmocka_unit_test(a_key_without_an_end_costs_no_other_text),
        cmocka_unit_test(a_line_is_written_as_soon_as_it_is_whole),
        cmocka_unit_test(long_lines_are_cut_without_a_trace),
        cmocka_unit_test(known_values_go_in_every_spelling),
        cmocka_unit_test(known_values_go_in_base64),
        cmocka_unit_test(names_are_told_by_their_ending),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
