#include "unit.h"

#include "base/base.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* "inside" is what a container could write, and its links lead to "outside". */
static char *root;
static int inside, outside;
static struct err err;

static void publish(int dir, const char *name, const char *text)
{
    OWNED_BUF struct buf content = {0};
    buf_add(&content, text);
    assert_true(file_publish(dir, name, &content, 0600, &err));
}

static void assert_holds(int dir, const char *path, const char *text)
{
    OWNED_BUF struct buf content = {0};
    assert_true(file_read_beneath(dir, path, &content, &err));
    assert_string_equal(buf_str(&content), text);
}

static int set_up(void **state)
{
    (void)state;
    char template[] = "/tmp/sandbox-fs-XXXXXX";
    root = path_resolve(mkdtemp(template), NULL, &err);
    OWNED_FD int top = dir_open(root, &err);
    inside = dir_make_beneath(top, "inside", 0700, &err);
    outside = dir_make_beneath(top, "outside", 0700, &err);
    publish(outside, "file", "precious");
    return symlinkat("../outside", inside, "folder") | symlinkat("folder/file", inside, "file");
}

static int tear_down(void **state)
{
    (void)state;
    OWNED_STRS struct strs names = {0};
    assert_true(dir_list(outside, &names, &err));
    assert_int_equal(names.count, 1);
    assert_holds(outside, "file", "precious");
    fd_close(&inside);
    fd_close(&outside);
    OWNED char *path = root;
    OWNED char *parent = path_parent(path);
    OWNED_FD int folder = dir_open(parent, &err);
    return !dir_remove_tree(folder, path_name(path), &err);
}

static void nothing_beneath_follows_a_link_or_climbs(void **state)
{
    (void)state;
    static const char *const files[] = {"file", "folder/file", "../outside/file"};
    static const char *const folders[] = {"folder", "folder/new", "..", "a/../../outside/new"};
    for (size_t i = 0; i < COUNT(files); i++) {
        assert_int_equal(file_open_beneath(inside, files[i], &err), -1);
        assert_int_equal(err.kind, ERR_REFUSED);
    }
    for (size_t i = 0; i < COUNT(folders); i++) {
        assert_int_equal(dir_make_beneath(inside, folders[i], 0700, &err), -1);
        assert_int_equal(err.kind, ERR_REFUSED);
    }
    OWNED char *absolute = path_join(root, "outside/file");
    assert_int_equal(file_open_beneath(inside, absolute, &err), -1);
}

static void the_iterator_gives_types_and_opens_no_link(void **state)
{
    (void)state;
    OWNED_DIR_ITER struct dir_iter iter = {0};
    assert_false(dir_iter_open(&iter, inside, "folder"));
    assert_true(dir_iter_open(&iter, inside, "."));
    size_t count = 0;
    for (const struct dirent *entry; (entry = dir_iter_next(&iter)); count++) {
        assert_true(str_eq(entry->d_name, "folder") || str_eq(entry->d_name, "file"));
        assert_int_equal(entry->d_type, DT_LNK);
    }
    assert_int_equal(count, 2);
    assert_int_equal(iter.error, 0);
}

static void writing_replaces_a_link_and_not_its_target(void **state)
{
    (void)state;
    assert_int_equal(file_create(inside, "file", 0600, &err), -1);
    publish(inside, "file", "new");
    assert_holds(inside, "file", "new");
}

static void reading_neither_hangs_nor_passes_its_limit(void **state)
{
    (void)state;
    OWNED_BUF struct buf small = BUF_CAPPED(4);
    OWNED char *fifo = path_join(root, "inside/fifo");
    assert_int_equal(mkfifo(fifo, 0600), 0);
    assert_false(file_read_beneath(inside, "fifo", &small, &err));
    assert_contains(err.text, "not a regular file");
    assert_false(file_read_beneath(outside, "file", &small, &err));
    assert_contains(err.text, "limit of 4 bytes");
}

static void removing_a_tree_takes_links_and_closed_folders(void **state)
{
    (void)state;
    OWNED_FD int deep = dir_make_beneath(inside, "tree/deep", 0700, &err);
    assert_int_equal(symlinkat("../../../outside", deep, "link"), 0);
    assert_int_equal(fchmod(deep, 0500), 0);
    assert_true(dir_remove_tree(inside, "tree", &err));
    assert_true(dir_remove_tree(inside, "folder", &err));
    assert_true(dir_remove_tree(inside, "missing", &err));
    assert_false(file_exists(inside, "tree") || file_exists(inside, "folder"));
}

static void resolving_notes_each_link_and_ends_on_a_loop(void **state)
{
    (void)state;
    OWNED_ARENA struct arena arena = {0};
    OWNED_STRS struct strs links = {0};
    const char *path = arena_fmt(&arena, "%s/inside/.//file/../new/", root);
    assert_string_equal(arena_keep(&arena, path_resolve(path, &links, &err)),
                        arena_fmt(&arena, "%s/outside/new", root));
    assert_int_equal(links.count, 2);
    assert_string_equal(links.items[1], arena_fmt(&arena, "%s/inside/folder", root));
    assert_int_equal(symlinkat("loop", inside, "loop"), 0);
    assert_null(path_resolve(arena_fmt(&arena, "%s/inside/loop", root), NULL, &err));
    assert_int_equal(err.cause, ELOOP);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(nothing_beneath_follows_a_link_or_climbs),
        TEST(the_iterator_gives_types_and_opens_no_link),
        TEST(writing_replaces_a_link_and_not_its_target),
        TEST(reading_neither_hangs_nor_passes_its_limit),
        TEST(removing_a_tree_takes_links_and_closed_folders),
        TEST(resolving_notes_each_link_and_ends_on_a_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
