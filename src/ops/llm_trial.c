#include "ops/llm_trial.h"

#include "base/encode.h"
#include "identity/logins.h"
#include "redact/redact.h"
#include "scratch/up.h"

#include <regex.h>
#include <stdlib.h>
#include <string.h>

enum {
    OUTPUT_MAX = 256 << 10,
    QUOTED_MAX = 240,
    STATUS_NO_CREDENTIAL = 78
};

/* Takes the CLI's name; "yes" if it has a stored login; its variables; then the request. */
#define TRIAL                                                \
    "command -v \"$1\" >/dev/null || exit 127\n"             \
    "[ -n \"$2$(printenv $3)\" ] || exit 78\n"               \
    "shift 3\n"                                              \
    "folder=$(mktemp -d) && cd \"$folder\" || exit\n"        \
    "trap 'rm -rf \"$folder\"' EXIT; trap 'exit 143' TERM\n" \
    "NO_COLOR=1 \"$@\" 2>&1"

#define SIGNS_EXPIRED "token.{0,20}expired|expired.{0,20}token|key expired"
#define SIGNS_REJECTED                                                                       \
    "(^|[^0-9a-z.:-])401([^0-9a-z.-]|$)|unauthori[sz]ed|unauthenticated|authenticat(e|ion)|" \
    "revoked|"                                                                               \
    "(invalid|incorrect).{0,12}(key|token)|key.not.valid|run /login|(log|sign) in "          \
    "again|authorization is required"
#define SIGNS_UNREACHABLE                                                                          \
    "connect|network|resolve|lookup|ENOTFOUND|EAI_AGAIN|ECONN|timed out|fetch failed|certificate|" \
    "error sending request"

/* gemini goes on to blame the login, though it could not check it. */
#define SIGNS_UNCHECKED "credentials are not valid.*(" SIGNS_UNREACHABLE ")"

struct trial {
    enum llm_id id;
    struct login_standing standing;
    struct redactor *redactor;
    struct buf output;
    struct run_result result;
    const char *status;
    struct buf detail;
};

static void trial_free(struct trial *trial)
{
    redactor_free(&trial->redactor);
    buf_free(&trial->output);
    buf_free(&trial->detail);
}

static bool on_started(void *context, const struct frame *frame, struct err *err)
{
    (void)err;
    struct trial *trial = context;
    OWNED_STRS struct strs secrets = {0};
    field_all(frame, "secret", &secrets);
    for (size_t i = 0; i < secrets.count; i++)
        redactor_know(trial->redactor, secrets.items[i], strlen(secrets.items[i]));
    return true;
}

static bool on_output(void *context, const struct frame *frame, struct err *err)
{
    (void)err;
    struct trial *trial = context;
    if (frame->type == FRAME_STDOUT || frame->type == FRAME_STDERR)
        buf_add_bytes(&trial->output, frame->bytes, frame->length);
    return true;
}

static bool ask(struct dispatch *dispatch, const struct run_request *base, struct trial *trial,
                struct err *err)
{
    const struct provider *provider = providers[trial->id];
    const char *words[] = {"sh",
                           "-c",
                           TRIAL,
                           "sh",
                           llms[trial->id].name,
                           trial->standing.has_login ? "yes" : "",
                           provider->variables};
    OWNED_STRS struct strs argv = {0};
    for (size_t i = 0; i < COUNT(words); i++)
        strs_add(&argv, words[i]);
    for (size_t i = 0; provider->probe[i]; i++)
        strs_add(&argv, provider->probe[i]);
    struct run_request request = *base;
    request.mode = RUN_HEADLESS;
    request.argv = argv;
    struct dispatch this_one = *dispatch;
    this_one.request = &request;
    struct attendant attendant = {.started = on_started, .output = on_output, .context = trial};
    return dispatch_run(&this_one, &attendant, &trial->result, err);
}

