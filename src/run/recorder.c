/* A recorded run: the recorder, and its caller's side. */
#include "run/run.h"

#include "egress/egress.h"
#include "events/events.h"
#include "protocol/paths.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    NOTES_MAX = 100,
    NOTE_MAX = 1000,
    KNOWN_MAX = 64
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
    bool has_started;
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

static bool on_prepare(void *context)
{
    struct recorder *self = context;
    bool is_ready = receipt_connect(&self->receipt, self->dispatch);
    if (self->options.name && (is_ready || self->dispatch->just_up))
        named_run_mark_sent(&self->record);
    return is_ready;
}

static bool on_started(void *context, const struct frame *frame, struct err *err)
{
    (void)err;
    struct recorder *self = context;
    OWNED_STRS struct strs secrets = {0};
    field_all(frame, "secret", &secrets);
    for (size_t i = 0; i < secrets.count && i < KNOWN_MAX; i++)
        redactor_add_secret(self->redactor, secrets.items[i], strlen(secrets.items[i]));
    self->has_started = true;
    self->timeout_at = run_stream_timeout_at(self->request);
    /* Replacing a file starts a write to the disk, which a warm run can do without. */
    note_names(self);
    if (!self->dispatch->is_cached)
        record_save_draft(&self->record);
    save_new_warnings(self);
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
    bool ok = record_create(&sandbox->layout, id, self->request, &self->record, err);
    for (size_t i = 0; ok && i < COUNT(self->logs); i++) {
        self->logs[i].file = file_create(self->record.folder, record_logs[i].file, 0600, err);
        ok = self->logs[i].file >= 0;
    }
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
    note_scratch(&self->record, &self->scratch);
    record_save_draft(&self->record);
    return true;
}

