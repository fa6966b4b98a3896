#include "policy/policy.h"
#include "tests/unit/unit.h"

static void a_list_is_sorted_and_has_each_host_port_once(void **state)
{
    (void)state;
    const char *text = "9000:61001, 80\t80:80 8080:3000";
    struct ports ports;
    struct err err;
    assert_true(ports_parse(text, strlen(text), &ports, &err));
    OWNED char *tidy = ports_text(&ports);
    assert_string_equal(tidy, "80:80 8080:3000 9000:61001");
    assert_true(ports_put(&ports, (struct published_port){8080, 1}, &err));
    ports_drop(&ports, 80);
    OWNED char *changed = ports_text(&ports);
    assert_string_equal(changed, "8080:1 9000:61001");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_list_is_sorted_and_has_each_host_port_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
