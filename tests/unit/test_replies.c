/* What the engine and GitHub send. */
#include "unit.h"

#include "backend/docker/internal.h"
#include "identity/identity.h"

#define STREAM(text) "{\"stream\":\"" text "\"}\r\n"
#define FAILURE(text) "{\"errorDetail\":{\"message\":\"" text "\"}}"

static struct err err;

/* A byte at a time, since HTTP's chunks need not line up with the messages. */
static bool follow(struct build_log *log, const char *messages)
{
    log->quiet = true;
    for (const char *at = messages; *at; at++)
        assert_true(build_log_feed(log, at, 1));
    return build_log_finish(log, &err);
}

static void only_a_build_that_names_an_image_succeeded(void **state)
{
    (void)state;
    OWNED_BUILD_LOG struct build_log whole = {0};
    assert_true(follow(&whole, STREAM("Step 1/1 : FROM a\\n") "noise\n{\"aux\":{\"ID\":\"b\"}}"));
    assert_string_equal(buf_str(&whole.image_id), "b");
    OWNED_BUILD_LOG struct build_log cut = {0};
    assert_false(follow(&cut, STREAM("Step 1/1 : FROM a\\n") "{\"aux\":{\"I"));
    assert_contains(err.text, "without an image");
}

static void a_failure_keeps_its_step_and_that_steps_last_lines(void **state)
{
    (void)state;
    OWNED_BUF struct buf messages = {0};
    buf_add(&messages, STREAM("Step 1/2 : A\\nearlier\\nStep 2/2 : RUN   b") STREAM("\\n"));
    for (int i = 0; i <= BUILD_TAIL_LINES; i++)
        buf_addf(&messages, STREAM(" ---> noise\\n\\u001b[91mline %d\\r\\n\\u001b[0m"), i);
    buf_add(&messages, FAILURE("The command 'b' returned a non-zero code: 100"));
    OWNED_BUILD_LOG struct build_log log = {0};
    assert_false(follow(&log, messages.data));
    assert_string_equal(err.text, "the image build failed at \"Step 2/2 : RUN b\": "
                                  "returned a non-zero code: 100");
    assert_string_equal(buf_str(&log.tail[0]), "line 25");
    assert_string_equal(buf_str(&log.tail[1]), "line 1");
}

static void the_hint_suits_the_step(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {STREAM("Step 2/9 : FROM ${BASE_IMAGE}\\n") FAILURE("denied"), "SANDBOX_BASE_IMAGE"},
        {STREAM("STEP 1/9: FROM a\\n") "{\"error\":\"denied\"}", "SANDBOX_BASE_IMAGE"},
        {STREAM("Step 8/9 : RUN install ${PACKAGES}\\n") FAILURE("100"), "SANDBOX_PACKAGES"},
        {STREAM("Step 4/5 : COPY /out/gate/ /\\n") FAILURE("stat"), "SANDBOX_BUILDER_IMAGE"},
        {STREAM("Step 6/9 : RUN install git\\n") FAILURE("100"), "SANDBOX_CA_FILE"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        OWNED_BUILD_LOG struct build_log log = {0};
        assert_false(follow(&log, cases[i][0]));
        assert_contains(err.hint, cases[i][1]);
    }
}

static void an_endless_message_ends_the_transfer(void **state)
{
    (void)state;
    OWNED_BUILD_LOG struct build_log log = {0};
    OWNED char *endless = str_fmt("%*s", 2 << 20, "");
    assert_false(build_log_feed(&log, endless, strlen(endless)));
}

static void orbstack_is_mentioned_to_docker_desktop_on_macos_alone(void **state)
{
    (void)state;
    const struct engine_traits desktop = {.docker_desktop = true}, other = {0};
    assert_contains(engine_advice(&desktop, true), "OrbStack");
    assert_null(engine_advice(&desktop, false));
    assert_null(engine_advice(&other, true));
}

static void both_forms_of_a_tokens_expiry_are_read(void **state)
{
    (void)state;
    static const char *const same[] = {"2023-01-31 23:00:00 UTC", "2023-02-01 04:30:00 +0530",
                                       "2023-01-31 15:00:00 -0800"};
    static const char *const unknown[] = {"", "2023-01-31 23:00:00", "2023-01-31 23:00:00 PST",
                                          "2023-01-31 23:00:00 +05", "2023-13-31 23:00:00 UTC"};
    for (size_t i = 0; i < COUNT(same); i++)
        assert_int_equal(github_parse_expiry(same[i]), 1675206000);
    for (size_t i = 0; i < COUNT(unknown); i++)
        assert_int_equal(github_parse_expiry(unknown[i]), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_build_that_names_an_image_succeeded),
        cmocka_unit_test(a_failure_keeps_its_step_and_that_steps_last_lines),
        cmocka_unit_test(the_hint_suits_the_step),
        cmocka_unit_test(an_endless_message_ends_the_transfer),
        cmocka_unit_test(orbstack_is_mentioned_to_docker_desktop_on_macos_alone),
        cmocka_unit_test(both_forms_of_a_tokens_expiry_are_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
