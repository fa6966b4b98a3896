/* `verify-llm-auth`: whether each agent's CLI works inside. */
#include "ops/ops.h"

#include "run/run.h"

#include <regex.h>
#include <stdlib.h>
#include <string.h>

enum {
    OUTPUT_MAX = 256 << 10,
    QUOTED_MAX = 240,
    STATUS_NO_CREDENTIAL = 78
};

/* Takes the CLI's name; "yes" if it has a stored login; its variables; then the request. */
#define AUTH_CHECK                                           \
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

struct auth_check {
    enum agent_id id;
    struct agent_auth_status auth_status;
    struct redactor *redactor;
    struct buf output;
    struct run_result result;
    const char *status;
    struct buf detail;
};

static void auth_check_free(struct auth_check *check)
{
    redactor_free(&check->redactor);
    buf_free(&check->output);
    buf_free(&check->detail);
}

static bool on_started(void *context, const struct frame *frame, struct err *err)
{
    (void)err;
    struct auth_check *check = context;
    OWNED_STRS struct strs secrets = {0};
    field_all(frame, "secret", &secrets);
    for (size_t i = 0; i < secrets.count; i++)
        redactor_add_secret(check->redactor, secrets.items[i], strlen(secrets.items[i]));
    return true;
}

static bool on_output(void *context, const struct frame *frame, struct err *err)
{
    (void)err;
    struct auth_check *check = context;
    if (frame->type == FRAME_STDOUT || frame->type == FRAME_STDERR)
        buf_add_bytes(&check->output, frame->bytes, frame->length);
    return true;
}

static bool ask(struct dispatch *dispatch, const struct run_request *base, struct auth_check *check,
                struct err *err)
{
    const struct provider *provider = providers[check->id];
    const char *words[] = {"sh",
                           "-c",
                           AUTH_CHECK,
                           "sh",
                           agent_table[check->id].name,
                           check->auth_status.has_login ? "yes" : "",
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
    struct run_callbacks callbacks = {.started = on_started, .output = on_output, .context = check};
    return dispatch_run(&this_one, &callbacks, &check->result, err);
}

/* Whether a line matches. The last such line, filtered, becomes the detail. */
static bool shows(struct auth_check *check, const struct strs *lines, const char *signs)
{
    regex_t pattern;
    if (regcomp(&pattern, signs, REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0)
        abort();
    size_t left = lines->count;
    while (left && regexec(&pattern, lines->items[left - 1], 0, NULL, 0) != 0)
        left--;
    regfree(&pattern);
    buf_truncate(&check->detail, 0);
    if (left)
        buf_add_printable(&check->detail, lines->items[left - 1],
                          strnlen(lines->items[left - 1], QUOTED_MAX));
    return left != 0;
}

static void add_hint(struct auth_check *check)
{
    const char *name = agent_table[check->id].name;
    buf_add(&check->detail, check->detail.len ? "; " : "");
    if (check->auth_status.is_copy)
        buf_addf(&check->detail, "run `%s` on the host, to renew its login or log in again", name);
    else
        buf_addf(&check->detail, "log in to %s again in the sandbox", name);
}

static void evaluate_failure(struct auth_check *check)
{
    OWNED_BUF struct buf filtered = {0};
    OWNED_STRS struct strs lines = {0};
    redact_all(check->redactor, buf_str(&check->output), check->output.len, &filtered);
    strs_split(&lines, buf_str(&filtered), "\r\n");
    if (check->auth_status.has_expired || shows(check, &lines, SIGNS_EXPIRED)) {
        check->status = "expired";
        add_hint(check);
    } else if (!shows(check, &lines, SIGNS_UNCHECKED) && shows(check, &lines, SIGNS_REJECTED)) {
        check->status = "rejected";
        add_hint(check);
    } else if (shows(check, &lines, SIGNS_UNREACHABLE)) {
        check->status = "unreachable";
    } else if (check->result.outcome == OUTCOME_TIMEOUT) {
        check->status = "unreachable";
        buf_add(&check->detail, "no answer in time; --timeout allows more");
    } else {
        check->status = "failed";
        if (!shows(check, &lines, "[a-z]"))
            buf_addf(&check->detail, "it ended with status %d", check->result.status);
    }
}

static void evaluate(struct auth_check *check)
{
    const char *name = agent_table[check->id].name;
    int status = check->result.status;
    if (status == 0) {
        check->status = "works";
    } else if (status == STATUS_NOT_FOUND && !check->output.len) {
        check->status = "not-installed";
        buf_addf(&check->detail, "install it with `sandbox exec npm install -g %s`",
                 providers[check->id]->package);
    } else if (status == STATUS_NO_CREDENTIAL && !check->output.len) {
        check->status = "no-credential";
        buf_add(&check->detail, check->auth_status.note);
        if (!check->detail.len)
            buf_addf(
                &check->detail,
                "log in to %s here or inside; for a key, run `sandbox config add SANDBOX_LLM %s`",
                name, name);
    } else {
        evaluate_failure(check);
    }
}

static json_t *describe(const struct auth_check *check)
{
    const struct agent_auth_status *auth_status = &check->auth_status;
    const char *login = auth_status->is_copy ? "host" : auth_status->has_login ? "sandbox" : "none";
    return json_pack("{s:s,s:s,s:s,s:o}", "provider", agent_table[check->id].name, "status",
                     check->status, "login", login, "detail", json_text(buf_str(&check->detail)));
}

bool op_verify_llm_auth(struct op *op, const struct command_request *command, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_REQUEST struct run_request base = {0};
    if (!op_prepare_run(op, command, false, &sandbox, &base, err))
        return false;
    struct dispatch dispatch = {.sandbox = &sandbox, .just_up = true, .is_own = true};
    OWNED_AGENT_SYNC struct agent_sync agents = AGENT_SYNC(&sandbox, SYNC_AT_COMMAND);
    if (!dispatch_guard(&sandbox, &base.env, err) ||
        !sandbox_up(&sandbox, &(struct up_options){0}, &dispatch.cache, err))
        return false;
    if (!agent_sync_load(&agents))
        return err_set(err, "the sandbox was taken down");
    bool one_works = false, one_fails = false;
    OWNED_JSON json_t *rows = json_array();
    for (enum agent_id id = 0; id < AGENT_COUNT; id++) {
        CLEANUP(auth_check_free)
        struct auth_check check = {.id = id,
                                   .auth_status = agent_sync_status(&agents, id),
                                   .redactor = redactor_new(),
                                   .output = BUF_CAPPED(OUTPUT_MAX)};
        if (!ask(&dispatch, &base, &check, err))
            return false;
        evaluate(&check);
        json_array_append_new(rows, describe(&check));
        bool is_absent =
            str_eq(check.status, "not-installed") || str_eq(check.status, "no-credential");
        one_works |= check.result.status == 0;
        one_fails |=
            check.result.status != 0 &&
            (!is_absent || agent_choice(&sandbox.layout.config->llm, id) == AGENT_EXPLICIT);
    }
    op->status = one_works && !one_fails ? 0 : ERR_FAILURE;
    op->result = json_pack("{s:b,s:O}", "ok", !op->status, "providers", rows);
    return true;
}
