/* What every program needs: memory, text, errors, JSON, time, secrets and files. */
#pragma once

#include <dirent.h>
#include <jansson.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Allocation. Running out of memory aborts, so none of these returns NULL. */

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define CLEANUP(function) __attribute__((cleanup(function)))

/* A heap pointer that is freed at the end of its scope. */
#define OWNED CLEANUP(mem_release)

void *mem_alloc(size_t size); /* zeroed */
void *mem_resize(void *memory, size_t count, size_t size);
void mem_release(void *pointer_to_pointer);
void mem_wipe(void *memory, size_t size); /* sodium_memzero; NULL is fine with size 0 */

char *str_dup(const char *text);
char *str_ndup(const char *bytes, size_t length);
char *str_fmt(const char *format, ...) PRINTF(1, 2);
char *str_vfmt(const char *format, va_list args) PRINTF(1, 0);

/* Owns many allocations that share one lifetime. */
struct arena {
    void **items;
    size_t count;
};
#define OWNED_ARENA CLEANUP(arena_free)

void *arena_keep(struct arena *arena, void *memory); /* returns memory, which may be NULL */
char *arena_fmt(struct arena *arena, const char *format, ...) PRINTF(2, 3);
void arena_free(struct arena *arena);

/* A list that owns its strings. */

struct strs {
    char **items; /* NULL-terminated once anything is added, so it can serve as argv or envp */
    size_t count;
};
#define OWNED_STRS CLEANUP(strs_free)

void strs_add(struct strs *list, const char *text);
void strs_add_all(struct strs *list, const struct strs *more);
void strs_keep(struct strs *list, char *text); /* takes ownership */
void strs_addf(struct strs *list, const char *format, ...) PRINTF(2, 3);
/* Adds the pieces of text between any of the separators, leaving out empty ones. */
void strs_split(struct strs *list, const char *text, const char *separators);
bool strs_has(const struct strs *list, const char *text);
void strs_remove(struct strs *list, const char *text); /* the first that equals it */
void strs_sort(struct strs *list);
char *strs_join(const struct strs *list, const char *separator);
char *strs_join_some(const struct strs *names); /* the first few, for a message */
void strs_free(struct strs *list);

/* For lists of NAME=VALUE. A later assignment replaces an earlier one. */
void strs_assign(struct strs *list, const char *assignment);
const char *strs_value(const struct strs *list, const char *name);

bool str_eq(const char *a, const char *b); /* NULL equals only NULL */
void str_lower(char *text);
/* Whether any of the globs, which spaces separate, matches. flags are fnmatch's. */
bool str_matches_any(const char *globs, const char *text, int flags);
bool str_starts(const char *text, const char *prefix);
bool str_ends(const char *text, const char *suffix);

/* A growing byte buffer. It is always NUL-terminated, and wiped whenever its memory is let go. */

struct buf {
    char *data; /* NULL until something is added; see buf_str */
    size_t len;
    size_t room;
    size_t cap;      /* the most it may hold; 0 for text whose size the caller already bounds */
    bool overflowed; /* an addition would have passed cap, and it and all later ones were dropped */
};
#define BUF_CAPPED(bytes) ((struct buf){.cap = (bytes)})
#define OWNED_BUF CLEANUP(buf_free)

void buf_add(struct buf *buf, const char *text);
void buf_add_char(struct buf *buf, char c);
void buf_add_bytes(struct buf *buf, const void *bytes, size_t length);
void buf_addf(struct buf *buf, const char *format, ...) PRINTF(2, 3);

const char *buf_str(const struct buf *buf);    /* never NULL */
char *buf_take(struct buf *buf);               /* hands the text over and leaves buf empty */
void buf_drop(struct buf *buf, size_t length); /* from the front */
void buf_truncate(struct buf *buf, size_t length);
void buf_free(struct buf *buf);

/* Failures travel up with their context and are printed once. Every setter returns false. */

/* The values are exit statuses. */
enum err_kind {
    ERR_FAILURE = 1,
    ERR_USAGE = 2,
    ERR_REFUSED = 77,
};

