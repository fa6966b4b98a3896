/* What the host tool needs of its system and libraries. */
#pragma once

#include "base/platform.h"
#include "protocol/protocol.h"

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

extern char **environ; /* NOLINT(readability-redundant-declaration): macOS declares it nowhere */

const char *env_text(const char *name); /* "" if it is unset */
const char *env_home(void);
const char *env_user(void);

/* The folder that a variable such as XDG_STATE_HOME names, else below_home in the home folder. */
char *env_folder(const char *variable, const char *below_home);

/* path with a leading ~ expanded, and made absolute from folder, or with NULL the current one. */
char *env_absolute(const char *path, const char *folder);

/* The variables for a process that outlives the command: what finds the engine, and no token. */
void env_for_daemon(struct strs *env);

/* Appends a text file as if it had been saved cleanly: UTF-16 becomes UTF-8, every kind of line
 * end becomes LF, no-break spaces become spaces, and marks that nobody can see are dropped. */
void text_normalize(const char *bytes, size_t length, struct buf *out);

/* Questions for the person at the terminal. */

/* Whether stdin and stderr are a terminal, and this process is in its foreground. */
bool prompt_is_possible(void);

/* Prints the question on stderr. Only "y" or "yes" agrees. */
bool prompt_yes_no(const char *format, ...) PRINTF(1, 2);

/* Signals: requests to cancel, clean-up before a fatal one, and an alarm. They are global. */

enum {
    CANCEL_SOURCES = 3
};

/* From now on INT, TERM, HUP and QUIT are requests to cancel, and WINCH wakes a poll. */
bool cancel_on_signals(void);
/* A byte on fd is a signal's number. Its end counts as SIGKILL: that is how a killed peer looks. */
void cancel_on_fd(int fd);

/* For a forked child that is to finish its work whatever its parent was asked. */
void cancel_reset(void);
void cancel_restore_signals(void); /* so that they end the process again */

void cancel_request(int signal_number);
int cancel_signal(void);   /* the first request's signal, or 0; never waits */
bool cancel_resized(void); /* whether WINCH came since the last call */

/* Waits until fd is ready. Fails at a request to cancel, or at a deadline that may be 0 for never.
 */
bool cancel_await(int fd, short events, int64_t deadline, struct err *err);

/* Fills CANCEL_SOURCES entries that become ready when either answer may have changed. */
void cancel_pollfds(struct pollfd *fds);

/* What to do just before INT, TERM, HUP or QUIT ends the process; NULL for nothing. It runs in a
 * signal handler. For commands that do not call cancel_on_signals. */
void fatal_signal_set_handler(void (*handler)(void));

/* A container can put a FIFO where libgit2 expects a file, and opening that would wait for ever.
 * A signal makes such a call fail. Reading a regular file is never interrupted. */

/* 0 for never. Returns the period that it replaces. A forked child does not inherit it. */
int alarm_every(int seconds);
int alarm_count(void);

/* The engine goes on with what a killed command asked of it, and learns late that a container has
 * died. What fails only for such a reason is worth another try, for a while. */

struct backoff {
    int64_t deadline;
    int pause_ms;
};

/* Pauses and says yes, unless the failure is not transient, or the time is up. */
bool backoff_retry(struct backoff *backoff, const struct err *err);

/* Child processes of the host tool: an argv, a chosen environment and a deadline. No shell. */

#define ARGV(...) ((const char *const[]){__VA_ARGS__, NULL})

struct proc {
    const char *const *argv; /* argv[0] is an absolute path */
    char *const *env;
    int timeout_ms;
};

/* Runs a program that prints a credential. *secret is NULL if it fails or prints nothing; only
 * a program that cannot be run or does not finish is an error. */
bool proc_read_secret(const struct proc *proc, struct secret **secret, struct err *err);

/* Runs a program to its end. If it fails, err has the last line of its stderr. */
bool proc_run(const struct proc *proc, struct buf *output, struct err *err);

/* Work in a copy of this process, while the caller goes on. */

enum job_kind {
    /* It has a session of its own and heeds no cancellation, so what ends the caller does not cut
     * it short. Abandoning it kills it. */
    JOB_DETACHED,
    /* It shares the caller's signals and terminal. Abandoning it waits for it. */
    JOB_ATTACHED,
};

struct job {
    pid_t pid; /* 0 if there is none */
    enum job_kind kind;
    struct conn conn;
};
#define JOB_NONE ((struct job){.conn = {.fd = -1}})
#define OWNED_JOB CLEANUP(job_release)

typedef bool job_work(void *context, struct buf *output, struct err *err);

bool job_start(struct job *job, enum job_kind kind, job_work *work, void *context, struct err *err);
/* Waits, if one was started. The work's failure arrives in err. output may be NULL. */
bool job_finish(struct job *job, struct buf *output, struct err *err);
void job_release(struct job *job);

bool job_run(job_work *work, void *context, struct buf *output, struct err *err); /* detached */

/* As fork. The child has a session of its own and none of our descriptors but `kept`, which may be
 * -1 and becomes PROC_KEPT_FD. */
#define PROC_KEPT_FD 3
pid_t proc_fork_daemon(int kept);

/* Libraries loaded at first use. Linking libcurl and libgit2 would cost every run several times
 * what a warm command takes in all, and a warm command needs neither.
 *
 * A module lists the functions that it uses in a macro, and gets a struct of pointers with the
 * types that the library's own header declares. */

