/* The control channel: frames, connections and runs. docs/dev/protocol.md describes them.
 */
#pragma once

#include "policy/policy.h"

#include <stdint.h>

enum {
    PROTOCOL_VERSION = 1,
    FRAME_HEAD = 8,
    FRAME_DATA_MAX = 256 << 10,  /* any frame from the container */
    FRAME_REQUEST_MAX = 4 << 20, /* any frame from the host; above any system's limit on argv */
    STDIN_WINDOW = 256 << 10,    /* input that the host may send before it is given credit */
};

enum frame_type {
    /* From the host. */
    FRAME_SETUP = 1,
    FRAME_CREDENTIAL = 2,
    FRAME_COMMIT = 3,
    FRAME_SAVE = 4,
    FRAME_RUN = 5,
    FRAME_STDIN = 6,
    FRAME_RESIZE = 7,
    FRAME_CANCEL = 8,
    FRAME_RENEW = 9,
    FRAME_PING = 10,
    FRAME_CONTINUE = 11,
    FRAME_CONNECT = 12,
    FRAME_PORTS = 13,
    FRAME_HOLD = 14,
    FRAME_DEVCONTAINER = 15,
    FRAME_RESUME = 16,
    FRAME_STOP = 17,
    FRAME_PROCESSES = 18,
    FRAME_ARCHIVE = 19,
    FRAME_PROBE = 20,
    /* From the host, to the gate. */
    FRAME_GATE_RULES = 30,
    FRAME_GATE_SECRET = 31,
    FRAME_GATE_LOG = 32,
    FRAME_GATE_PROBE = 33,
    FRAME_GATE_PENDING = 34,
    FRAME_GATE_WATCH = 35,
    FRAME_GATE_ANSWER = 36,
    FRAME_GATE_RECEIPT = 37,
    /* From the host, to a scratch sandbox. */
    FRAME_SCRATCH_FILL = 40,
    FRAME_SCRATCH_FILE = 41,
    FRAME_SCRATCH_DATA = 42,
    FRAME_SCRATCH_COLLECT = 43,
    FRAME_SCRATCH_CLEAR = 44,
    FRAME_SCRATCH_CLOSE = 45,
    FRAME_SCRATCH_ASK = 49,
    FRAME_SCRATCH_HIDE = 50,
    /* From the container. */
    FRAME_DONE = 64,
    FRAME_ERROR = 65,
    FRAME_STALE = 66,
    FRAME_STARTED = 67,
    FRAME_STDOUT = 68,
    FRAME_STDERR = 69,
    FRAME_CREDIT = 70,
    FRAME_NOTE = 71,
    FRAME_FILE = 72,
    FRAME_FILE_DATA = 73,
    FRAME_EXIT = 74,
    FRAME_BLOCKED = 75,
    FRAME_GATE_DOWN = 76,
    FRAME_SUSPENDED = 77,
    FRAME_QUESTION = 78,
    FRAME_EXECUTABLE = 79,
    /* From either, after CONNECT. */
    FRAME_TCP_DATA = 90,
    /* From a run's recorder, to its caller. */
    FRAME_RUN_ID = 96,
    FRAME_RUN_EXISTS = 97,
};

struct frame {
    enum frame_type type;
    const char *bytes; /* borrowed from what was parsed */
    size_t length;
};

enum frame_state {
    FRAME_WHOLE,
    FRAME_PARTIAL,
    FRAME_INVALID
};

enum frame_state frame_parse(const char *bytes, size_t length, size_t max, struct frame *frame);
void frame_add_head(struct buf *out, enum frame_type type, size_t length);
void frame_add(struct buf *out, enum frame_type type, const void *bytes, size_t length);

/* A structured payload is a list of key=value, each ended by NUL. It is not JSON because arguments
 * and variables need not be UTF-8. A key may repeat, and unknown keys are ignored. */
void field_add(struct buf *payload, const char *key, const char *value);
void field_add_count(struct buf *payload, const char *key, int64_t value);
void field_add_all(struct buf *payload, const char *key, const struct strs *values);

const char *field_text(const struct frame *frame, const char *key); /* "" if it is missing */
int64_t field_count(const struct frame *frame, const char *key);    /* 0 unless it is a count */
void field_all(const struct frame *frame, const char *key, struct strs *values);

void frame_add_error(struct buf *out, const struct err *err);
bool frame_read_error(const struct frame *frame, struct err *err); /* always false */

/* One end of a control connection: frames over a non-blocking stream. */

/* The engine wraps an exec's output in frames of its own, with the same head as ours. */
struct demux {
    struct buf head;
    size_t left;
    bool is_stderr;
    struct buf stderr_text; /* the start of what came on stderr, to explain a failure */
};

struct conn {
    int fd;
    size_t frame_max;
    bool has_engine_framing;
    bool may_stall; /* it goes through the engine, which can fall silent and stay open */
    bool ended;     /* nothing more will come: the peer closed, or broke the framing */
    struct demux demux;
    char *in;
    size_t in_start, in_end, in_room;
    struct buf out;
};
#define CONN_CLOSED ((struct conn){.fd = -1})
#define OWNED_CONN CLEANUP(conn_close)

struct conn conn_from_fd(int fd, size_t frame_max, bool has_engine_framing); /* takes fd */
void conn_close(struct conn *conn);

/* For an event loop. A frame is valid until the next conn_fill. */
void conn_fill(struct conn *conn);
bool conn_next(struct conn *conn, struct frame *frame);
void conn_queue(struct conn *conn, enum frame_type type, const struct buf *payload /* or NULL */);
bool conn_flush(struct conn *conn); /* false if the peer is gone; some may stay queued */

/* These wait, until a deadline that may be 0 for never. */
bool conn_send(struct conn *conn, int64_t deadline, struct err *err);
bool conn_receive(struct conn *conn, struct frame *frame, int64_t deadline, struct err *err);

/* Carries a socket's bytes as TCP_DATA frames, until both directions have ended. */
void conn_relay(struct conn *conn, int socket);

/* Strips the engine's framing in place, and returns how many bytes of stdout are left. */
size_t demux_strip(struct demux *demux, char *bytes, size_t length);
void demux_free(struct demux *demux);

/* A command for the sandbox to run, and how it ended. */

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
    RUN_SHELL,    /* leads its terminal, and autosaves when it exits */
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
    bool joins_outputs;   /* with none: stderr is stdout, so their lines stay in order */
    bool is_session;      /* a person's: losing them only hangs it up, so tmux lives on */
    bool
        is_lifecycle; /* of a devcontainer: what it leaves running does not make the sandbox busy */
    bool as_root;     /* except in strict mode */
    const char *shell;                         /* optional: for $SHELL */
    const char *ssh_host_key, *ssh_client_key; /* optional: the command is sshd, with these */
    mode_t umask;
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
    bool overlaps; /* other programs ran meanwhile; known only for a recorded run behind the gate */
    char reason[512]; /* why, where the outcome alone does not say */
};

void run_request_encode(const struct run_request *request, struct buf *payload);
/* Its texts point into the frame. */
bool run_request_decode(const struct frame *frame, struct run_request *request, struct err *err);
void run_request_free(struct run_request *request);

void run_result_encode(const struct run_result *result, struct buf *payload);
struct run_result run_result_decode(const struct frame *frame); /* nonsense reads as lost */
void run_result_set(struct run_result *result, enum run_outcome outcome, int status,
                    const char *reason);

const char *run_outcome_name(enum run_outcome outcome);
