#include "scratch/transfer.h"

#include "base/clock.h"
#include "instance/channel.h"
#include "os/backoff.h"
#include "scratch/fill_prepare.h"
#include "scratch/fill_send.h"
#include "scratch/object_parser.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* In the record: what the store lacks of the start, as SCRATCH_COLLECT takes it. */
#define LACKS "lacks"

enum {
    LIST_MAX = 50
};

static bool ask(const struct sandbox *sandbox, json_t *container, enum frame_type type,
                const struct buf *fields, struct conn *conn, struct err *err)
{
    struct sandbox_address address = channel_address_of(&sandbox->engine, container);
    OWNED_BUF struct buf payload = {0};
    field_add_count(&payload, "version", PROTOCOL_VERSION);
    buf_add_bytes(&payload, fields->data, fields->len);
    if (!channel_open(&address, sandbox_setting(sandbox, SET_TRANSPORT), conn, err))
        return false;
    conn_queue(conn, type, &payload);
    return true;
}

bool scratch_prepare(const struct layout *layout, const char *top, const struct scratch *scratch,
                     struct buf *fields, struct err *err)
{
    OWNED_STAGING struct staging_repo staging = STAGING_NONE;
    return staging_open(layout, top, scratch->folder, &staging, err) &&
           fill_prepare(&staging, layout, fields, err);
}

static struct frame frame_of(const struct buf *fields)
{
    return (struct frame){FRAME_DONE, fields->data, fields->len};
}

/* A merge, or git, may have changed the files since they were looked at. */
static bool refresh(const struct sandbox *sandbox, const struct scratch *scratch,
                    struct buf *fields, struct err *err)
{
    struct frame start = frame_of(fields);
    OWNED char *index_signature = fill_index_signature(field_text(&start, "index"));
    if (str_eq(index_signature, field_text(&start, "stamp")))
        return true;
    buf_free(fields);
    return scratch_prepare(&sandbox->layout, scratch_text(scratch, "repository"), scratch, fields,
                           err);
}

bool scratch_fill(const struct sandbox *sandbox, struct scratch *scratch, json_t *container,
                  struct buf *fields, const struct buf *seed_files, struct conn *conn,
                  struct err *err)
{
    const char *top = scratch_text(scratch, "repository");
    OWNED_FD int lock = staging_lock(top, STAGING_READING, err);
    if (lock < 0 || !refresh(sandbox, scratch, fields, err))
        return false;
    struct fill_sender sending = {&sandbox->layout, top,        scratch->hold,
                                  frame_of(fields), seed_files, conn};
    OWNED_BUF struct buf request = {0};
    fill_add_request(&sending.start, &request);
    scratch_set(scratch, "git_folder", field_text(&sending.start, "common"));
    if (!ask(sandbox, container, FRAME_SCRATCH_FILL, &request, conn, err))
        return false;
    if (!fill_send_files(&sending, err))
        return err_context(err, "cloning %s", top);
    return dir_remove_tree(scratch->hold, FILL_OUTGOING, err);
}

bool scratch_await_clone(struct scratch *scratch, struct conn *conn, struct err *err)
{
    struct frame done;
    OWNED_STRS struct strs restored = {0};
    if (!fill_await_done(conn, &done, err))
        return err_context(err, "cloning %s", scratch_text(scratch, "repository"));
    field_all(&done, "restored", &restored);
    fill_print_note(&restored, NOTE_HIDDEN);
    scratch_set(scratch, "base", field_text(&done, "head"));
    scratch_set(scratch, "start", field_text(&done, "tree"));
    scratch_set(scratch, LACKS, "uncommitted");
    return true;
}

static bool store(void *staging, enum object_parser_type kind, const char *bytes, size_t length,
                  struct err *err)
{
    git_oid id;
    return git_ok(git2.git_odb_write(&id, ((struct staging_repo *)staging)->received, bytes, length,
                                     (git_object_t)kind),
                  err, "storing an object");
}

static void read_report(const struct frame *report, struct work *work)
{
    OWNED_STRS struct strs unsaved = {0};
    OWNED_STRS struct strs pulled = {0};
    field_all(report, "aside", &unsaved);
    field_all(report, "pulled", &pulled);
    for (size_t i = 0; i < unsaved.count && i < LIST_MAX; i++)
        strs_addf(&work->unsaved, "%.400s", unsaved.items[i]);
    if (field_count(report, "aside_count") > LIST_MAX)
        strs_addf(&work->unsaved, "%lld more",
                  (long long)field_count(report, "aside_count") - LIST_MAX);
    for (size_t i = 0; i < pulled.count && i < LIST_MAX; i++)
        strs_addf(&work->pulled, "%.*s", GIT_OID_HEXSZ, pulled.items[i]);
    work->head = oid_from(field_text(report, "head"));
    work->has_conflicts = field_count(report, "has_conflicts");
    work->left_base = field_count(report, "left_base");
    (void)snprintf(work->operation, sizeof work->operation, "%s", field_text(report, "operation"));
}

