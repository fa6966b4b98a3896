/* Puts the input in the place of every file that autosave parses, and writes the report. */
#include "entrypoint/autosave/report.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SITE ".local/lib/python3/site-packages/"

static const char *const places[][2] = {
    {"var/lib/dpkg", "status"},
    {"var/lib/dpkg/updates", "0000"},
    {"var/lib/apt", "extended_states"},
    {"var/log/apt", "sandbox-origins"},
    {"var/tmp", "sandbox-pip-1.json"},
    {"var/tmp", "1-debug-0.log"},
    {SITE "a.dist-info", "METADATA"},
    {SITE "a.dist-info", "REQUESTED"},
    {SITE "b.dist-info", "direct_url.json"},
    {".local/pipx/venvs/a", "pipx_metadata.json"},
    {TOOLCHAINS "/npm/lib/node_modules/a", "package.json"},
    {TOOLCHAINS "/cargo", ".crates2.json"},
    {"bin", "a"},
    {SHELLS, SHELLS_VARIABLES},
    {SHELLS, "1.1.history"},
};

static char scratch[] = "/tmp/sandbox-fuzz-XXXXXX";
static int input = -1;

static void remove_scratch(void)
{
    struct err err;
    OWNED_FD int tmp = dir_open("/tmp", &err);
    (void)dir_remove_tree(tmp, scratch + strlen("/tmp/"), &err);
}

/* Every place is a link to one file, so that a run costs one write. */
static void make_scratch(void)
{
    struct err err;
    if (!mkdtemp(scratch) || atexit(remove_scratch) != 0)
        abort();
    OWNED_FD int top = dir_open(scratch, &err);
    input = file_create(top, "input", 0600, &err);
    for (size_t i = 0; i < COUNT(places); i++) {
        OWNED_FD int dir = dir_make_beneath(top, places[i][0], 0700, &err);
        if (linkat(top, "input", dir, places[i][1], 0) < 0)
            abort();
    }
    OWNED_BUF struct buf metadata = {0};
    OWNED_FD int dir = dir_open_beneath(top, SITE "b.dist-info", &err);
    buf_add(&metadata, "Name: b\nVersion: 1\n");
    if (!file_write_new(dir, "METADATA", &metadata, 0600, &err) ||
        !file_write_new(dir, "REQUESTED", &metadata, 0600, &err))
        abort();
}

static void require_printable(const struct buf *text)
{
    OWNED_BUF struct buf shown = {0};
    buf_add_printable_lines(&shown, text->data, text->len);
    if (shown.len != text->len)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    static struct redactor *redactor;
    if (!redactor) {
        redactor = redactor_new();
        make_scratch();
    }
    if (pwrite(input, bytes, length, 0) != (ssize_t)length || ftruncate(input, (off_t)length) < 0)
        abort();
    struct autosave autosave = {
        .root = scratch, .home = scratch, .state = scratch, .redactor = redactor};
    OWNED_REPORT struct report report = {.login = "octo", .started = "now", .redactor = redactor};
    report.sections = mem_alloc(kind_count * sizeof *report.sections);
    for (size_t i = 0; i < kind_count; i++) {
        struct err err;
        struct changes *changes = &report.sections[i].changes;
        const struct kind *kind = report.sections[i].kind = kinds[i];
        if (kind->record ? kind->record(&autosave, changes, &err)
                         : kind_snapshot(kind, &autosave, &changes->after, &err))
            changes_find(changes);
        kind_find_origins(kind, &autosave, changes);
    }
    history_read(&autosave, &report.history);
    report_filter(&report);
    OWNED_BUF struct buf text = {0};
    summary_write(&report, &text);
    replay_write(&report, &text);
    for (size_t i = 0; i < kind_count; i++)
        diff_write(&report, &report.sections[i], &text);
    require_printable(&text);
    return 0;
}