/* A run without its patch never reads as a success. */
static void finish_scratch(struct recorder *self, const struct dispatch *dispatch,
                           struct run_result *result, struct err *why)
{
    struct err err;
    if (!self->options.scratch || !dispatch->just_up ||
        scratch_finish_run(dispatch->sandbox, &self->scratch, self->options.keep, &self->record,
                           &err))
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
    if (ensure_scratch(self, dispatch, &err) && dispatch_run(dispatch, &callbacks, result, &err)) {
        receipt_finish(&self->receipt, result->overlaps);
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

static void describe(struct recorder *self, const struct dispatch *dispatch, int64_t began)
{
    struct record *record = &self->record;
    note_names(self);
    record_set(record, "IMAGE_ID", dispatch->cache.address.image_id);
    record_set_count(record, "DURATION_MS", clock_ms() - began);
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
    if (!summary_write_record(&self->record, self->redactor, true, err) && result->status == 0) {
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

static int recorder_run(struct sandbox *sandbox, const struct run_request *request,
                        const struct headless_options *options, int caller)
{
    struct dispatch dispatch = {.sandbox = sandbox, .request = request};
    int64_t log_limit = sandbox->layout.config->log_limit;
    CLEANUP(recorder_free)
    struct recorder self = {
        .dispatch = &dispatch,
        .request = request,
        .options = *options,
        .caller = caller,
        .record = RECORD_NONE,
        .logs = {RUN_LOG(log_limit), RUN_LOG(log_limit)},
        .artifacts = ARTIFACTS(request, &self.record),
        .receipt = RECEIPT(&self.record),
        .denials = BUF_CAPPED(BLOCKED_LOG_MAX),
        .scratch = SCRATCH_NONE,
        .named = {options->name, sandbox, request, options->scratch, NAME_FILE_NONE},
        .redactor = redactor_new(),
    };
    int64_t began = clock_ms();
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
        run(&self, &dispatch, &result, &why);
        finish_scratch(&self, &dispatch, &result, &why);
        describe(&self, &dispatch, began);
        ok = finish(&self, &result, &why, &err);
    }
    if (!self.record.lacks_event) /* else the next reader of events adds it */
        run_lock_release(id);
    if (ok)
        return result.status;
    tell_caller(&self, FRAME_ERROR, &err, sizeof err);
    return status_for(&err);
}

static _Noreturn void become_recorder(struct sandbox *sandbox, const struct run_request *request,
                                      const struct headless_options *options, int caller)
{
    enum {
        CALLER = 3
    };
    /* Its own session, so that it survives a kill of the caller's group; and none of the caller's
     * descriptors, on whose closing somebody may be waiting. */
    setsid();
    cancel_reset();
    dup2(caller, CALLER);
    platform_close_from(CALLER + 1);
    if (!fd_to_null(STDOUT_FILENO) || (!request->has_stdin && !fd_to_null(STDIN_FILENO)) ||
        !cancel_on_signals())
        _exit(STATUS_FAILED);
    /* A named run can be found again, so it outlives its caller, unless that is its input. */
    if (!options->detach && (!options->name || request->has_stdin))
        cancel_on_fd(CALLER);
    _exit(recorder_run(sandbox, request, options, CALLER));
}

/* The recorder's next frame, while signals go to it. False at its end. */
static bool next_frame(struct headless *headless, struct frame *frame)
{
    for (bool passed_on = false; !conn_next(&headless->conn, frame);) {
        struct pollfd fds[CANCEL_SOURCES + 1];
        if (headless->conn.ended)
            return false;
        if (cancel_signal() && !passed_on)
            passed_on = kill(headless->recorder, cancel_signal()) == 0;
        cancel_pollfds(fds);
        fds[CANCEL_SOURCES] = (struct pollfd){.fd = headless->conn.fd, .events = POLLIN};
        poll(fds, COUNT(fds), -1);
        if (fds[CANCEL_SOURCES].revents)
            conn_fill(&headless->conn);
    }
    return true;
}

bool headless_start(struct sandbox *sandbox, const struct run_request *request,
                    const struct headless_options *options, struct headless *headless,
                    struct err *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
        return err_sys(err, "cannot start the recorder");
    *headless =
        (struct headless){.recorder = fork(), .conn = conn_from_fd(ends[0], FRAME_DATA_MAX, false)};
    if (headless->recorder == 0) {
        close(ends[0]);
        become_recorder(sandbox, request, options, ends[1]);
    }
    fd_close(&ends[1]);
    if (headless->recorder < 0)
        return err_sys(err, "cannot start the recorder");
    /* Until the id comes, a signal simply ends us, which the recorder takes as a cancellation. */
    struct frame frame = {0};
    if (!next_frame(headless, &frame) ||
        (frame.type != FRAME_RUN_ID && frame.type != FRAME_RUN_EXISTS)) {
        err_set(err, "the process that records the run died");
        if (frame.type == FRAME_ERROR)
            memcpy(err, frame.bytes, sizeof *err);
        conn_close(&headless->conn);
        return false;
    }
    (void)snprintf(headless->id, sizeof headless->id, "%.*s", (int)frame.length, frame.bytes);
    headless->existed = frame.type == FRAME_RUN_EXISTS;
    if (headless->existed)
        conn_close(&headless->conn);
    return headless->existed || cancel_on_signals() || err_sys(err, "cannot watch for signals");
}

static int finish_lost(const struct sandbox *sandbox, const char *id)
{
    struct err err;
    OWNED_FD int runs = -1;
    OWNED_RECORD struct record record = RECORD_NONE;
    log_note("the process that recorded the run died");
    if (runs_folder_open(&sandbox->layout, &runs, &err) &&
        run_lock_open_record(&sandbox->layout, runs, id, &record, &err) &&
        record_is_finished(&record))
        return (int)record_count(&record, "EXIT_CODE");
    return STATUS_FAILED;
}

bool headless_wait(const struct sandbox *sandbox, struct headless *headless, int *status,
                   struct err *err)
{
    bool ok = true, is_detached = false;
    for (struct frame frame; !is_detached && next_frame(headless, &frame);) {
        is_detached = frame.type == FRAME_STARTED && !cancel_signal();
        ok = frame.type != FRAME_ERROR;
        if (!ok)
            memcpy(err, frame.bytes, sizeof *err);
    }
    conn_close(&headless->conn);
    int ended = -1;
    while (!is_detached && waitpid(headless->recorder, &ended, 0) < 0 && errno == EINTR)
        continue;
    *status = is_detached        ? 0
              : WIFEXITED(ended) ? WEXITSTATUS(ended)
                                 : finish_lost(sandbox, headless->id);
    return ok;
}
