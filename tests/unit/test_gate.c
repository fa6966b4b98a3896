/* The gate's time limits, each shortened in turn while the others stay long. */
#include "tests/unit/test_gate.h"

#include "gate/client.h"
#include "tests/unit/unit.h"

#define GET "GET http://a.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n"

enum {
    SHORT_MS = 20,
    GIVE_UP_MS = 10000
};

static struct rig rig;

static int set_up(void **state)
{
    (void)state;
    rig_open(&rig);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    rig_close(&rig);
    return 0;
}

static void spin(int ms)
{
    event_base_loopexit(rig.gate.base, &(struct timeval){.tv_usec = ms * 1000});
    event_base_dispatch(rig.gate.base);
}

static int say(const char *text)
{
    int client = rig_connect(&rig);
    assert_true(fd_write_all(client, text, strlen(text)));
    return client;
}

static int answer(const char *text)
{
    int server = -1;
    for (int64_t deadline = clock_ms() + GIVE_UP_MS; server < 0 && clock_left_ms(deadline); spin(1))
        server = accept(rig.listener, NULL, NULL);
    assert_true(fd_write_all(server, text, strlen(text)));
    return server;
}

static void assert_ends_with(int client, const char *start, const char *drip)
{
    OWNED_BUF struct buf heard = {0};
    for (int64_t deadline = clock_ms() + GIVE_UP_MS; rig_read(client, &heard); spin(1)) {
        assert_true(clock_left_ms(deadline));
        (void)fd_write_all(client, drip, strlen(drip));
    }
    assert_true(str_starts(buf_str(&heard), start));
}

static void an_idle_connection_is_closed(void **state)
{
    (void)state;
    rig.gate.timeouts.idle = SHORT_MS;
    OWNED_FD int client = say("");
    assert_ends_with(client, "", "");
}

static void a_dripping_head_gains_no_time(void **state)
{
    (void)state;
    rig.gate.timeouts.head = rig.gate.timeouts.linger = SHORT_MS;
    OWNED_FD int client = say("GET http://a.test/");
    assert_ends_with(client, "HTTP/1.1 408 ", "a");
    for (int i = 0; rig.gate.client_count && i < GIVE_UP_MS; i++)
        spin(1);
    assert_int_equal(rig.gate.client_count, 0);
}

static void a_handshake_must_come(void **state)
{
    (void)state;
    rig.gate.timeouts.head = SHORT_MS;
    OWNED_FD int client = say("CONNECT a.test:443 HTTP/1.1\r\n\r\n");
    assert_ends_with(client, "HTTP/1.1 200 ", "");
}

static void a_mute_proxy_is_given_up(void **state)
{
    (void)state;
    rig.gate.timeouts.dial = SHORT_MS;
    OWNED_FD int client = say("CONNECT a.test:80 HTTP/1.1\r\n\r\n");
    assert_ends_with(client, "HTTP/1.1 504 sandbox: The gate cannot reach the upstream proxy", "");
}

static void silence_ends_a_request_and_a_tunnel(void **state)
{
    (void)state;
    rig.gate.timeouts.silence = SHORT_MS;
    OWNED_FD int tunnel = say("CONNECT a.test:80 HTTP/1.1\r\n\r\n");
    OWNED_FD int server = answer("HTTP/1.1 200 OK\r\n\r\n");
    assert_ends_with(tunnel, "HTTP/1.1 200 ", "");
    OWNED_FD int client = say("GET http://a.test/ HTTP/1.0\r\n\r\n");
    assert_ends_with(client, "HTTP/1.1 504 sandbox: a.test sent nothing", "");
}

static void a_slow_reply_outlasts_the_other_limits(void **state)
{
    (void)state;
    OWNED_FD int client = say(GET);
    OWNED_FD int server = answer("");
    const struct client *served = LIST_FIRST(&rig.gate.clients);
    assert_int_equal(served->phase, CLIENT_EXCHANGING);
    int64_t first_deadline = served->deadline;
    assert_true(clock_left_ms(first_deadline) > 59 * 60000);
    spin(SHORT_MS);
    const char *reply = "HTTP/1.1 200 OK\r\n\r\nthinking";
    assert_true(fd_write_all(server, reply, strlen(reply)));
    spin(SHORT_MS);
    assert_true(served->deadline > first_deadline);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_idle_connection_is_closed),
        TEST(a_dripping_head_gains_no_time),
        TEST(a_handshake_must_come),
        TEST(a_mute_proxy_is_given_up),
        TEST(silence_ends_a_request_and_a_tunnel),
        TEST(a_slow_reply_outlasts_the_other_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
