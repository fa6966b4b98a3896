#include "protocol/protocol.h"

#include <stdio.h>

static const char *const outcome_names[] = {
    [OUTCOME_LOST] = "lost",           [OUTCOME_EXITED] = "exited",
    [OUTCOME_SIGNALLED] = "signalled", [OUTCOME_TIMEOUT] = "timeout",
    [OUTCOME_CANCELLED] = "cancelled", [OUTCOME_NOT_STARTED] = "not-started",
};

const char *run_outcome_name(enum run_outcome outcome)
{
    return outcome_names[outcome];
}

void run_request_encode(const struct run_request *request, struct buf *payload)
{
    field_add_count(payload, "mode", request->mode);
    field_add(payload, "workdir", request->workdir);
    field_add(payload, "refuse", request->refuse_patterns);
    field_add_count(payload, "timeout_ms", request->timeout_ms);
    field_add_count(payload, "artifact_limit", request->artifact_limit);
    field_add_count(payload, "stdin", request->has_stdin);
    field_add_count(payload, "terminal", request->has_terminal);
    field_add_count(payload, "stderr_apart", request->separate_stderr);
    field_add_count(payload, "joins_outputs", request->joins_outputs);
    field_add_count(payload, "session", request->is_session);
    field_add_count(payload, "lifecycle", request->is_lifecycle);
    field_add_count(payload, "as_root", request->as_root);
    field_add_count(payload, "umask", request->umask);
    field_add(payload, "shell", request->shell ? request->shell : "");
    if (request->ssh_host_key && request->ssh_client_key) {
        field_add(payload, "ssh_host_key", request->ssh_host_key);
        field_add(payload, "ssh_client_key", request->ssh_client_key);
    }
    field_add_count(payload, "rows", request->rows);
    field_add_count(payload, "columns", request->columns);
    field_add_all(payload, "artifact", &request->artifacts);
    field_add_all(payload, "block", &request->block);
    field_add_all(payload, "env", &request->env);
    field_add_all(payload, "arg", &request->argv);
}

static const char *optional_text(const struct frame *frame, const char *key)
{
    const char *text = field_text(frame, key);
    return *text ? text : NULL;
}

bool run_request_decode(const struct frame *frame, struct run_request *request, struct err *err)
{
    int64_t mode = field_count(frame, "mode");
    *request = (struct run_request){
        .mode = mode <= RUN_HEADLESS ? (enum run_mode)mode : RUN_HEADLESS,
        .workdir = field_text(frame, "workdir"),
        .refuse_patterns = field_text(frame, "refuse"),
        .timeout_ms = field_count(frame, "timeout_ms"),
        .artifact_limit = field_count(frame, "artifact_limit"),
        .has_stdin = field_count(frame, "stdin") != 0,
        .has_terminal = field_count(frame, "terminal") != 0,
        .separate_stderr = field_count(frame, "stderr_apart") != 0,
        .joins_outputs = field_count(frame, "joins_outputs") != 0,
        .is_session = field_count(frame, "session") || mode == RUN_SHELL,
        .is_lifecycle = field_count(frame, "lifecycle") != 0,
        .as_root = field_count(frame, "as_root") != 0,
        .umask = optional_text(frame, "umask") ? (mode_t)(field_count(frame, "umask") & 0777) : 022,
        .shell = optional_text(frame, "shell"),
        .ssh_host_key = optional_text(frame, "ssh_host_key"),
        .ssh_client_key = optional_text(frame, "ssh_client_key"),
        .rows = (int)(field_count(frame, "rows") & UINT16_MAX),
        .columns = (int)(field_count(frame, "columns") & UINT16_MAX),
    };
    field_all(frame, "artifact", &request->artifacts);
    field_all(frame, "block", &request->block);
    field_all(frame, "env", &request->env);
    field_all(frame, "arg", &request->argv);
    return request->argv.count || err_set(err, "the request names no command");
}

void run_request_free(struct run_request *request)
{
    strs_free(&request->argv);
    strs_free(&request->env);
    strs_free(&request->artifacts);
    strs_free(&request->block);
}

void run_result_set(struct run_result *result, enum run_outcome outcome, int status,
                    const char *reason)
{
    result->outcome = outcome;
    result->status = status;
    (void)snprintf(result->reason, sizeof result->reason, "%.500s", reason);
}

void run_result_encode(const struct run_result *result, struct buf *payload)
{
    field_add(payload, "outcome", run_outcome_name(result->outcome));
    field_add_count(payload, "status", result->status);
    field_add_count(payload, "cpu_ms", result->cpu_ms);
    field_add_count(payload, "peak_rss_kb", result->peak_rss_kb);
    field_add_count(payload, "leftovers", result->leftovers);
    field_add_count(payload, "artifacts_left_out", result->artifacts_left_out);
    field_add_count(payload, "out_of_memory", result->out_of_memory);
    field_add_count(payload, "overlaps", result->overlaps);
    field_add(payload, "reason", result->reason);
}

struct run_result run_result_decode(const struct frame *frame)
{
    struct run_result result = {
        .cpu_ms = field_count(frame, "cpu_ms"),
        .peak_rss_kb = field_count(frame, "peak_rss_kb"),
        .leftovers = field_count(frame, "leftovers"),
        .artifacts_left_out = field_count(frame, "artifacts_left_out") & INT32_MAX,
        .out_of_memory = field_count(frame, "out_of_memory") != 0,
        .overlaps = field_count(frame, "overlaps") != 0,
    };
    enum run_outcome outcome = OUTCOME_LOST;
    for (size_t i = 0; i < COUNT(outcome_names); i++)
        if (str_eq(field_text(frame, "outcome"), outcome_names[i]))
            outcome = (enum run_outcome)i;
    int64_t status = field_count(frame, "status");
    bool success_is_stated = outcome == OUTCOME_EXITED && str_eq(field_text(frame, "status"), "0");
    if (status > UINT8_MAX || (status == 0 && !success_is_stated))
        outcome = OUTCOME_LOST;
    run_result_set(&result, outcome, outcome == OUTCOME_LOST ? STATUS_FAILED : (int)status,
                   field_text(frame, "reason"));
    return result;
}
