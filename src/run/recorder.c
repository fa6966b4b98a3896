/* The process that records a run. */
#include "run/run.h"

#include "egress/egress.h"
#include "events/events.h"
#include "protocol/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    NOTES_MAX = 100,
    NOTE_MAX = 1000,
    KNOWN_MAX = 64,
    HOLD_WAIT_MS = 30000,
    HOLD_CHECK_MS = 50,
    FAILED_ADOPTION_MS = 1000
};

struct recorder {
    const struct dispatch *dispatch;
    const struct run_request *request;
    struct headless_options options;
    int caller;
    struct record record;
    struct run_log logs[2];
    struct artifacts artifacts;
    struct gate_restarts gate;
    struct receipt receipt;
    struct conn uncommitted;
    bool has_started, is_adoptable;
    json_t *adopted; /* what an earlier recorder has left, if this one takes over */
    int64_t began;
    bool owns_scratch;
    bool has_failed; /* to start it, for a reason of ours */
    size_t notes;
    int64_t timeout_at;
    struct buf denials;
    struct redactor *redactor;
    struct scratch scratch;
    struct named_run named;
};

static void recorder_free(struct recorder *self)
{
    record_free(&self->record);
    run_log_close(&self->logs[0]);
    run_log_close(&self->logs[1]);
    artifacts_close(&self->artifacts);
    receipt_free(&self->receipt);
    conn_close(&self->uncommitted);
    buf_free(&self->denials);
    redactor_free(&self->redactor);
    scratch_free(&self->scratch);
    name_unlock(&self->named.file);
}

/* RUN_ID has the run's id, once its folder exists, and RUN_EXISTS that of an earlier one. STARTED
 * says that a detached command has started. ERROR has a struct err. */
static void tell_caller(const struct recorder *self, enum frame_type type, const void *bytes,
                        size_t length)
{
    OWNED_BUF struct buf frame = {0};
    frame_add(&frame, type, bytes, length);
    (void)fd_write_all(self->caller, frame.data, frame.len);
}

/* A failure is a warning in the record. */
static void blocked_write_log(struct record *record, const struct buf *log,
                              struct redactor *redactor)
{
    OWNED_BUF struct buf clean = {0};
    OWNED_BUF struct buf text = {0};
    struct err err;
    if (!log->len)
        return;
    redact_all(redactor, log->data, log->len, &clean);
    buf_add_printable_lines(&text, buf_str(&clean), clean.len);
    size_t count = 0;
    for (size_t i = 0; i < text.len; i++)
        count += text.data[i] == '\n';
    if (!file_write_new(record->folder, BLOCKED_LOG, &text, 0600, &err))
        strs_addf(&record->warnings, "commands were blocked, and their log is lost: %s", err.text);
    else
        strs_addf(&record->warnings, "%zu command%s blocked; see " BLOCKED_LOG "%s", count,
                  count == 1 ? " was" : "s were",
                  log->len >= BLOCKED_LOG_MAX / 2 ? ", which is full" : "");
}

static void gather_warnings(struct recorder *self)
{
    OWNED_STRS struct strs raw = {0};
    OWNED_STRS struct strs clean = {0};
    log_kept_warnings(&raw);
    strs_add_all(&raw, &self->record.warnings);
    for (size_t i = 0; i < raw.count; i++) {
        OWNED_BUF struct buf text = {0};
        redact_all(self->redactor, raw.items[i], strlen(raw.items[i]), &text);
        if (!strs_has(&clean, buf_str(&text)))
            strs_add(&clean, buf_str(&text));
    }
    record_set_warnings(&self->record, &clean, RECORD_WARNINGS_MAX);
}

static void save_new_warnings(struct recorder *self)
{
    OWNED char *before = str_dup(record_text(&self->record, "WARNINGS"));
    gather_warnings(self);
    if (!str_eq(before, record_text(&self->record, "WARNINGS")))
        record_save_draft(&self->record);
}

static void on_tick(void *context)
{
    struct recorder *self = context;
    save_new_warnings(self);
    receipt_update(&self->receipt, self->dispatch);
    for (size_t i = 0; i < COUNT(self->logs); i++)
        (void)run_log_write_tail(&self->logs[i]);
}