/* Whether a line matches. The last such line, filtered, becomes the detail. */
static bool shows(struct trial *trial, const struct strs *lines, const char *signs)
{
    regex_t pattern;
    if (regcomp(&pattern, signs, REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0)
        abort();
    size_t left = lines->count;
    while (left && regexec(&pattern, lines->items[left - 1], 0, NULL, 0) != 0)
        left--;
    regfree(&pattern);
    buf_truncate(&trial->detail, 0);
    if (left)
        buf_add_printable(&trial->detail, lines->items[left - 1],
                          strnlen(lines->items[left - 1], QUOTED_MAX));
    return left != 0;
}

static void add_cure(struct trial *trial)
{
    const char *name = llms[trial->id].name;
    buf_add(&trial->detail, trial->detail.len ? "; " : "");
    if (trial->standing.is_copy)
        buf_addf(&trial->detail, "run `%s` on the host, to renew its login or log in again", name);
    else
        buf_addf(&trial->detail, "log in to %s again in the sandbox", name);
}

static void judge_failure(struct trial *trial)
{
    OWNED_BUF struct buf filtered = {0};
    OWNED_STRS struct strs lines = {0};
    redact_all(trial->redactor, buf_str(&trial->output), trial->output.len, &filtered);
    strs_split(&lines, buf_str(&filtered), "\r\n");
    if (trial->standing.has_expired || shows(trial, &lines, SIGNS_EXPIRED)) {
        trial->status = "expired";
        add_cure(trial);
    } else if (!shows(trial, &lines, SIGNS_UNCHECKED) && shows(trial, &lines, SIGNS_REJECTED)) {
        trial->status = "rejected";
        add_cure(trial);
    } else if (shows(trial, &lines, SIGNS_UNREACHABLE)) {
        trial->status = "unreachable";
    } else if (trial->result.outcome == OUTCOME_TIMEOUT) {
        trial->status = "unreachable";
        buf_add(&trial->detail, "no answer in time; --timeout allows more");
    } else {
        trial->status = "failed";
        if (!shows(trial, &lines, "[a-z]"))
            buf_addf(&trial->detail, "it ended with status %d", trial->result.status);
    }
}

static void judge(struct trial *trial)
{
    const char *name = llms[trial->id].name;
    int status = trial->result.status;
    if (status == 0) {
        trial->status = "works";
    } else if (status == STATUS_NOT_FOUND && !trial->output.len) {
        trial->status = "not-installed";
        buf_addf(&trial->detail, "install it with `sandbox exec npm install -g %s`",
                 providers[trial->id]->package);
    } else if (status == STATUS_NO_CREDENTIAL && !trial->output.len) {
        trial->status = "no-credential";
        buf_add(&trial->detail, trial->standing.note);
        if (!trial->detail.len)
            buf_addf(&trial->detail,
                     "log in to %s here or inside; for a key, name it in SANDBOX_LLM", name);
    } else {
        judge_failure(trial);
    }
}

static json_t *describe(const struct trial *trial)
{
    const struct login_standing *standing = &trial->standing;
    const char *login = standing->is_copy ? "host" : standing->has_login ? "sandbox" : "none";
    return json_pack("{s:s,s:s,s:s,s:o}", "provider", llms[trial->id].name, "status", trial->status,
                     "login", login, "detail", json_text(buf_str(&trial->detail)));
}

bool llm_trials_run(struct sandbox *sandbox, const struct run_request *base, json_t **rows,
                    bool *ok, struct err *err)
{
    struct dispatch dispatch = {.sandbox = sandbox, .just_up = true, .is_own = true};
    OWNED_LOGINS struct logins logins = LOGINS(sandbox, AT_COMMAND);
    OWNED_STRS struct strs named = {0};
    setting_list(&sandbox->layout.settings, SET_LLM, &named);
    if (!dispatch_guard(sandbox, &base->env, err) ||
        !scratch_or_sandbox_up(sandbox, &(struct up_options){0}, &dispatch.warm, err))
        return false;
    if (!logins_recall(&logins))
        return err_set(err, "the sandbox was taken down");
    bool one_works = false, one_fails = false;
    *rows = json_array();
    for (enum llm_id id = 0; id < LLM_COUNT; id++) {
        CLEANUP(trial_free)
        struct trial trial = {.id = id,
                              .standing = logins_standing(&logins, id),
                              .redactor = redactor_new(),
                              .output = BUF_CAPPED(OUTPUT_MAX)};
        if (!ask(&dispatch, base, &trial, err))
            return false;
        judge(&trial);
        json_array_append_new(*rows, describe(&trial));
        bool is_absent =
            str_eq(trial.status, "not-installed") || str_eq(trial.status, "no-credential");
        one_works |= trial.result.status == 0;
        one_fails |=
            trial.result.status != 0 && (!is_absent || llm_choice(&named, id) == LLM_NAMED);
    }
    *ok = one_works && !one_fails;
    return true;
}