struct dynload_symbol {
    const char *name;
    void *slot;
};

#define DYNLOAD_MEMBER(name) __typeof__(name) *(name);

/* Looks for file in the folder where the build found it, then where the system does. */
bool dynload_load(const char *file, const char *folder, const struct dynload_symbol *symbols,
                  size_t count, struct err *err);

/* HTTP requests, through libcurl. */

/* Paths of PEM files, each optional. */
struct http_tls {
    const char *authority; /* trusted in place of the system's */
    const char *certificate, *key;
    bool unverified;
};

struct http_request {
    const char *method;
    const char *url;
    const char *unix_socket;    /* optional */
    const char *const *headers; /* optional; NULL-terminated */
    struct secret *bearer;      /* optional */
    const struct buf *body;     /* optional */
    const int *body_file;       /* optional; a regular file, sent whole in place of body */
    const char *extra_ca_file;  /* optional; trusted beside the system's authorities */
    const struct http_tls *tls; /* optional */
    /* Optional. Called for each new connection; false fails the request. */
    bool (*before_connect)(const void *connect_context);
    const void *connect_context;
    bool keep_connection; /* for this process's next such request, which must go the same way */
    bool no_proxy;
    int timeout_s; /* for the whole request; 0 for none */
    int silence_s; /* for a request that may take long, but not in silence; 0 for none */
    /* Optional. Gets a successful reply's body as it comes; false ends the transfer. */
    bool (*stream)(void *context, const char *bytes, size_t length);
    void *context;
};

/* Why no reply came. */
enum http_fault {
    HTTP_FAULT_OTHER,
    HTTP_FAULT_CUT_OFF,
    HTTP_FAULT_PEER_UNVERIFIED,
    HTTP_FAULT_TLS_FILES,
};

struct http_reply {
    long status;
    struct strs headers; /* name=value, with the name in lower case */
    struct buf body;
    enum http_fault fault;
};
#define OWNED_REPLY CLEANUP(http_reply_free)

/* False only if no whole reply came. Redirects are not followed. */
bool http_send(const struct http_request *request, struct http_reply *reply, struct err *err);
void http_reply_free(struct http_reply *reply);

/* A socket to the request's address, for a protocol that takes over from HTTP. Under TLS it is
 * plain all the same, and a shutdown of its writing side reaches the peer. */
int http_connect(const struct http_request *request, struct err *err);

/* Sends a whole request on such a socket, and reads the reply's head. The socket does not block. */
int http_upgrade(const struct http_request *address, const char *request, struct buf *head,
                 struct err *err);

bool http_load(struct err *err); /* every other call does so by itself */

/* Names are looked up by a new run of this program. On macOS, a process that has called getaddrinfo
 * can crash in its next fork, and a forked one can crash in getaddrinfo. */

#define LOOKUP_OPTION "--look-up"

/* Where a request would connect to: its host, or the proxy that the variables choose for it. */
struct http_peer {
    int port;
    struct strs addresses;
};
#define OWNED_PEER CLEANUP(http_peer_free)
void http_peer_free(struct http_peer *peer);

/* It finds no address, and does not fail, if this program's file has been removed or replaced. */
bool lookup_peer(const struct http_request *request, struct http_peer *peer, struct err *err);
bool lookup_main(char *const *argv, struct err *err);
bool http_find_peer(const struct http_request *request, struct http_peer *peer,
                    struct err *err); /* in this process, for lookup_main */

struct http_url {
    const char *host, *port, *path; /* an IPv6 address keeps its brackets; port may be "" */
};
bool http_parse_url(const char *text, struct arena *arena, struct http_url *url, struct err *err);
/* As for a Location header. "" if it gives no URL. */
const char *http_resolve_url(const char *base, const char *reference, struct arena *arena);

struct tar_file {
    const char *path;
    const char *bytes;
    size_t length;
};

/* The same files always give the same archive, so that the engine's build cache holds. */
bool tar_pack(const struct tar_file *files, size_t count, struct buf *out, struct err *err);
/* It stops early if content overflows. */
bool tar_first_file(const struct buf *bytes, struct buf *content, struct err *err);

/* A tar in a regular file, an entry at a time. */

struct tar_stream {
    struct archive *archive;
    bool is_writer;
};
#define OWNED_TAR CLEANUP(tar_close)
void tar_close(struct tar_stream *tar);

struct tar_entry {
    const char *path; /* NULL after the last */
    const char *link; /* of a symbolic one */
    mode_t mode;      /* with its type; 0 for a hard link */
    int64_t size, modified_s;
};

bool tar_open_writer(struct tar_stream *tar, int file, struct err *err);
bool tar_write(const struct tar_stream *tar, const struct tar_entry *entry, int content,
               struct err *err);
bool tar_write_bytes(const struct tar_stream *tar, const char *path, const struct buf *content,
                     struct err *err);
bool tar_finish(const struct tar_stream *tar, struct err *err);

bool tar_open_reader(struct tar_stream *tar, int file, struct err *err); /* from the file's start */
bool tar_open_memory(struct tar_stream *tar, const struct buf *bytes,
                     struct err *err); /* gzip too */
/* Adds the entry's content. It stops early if that overflows. */
bool tar_read(const struct tar_stream *tar, struct buf *content, struct err *err);
bool tar_next(const struct tar_stream *tar, struct tar_entry *entry, struct err *err);
bool tar_read_into(const struct tar_stream *tar, int file,
                   struct err *err); /* that entry's content */