static void note_names(struct recorder *self)
{
    const struct names *names = &self->dispatch->sandbox->names;
    record_set(&self->record, "LOGIN", names->login ? names->login : "");
    record_set(&self->record, "CONTAINER", names->container ? names->container : "");
}

/* Neither the command nor its variables: they may hold secrets. */
static void save_for_adoption(struct recorder *self)
{
    const struct run_request *request = self->request;
    struct err err;
    OWNED_JSON json_t *state = json_pack(
        "{s:s,s:b,s:b,s:o,s:I,s:I}", "scratch_id", self->dispatch->sandbox->names.scratch,
        "owns_scratch", self->owns_scratch, "keep", self->options.keep, "artifacts",
        json_from_strs(&request->artifacts), "artifact_limit", (json_int_t)request->artifact_limit,
        "began_ms", (json_int_t)(clock_wall_us() / 1000 - (clock_ms() - self->began)));
    note_names(self);
    record_save_draft(&self->record);
    self->is_adoptable = state_save_synced(RUN_ADOPT_KIND, self->record.id, state, &err);
    if (!self->is_adoptable)
        strs_addf(&self->record.warnings, "the run will not outlive its recorder: %s", err.text);
}

static bool on_prepare(void *context)
{
    struct recorder *self = context;
    self->receipt.keep_ms = resume_wait_ms(self->dispatch);
    if (self->options.detach && self->receipt.keep_ms && !self->adopted)
        save_for_adoption(self);
    bool is_ready = receipt_connect(&self->receipt, self->dispatch);
    if (self->options.name && (is_ready || self->dispatch->just_up))
        named_run_mark_sent(&self->record);
    return is_ready;
}

static bool open_logs(struct recorder *self, struct err *err)
{
    for (size_t i = 0; i < COUNT(self->logs); i++) {
        self->logs[i].file = file_create(self->record.folder, record_logs[i].file, 0600, err);
        if (self->logs[i].file < 0)
            return false;
    }
    return true;
}

/* The pod sends all again. */
static bool start_afresh(struct recorder *self, struct err *err)
{
    const char *const names[] = {record_logs[0].file, record_logs[1].file, RECORD_ARTIFACTS,
                                 BLOCKED_LOG};
    for (size_t i = 0; i < COUNT(names); i++)
        if (!dir_remove_tree(self->record.folder, names[i], err))
            return false;
    return open_logs(self, err);
}

static bool on_started(void *context, const struct frame *frame, struct err *err)
{
    struct recorder *self = context;
    OWNED_STRS struct strs secrets = {0};
    field_all(frame, "secret", &secrets);
    for (size_t i = 0; i < secrets.count && i < KNOWN_MAX; i++)
        redactor_add_secret(self->redactor, secrets.items[i], strlen(secrets.items[i]));
    self->has_started = self->receipt.has_started = true;
    if (self->adopted) {
        json_object_del(self->adopted, "failing_since_ms");
        (void)state_save(RUN_ADOPT_KIND, self->record.id, self->adopted, ERR_IGNORED);
        return start_afresh(self, err);
    }
    self->timeout_at = run_stream_timeout_at(self->request);
    /* Replacing a file starts a write to the disk, which a warm run can do without. */
    note_names(self);
    if (!self->dispatch->is_cached)
        record_save_draft(&self->record);
    save_new_warnings(self);
    if (self->is_adoptable) { /* a shutdown or a logout ends us, and not the run */
        (void)signal(SIGTERM, SIG_DFL);
        (void)signal(SIGHUP, SIG_DFL);
    }
    if (self->options.detach) {
        /* Whoever reads the caller's stderr waits until every copy of it is closed. */
        (void)fd_to_null(STDERR_FILENO);
        tell_caller(self, FRAME_STARTED, NULL, 0);
    }
    return true;
}

static bool write_log(struct recorder *self, size_t which, const char *bytes, size_t length,
                      struct err *err)
{
    return run_log_add(&self->logs[which], bytes, length) ||
           err_sys(err, "cannot write %s", record_logs[which].file);
}

/* Takes the text over. How many there are is the sandbox's choice, so it is bounded. */
static void add_note(struct recorder *self, char *text)
{
    if (text && self->notes++ < NOTES_MAX)
        strs_keep(&self->record.warnings, text);
    else
        free(text);
}

