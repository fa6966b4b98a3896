#include "policy/policy.h"
#include "unit.h"

static void a_file_reads_the_same_however_it_was_saved(void **state)
{
    (void)state;
    static const char *const files[] = {
        "KEY=old\nKEY=value\nKEYS=1\n",
        "\xef\xbb\xbfKEY=value\r\nKEYS=1\r\n",
        "KEYS=1\rKEY=value\r",
        "KEYS=1\n\texport\tKEY = \"value\" # note",
        "KEYS=1\n\xef\xbb\xbfKEY=`value`\n",
    };
    for (size_t i = 0; i < COUNT(files); i++) {
        OWNED_BUF struct buf value = {0};
        OWNED_BUF struct buf rest = {0};
        dotenv_split(files[i], "KEY", &value, &rest);
        assert_string_equal(buf_str(&value), "value");
        assert_string_equal(buf_str(&rest), "KEYS=1\n");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_reads_the_same_however_it_was_saved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
