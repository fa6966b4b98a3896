#include "gate/vault.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

static void fill(char *text, size_t length, unsigned *seed)
{
    /* Some pairs differ by the bit of case without being letters. */
    static const char alphabet[] = "aAb[{\xe1\xc1";
    for (size_t i = 0; i < length; i++)
        text[i] = alphabet[(size_t)rand_r(seed) % (sizeof alphabet - 1)];
}

static void the_search_agrees_with_strcasestr(void **state)
{
    (void)state;
    unsigned seed = 1, found = 0;
    for (size_t turn = 0; turn < 50000; turn++) {
        char text[40] = "", secret[5] = "";
        size_t length = 0;
        fill(text, turn % sizeof text, &seed);
        fill(secret, 1 + (size_t)rand_r(&seed) % (sizeof secret - 1), &seed);
        OWNED_BUF struct buf encodings = {0};
        buf_add_bytes(&encodings, secret, strlen(secret) + 1);
        const char *expected = strcasestr(text, secret);
        assert_ptr_equal(secret_encodings_find(&encodings, text, &length), expected);
        assert_int_equal(length, expected ? strlen(secret) : 0);
        found += expected != NULL;
    }
    assert_in_range(found, 10000, 40000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_search_agrees_with_strcasestr)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
