/* A log's head and tail, for each size around its limit and however the output is cut up. */
#include "run/record/record.h"
#include "tests/unit/unit.h"

#include <stdio.h>
#include <unistd.h>

enum {
    OUTPUT_MAX = 1500
};

static void check(const char *output, size_t size, size_t limit, size_t piece)
{
    FILE *file = tmpfile();
    CLEANUP(run_log_close) struct run_log log = RUN_LOG((int64_t)limit);
    log.file = dup(fileno(file));
    (void)fclose(file);
    for (size_t at = 0; at < size; at += piece) {
        assert_true(run_log_add(&log, output + at, size - at < piece ? size - at : piece));
        assert_true(at % 3 || run_log_write_tail(&log));
    }
    OWNED_BUF struct buf kept = {0};
    assert_true(run_log_write_tail(&log));
    assert_true(lseek(log.file, 0, SEEK_SET) == 0 && fd_read_all(log.file, &kept));
    assert_int_equal(kept.len, size < limit ? size : limit);
    size_t head = size > limit ? (size_t)run_log_head_size(log.limit) : size;
    assert_memory_equal(buf_str(&kept), output, head);
    if (head == kept.len) {
        assert_true(size <= limit || limit < 2 * strlen(RUN_LOG_GAP));
        return;
    }
    size_t tail = limit - head - strlen(RUN_LOG_GAP);
    assert_memory_equal(kept.data + head, RUN_LOG_GAP, strlen(RUN_LOG_GAP));
    assert_memory_equal(kept.data + limit - tail, output + size - tail, tail);
}

static void the_head_and_the_tail_are_kept(void **unused)
{
    (void)unused;
    static const size_t limits[] = {1, 60, 64, 201}, pieces[] = {1, 7, 250, OUTPUT_MAX};
    char output[OUTPUT_MAX];
    for (size_t i = 0; i < sizeof output; i++)
        output[i] = (char)(i * i / 7);
    for (size_t i = 0; i < COUNT(limits); i++)
        for (size_t k = 0; k < COUNT(pieces); k++)
            for (size_t size = 0; size < OUTPUT_MAX; size += size < 210 ? 1 : 97)
                check(output, size, limits[i], pieces[k]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_head_and_the_tail_are_kept)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
