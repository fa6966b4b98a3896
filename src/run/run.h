/* Running a command in a sandbox, in the foreground or with a record. */
#pragma once

#include "scratch/scratch.h"

enum {
    RUN_STREAM_TICK_MS = 5000
};

/* The host's side of one run: input in, output out, cancellation, and the result. */
struct run_callbacks {
    /* Optional. Called before each attempt to start it. False asks for a set-up first. */
    bool (*prepare)(void *context);
    /* Called once, before any input is read. */
    bool (*started)(void *context, const struct frame *frame, struct err *err);
    /* Output, notes and artifacts. A failure ends the run, which then never reads as a success. */
    bool (*output)(void *context, const struct frame *frame, struct err *err);
    void *context;
    /* Optional. Called every RUN_STREAM_TICK_MS while the command runs, and never for a short one.
     */
    void (*tick)(void *context);
    void *tick_context;
    int input; /* with has_stdin; by default our own */
    const struct sandbox_address
        *address; /* optional: silence is then no fault while it is paused */
    /* Optional. Opens conn again, for the frames from that offset on. */
    bool (*resume)(void *context, struct conn *conn, int64_t offset, struct err *err);
    void *resume_context;
};

enum run_stream_status {
    RUN_STREAM_DONE,  /* result says how it ended */
    RUN_STREAM_STALE, /* nothing ran: the sandbox has to be set up again */
    RUN_STREAM_FAILED /* nothing ran, as far as we know; err says why */
};

/* The RUN frame must already be queued. */
enum run_stream_status run_stream(struct conn *conn, const struct run_request *request,
                                  const struct run_callbacks *callbacks, struct run_result *result,
                                  struct err *err);

/* Writes to a descriptor of the caller's, which may be slow. Once the run is cancelled or past
 * timeout_at (0 for never), a reader that has stopped is given up on, with the cause ETIMEDOUT. */
bool run_stream_write(int fd, const char *bytes, size_t length, int64_t timeout_at,
                      struct err *err);

/* When a run that starts now times out; 0 for never. */
int64_t run_stream_timeout_at(const struct run_request *request);

/* After a run that was cut short, our last messages must not wait on a stderr that nobody reads. */
void run_stream_drop_stuck_stderr(const struct run_result *result);

/* Gets a command to the sandbox: by the warm path if that holds, else by way of `up`. */

struct dispatch {
    struct sandbox *sandbox;
    const struct run_request *request;
    struct conn_cache cache; /* filled in, unless just_up says that it is */
    bool just_up;
    bool is_cached;           /* the caller has loaded the cache */
    enum run_outcome outcome; /* filled in by foreground_run */
    bool is_own;              /* a command of ours, which the user's rules do not block */
    bool has_lock;            /* the sandbox's, so a failure is final: `up` would wait for it */
    /* Of a recorded run in a pod, which can be resumed. */
    const char *resume_id;
    bool is_detached, was_resumed;
    struct conn *uncommitted; /* gets its connection: the pod keeps the output until a COMMIT */
    int64_t ended_at;         /* if it had ended when it was resumed */
};

/* False if the command did not start for a reason of ours; else result says how it ended. */
bool dispatch_run(struct dispatch *dispatch, const struct run_callbacks *callbacks,
                  struct run_result *result, struct err *err);

/* The same for a run that another process started. */
bool dispatch_adopt(struct dispatch *dispatch, const struct run_callbacks *callbacks,
                    struct run_result *result, struct err *err);

/* How long a pod waits for the host to come back, and the host tries; 0 if it does not. */
enum {
    DETACHED_RESUME_MINUTES = 7 * 24 * 60
};

int64_t resume_wait_ms(const struct dispatch *dispatch);
bool resume_adopted(struct dispatch *dispatch, struct conn *conn, struct err *err);
bool resume_run(void *dispatch, struct conn *conn, int64_t offset, struct err *err);

/* The guard, on the host: it spares a refused command the start of a container. */
bool dispatch_guard(const struct sandbox *sandbox, const struct strs *env, struct err *err);

/* Bringing back a gate that has died under a command. */

