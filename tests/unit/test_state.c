/* What state_save_synced brings to the disk, and in which order. */
#include "scratch/scratch.h"
#include "tests/unit/unit.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static struct buf synced;

/* Takes the C library's place. A capital letter means that the record has its name by then. */
int fsync(int fd)
{
    struct stat info;
    OWNED char *path = state_path("pins", "one");
    assert_int_equal(fstat(fd, &info), 0);
    const char *letters = access(path, F_OK) == 0 ? "FD" : "fd";
    buf_add_char(&synced, letters[S_ISDIR(info.st_mode) ? 1 : 0]);
    return 0;
}

static void new_folders_then_the_file_then_its_name(void **unused)
{
    (void)unused;
    struct err err;
    char home[] = "/tmp/sandbox-state-XXXXXX";
    if (PLATFORM_IS_MACOS) /* which has another call */
        skip();
    assert_non_null(mkdtemp(home));
    setenv("XDG_STATE_HOME", home, 1);
    OWNED_JSON json_t *record = json_object();
    assert_true(state_save_synced("pins", "one", record, &err));
    assert_string_equal(buf_str(&synced), "ddfD");
    assert_true(state_save_synced("pins", "one", record, &err));
    assert_string_equal(buf_str(&synced), "ddfD");
    json_object_set_new(record, "new", json_true());
    assert_true(state_save_synced("pins", "one", record, &err));
    assert_string_equal(buf_str(&synced), "ddfDFD");

    /* Each has a new folder, a file and its name. */
    buf_free(&synced);
    assert_true(pin_save(&(struct pin){.workspace = "/oss"}, &err));
    assert_string_equal(buf_str(&synced), "DFD");
    buf_free(&synced);
    assert_true(scratch_save(&(struct scratch){.id = "0123abcd", .state = record}, &err));
    assert_string_equal(buf_str(&synced), "DFD");
    OWNED_FD int tmp = dir_open("/tmp", &err);
    assert_true(dir_remove_tree(tmp, home + strlen("/tmp/"), &err));
    buf_free(&synced);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(new_folders_then_the_file_then_its_name)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
