#include "unit.h"

#include "audit/internal.h"

#include <stdlib.h>
#include <unistd.h>

#define WORKSPACE "/oss"

static struct buf synced;

/* Takes the C library's place. A capital letter means that the record has its name by then. */
int fsync(int fd)
{
    struct stat info;
    assert_int_equal(fstat(fd, &info), 0);
    const char *letters = baseline_exists(WORKSPACE) ? "FD" : "fd";
    buf_add_char(&synced, letters[S_ISDIR(info.st_mode) ? 1 : 0]);
    return 0;
}

static void copies_are_synced_before_the_baseline(void **unused)
{
    (void)unused;
    struct err err;
    char home[] = "/tmp/sandbox-baseline-XXXXXX";
    if (PLATFORM_IS_MACOS) /* which has another call */
        skip();
    assert_non_null(mkdtemp(home));
    setenv("XDG_STATE_HOME", home, 1);
    OWNED_BASELINE struct baseline baseline = BASELINE_CLOSED;
    OWNED_BUF struct buf content = {0};
    buf_add(&content, "mine\n");
    struct digest name = digest_buf(&content);
    assert_true(baseline_open(&baseline, WORKSPACE, false, &err));
    assert_string_equal(buf_str(&synced), "ddd");
    struct audit_scan scan = {.copies = baseline.copies, .new_copies = &baseline.new_copies};
    for (int i = 0; i < 2; i++) {
        assert_true(audit_scan_keep_copy(&scan, name.hex, &content));
        assert_true(baseline_save(&baseline, &err));
    }
    assert_string_equal(buf_str(&synced), "dddfdfDFD");

    /* One that a power failure left empty is never restored. */
    OWNED_JSON json_t *item = json_pack("{s:s}", "copy", name.hex);
    OWNED_BUF struct buf read_back = {0};
    assert_true(file_publish(baseline.copies, name.hex, &read_back, 0600, &err));
    assert_false(baseline_read_copy(&baseline, item, &read_back));
    assert_true(audit_scan_keep_copy(&scan, name.hex, &content));
    assert_true(baseline_read_copy(&baseline, item, &read_back));

    OWNED_FD int tmp = dir_open("/tmp", &err);
    assert_true(dir_remove_tree(tmp, home + strlen("/tmp/"), &err));
    buf_free(&synced);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_are_synced_before_the_baseline),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
