/* In the state folder, KIND.first is the snapshot that saves compare with. KIND.last is the latest
 * that differed, and stands in while the kind's store cannot be read. */
#include "entrypoint/autosave/autosave.h"

#include "base/clock.h"
#include "base/encode.h"
#include "base/fs.h"
#include "entrypoint/autosave/inbox.h"
#include "entrypoint/autosave/report.h"

#include <sodium.h>
#include <string.h>

#define STARTED "started"
#define FIRST "first"
#define LAST "last"
#define RESTART "Run `sandbox down`, then `sandbox up`."

static bool store(int state, const struct kind *kind, const char *which, const struct items *items,
                  struct err *err)
{
    OWNED char *name = str_fmt("%s.%s", kind->name, which);
    OWNED_BUF struct buf encoded = {0};
    OWNED_BUF struct buf present = {0};
    items_encode(items, &encoded);
    if (file_read_beneath(state, name, &present, err) && present.len == encoded.len &&
        memcmp(buf_str(&present), buf_str(&encoded), encoded.len) == 0)
        return true;
    return file_publish(state, name, &encoded, 0600, err);
}

static bool load(int state, const struct kind *kind, const char *which, struct items *items)
{
    OWNED char *name = str_fmt("%s.%s", kind->name, which);
    OWNED_BUF struct buf encoded = {0};
    struct err ignored;
    if (file_read_beneath(state, name, &encoded, &ignored) && items_decode(&encoded, items))
        return true;
    items_free(items);
    return false;
}

static int open_state(const struct autosave *autosave, struct err *err)
{
    if (sodium_init() >= 0)
        return dir_open(autosave->state, err);
    err_set(err, "cannot start libsodium");
    return -1;
}

bool autosave_begin(const struct autosave *autosave, struct err *err)
{
    OWNED_FD int state = open_state(autosave, err);
    OWNED_FD int shells = state < 0 ? -1 : dir_make_beneath(state, SHELLS, 0700, err);
    OWNED_BUF struct buf text = {0};
    /* Made here, or a root shell might make it and lock the user's shells out. */
    if (shells < 0 || !file_publish(shells, SHELLS_VARIABLES, &text, 0600, err))
        return false;
    for (size_t i = 0; i < kind_count; i++) {
        OWNED_ITEMS struct items items = {0};
        if (kinds[i]->snapshot && kind_snapshot(kinds[i], autosave, &items, err) &&
            !store(state, kinds[i], FIRST, &items, err))
            return false;
    }
    buf_add(&text, clock_iso(clock_wall_us()).text);
    return file_publish(state, STARTED, &text, 0600, err);
}

/* An unreadable store is never taken for an empty one, now or at the start. */
static bool compare(const struct autosave *autosave, int state, const struct kind *kind,
                    struct changes *changes, struct err *err)
{
    struct err ignored;
    bool has_first = load(state, kind, FIRST, &changes->before);
    bool readable = kind_snapshot(kind, autosave, &changes->after, err);
    if (readable && !has_first) {
        (void)store(state, kind, FIRST, &changes->after, &ignored);
        return true;
    }
    if (!readable) {
        items_free(&changes->after);
        if (has_first && load(state, kind, LAST, &changes->after))
            changes_find(changes);
        return false;
    }
    changes_find(changes);
    OWNED char *last = str_fmt("%s." LAST, kind->name);
    if (changes->count || file_exists(state, last))
        (void)store(state, kind, LAST, &changes->after, &ignored);
    return true;
}

static void gather(const struct autosave *autosave, int state, struct report *report)
{
    variables_add_secrets(autosave);
    report->sections = mem_alloc(kind_count * sizeof *report->sections);
    for (size_t i = 0; i < kind_count; i++) {
        struct section *section = &report->sections[i];
        const struct kind *kind = section->kind = kinds[i];
        struct err err;
        bool readable = kind->record ? kind->record(autosave, &section->changes, &err)
                                     : compare(autosave, state, kind, &section->changes, &err);
        if (kind->record)
            changes_find(&section->changes);
        kind_trace(kind, autosave, &section->changes);
        if (!readable)
            section->error = str_dup(err.text);
    }
    history_read(autosave, &report->history);
    report_filter(report);
}

static void write_files(const struct report *report, struct saved_files *files)
{
    OWNED_BUF struct buf text = {0};
    summary_write(report, &text);
    saved_files_add(files, "summary.md", &text);
    replay_write(report, &text);
    saved_files_add(files, "replay.sh", &text);
    for (size_t i = 0; i < kind_count; i++) {
        OWNED char *name = str_fmt("%s.diff", kinds[i]->name);
        diff_write(report, &report->sections[i], &text);
        saved_files_add(files, name, &text);
    }
    buf_add_printable_lines(&text, report->history.text.data, report->history.text.len);
    saved_files_add(files, "history.txt", &text);
}

bool autosave_now(const struct autosave *autosave, struct autosave_result *result, struct err *err)
{
    OWNED_FD int state = open_state(autosave, err);
    OWNED_BUF struct buf started = BUF_CAPPED(sizeof(struct time_text));
    if (state < 0 || !file_read_beneath(state, STARTED, &started, err)) {
        err_context(err, "the snapshot from the sandbox's start is gone");
        return err_hint(err, RESTART);
    }
    OWNED_REPORT struct report report = {
        .login = autosave->login, .started = buf_str(&started), .redactor = autosave->redactor};
    OWNED_SAVED_FILES struct saved_files files = {0};
    OWNED_BUF struct buf content = {0};
    gather(autosave, state, &report);
    report_add_content(&content, &report);
    if (content.len)
        write_files(&report, &files);
    result->wrote = false;
    bool saved = inbox_update(autosave, state, &files, result, err);
    if (result->folder.len)
        buf_add(&result->content, buf_str(&content));
    history_save_copy(autosave, &report.history);
    return saved;
}