static bool on_output(void *context, const struct frame *frame, struct err *err)
{
    struct recorder *self = context;
    switch (frame->type) {
    case FRAME_STDOUT:
    case FRAME_STDERR:
        if (!write_log(self, frame->type == FRAME_STDERR, frame->bytes, frame->length, err))
            return false;
        /* The record matters more than the copy. */
        self->options.tee =
            self->options.tee && run_stream_write(STDERR_FILENO, frame->bytes, frame->length,
                                                  self->timeout_at, ERR_IGNORED);
        return true;
    case FRAME_BLOCKED:
        buf_add_bytes(&self->denials, frame->bytes, frame->length);
        return true;
    case FRAME_FILE:
    case FRAME_EXECUTABLE:
    case FRAME_FILE_DATA:
        return artifacts_take(&self->artifacts, frame, err);
    case FRAME_GATE_DOWN:
        add_note(self, gate_restart(self->dispatch->sandbox, &self->dispatch->cache, &self->gate));
        save_new_warnings(self);
        receipt_update(&self->receipt, self->dispatch);
        return true;
    case FRAME_NOTE:
        add_note(self, str_ndup(frame->bytes, frame->length < NOTE_MAX ? frame->length : NOTE_MAX));
        return true;
    default:
        return true;
    }
}

static void note_scratch(struct record *record, const struct scratch *scratch)
{
    record_set(record, "SCRATCH_ID", scratch->id);
    record_set(record, "BASE_COMMIT", scratch_text(scratch, "base"));
}

static void note_request(struct recorder *self, const struct sandbox *sandbox)
{
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    if (self->options.name)
        record_set(&self->record, "NAME", self->options.name);
    if (json_object_size(self->options.labels))
        record_set_json(&self->record, "LABELS", self->options.labels);
    if (sandbox->names.scratch && scratch_load(sandbox->names.scratch, &scratch, ERR_IGNORED))
        note_scratch(&self->record, &scratch);
}

static void add_start_event(struct record *record, const char *workspace)
{
    struct err err;
    OWNED_FD int log = events_lock(workspace, &err);
    if (log < 0 || !record_add_event(record, log, EVENT_RUN_STARTED, &err))
        strs_add(&record->warnings, err.text);
}

static bool open_record(struct recorder *self, const struct sandbox *sandbox, const char *id,
                        struct err *err)
{
    note_names(self);
    if (!self->dispatch->is_cached) /* it may not count as running there while `up` decides */
        record_set(&self->record, "CONTAINER", "");
    note_request(self, sandbox);
    bool ok = record_create(&sandbox->layout, id, self->request, &self->record, err) &&
              open_logs(self, err);
    ok = ok && (!self->options.name || named_run_give(&self->named, &self->record, err));
    if (ok)
        add_start_event(&self->record, sandbox->layout.workspace);
    else
        record_discard(&sandbox->layout, &self->record);
    return ok || err_context(err, "cannot record the run, so it was not started");
}

static void add_secret_variables(struct redactor *redactor, char *const *env)
{
    for (size_t i = 0; env && env[i]; i++) {
        const char *equals = strchr(env[i], '=');
        if (equals && redact_name_is_secret(env[i], (size_t)(equals - env[i])))
            redactor_add_secret(redactor, equals + 1, strlen(equals + 1));
    }
}

static int status_for(const struct err *err)
{
    return err->kind == ERR_FAILURE ? STATUS_FAILED : (int)err->kind;
}

static void on_scratch_id(void *record, const struct scratch *scratch)
{
    record_set(record, "SCRATCH_ID", scratch->id);
    record_save_draft(record);
}

static bool ensure_scratch(struct recorder *self, struct dispatch *dispatch, struct err *err)
{
    if (!self->options.scratch)
        return true;
    struct scratch_run run = {self->record.id, on_scratch_id, &self->record};
    dispatch->just_up = dispatch_guard(dispatch->sandbox, &self->request->env, err) &&
                        scratch_create(dispatch->sandbox, self->options.scratch, &run,
                                       &self->scratch, &dispatch->cache, err);
    if (!dispatch->just_up) {
        record_set(&self->record, "SCRATCH_ID", "");
        return false;
    }
    self->owns_scratch = true;
    note_scratch(&self->record, &self->scratch);
    record_save_draft(&self->record);
    return true;
}

