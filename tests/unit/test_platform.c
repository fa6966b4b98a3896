#include "unit.h"

#include "base/base.h"
#include "base/platform.h"

#include <fcntl.h>
#include <unistd.h>

static void test_a_pipe_is_ready_with_data_or_at_its_end(void **state)
{
    (void)state;
    int ends[2];
    assert_true(fd_pipe(ends));
    struct pollfd fds[] = {{ends[0], POLLIN, POLLIN}, {-1, POLLIN, POLLIN}, {ends[1], POLLOUT, 0}};
    int64_t began = clock_ms();
    assert_int_equal(portable_poll(fds, 2, 30), 0);
    assert_true(clock_ms() - began >= 29);
    assert_int_equal(fds[0].revents | fds[1].revents, 0);

    assert_int_equal(write(ends[1], "x", 1), 1);
    assert_int_equal(portable_poll(fds, 3, -1), 2);
    assert_int_equal(fds[0].revents, POLLIN);
    assert_int_equal(fds[2].revents, POLLOUT);

    assert_int_equal(read(ends[0], &(char){0}, 1), 1);
    fd_close(&ends[1]);
    assert_int_equal(portable_poll(fds, 2, -1), 1);
    assert_int_equal(portable_poll(&fds[2], 1, -1), 1);
    assert_int_equal(fds[2].revents, POLLNVAL);
    fd_close(&ends[0]);
}

static void test_a_device_can_be_waited_for(void **state)
{
    (void)state;
    OWNED_FD int null = open("/dev/null", O_RDWR);
    struct pollfd fd = {null, POLLIN | POLLOUT, 0};
    assert_int_equal(platform_poll(&fd, 1, -1), 1);
    assert_int_equal(fd.revents, POLLIN | POLLOUT);
}

static void test_closing_begins_where_it_is_told(void **state)
{
    (void)state;
    void (*const ways[])(int) = {platform_close_from, portable_close_from};
    for (size_t i = 0; i < COUNT(ways); i++) {
        OWNED_FD int kept = fcntl(STDERR_FILENO, F_DUPFD, 100);
        int closed = fcntl(STDERR_FILENO, F_DUPFD, 100);
        ways[i](closed);
        assert_int_not_equal(fcntl(kept, F_GETFD), -1);
        assert_int_equal(fcntl(closed, F_GETFD), -1);
    }
}

static void test_the_program_knows_itself_and_its_memory(void **state)
{
    (void)state;
    OWNED char *path = platform_own_path();
    assert_non_null(path);
    assert_string_equal(path_name(path), "test_platform");
    assert_true(platform_allocated_size(path) > strlen(path));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_pipe_is_ready_with_data_or_at_its_end),
        cmocka_unit_test(test_a_device_can_be_waited_for),
        cmocka_unit_test(test_closing_begins_where_it_is_told),
        cmocka_unit_test(test_the_program_knows_itself_and_its_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
