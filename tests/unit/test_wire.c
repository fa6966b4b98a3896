#include "protocol/protocol.h"
#include "unit.h"

#include <sys/socket.h>

#define FIELDS(text) (&(struct frame){FRAME_EXIT, text, sizeof(text)})

static void frames_are_whole_partial_or_invalid(void **state)
{
    (void)state;
    OWNED_BUF struct buf bytes = {0};
    struct frame frame;
    frame_add(&bytes, FRAME_STDOUT, "a\0b", 3);
    for (size_t length = 0; length < bytes.len; length++)
        assert_int_equal(frame_parse(bytes.data, length, 3, &frame), FRAME_PARTIAL);
    assert_int_equal(frame_parse(bytes.data, bytes.len, 3, &frame), FRAME_WHOLE);
    assert_int_equal(frame.type, FRAME_STDOUT);
    assert_int_equal(frame.length, 3);
    assert_memory_equal(frame.bytes, "a\0b", 3);
    assert_int_equal(frame_parse(bytes.data, FRAME_HEAD, 2, &frame), FRAME_INVALID);
    assert_int_equal(frame_parse("OCI runtime exec failed", 23, SIZE_MAX, &frame), FRAME_INVALID);
}

static void a_request_survives_the_wire(void **state)
{
    (void)state;
    OWNED_REQUEST struct run_request sent = {.mode = RUN_HEADLESS,
                                             .workdir = "/a=b",
                                             .refuse_patterns = "",
                                             .timeout_ms = 1LL << 40,
                                             .has_stdin = true,
                                             .columns = 132};
    OWNED_REQUEST struct run_request got = {0};
    OWNED_BUF struct buf payload = {0};
    struct err err;
    static const char *const words[] = {"env=X=1", "", "\xff\n"};
    for (size_t i = 0; i < COUNT(words); i++)
        strs_add(&sent.argv, words[i]);
    run_request_encode(&sent, &payload);
    assert_true(
        run_request_decode(&(struct frame){FRAME_RUN, payload.data, payload.len}, &got, &err));
    assert_int_equal(got.argv.count, COUNT(words));
    for (size_t i = 0; i < COUNT(words); i++)
        assert_string_equal(got.argv.items[i], words[i]);
    assert_int_equal(got.env.count, 0);
    assert_string_equal(got.workdir, "/a=b");
    assert_true(got.mode == RUN_HEADLESS && got.timeout_ms == sent.timeout_ms);
    assert_true(got.has_stdin && !got.has_terminal && got.columns == 132);

    OWNED_REQUEST struct run_request empty = {0};
    assert_false(run_request_decode(FIELDS("args=true"), &empty, &err));
}

static void only_a_stated_success_is_one(void **state)
{
    (void)state;
    const struct frame *nonsense[] = {
        FIELDS(""),
        FIELDS("status=0"),
        FIELDS("outcome=exited"),
        FIELDS("outcome=exited\0status=256"),
        FIELDS("outcome=exited\0status=-1"),
        FIELDS("outcome=timeout\0status=0"),
        FIELDS("outcome=fine\0status=1"),
        &(struct frame){FRAME_EXIT, "outcome=exited\0status=0", 23}, /* cut short */
    };
    for (size_t i = 0; i < COUNT(nonsense); i++) {
        struct run_result result = run_result_decode(nonsense[i]);
        assert_int_equal(result.outcome, OUTCOME_LOST);
        assert_int_equal(result.status, STATUS_FAILED);
    }
    struct run_result result = run_result_decode(FIELDS("new=1\0outcome=exited\0status=0"));
    assert_true(result.outcome == OUTCOME_EXITED && result.status == 0);
}

/* The engine cuts our frames where it likes, and mixes its stderr in. */
static void a_link_unwraps_the_engines_frames(void **state)
{
    (void)state;
    OWNED_BUF struct buf ours = {0};
    OWNED_BUF struct buf multiplexed = {0};
    frame_add(&ours, FRAME_NOTE, "hello", 5);
    frame_add(&multiplexed, 1, ours.data, 3);
    frame_add(&multiplexed, 2, "relay died\nmore", 15);
    frame_add(&multiplexed, 1, "", 0);
    frame_add(&multiplexed, 1, ours.data + 3, ours.len - 3);

    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    OWNED_CONN struct conn conn = conn_from_fd(ends[0], FRAME_DATA_MAX, true);
    struct frame frame;
    struct err err;
    for (size_t i = 0; i < multiplexed.len; i++) {
        assert_false(conn_next(&conn, &frame));
        assert_true(fd_write_all(ends[1], multiplexed.data + i, 1));
        conn_fill(&conn);
    }
    assert_true(conn_next(&conn, &frame));
    assert_int_equal(frame.length, 5);
    assert_memory_equal(frame.bytes, "hello", 5);

    assert_false(conn_receive(&conn, &frame, clock_ms(), &err));
    assert_string_equal(err.text, "no answer in time");
    fd_close(&ends[1]);
    assert_false(conn_receive(&conn, &frame, 0, &err));
    assert_string_equal(err.text, "the connection closed: relay died");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_are_whole_partial_or_invalid),
        cmocka_unit_test(a_request_survives_the_wire),
        cmocka_unit_test(only_a_stated_success_is_one),
        cmocka_unit_test(a_link_unwraps_the_engines_frames),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