/* A run without its patch never reads as a success. */
static void finish_scratch(struct recorder *self, const struct dispatch *dispatch,
                           struct run_result *result, struct err *why)
{
    struct err err;
    if (!self->owns_scratch && self->has_started && dispatch->sandbox->is_pod &&
        !pod_collect_work(dispatch->sandbox, &err))
        strs_add(&self->record.warnings, err.text);
    if (!self->owns_scratch || scratch_finish_run(dispatch->sandbox, &self->scratch,
                                                  self->options.keep, &self->record, &err))
        return;
    if (result->status != 0) {
        strs_addf(&self->record.warnings, "%s", err.text);
        return;
    }
    run_result_set(result, OUTCOME_LOST, STATUS_FAILED, err.text);
    *why = err;
}

/* A disk that could not take the whole record is never a success. */
static void account_for_files(struct recorder *self, struct run_result *result)
{
    const struct artifacts *artifacts = &self->artifacts;
    struct err err;
    for (size_t i = 0; i < COUNT(self->logs); i++) {
        if (run_log_write_tail(&self->logs[i]) || result->outcome == OUTCOME_LOST)
            continue;
        err_sys(&err, "cannot write the end of %s", record_logs[i].file);
        run_result_set(result, OUTCOME_LOST, STATUS_FAILED, err.text);
    }
    if (artifacts->unwritten) {
        result->artifacts_left_out += artifacts->unwritten;
        strs_addf(&self->record.warnings, "%lld of %lld artifacts could not be written",
                  (long long)artifacts->unwritten, (long long)artifacts->count);
        run_result_set(result, OUTCOME_LOST, STATUS_FAILED, artifacts->failure.text);
    }
    self->record.lacks_artifacts = self->has_started && self->request->artifacts.count &&
                                   (result->artifacts_left_out || result->outcome == OUTCOME_LOST);
}

/* why is left with what the caller should be told, or empty. */
static void run(struct recorder *self, struct dispatch *dispatch, struct run_result *result,
                struct err *why)
{
    struct err err;
    struct run_callbacks callbacks = {.prepare = on_prepare,
                                      .started = on_started,
                                      .output = on_output,
                                      .context = self,
                                      .tick = on_tick,
                                      .tick_context = self,
                                      .address = &dispatch->cache.address};
    if (self->adopted ? dispatch_adopt(dispatch, &callbacks, result, &err)
                      : ensure_scratch(self, dispatch, &err) &&
                            dispatch_run(dispatch, &callbacks, result, &err)) {
        receipt_finish(&self->receipt, dispatch, result->overlaps);
        if (self->receipt.has_refusal)
            gate_collect_refusals(dispatch->sandbox, &dispatch->cache.address.engine);
        account_for_files(self, result);
        OWNED char *sentence = summary_sentence(result);
        run_result_set(result, result->outcome, result->status, sentence);
        err_set(why, "%s", sentence);
    } else if (cancel_signal()) {
        run_result_set(result, OUTCOME_CANCELLED, STATUS_SIGNAL + cancel_signal(), "");
    } else {
        run_result_set(result, OUTCOME_NOT_STARTED, status_for(&err), err.text);
        *why = err;
        self->has_failed = true;
    }
    /* Where a shell would have put it. */
    OWNED char *line = str_fmt("sandbox: %s\n", result->reason);
    if (result->outcome == OUTCOME_NOT_STARTED)
        (void)write_log(self, 1, line, strlen(line), &err);
}

static void describe(struct recorder *self, const struct dispatch *dispatch)
{
    struct record *record = &self->record;
    note_names(self);
    record_set(record, "IMAGE_ID", dispatch->cache.address.image_id);
    record_set_count(record, "DURATION_MS",
                     (dispatch->ended_at ? dispatch->ended_at : clock_ms()) - self->began);
    for (size_t i = 0; i < COUNT(self->logs); i++) {
        const struct run_log *log = &self->logs[i];
        record_set_count(record, "LOG_LIMIT", log->limit);
        record_set_count(record, record_logs[i].size_name, log->size);
        if (log->size <= log->limit)
            continue;
        record_set_count(record, "TRUNCATED", true);
        record_set_count(record, "LOG_HEAD", run_log_head_size(log->limit));
        strs_addf(&record->warnings,
                  "%s was truncated to SANDBOX_LOG_LIMIT: it has %lld of %lld bytes, from the "
                  "start and the end",
                  record_logs[i].file, (long long)log->limit, (long long)log->size);
    }
}

