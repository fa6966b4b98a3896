#include "policy/policy.h"
#include "tests/unit/unit.h"

#include <arpa/inet.h>

static void secret_encodings_agree_and_port_listeners_avoid_servers(void **state)
{
    (void)state;
    const char *text = "9000:61001, 80\t80:80 8080:3000";
    struct ports ports;
    struct err err;
    assert_true(ports_parse(text, strlen(text), &ports, &err));
    OWNED char *tidy = ports_text(&ports);
    assert_string_equal(tidy, "80:80 8080:3000 9000:61001");
    assert_int_equal(ports.items[0].listen_port, 61000);
    assert_int_equal(ports.items[1].listen_port, 61002);
    assert_int_equal(ports.items[2].listen_port, 61003);
}

static void only_other_hosts_on_the_link_are_neighbours(void **state)
{
    (void)state;
    OWNED char *routes =
        str_fmt("Iface\tDestination\tGateway\tFlags\tRefCnt\tUse\tMetric\tMask\n"
                "eth0\t%08X\t00000000\t0001\t0\t0\t0\t%08X\n"
                "eth0\t00000000\t%08X\t0003\t0\t0\t0\t00000000\n",
                inet_addr("192.0.2.0"), inet_addr("255.255.255.0"), inet_addr("192.0.2.1"));
    uint32_t own = inet_addr("192.0.2.2");
    assert_true(ports_is_neighbour(routes, inet_addr("192.0.2.3"), own));
    assert_false(ports_is_neighbour(routes, inet_addr("192.0.2.1"), own));
    assert_false(ports_is_neighbour(routes, own, own));
    assert_false(ports_is_neighbour(routes, inet_addr("198.51.100.1"), own));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(secret_encodings_agree_and_port_listeners_avoid_servers),
        cmocka_unit_test(only_other_hosts_on_the_link_are_neighbours),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
