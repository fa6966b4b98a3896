/* A scratch system, home and inbox for autosave's tests. Paths are relative to their folder. */
#pragma once

#include "base/fs.h"
#include "entrypoint/autosave/autosave.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define PACKAGE(name, version, status)                                              \
    "Package: " name "\nStatus: " status "\nArchitecture: amd64\nVersion: " version \
    "\nDescription: x\n Package: decoy\n\n"
#define INSTALLED(name, version) PACKAGE(name, version, "install ok installed")
#define DPKG INSTALLED("dpkg", "1.22")
#define STATUS "root/var/lib/dpkg/status"
#define APT_ORIGINS "root/var/log/apt/sandbox-origins"
#define ORIGIN(name, version, origin) \
    "Package: " name "\nVersion: " version "\nOrigin: " origin "\n\n"
#define HISTORY "state/shells/100.1.history"

#define STAY_TEST(test) cmocka_unit_test_setup_teardown(test, stay_set_up, stay_tear_down)
#define assert_lacks(text, part) assert_null(strstr((text), (part)))
#define log_variables(entries) put_bytes("state/shells/variables", entries, sizeof(entries) - 1)

static struct {
    char *scratch;
    int origin;
    struct pool pool;
    struct strs env;
    struct autosave autosave;
    struct autosave_result result;
    struct err err;
} stay;

static inline void make_parent(const char *path)
{
    OWNED char *parent = str_ndup(path, (size_t)(strrchr(path, '/') - path));
    OWNED_FD int dir = dir_make(parent, 0755, &stay.err);
    assert_true(dir >= 0);
}

static inline void put_bytes(const char *path, const char *bytes, size_t length)
{
    make_parent(path);
    OWNED_FD int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    assert_true(fd_write_all(file, bytes, length));
}

static inline void put(const char *path, const char *text)
{
    put_bytes(path, text, strlen(text));
}

static inline const char *text_of(const char *path)
{
    OWNED_BUF struct buf text = {0};
    assert_true(file_read(path, &text, &stay.err));
    return pool_keep(&stay.pool, buf_take(&text));
}

static inline const char *names_in(const char *path)
{
    OWNED_FD int dir = dir_open(path, &stay.err);
    OWNED_STRS struct strs names = {0};
    assert_true(dir_list(dir, &names, &stay.err));
    return pool_keep(&stay.pool, strs_join(&names, " "));
}

static inline const char *saved_path(const char *name)
{
    assert_true(stay.result.folder.len > 0);
    return pool_fmt(&stay.pool, "inbox/%s/%s", stay.result.folder.data, name);
}

static inline const char *saved(const char *name)
{
    return text_of(saved_path(name));
}

static inline void begin(void)
{
    assert_true(autosave_begin(&stay.autosave, &stay.err));
}

static inline bool try_save(void)
{
    buf_free(&stay.result.folder);
    buf_free(&stay.result.content);
    return autosave_now(&stay.autosave, &stay.result, &stay.err);
}

/* Returns whether it wrote. */
static inline bool save(void)
{
    if (!try_save())
        fail_msg("%s", stay.err.text);
    return stay.result.wrote;
}

static inline int stay_set_up(void **unused)
{
    (void)unused;
    memset(&stay, 0, sizeof stay);
    stay.origin = dir_open(".", &stay.err);
    stay.scratch = pool_fmt(&stay.pool, "/tmp/sandbox-autosave-XXXXXX");
    assert_non_null(mkdtemp(stay.scratch));
    assert_int_equal(chdir(stay.scratch), 0);
    make_parent("home/");
    make_parent("inbox/");
    make_parent("state/");
    put(STATUS, DPKG);
    stay.autosave = (struct autosave){"root", "home", "inbox", "state", "octo", &stay.env, NULL};
    stay.autosave.redactor = redactor_new();
    return 0;
}

static inline int stay_tear_down(void **unused)
{
    (void)unused;
    assert_int_equal(fchdir(stay.origin), 0);
    OWNED_FD int tmp = dir_open("/tmp", &stay.err);
    assert_true(tree_remove(tmp, stay.scratch + strlen("/tmp/"), &stay.err));
    fd_close(&stay.origin);
    redactor_free(&stay.autosave.redactor);
    buf_free(&stay.result.folder);
    buf_free(&stay.result.content);
    strs_free(&stay.env);
    pool_free(&stay.pool);
    return 0;
}