/* The record comes before any word to the caller, whose stderr may be full. */
static bool finish(struct recorder *self, struct run_result *result, struct err *why,
                   struct err *err)
{
    blocked_write_log(&self->record, &self->denials, self->redactor);
    gather_warnings(self);
    record_set_result(&self->record, result);
    if (!summary_write_record(&self->record, self->redactor, !self->adopted, err) &&
        result->status == 0) {
        /* exit_code promises a whole record. */
        run_result_set(result, OUTCOME_LOST, STATUS_FAILED, err->text);
        record_set_result(&self->record, result);
        *why = *err;
    }
    bool finished = record_finish(&self->record, err);
    run_stream_drop_stuck_stderr(result);
    for (size_t i = 0; i < self->record.warnings.count; i++)
        log_warning("%s", self->record.warnings.items[i]);
    if (self->has_failed)
        tell_caller(self, FRAME_ERROR, why, sizeof *why);
    else if (*why->text)
        log_error(why);
    return finished;
}

static void recorder_init(struct recorder *self, struct dispatch *dispatch,
                          const struct headless_options *options, int64_t log_limit)
{
    *self = (struct recorder){
        .dispatch = dispatch,
        .request = dispatch->request,
        .options = *options,
        .caller = -1,
        .record = RECORD_NONE,
        .logs = {RUN_LOG(log_limit), RUN_LOG(log_limit)},
        .artifacts = ARTIFACTS(dispatch->request, &self->record),
        .receipt = RECEIPT(&self->record),
        .uncommitted = CONN_CLOSED,
        .denials = BUF_CAPPED(BLOCKED_LOG_MAX),
        .scratch = SCRATCH_NONE,
        .named = {options->name, dispatch->sandbox, dispatch->request, options->scratch,
                  NAME_FILE_NONE},
        .redactor = redactor_new(),
        .began = clock_ms(),
    };
    dispatch->is_detached = options->detach;
    dispatch->uncommitted = &self->uncommitted;
}

static bool conclude(struct recorder *self, struct dispatch *dispatch, struct run_result *result,
                     struct err *why, struct err *err)
{
    finish_scratch(self, dispatch, result, why);
    describe(self, dispatch);
    bool ok = finish(self, result, why, err);
    if (dispatch->sandbox->is_pod)
        state_delete(RUN_ADOPT_KIND, self->record.id);
    if (self->uncommitted.fd >= 0) {
        conn_queue(&self->uncommitted, FRAME_COMMIT, NULL);
        (void)conn_flush(&self->uncommitted);
    }
    return ok;
}

int recorder_run(struct sandbox *sandbox, const struct run_request *request,
                 const struct headless_options *options, int caller)
{
    struct dispatch dispatch = {.sandbox = sandbox, .request = request};
    CLEANUP(recorder_free) struct recorder self;
    recorder_init(&self, &dispatch, options, sandbox->layout.config->log_limit);
    self.caller = caller;
    struct err err;
    bool exists = false;
    if (options->name && !named_run_lock(&self.named, &exists, &err)) {
        tell_caller(&self, FRAME_ERROR, &err, sizeof err);
        return status_for(&err);
    }
    if (exists) {
        tell_caller(&self, FRAME_RUN_EXISTS, self.named.file.id, strlen(self.named.file.id));
        return 0;
    }
    dispatch.is_cached = !options->scratch && conn_cache_load(sandbox, &dispatch.cache);
    OWNED char *id = record_new_id();
    OWNED_FD int fifo = run_lock_acquire(id, &err);
    struct run_result result = {0};
    bool ok = fifo >= 0 && open_record(&self, sandbox, id, &err);
    if (ok) {
        cancel_on_fd(fifo);
        tell_caller(&self, FRAME_RUN_ID, id, strlen(id));
        add_secret_variables(self.redactor, request->env.items);
        add_secret_variables(self.redactor, environ);
        struct err why = {0};
        dispatch.resume_id = id;
        run(&self, &dispatch, &result, &why);
        ok = conclude(&self, &dispatch, &result, &why, &err);
    }
    if (!self.record.lacks_event) /* else the next reader of events adds it */
        run_lock_release(id);
    if (ok)
        return result.status;
    tell_caller(&self, FRAME_ERROR, &err, sizeof err);
    return status_for(&err);
}

