/* In the state folder, KIND.first is the snapshot that saves compare with. KIND.last is the latest
 * that differed, and stands in while the kind's store cannot be read. */
#include "entrypoint/autosave/autosave.h"

#include "entrypoint/autosave/report.h"
#include "entrypoint/mounts/mounts.h"
#include "protocol/paths.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define STARTED "started"
#define FIRST "first"
#define LAST "last"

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
    if (file_read_beneath(state, name, &encoded, ERR_IGNORED) && items_decode(&encoded, items))
        return true;
    items_free(items);
    return false;
}

bool autosave_begin(const struct autosave *autosave, struct err *err)
{
    OWNED_FD int state = dir_open(autosave->state, err);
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
    bool has_first = load(state, kind, FIRST, &changes->before);
    bool readable = kind_snapshot(kind, autosave, &changes->after, err);
    if (readable && !has_first) {
        (void)store(state, kind, FIRST, &changes->after, ERR_IGNORED);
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
        (void)store(state, kind, LAST, &changes->after, ERR_IGNORED);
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
        kind_find_origins(kind, autosave, &section->changes);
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
    OWNED_FD int state = dir_open(autosave->state, err);
    OWNED_BUF struct buf started = BUF_CAPPED(sizeof(struct time_text));
    if (state < 0 || !file_read_beneath(state, STARTED, &started, err)) {
        err_context(err, "the snapshot from the sandbox's start is gone");
        return err_hint(err, "Run `sandbox down`, then `sandbox up`.");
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

/* PID 1's side: each call runs in a child that is the user. */

/* With the grace for shells, this stays inside the ten seconds that an engine's stop allows. */
enum {
    SAVE_TIMEOUT_MS = 6000
};

static struct autosave container_autosave(const struct strs *env, struct redactor *redactor)
{
    const char *login = getenv(VAR_LOGIN);
    return (struct autosave){
        .root = "",
        .home = PATH_HOME,
        .inbox = PATH_INBOX,
        .state = PATH_AUTOSAVE,
        .login = login ? login : "sandbox",
        .env = env,
        .redactor = redactor,
    };
}

static bool begin_as_user(void *context, struct buf *output, struct err *err)
{
    (void)context, (void)output;
    OWNED_STRS struct strs env = {0};
    state_base_env(&env);
    struct autosave autosave = container_autosave(&env, NULL);
    return autosave_begin(&autosave, err);
}

bool autosave_runner_begin(struct user user, struct err *err)
{
    if ((mkdir(PATH_AUTOSAVE, 0700) < 0 && errno != EEXIST) ||
        chown(PATH_AUTOSAVE, user.uid, user.gid) < 0)
        return err_sys(err, "cannot create " PATH_AUTOSAVE);
    return user_call(user, begin_as_user, NULL, SAVE_TIMEOUT_MS, NULL, err);
}

static bool save_as_user(void *context, struct buf *report, struct err *err)
{
    (void)context;
    OWNED_FD int lock = dir_open(PATH_RUNTIME, err);
    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return err_sys(err, "cannot lock " PATH_RUNTIME);
    OWNED_STRS struct strs env = {0};
    OWNED_STRS struct strs secrets = {0};
    OWNED_REDACTOR struct redactor *redactor = redactor_new();
    state_base_env(&env);
    state_get(STATE_SECRETS, &secrets);
    for (size_t i = 0; i < secrets.count; i++)
        redactor_add_secret(redactor, secrets.items[i], strlen(secrets.items[i]));

    struct autosave autosave = container_autosave(&env, redactor);
    struct autosave_result result = {0};
    bool ok = autosave_now(&autosave, &result, err);
    field_add_count(report, "wrote", result.wrote);
    field_add(report, "folder", buf_str(&result.folder));
    field_add(report, "content", buf_str(&result.content));
    buf_free(&result.folder);
    buf_free(&result.content);
    return ok;
}

bool autosave_runner_save(struct user user, struct buf *report, struct err *err)
{
    if (!mounts_is_mount_point(PATH_INBOX)) {
        err_set(err, "nothing is mounted at " PATH_INBOX);
        return err_hint(
            err, "Run `sandbox config unset SANDBOX_MOUNT_INBOX`, then `sandbox up --recreate`.");
    }
    return user_call(user, save_as_user, NULL, SAVE_TIMEOUT_MS, report, err);
}

void autosave_runner_save_and_print(struct user user, bool even_if_unchanged)
{
    OWNED_BUF struct buf report = {0};
    OWNED char *text = NULL;
    struct err err;
    bool ok = autosave_runner_save(user, &report, &err);
    struct frame fields = {FRAME_DONE, report.data, report.len};
    if (!ok)
        text = str_fmt(INIT_LINE_NOT_SAVED "%s%s%s", err.text, err.hint[0] ? ". " : "", err.hint);
    else if (even_if_unchanged || field_count(&fields, "wrote"))
        text = str_fmt(INIT_LINE_SAVED "%s %s", field_text(&fields, "folder"),
                       field_text(&fields, "content"));
    else
        return;
    OWNED_BUF struct buf line = {0};
    buf_add_printable(&line, text, strlen(text));
    buf_add_char(&line, '\n');
    (void)fd_write_all(STDOUT_FILENO, line.data, line.len);
}
