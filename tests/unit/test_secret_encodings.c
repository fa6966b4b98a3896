#include "gate/body_filter.h"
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

static void a_body_is_filtered_alike_however_it_is_cut(void **state)
{
    (void)state;
    static const char body[] =
        "\0\1real/value\nx REAL%2Fvalue real\\/value real/valuereal/value\0real/val";
    static const char clean[] =
        "\0\1**********\nx ************ *********** ********************\0real/val";
    OWNED_BUF struct buf encodings = {0};
    secret_encodings_add(&encodings, "real/value");
    for (size_t step = 1; step < sizeof body; step++) {
        CLEANUP(body_filter_free) struct body_filter filter = {0};
        OWNED_BUF struct buf out = {0};
        for (size_t at = 0, size = sizeof body - 1; at < size; at += step) {
            OWNED_BUF struct buf piece = {0};
            buf_add_bytes(&piece, body + at, step < size - at ? step : size - at);
            assert_true(body_filter_apply(&filter, &encodings, &piece, at + step >= size));
            buf_add_bytes(&out, buf_str(&piece), piece.len);
        }
        assert_int_equal(out.len, sizeof clean - 1);
        assert_memory_equal(out.data, clean, out.len);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_search_agrees_with_strcasestr),
        cmocka_unit_test(a_body_is_filtered_alike_however_it_is_cut)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