static bool receive(struct fetched_work *fetched, git_oid *tree, struct err *err)
{
    OWNED_OBJECT_PARSER struct object_parser parser = {.take = store, .context = &fetched->staging};
    struct frame frame;
    do {
        if (!conn_receive(&fetched->conn, &frame, clock_ms() + SCRATCH_SILENCE_MS, err) ||
            (frame.type == FRAME_FILE_DATA && frame.length &&
             !object_parser_feed(&parser, frame.bytes, frame.length, err)))
            return false;
    } while (frame.type == FRAME_FILE_DATA && frame.length);
    if (!frame_is_done(&frame, err) || !object_parser_finish(&parser, err))
        return false;
    read_report(&frame, &fetched->work);
    *tree = oid_from(field_text(&frame, "tree"));
    return !oid_is_none(tree) || err_set(err, "the sandbox named no tree");
}

bool scratch_open_staging(const struct sandbox *sandbox, const struct scratch *scratch,
                          struct staging_repo *staging, struct err *err)
{
    if (staging_reopen(&sandbox->layout, scratch_text(scratch, "repository"),
                       scratch_text(scratch, "git_folder"), scratch->folder, staging, err))
        return true;
    err->kind = err->kind == ERR_USAGE ? ERR_FAILURE : err->kind;
    return *err->hint ? false : err_hint(err, "Repair the repository. The sandbox keeps its work.");
}

/* *lacks_all is set if the host no longer has what the sandbox started from. */
static bool collect(struct sandbox *sandbox, struct scratch *scratch, bool *lacks_all,
                    struct fetched_work *fetched, struct err *err)
{
    OWNED_JSON json_t *container = NULL;
    OWNED_BUF struct buf request = {0};
    fetched->lock = scratch_find(sandbox, scratch, &container, err);
    if (fetched->lock < 0 || !scratch_start_container(sandbox, container, err))
        return false;
    field_add(&request, "head", scratch_text(scratch, "base"));
    field_add(&request, "tree", scratch_text(scratch, "start"));
    field_add(&request, "lacks", *lacks_all ? "all" : scratch_text(scratch, LACKS));
    field_add_count(&request, "file_max", STAGING_FILE_MAX);
    field_add_count(&request, "bytes_max", STAGING_BYTES_MAX);
    /* The sandbox sets to work while libgit2 loads. */
    if (!ask(sandbox, container, FRAME_SCRATCH_COLLECT, &request, &fetched->conn, err) ||
        !conn_send(&fetched->conn, clock_ms() + SCRATCH_SILENCE_MS, err))
        return false;
    if (!scratch_open_staging(sandbox, scratch, &fetched->staging, err))
        return false;
    git_oid tree;
    fetched->work.base = oid_from(scratch_text(scratch, "base"));
    fetched->work.start = oid_from(scratch_text(scratch, "start"));
    if (!receive(fetched, &tree, err))
        return err->kind != ERR_REFUSED &&
               err_context(err, "collecting the work of %s", scratch->id);
    if (!work_check(&fetched->staging, &fetched->work, &tree, err)) {
        bool may_help = !*lacks_all && err->cause == ENOENT;
        *lacks_all = true;
        return may_help && backoff_mark_retryable(err);
    }
    /* It only saves sending those objects again, so a full disk need not stand in the way. */
    if (*scratch_text(scratch, LACKS) && fetched->work.host_changes.count &&
        !*scratch_text(scratch, "run")) {
        scratch_set(scratch, LACKS, "");
        (void)scratch_save(scratch, err);
    }
    return true;
}

bool scratch_fetch_work(struct sandbox *sandbox, struct scratch *scratch,
                        struct fetched_work *fetched, struct err *err)
{
    bool lacks_all = false;
    for (struct backoff backoff = {0}; !collect(sandbox, scratch, &lacks_all, fetched, err);) {
        if (!backoff_retry(&backoff, err))
            return false;
        fetched_work_free(fetched);
        *fetched = FETCHED_WORK_NONE;
    }
    return true;
}

void fetched_work_free(struct fetched_work *fetched)
{
    work_free(&fetched->work);
    staging_close(&fetched->staging);
    conn_close(&fetched->conn);
    fd_close(&fetched->lock);
}