/* What a program may act on. docs/reference.md lists their names, which never change. */
enum err_code {
    CODE_NONE, /* named after the kind */
    CODE_SETTINGS,
    CODE_ENGINE_UNREACHABLE,
    CODE_BUILD_FAILED,
    CODE_NOT_RUNNING,
    CODE_NEEDS_RECREATE,
    CODE_NOT_FOUND,
    CODE_BUSY,
    CODE_PORT_TAKEN,
    CODE_WRONG_ACCOUNT,
    CODE_BAD_TOKEN,
    CODE_GITHUB_UNREACHABLE,
    CODE_UNMERGED_WORK,
    CODE_NOT_MERGED,
    CODE_DAMAGED,
    CODE_DISK_FULL,
    CODE_CANCELLED,
    CODE_NAME_TAKEN,
    CODE_TIMEOUT,
    CODE_HEAD_MOVED,
    CODE_LIFECYCLE_FAILED,
    CODE_POD_NOT_STARTED,
    CODE_LOST,
    CODE_COUNT
};

struct err {
    enum err_kind kind;
    enum err_code code;
    bool is_transient; /* it may pass within seconds: see backoff_retry */
    int cause;         /* an errno, as after err_sys; or 0 */
    char text[3072];   /* what went wrong, on one line */
    char hint[768];    /* what to do about it; may be empty */
};

/* For a call whose failure needs no report. */
#define ERR_IGNORED (&(struct err){0})

bool err_set(struct err *err, const char *format, ...) PRINTF(2, 3);
bool err_sys(struct err *err, const char *format, ...) PRINTF(2, 3); /* appends errno's text */
bool err_usage(struct err *err, const char *format, ...) PRINTF(2, 3);
bool err_refuse(struct err *err, const char *format, ...) PRINTF(2, 3); /* prepends "refusing " */

/* These add to a failure that is already set. */
bool err_context(struct err *err, const char *format, ...) PRINTF(2, 3);
bool err_hint(struct err *err, const char *format, ...) PRINTF(2, 3);
bool err_code(struct err *err, enum err_code code);
bool err_transient(struct err *err);

const char *err_code_name(const struct err *err);
enum err_code err_code_from_name(const char *name);
bool err_is_retryable(const struct err *err); /* whether the same request may work later */

/* Progress, notes and errors: one line each on stderr, with unprintable bytes escaped. */

void log_note(const char *format, ...) PRINTF(1, 2);
void log_warning(const char *format, ...) PRINTF(1, 2);
void log_error(const struct err *err);

/* From now on, each warning of this process and of those that it forks is also kept. */
void log_keep_warnings(void);
void log_kept_warnings(struct strs *warnings); /* adds them, oldest first */

/* A line that the next one replaces. It shows only on a terminal, and returns whether it can. */
bool log_progress(const char *format, ...) PRINTF(1, 2);
void log_progress_end(void);

/* One encoder for each destination, so that untrusted text stays text. */

/* One word of a POSIX shell. */
void buf_add_shell_word(struct buf *out, const char *text);
/* A NULL-terminated argv as a command line. */
void buf_add_shell_words(struct buf *out, char *const *words);
void buf_add_urlencoded(struct buf *out, const char *text);
void buf_add_base64(struct buf *out, const char *bytes, size_t length);
bool buf_add_base64_decoded(struct buf *out, const char *text); /* false if it is not base64 */
/* A quoted value in git's configuration. */
void buf_add_git_value(struct buf *out, const char *text);

/* For a terminal, JSON or Markdown: control characters, direction overrides and bytes that are
 * not UTF-8 become \xNN. The second form lets newlines and tabs through. */
void buf_add_printable(struct buf *out, const char *bytes, size_t length);
void buf_add_printable_lines(struct buf *out, const char *bytes, size_t length);

/* Printable text as a Markdown code span or fenced block that it cannot break out of. */
void buf_add_markdown_span(struct buf *out, const char *text);
void buf_add_markdown_block(struct buf *out, const char *bytes, size_t length);

/* The length of the valid UTF-8 character at the start of bytes, else 0. */
size_t utf8_length(const char *bytes, size_t length);

enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_GOOD,
    STYLE_WARNING,
    STYLE_BAD,
};

/* Whether fd is a terminal, TERM names one that is not dumb, and NO_COLOR is unset or empty. */
bool style_is_wanted(int fd);

/* Adds text that is on its way to fd, with unprintable bytes escaped. */
void buf_add_styled(struct buf *out, int fd, enum style style, const char *text);

/* Strict parsers for the numbers that people type. Each writes its output only on success. */