struct gate_restarts {
    int64_t retry_at;
    int failures;
};

/* Returns a warning that says what came of it, or NULL if there is nothing new to say. It leaves a
 * sandbox alone that is going down. */
char *gate_restart(struct sandbox *sandbox, const struct conn_cache *cache,
                   struct gate_restarts *restarts);

/* A command on the caller's own streams: `exec`, and the shell of `up`. */

/* Asks for a terminal if the caller has one, and for stdin. */
void foreground_prepare(struct run_request *request);

bool foreground_run(struct dispatch *dispatch, int *status, struct err *err);

struct terminal_size {
    int rows, columns;
};
struct terminal_size terminal_size(void);

/* A recorded run. A forked recorder sees it through, and outlives a caller that is killed, so that
 * whoever waits for exit_code gets one. */

struct headless_options {
    bool tee;                              /* copy the output to stderr */
    bool detach;                           /* go on without the caller */
    const struct scratch_request *scratch; /* optional: a sandbox for this run alone */
    bool keep;                             /* that sandbox */
    const char *name;                      /* optional */
    json_t *labels;                        /* optional */
};

struct headless {
    pid_t recorder;
    struct conn conn;
    char id[64];
    bool existed; /* the name has that run already, and there is no recorder to wait for */
};

/* Returns once the run's folder exists. */
bool headless_start(struct sandbox *sandbox, const struct run_request *request,
                    const struct headless_options *options, struct headless *headless,
                    struct err *err);
/* Passes signals on until the run ends, or, if it is detached, until its command has started. It
 * fails if the command did not start for a reason of ours. */
bool headless_wait(const struct sandbox *sandbox, struct headless *headless, int *status,
                   struct err *err);

/* In the forked recorder. Returns its exit status. */
int recorder_run(struct sandbox *sandbox, const struct run_request *request,
                 const struct headless_options *options, int caller);
/* The program of RUN_ADOPT_OPTION. */
bool headless_adopt(const char *id, struct err *err);

/* A run's name. */

struct named_run {
    const char *name;
    const struct sandbox *sandbox;
    const struct run_request *request;
    const struct scratch_request *scratch;
    struct name_file file;
};

/* With *exists, file.id is the run that has it. It fails if that was asked for something else. */
bool named_run_lock(struct named_run *self, bool *exists, struct err *err);
bool named_run_give(struct named_run *self, const struct record *record, struct err *err);
void named_run_mark_sent(const struct record *record); /* just before the command may start */

/* The hosts that a recorded run reached, and what it wrote on GitHub, as the gate tells them. */

struct receipt {
    struct record *record;
    struct conn conn;
    json_t *facts;    /* NULL with no gate */
    json_t *writes;   /* by the number that this gate gave them */
    int64_t keep_ms;  /* how long the gate keeps it without a connection */
    bool has_started; /* the command */
    bool has_news, has_gap, is_cut, has_refusal;
    struct err failure;
};
#define RECEIPT(in_record) ((struct receipt){.record = (in_record), .conn = CONN_CLOSED})

bool receipt_connect(struct receipt *self, const struct dispatch *dispatch); /* before the start */
void receipt_update(struct receipt *self, const struct dispatch *dispatch);
void receipt_finish(struct receipt *self, const struct dispatch *dispatch, bool overlaps);
void receipt_free(struct receipt *self);

/* Stores the artifacts that a recorded run's sandbox sends. */

struct artifacts {
    const struct run_request *request;
    const struct record *record;
    int folder, file; /* of the one that is arriving; -1 if it is being dropped */
    char *name;
    int64_t count, bytes;
    int64_t unwritten;  /* how many could not be stored */
    struct err failure; /* of the first of those */
};
#define ARTIFACTS(for_request, in_record) \
    ((struct artifacts){.request = (for_request), .record = (in_record), .folder = -1, .file = -1})

/* Takes a FILE, EXECUTABLE or FILE_DATA frame. A file that cannot be written whole is removed and
 * counted. It fails only if the sandbox sends what it must not. */
bool artifacts_take(struct artifacts *self, const struct frame *frame, struct err *err);
void artifacts_close(struct artifacts *self);
