#include "backend/docker/internal.h"
#include "unit.h"

static void an_address_gives_a_url_and_a_verdict(void **state)
{
    (void)state;
    static const struct {
        const char *address, *url;
        bool has_tls, is_private;
    } rows[] = {
        {"tcp://far.example", "https://far.example:2376", true, true},
        {"tcp://far.example", "http://far.example:2375", false, false},
        {"far.example:99/base/", "https://far.example:99/base", true, true},
        {"tcp://[2001:db8::1]:99", "http://[2001:db8::1]:99", false, false},
        {"tcp://[::1]", "http://[::1]:2375", false, true},
        {"tcp://127.0.0.2:99", "http://127.0.0.2:99", false, true},
        {"tcp://:99", "http://localhost:99", false, true},
        {"tcp://127.0.0.1.far.example", "http://127.0.0.1.far.example:2375", false, false},
        {"tcp://localhost.far.example", "http://localhost.far.example:2375", false, false},
        {"ssh://far.example", "http://engine", true, true},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        OWNED_ARENA struct arena arena = {0};
        struct remote_engine remote = {.has_tls = rows[i].has_tls};
        struct err err;
        assert_true(
            remote_read_address(rows[i].address, strlen(rows[i].address), &arena, &remote, &err));
        assert_string_equal(remote.url, rows[i].url);
        assert_int_equal(remote_check_private(&remote, &err), rows[i].is_private);
    }
}

static void an_ssh_address_has_four_parts(void **state)
{
    (void)state;
    static const char address[] = "ssh://me@corp@[2001:db8::1]:2222/run/docker.sock";
    OWNED_ARENA struct arena arena = {0};
    struct remote_engine remote = {.has_tls = true};
    struct err err;
    assert_true(remote_read_address(address, strlen(address), &arena, &remote, &err));
    assert_string_equal(remote.user, "me@corp");
    assert_string_equal(remote.host, "2001:db8::1");
    assert_string_equal(remote.port, "2222");
    assert_string_equal(remote.path, "/run/docker.sock");
    assert_false(remote.has_tls);
}

static void odd_addresses_are_turned_down(void **state)
{
    (void)state;
    static const char *const addresses[] = {
        "/run/docker.sock", "http://far",   "tcp://me@far",  "tcp://far:0", "tcp://far:65536",
        "tcp://[::1",       "tcp://[::1]x", "tcp://[far]",   "tcp://far?x", "tcp://127.0.0.1#@far",
        "ssh://@far",       "ssh://far;id", "ssh://far/a b",
    };
    for (size_t i = 0; i < COUNT(addresses); i++) {
        OWNED_ARENA struct arena arena = {0};
        struct remote_engine remote = {0};
        struct err err;
        assert_false(
            remote_read_address(addresses[i], strlen(addresses[i]), &arena, &remote, &err));
        assert_int_equal(remote.kind, REMOTE_NONE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_address_gives_a_url_and_a_verdict),
        cmocka_unit_test(an_ssh_address_has_four_parts),
        cmocka_unit_test(odd_addresses_are_turned_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