bool parse_count(const char *text, int64_t max, int64_t *count); /* digits only */
bool parse_duration(const char *text, int64_t *ms);              /* 90 90s 500ms 5m 2h 7d */
bool parse_size(const char *text, int64_t *bytes);               /* 4096 512m 1.5g 2GiB */
bool parse_billionths(const char *text, int64_t *billionths);    /* 2 0.5 */

/* Conveniences over jansson. Getters take a dotted path and treat missing and null alike. */

#define OWNED_JSON CLEANUP(json_release)
void json_release(json_t **value);

json_t *json_at(json_t *root, const char *path);          /* borrowed, or NULL */
const char *json_text_at(json_t *root, const char *path); /* "" unless it is a string */
int64_t json_count_at(json_t *root, const char *path);    /* 0 unless it is an integer */

/* A string from any bytes: what is not UTF-8 becomes U+FFFD. NULL gives null. */
json_t *json_text(const char *text);
json_t *json_bytes(const char *bytes, size_t length); /* the same; it may hold NUL */
json_t *json_from_buf(const struct buf *text);        /* NULL unless it is an object or array */
void buf_add_json(struct buf *out, const json_t *value, size_t flags);

json_t *json_from_strs(const struct strs *list);
void json_to_strs(json_t *array, struct strs *list); /* skips what is not a string */

/* From now on jansson wipes the memory that it lets go. Call it before parsing a credential. */
void json_wipe_on_free(void);

int64_t clock_ms(void); /* monotonic, for deadlines */
int64_t clock_wall_us(void);
int64_t clock_wall_s(void);

/* A timeout for poll. A deadline of 0 never comes. */
int clock_left_ms(int64_t deadline);
void clock_sleep_ms(int ms);

struct time_text {
    char text[32];
};
struct time_text clock_iso(int64_t wall_us);     /* 2026-12-25T04:01:06Z */
struct time_text clock_compact(int64_t wall_us); /* 20261225T040106Z */

/* SHA-256, for names and for telling whether something changed. */

struct digest {
    char hex[65];
};

struct digest digest_bytes(const void *bytes, size_t length);
struct digest digest_text(const char *text);
struct digest digest_buf(const struct buf *buf);

/* A credential in libsodium's guarded memory: locked, fenced, and unreadable between uses. */

enum {
    SECRET_MAX = 64 * 1024
};

struct secret;
#define OWNED_SECRET CLEANUP(secret_free)

/* Both drop white space at either end. */
struct secret *secret_from(const char *bytes, size_t length);
struct secret *secret_read(int fd, int64_t deadline, struct err *err); /* to the end of input */
void secret_free(struct secret **secret);

size_t secret_length(const struct secret *secret);
struct digest secret_digest(struct secret *secret);

/* The bytes, NUL-terminated, until secret_close. Keep the two calls in one function. */
const char *secret_open(struct secret *secret);
void secret_close(struct secret *secret);

/* The digest that a secret made from this text would have. */
struct digest secret_digest_of(const char *text);

/* Descriptors. Those made here close on exec, and every call retries on EINTR. */

#define OWNED_FD CLEANUP(fd_close)

void fd_close(int *fd); /* keeps errno, and leaves -1 behind */
int fd_move(int *fd);
void fd_close_others(int one, int other); /* all but these two */

/* These leave the cause of a failure in errno. */
bool fd_pipe(int ends[2]);
bool fd_set_nonblocking(int fd);
bool fd_write_all(int fd, const void *bytes, size_t length); /* waits, even if fd does not */
bool fd_send_all(int fd, const void *bytes, size_t length);  /* not for ever, if fd does not */
bool fd_read_all(int fd, struct buf *out);                   /* EFBIG past the buffer's cap */
/* Adds up to `most` bytes of a regular file, from offset on. */
bool fd_read_at(int fd, int64_t offset, size_t most, struct buf *out);
bool fd_to_null(int fd); /* points fd at /dev/null */

/* Whether errno only means "try again". */
bool fd_would_block(void);

/* A fork whose child is nobody's to wait for: 0 in the child, 1 in the caller, or -1 and errno. */
pid_t proc_fork_orphan(void);

/* Files by descriptor. "Beneath" calls take a relative path, follow no link and refuse "..", so
 * they are safe in a tree that a container can write. Calls that return int give -1 on failure. */

