#include "entrypoint/autosave/runner.h"

#include "base/encode.h"
#include "base/fs.h"
#include "entrypoint/autosave/autosave.h"
#include "entrypoint/mounts/mounts.h"
#include "entrypoint/process/shared_state.h"
#include "protocol/frame.h"
#include "protocol/paths.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* With the grace for shells, this stays inside the ten seconds that an engine's stop allows. */
enum {
    SAVE_TIMEOUT_MS = 6000
};

static struct autosave describe(const struct strs *env, struct redactor *redactor)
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

static bool begin(void *context, struct buf *output, struct err *err)
{
    (void)context, (void)output;
    OWNED_STRS struct strs env = {0};
    state_base_env(&env);
    struct autosave autosave = describe(&env, NULL);
    return autosave_begin(&autosave, err);
}

bool autosave_runner_begin(struct user user, struct err *err)
{
    if ((mkdir(PATH_AUTOSAVE, 0700) < 0 && errno != EEXIST) ||
        chown(PATH_AUTOSAVE, user.uid, user.gid) < 0)
        return err_sys(err, "cannot create " PATH_AUTOSAVE);
    return user_call(user, begin, NULL, SAVE_TIMEOUT_MS, NULL, err);
}

static bool save(void *context, struct buf *report, struct err *err)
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

    struct autosave autosave = describe(&env, redactor);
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
        return err_hint(err, "Restore SANDBOX_MOUNT_INBOX, then run `sandbox up --recreate`.");
    }
    return user_call(user, save, NULL, SAVE_TIMEOUT_MS, report, err);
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
