/* A command for the sandbox to run, and how it ended. */
#pragma once

#include "protocol/frame.h"

enum {
    STATUS_TIMEOUT = 124,
    STATUS_FAILED = 125,
    STATUS_NOT_RUNNABLE = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL = 128,
    KILL_GRACE_MS = 2000, /* between TERM and KILL */
    ARTIFACTS_MAX = 10000,
    ARTIFACT_DEPTH_MAX = 64,
    BLOCKED_LOG_MAX = 8 << 20, /* shims stop at half of it, and several may write at once */
};

enum run_mode {
    RUN_EXEC,
    RUN_SHELL,    /* is hung up when its terminal goes, and autosaves when it exits */
    RUN_HEADLESS, /* what it leaves running is ended */
};

struct run_request {
    enum run_mode mode;
    struct strs argv;
    struct strs env;
    struct strs artifacts; /* globs */
    struct strs block;     /* rules */
    const char *workdir;
    const char *refuse_patterns;
    int64_t timeout_ms; /* 0 for none */
    int64_t artifact_limit;
    bool has_stdin;
    bool has_terminal;
    bool separate_stderr; /* with a terminal: stderr does not go to it */
    int rows, columns;
};
#define OWNED_REQUEST CLEANUP(run_request_free)

enum run_outcome {
    OUTCOME_LOST,
    OUTCOME_EXITED,
    OUTCOME_SIGNALLED,
    OUTCOME_TIMEOUT,
    OUTCOME_CANCELLED,
    OUTCOME_NOT_STARTED,
};

struct run_result {
    enum run_outcome outcome;
    int status;
    int64_t cpu_ms, peak_rss_kb, leftovers, artifacts_left_out;
    bool out_of_memory;
    char reason[512]; /* why, where the outcome alone does not say */
};

void run_request_encode(const struct run_request *request, struct buf *payload);
/* workdir and refuse_patterns point into the frame. */
bool run_request_decode(const struct frame *frame, struct run_request *request, struct err *err);
void run_request_free(struct run_request *request);

void run_result_encode(const struct run_result *result, struct buf *payload);
struct run_result run_result_decode(const struct frame *frame); /* nonsense reads as lost */
void run_result_set(struct run_result *result, enum run_outcome outcome, int status,
                    const char *reason);

const char *run_outcome_name(enum run_outcome outcome);
