/* What was done in a scratch sandbox: fetching it, and making a patch of it. */
#pragma once

#include "scratch/changes.h"
#include "scratch/scratch.h"

/* In the record: what the staging repository lacks of the start, as SCRATCH_COLLECT takes it. */
#define KEY_LACKS "lacks"

enum {
    SCRATCH_SILENCE_MS = 10 * 60 * 1000 /* git may be silent for long on a large repository */
};

/* Opens conn, and queues the request. */
bool scratch_send_request(const struct sandbox *sandbox, const struct container_info *container,
                          enum frame_type type, const struct buf *fields, struct conn *conn,
                          struct err *err);
bool scratch_reply_is_done(const struct frame *reply, struct err *err);

/* The work is the difference between start and tree. */
struct work {
    git_oid base;                /* the host's HEAD when the sandbox was made */
    git_oid start;               /* its tree, with the uncommitted changes that went in */
    git_oid head;                /* the sandbox's HEAD; untrusted */
    git_oid tree;                /* its files, committed or not; built again on the host */
    struct changes changes;      /* from start to tree */
    struct changes host_changes; /* from base to start */
    struct strs unsaved;         /* what the sandbox holds beyond head and tree, such as a stash */
    struct strs pulled;          /* the newest commits of head that were not made inside */

    char operation[16]; /* the git command that is in progress inside, or "" */
    bool has_conflicts;
    bool head_lacks_base; /* head does not have what base had, so the work would take that back */
};

/* Fails, with the way on, if the sandbox is in no state in which its files are the work. */
bool work_is_finished(const struct work *work, struct err *err);

/* Whether the sandbox's HEAD changes a file that is as it went in, as after
 * `git checkout HEAD^ FILE`. */
bool work_is_only_committed(struct staging_repo *staging, const struct work *work);
/* Describes each thing that is lost if only the patch is kept. */
void work_list_beyond_patch(struct staging_repo *staging, const struct work *work,
                            struct strs *list);

/* The changes as `git apply` takes them, a piece at a time. */
typedef bool patch_sink(void *context, const char *bytes, size_t length);
bool work_patch(const struct staging_repo *staging, const struct work *work, patch_sink *sink,
                void *context, struct err *err);

/* Adds `added` and `deleted` to each of work_describe's files. */
bool work_count_lines(const struct staging_repo *staging, const struct work *work, json_t *files,
                      struct err *err);

/* [{path, status, caution?, executed?}]. A caution says what the host would do with the file, and
 * `executed` is true if that is to run it. */
json_t *work_describe(const struct staging_repo *staging, const struct changes *changes);

/* depth counts the names in the link's own path. */
bool work_link_leads_out(const char *link, size_t depth);

/* Which program of the host's would execute a file, or NULL. executed is staging_list_executed's.
 */
const char *work_executed_by(const struct strs *executed, const char *top, const char *path,
                             bool is_link);

/* The work as it is now. It starts a container that has stopped, and needs neither the gate nor
 * GitHub. Nothing inside changes. */
struct fetched_work {
    int lock;
    struct conn conn; /* still open, for SCRATCH_CLEAR */
    struct staging_repo staging;
    struct work work;
    bool is_last_collected; /* the pod is lost */
};
#define FETCHED_WORK_NONE \
    ((struct fetched_work){.lock = -1, .conn = CONN_CLOSED, .staging = STAGING_NONE})
#define OWNED_FETCHED_WORK CLEANUP(fetched_work_free)

bool scratch_fetch_work(struct sandbox *sandbox, struct scratch *scratch,
                        struct fetched_work *fetched, struct err *err);
void fetched_work_free(struct fetched_work *fetched);

bool scratch_open_staging(const struct sandbox *sandbox, const struct scratch *scratch,
                          struct staging_repo *staging, struct err *err);

/* After that, for the repository's refs. */
bool scratch_open_host(const struct sandbox *sandbox, const struct scratch *scratch,
                       struct staging_repo *staging, struct err *err);
bool scratch_signature(const struct scratch *scratch, git_signature **account, struct err *err);

/* Makes a file that is about to be the only copy of the work: whole or absent, and on the disk. */
typedef bool work_writer(const void *context, int file, struct err *err);
bool work_save(int folder, const char *name, work_writer *write, const void *context,
               struct err *err);
work_writer work_write_patch; /* of a fetched_work */

enum object_parser_type {
    OBJECT_PARSER_COMMIT = 1, /* as git numbers them */
    OBJECT_PARSER_TREE = 2,
    OBJECT_PARSER_BLOB = 3
};

/* Parses what `git cat-file --batch` prints. Unlike a pack, that has nothing to inflate: each
 * object costs what it took to send. The ids that it claims are not used. */
struct object_parser {
    bool (*take)(void *context, enum object_parser_type kind, const char *bytes, size_t length,
                 struct err *err);
    void *context;

    struct buf held;              /* the line or object that is still arriving */
    enum object_parser_type kind; /* 0 while a line is */
    size_t size, count;
    uint64_t total;
};
#define OWNED_OBJECT_PARSER CLEANUP(object_parser_free)

bool object_parser_feed(struct object_parser *parser, const char *bytes, size_t length,
                        struct err *err);
bool object_parser_finish(const struct object_parser *parser, struct err *err);
void object_parser_free(struct object_parser *parser);