/* For trusted paths: these follow links. */
int dir_open(const char *path, struct err *err);
int dir_make(const char *path, mode_t mode, struct err *err); /* with its parents */
bool file_read(const char *path, struct buf *out, struct err *err);

int dir_open_beneath(int dir, const char *path, struct err *err);
int dir_make_beneath(int dir, const char *path, mode_t mode, struct err *err);
int file_open_beneath(int dir, const char *path, struct err *err); /* a regular file, to read */
bool file_read_beneath(int dir, const char *path, struct buf *out, struct err *err);

/* openat with O_CREAT and O_CLOEXEC. On macOS, that gives ENOENT to one of two processes that
 * create a file at once; this tries again. The cause of a failure is in errno. */
int file_open_or_create(int dir, const char *name, int flags, mode_t mode);

/* The rest take one name in dir. */
int file_create(int dir, const char *name, mode_t mode, struct err *err); /* must be new */
bool file_write_new(int dir, const char *name, const struct buf *content, mode_t mode,
                    struct err *err);
/* Replaces name by a rename, so that a reader sees the old content or the new. */
bool file_publish(int dir, const char *name, const struct buf *content, mode_t mode,
                  struct err *err);
/* The same, and after a power failure too. */
bool file_publish_synced(int dir, const char *name, const struct buf *content, mode_t mode,
                         struct err *err);
/* Brings a file's content, or a folder's names, to the disk. what is for the message. */
bool file_sync(int fd, const char *what, struct err *err);
bool file_exists(int dir, const char *name);
int file_create_unnamed(const char *folder, struct err *err); /* to write and read back */

/* One folder's entries in the disk's order, without "." and "..". Every tree walk is built on this
 * or on dir_list, and keeps its own rules on links, depth and size. */
struct dir_iter {
    DIR *stream;
    int fd;    /* the folder, for openat and the like; valid until dir_iter_close */
    int error; /* the errno that ended the listing early, or 0 */
};
#define OWNED_DIR_ITER CLEANUP(dir_iter_close)

/* Opens name in dir, or dir itself with ".". Fails, with errno set, if name is a link. */
bool dir_iter_open(struct dir_iter *iter, int dir, const char *name);
/* NULL at the end. d_type is filled in on every file system, unless lstat fails too. */
const struct dirent *dir_iter_next(struct dir_iter *iter);
void dir_iter_close(struct dir_iter *iter);

/* The names in dir, sorted, without "." and "..". */
bool dir_list(int dir, struct strs *names, struct err *err);
/* Removes a file, link or tree, and stays on one file system. A missing name is no failure. */
bool dir_remove_tree(int dir, const char *name, struct err *err);

/* Absolute paths as text, and what they really lead to. */

char *path_join(const char *folder, const char *rest); /* an absolute rest stands alone */
char *path_parent(const char *path);
const char *path_name(const char *path);

/* What is left of path below folder: "" for the folder itself, NULL if it is not inside. */
const char *path_below(const char *folder, const char *path);

/* Like realpath, but the end of the path need not exist. Adds the place of each link that was
 * followed to links, if that is given, so that the caller can ask who could have made it. */
char *path_resolve(const char *path, struct strs *links, struct err *err);

bool path_is_dir(const char *path);
bool path_is_listed(const char *path); /* by its folder, in just that spelling */

/* The path with the case of its last name changed, if the disk takes that for the same file. */
char *path_other_case(const char *path);

/* A glob with a slash in it starts at top, which may be NULL; any other matches the last name. */
bool path_glob_matches(const char *glob, const char *top, const char *path);

enum glob_match {
    GLOB_NONE,
    GLOB_ABOVE, /* something below the path may match */
    GLOB_ITSELF,
    GLOB_BELOW, /* a folder above the path matches */
};
enum glob_match path_glob_compare(const char *glob, const struct strs *names);

/* The two ends of a stream of bytes, so that each stage holds one piece at a time. */

enum {
    CHUNK_MAX = 1 << 20
};

struct chunk {
    const char *bytes; /* valid until the next is asked for */
    size_t length;     /* 0 at the end */
};

struct byte_source {
    bool (*next)(void *context, struct chunk *chunk, struct err *err);
    void *context;
};

struct byte_sink {
    bool (*put)(void *context, struct chunk chunk, struct err *err);
    void *context;
};
