/* A scratch system, home and inbox for autosave's tests. Paths are relative to their folder. */
#pragma once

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

#define FIXTURE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_set_up, fixture_tear_down)
#define assert_lacks(text, part) assert_null(strstr((text), (part)))
#define log_variables(entries) put_bytes("state/shells/variables", entries, sizeof(entries) - 1)

static struct {
    char *scratch;
    int origin;
    struct arena arena;
    struct strs env;
    struct autosave autosave;
    struct autosave_result result;
    struct err err;
} fixture;

static inline void make_parent(const char *path)
{
    OWNED char *parent = str_ndup(path, (size_t)(strrchr(path, '/') - path));
    OWNED_FD int dir = dir_make(parent, 0755, &fixture.err);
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
    assert_true(file_read(path, &text, &fixture.err));
    return arena_keep(&fixture.arena, buf_take(&text));
}

static inline const char *names_in(const char *path)
{
    OWNED_FD int dir = dir_open(path, &fixture.err);
    OWNED_STRS struct strs names = {0};
    assert_true(dir_list(dir, &names, &fixture.err));
    return arena_keep(&fixture.arena, strs_join(&names, " "));
}

static inline const char *saved_path(const char *name)
{
    assert_true(fixture.result.folder.len > 0);
    return arena_fmt(&fixture.arena, "inbox/%s/%s", fixture.result.folder.data, name);
}

static inline const char *saved(const char *name)
{
    return text_of(saved_path(name));
}

static inline void begin(void)
{
    assert_true(autosave_begin(&fixture.autosave, &fixture.err));
}

static inline bool try_save(void)
{
    buf_free(&fixture.result.folder);
    buf_free(&fixture.result.content);
    return autosave_now(&fixture.autosave, &fixture.result, &fixture.err);
}

/* Returns whether it wrote. */
static inline bool save(void)
{
    if (!try_save())
        fail_msg("%s", fixture.err.text);
    return fixture.result.wrote;
}

static inline int fixture_set_up(void **unused)
{
    (void)unused;
    memset(&fixture, 0, sizeof fixture);
    fixture.origin = dir_open(".", &fixture.err);
    fixture.scratch = arena_fmt(&fixture.arena, "/tmp/sandbox-autosave-XXXXXX");
    assert_non_null(mkdtemp(fixture.scratch));
    assert_int_equal(chdir(fixture.scratch), 0);
    make_parent("home/");
    make_parent("inbox/");
    make_parent("state/");
    put(STATUS, DPKG);
    fixture.autosave =
        (struct autosave){"root", "home", "inbox", "state", "octo", &fixture.env, NULL};
    fixture.autosave.redactor = redactor_new();
    return 0;
}

static inline int fixture_tear_down(void **unused)
{
    (void)unused;
    assert_int_equal(fchdir(fixture.origin), 0);
    OWNED_FD int tmp = dir_open("/tmp", &fixture.err);
    assert_true(dir_remove_tree(tmp, fixture.scratch + strlen("/tmp/"), &fixture.err));
    fd_close(&fixture.origin);
    redactor_free(&fixture.autosave.redactor);
    buf_free(&fixture.result.folder);
    buf_free(&fixture.result.content);
    strs_free(&fixture.env);
    arena_free(&fixture.arena);
    return 0;
}
