#include "unit.h"

#include "backend/docker/internal.h"

static json_t *spec_with(const char *host_config)
{
    return json_pack("{s:o}", "HostConfig", json_loads(host_config, 0, NULL));
}

static void assert_becomes(const char *before, const char *after)
{
    struct err err;
    OWNED_JSON json_t *spec = spec_with(before);
    OWNED_JSON json_t *expected = spec_with(after);
    assert_true(podman_adapt(spec, &err));
    assert_true(json_equal(spec, expected));
}

static void assert_refused(const char *host_config, const char *path)
{
    struct err err;
    OWNED_JSON json_t *spec = spec_with(host_config);
    assert_false(podman_adapt(spec, &err));
    assert_int_equal(err.kind, ERR_REFUSED);
    assert_contains(err.text, path);
}

static void test_a_tmpfs_starts_empty_and_is_the_users(void **state)
{
    (void)state;
    assert_becomes("{\"Tmpfs\":{\"/a\":\"mode=0700,uid=5,gid=6\",\"/b\":\"ro\"}}",
                   "{\"Tmpfs\":{\"/a\":\"notmpcopyup,mode=0700,U\",\"/b\":\"notmpcopyup,ro\"}}");
    assert_refused("{\"Tmpfs\":{\"/a:b\":\"ro\"}}", "/a:b");
}

static void test_no_path_can_add_to_its_mount(void **state)
{
    (void)state;
    assert_becomes(
        "{\"Mounts\":[{\"Source\":\"/a,source=/b\",\"Target\":\"/c\",\"ReadOnly\":true},"
        "{\"Source\":\"/d:e\",\"Target\":\"/f\"},{\"Source\":\"/g\",\"Target\":\"/h\\n\"}]}",
        "{\"Mounts\":[{\"Source\":\"/d:e\",\"Target\":\"/f\"}],"
        "\"Binds\":[\"/g:/h\\n:rw\",\"/a,source=/b:/c:ro\"]}");
    assert_refused("{\"Mounts\":[{\"Source\":\"/a,b\",\"Target\":\"/c:rw\"}]}", "/c:rw");
}

static void test_a_bare_name_unsets_a_variable(void **state)
{
    (void)state;
    struct err err;
    OWNED_JSON json_t *spec = json_pack("{s:[s,s]}", "Env", "A=1", "B");
    OWNED_JSON json_t *expected = json_pack("{s:[s],s:[s]}", "Env", "A=1", "UnsetEnv", "B");
    assert_true(podman_adapt(spec, &err));
    assert_true(json_equal(spec, expected));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_tmpfs_starts_empty_and_is_the_users),
        cmocka_unit_test(test_no_path_can_add_to_its_mount),
        cmocka_unit_test(test_a_bare_name_unsets_a_variable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