/* A command that lists the sandboxes holds it for a moment. */
static bool hold_scratch(struct scratch *scratch, struct err *err)
{
    for (int64_t deadline = clock_ms() + HOLD_WAIT_MS; !scratch_try_hold(scratch);
         clock_sleep_ms(HOLD_CHECK_MS))
        if (!clock_left_ms(deadline))
            return err_set(err, "its scratch sandbox is busy");
    return true;
}

static bool adopt(const char *id, json_t *state, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_REQUEST struct run_request request = {
        .mode = RUN_HEADLESS, .artifact_limit = json_count_at(state, "artifact_limit")};
    struct dispatch dispatch = {.sandbox = &sandbox, .request = &request, .resume_id = id};
    CLEANUP(recorder_free) struct recorder self;
    OWNED_FD int runs = -1;
    struct run_result result = {0};
    struct err why = {0};
    json_to_strs(json_at(state, "artifacts"), &request.artifacts);
    recorder_init(
        &self, &dispatch,
        &(struct headless_options){.detach = true, .keep = json_is_true(json_at(state, "keep"))},
        0);
    if (!scratch_open(json_text_at(state, "scratch_id"), &self.scratch, &sandbox, err) ||
        !runs_folder_open(&sandbox.layout, &runs, err) ||
        !record_open(&sandbox.layout, runs, id, &self.record, err))
        return false;
    self.adopted = state;
    self.receipt.has_started = true;
    self.owns_scratch = json_is_true(json_at(state, "owns_scratch"));
    if (self.owns_scratch && !hold_scratch(&self.scratch, err))
        return false;
    self.began -= clock_wall_us() / 1000 - json_count_at(state, "began_ms");
    self.logs[0].limit = self.logs[1].limit = record_count(&self.record, "LOG_LIMIT");
    record_get_warnings(&self.record, &self.record.warnings);
    run(&self, &dispatch, &result, &why);
    if (!self.has_started) {
        *err = why;
        strs_addf(&self.record.warnings, "the run could not be resumed for a time: %s", why.text);
        save_new_warnings(&self);
        return false;
    }
    if (!conclude(&self, &dispatch, &result, &why, err))
        return false;
    if (!self.record.lacks_event)
        run_lock_release(id);
    return true;
}

/* Whether the next reader should try again. If not, it finishes the run as lost. */
static bool may_be_adopted_later(const char *id, json_t *state, const struct err *why)
{
    int64_t now = clock_wall_us() / 1000;
    json_object_update_missing_new(state, json_pack("{s:I}", "failing_since_ms", (json_int_t)now));
    json_object_set_new(state, "adoptions", json_integer(json_count_at(state, "adoptions") - 1));
    if (why->code == CODE_NOT_FOUND || !scratch_exists(json_text_at(state, "scratch_id")) ||
        now - json_count_at(state, "failing_since_ms") > (int64_t)DETACHED_RESUME_MINUTES * 60000)
        return false;
    clock_sleep_ms(FAILED_ADOPTION_MS); /* a waiter starts the next one at once */
    return !cancel_signal() && state_save(RUN_ADOPT_KIND, id, state, ERR_IGNORED);
}

/* A signal ends only this process. A cancellation comes by the descriptor. */
bool headless_adopt(const char *id, struct err *err)
{
    OWNED_JSON json_t *state = NULL;
    if (strchr(id, '/') || fcntl(PROC_KEPT_FD, F_SETFD, FD_CLOEXEC) < 0)
        return err_usage(err, "that option is for this program's own use");
    err_set(err, "the run %s cannot be resumed", id);
    cancel_on_fd(PROC_KEPT_FD);
    bool ok = state_load(RUN_ADOPT_KIND, id, &state, err) && adopt(id, state, err);
    if (ok || !state || !may_be_adopted_later(id, state, err))
        state_delete(RUN_ADOPT_KIND, id);
    return ok;
}
