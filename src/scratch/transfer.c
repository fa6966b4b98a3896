#include "scratch/transfer.h"

#include "base/clock.h"
#include "instance/channel.h"
#include "os/patience.h"
#include "scratch/intake.h"
#include "scratch/send.h"
#include "scratch/start.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* In the record: what the store lacks of the start, as SCRATCH_COLLECT takes it. */
#define LACKS "lacks"

enum {
    LIST_MAX = 50
};

static bool ask(const struct sandbox *sandbox, json_t *container, enum frame_type type,
                const struct buf *fields, struct link *link, struct err *err)
{
    struct route route = route_to(&sandbox->engine, container);
    OWNED_BUF struct buf payload = {0};
    field_add_count(&payload, "version", WIRE_VERSION);
    buf_add_bytes(&payload, fields->data, fields->len);
    if (!channel_open(&route, sandbox_setting(sandbox, SET_TRANSPORT), link, err))
        return false;
    link_queue(link, type, &payload);
    return true;
}

bool scratch_prepare(const struct layout *layout, const char *top, const struct scratch *scratch,
                     struct buf *fields, struct err *err)
{
    OWNED_DEPOT struct depot depot = DEPOT_NONE;
    return depot_open(layout, top, scratch->folder, &depot, err) &&
           start_prepare(&depot, layout, fields, err);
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
    OWNED char *stamp = start_stamp(field_text(&start, "index"));
    if (str_eq(stamp, field_text(&start, "stamp")))
        return true;
    buf_free(fields);
    return scratch_prepare(&sandbox->layout, scratch_text(scratch, "repository"), scratch, fields,
                           err);
}

bool scratch_fill(const struct sandbox *sandbox, struct scratch *scratch, json_t *container,
                  struct buf *fields, const struct buf *luggage, struct link *link, struct err *err)
{
    const char *top = scratch_text(scratch, "repository");
    OWNED_FD int lock = depot_lock(top, DEPOT_READING, err);
    if (lock < 0 || !refresh(sandbox, scratch, fields, err))
        return false;
    struct sending sending = {&sandbox->layout, top,     scratch->hold,
                              frame_of(fields), luggage, link};
    OWNED_BUF struct buf request = {0};
    send_add_request(&sending.start, &request);
    scratch_set(scratch, "git_folder", field_text(&sending.start, "common"));
    if (!ask(sandbox, container, FRAME_SCRATCH_FILL, &request, link, err))
        return false;
    if (!send_files(&sending, err))
        return err_context(err, "cloning %s", top);
    return tree_remove(scratch->hold, START_OUTGOING, err);
}

bool scratch_await_clone(struct scratch *scratch, struct link *link, struct err *err)
{
    struct frame done;
    OWNED_STRS struct strs restored = {0};
    if (!send_await_done(link, &done, err))
        return err_context(err, "cloning %s", scratch_text(scratch, "repository"));
    field_all(&done, "restored", &restored);
    send_note(&restored, NOTE_HIDDEN);
    scratch_set(scratch, "base", field_text(&done, "head"));
    scratch_set(scratch, "start", field_text(&done, "tree"));
    scratch_set(scratch, LACKS, "uncommitted");
    return true;
}

static bool store(void *depot, enum intake_kind kind, const char *bytes, size_t length,
                  struct err *err)
{
    git_oid id;
    return git_ok(git2.git_odb_write(&id, ((struct depot *)depot)->received, bytes, length,
                                     (git_object_t)kind),
                  err, "storing an object");
}

static void read_report(const struct frame *report, struct work *work)
{
    OWNED_STRS struct strs aside = {0};
    OWNED_STRS struct strs pulled = {0};
    field_all(report, "aside", &aside);
    field_all(report, "pulled", &pulled);
    for (size_t i = 0; i < aside.count && i < LIST_MAX; i++)
        strs_addf(&work->aside, "%.400s", aside.items[i]);
    if (field_count(report, "aside_count") > LIST_MAX)
        strs_addf(&work->aside, "%lld more",
                  (long long)field_count(report, "aside_count") - LIST_MAX);
    for (size_t i = 0; i < pulled.count && i < LIST_MAX; i++)
        strs_addf(&work->pulled, "%.*s", GIT_OID_HEXSZ, pulled.items[i]);
    work->head = oid_from(field_text(report, "head"));
    work->has_conflicts = field_count(report, "has_conflicts");
    work->left_base = field_count(report, "left_base");
    (void)snprintf(work->operation, sizeof work->operation, "%s", field_text(report, "operation"));
}

static bool receive(struct harvest *harvest, git_oid *tree, struct err *err)
{
    OWNED_INTAKE struct intake intake = {.take = store, .context = &harvest->depot};
    struct frame frame;
    do {
        if (!link_receive(&harvest->link, &frame, clock_ms() + SCRATCH_SILENCE_MS, err) ||
            (frame.type == FRAME_FILE_DATA && frame.length &&
             !intake_feed(&intake, frame.bytes, frame.length, err)))
            return false;
    } while (frame.type == FRAME_FILE_DATA && frame.length);
    if (!frame_is_done(&frame, err) || !intake_finish(&intake, err))
        return false;
    read_report(&frame, &harvest->work);
    *tree = oid_from(field_text(&frame, "tree"));
    return !oid_is_none(tree) || err_set(err, "the sandbox named no tree");
}

bool scratch_open_depot(const struct sandbox *sandbox, const struct scratch *scratch,
                        struct depot *depot, struct err *err)
{
    if (depot_reopen(&sandbox->layout, scratch_text(scratch, "repository"),
                     scratch_text(scratch, "git_folder"), scratch->folder, depot, err))
        return true;
    err->kind = err->kind == ERR_USAGE ? ERR_FAILURE : err->kind;
    return *err->cure ? false : err_cure(err, "Repair the repository. The sandbox keeps its work.");
}

/* *lacks_all is set if the host no longer has what the sandbox started from. */
static bool collect(struct sandbox *sandbox, struct scratch *scratch, bool *lacks_all,
                    struct harvest *harvest, struct err *err)
{
    OWNED_JSON json_t *container = NULL;
    OWNED_BUF struct buf request = {0};
    harvest->lock = scratch_find(sandbox, scratch, &container, err);
    if (harvest->lock < 0 || !scratch_wake(sandbox, container, err))
        return false;
    field_add(&request, "head", scratch_text(scratch, "base"));
    field_add(&request, "tree", scratch_text(scratch, "start"));
    field_add(&request, "lacks", *lacks_all ? "all" : scratch_text(scratch, LACKS));
    field_add_count(&request, "file_max", DEPOT_FILE_MAX);
    field_add_count(&request, "bytes_max", DEPOT_BYTES_MAX);
    /* The sandbox sets to work while libgit2 loads. */
    if (!ask(sandbox, container, FRAME_SCRATCH_COLLECT, &request, &harvest->link, err) ||
        !link_send(&harvest->link, clock_ms() + SCRATCH_SILENCE_MS, err))
        return false;
    if (!scratch_open_depot(sandbox, scratch, &harvest->depot, err))
        return false;
    git_oid tree;
    harvest->work.base = oid_from(scratch_text(scratch, "base"));
    harvest->work.start = oid_from(scratch_text(scratch, "start"));
    if (!receive(harvest, &tree, err))
        return err->kind != ERR_REFUSED &&
               err_context(err, "collecting the work of %s", scratch->id);
    if (!work_check(&harvest->depot, &harvest->work, &tree, err)) {
        bool may_help = !*lacks_all && err->cause == ENOENT;
        *lacks_all = true;
        return may_help && err_may_pass(err);
    }
    /* It only saves sending those objects again, so a full disk need not stand in the way. */
    if (*scratch_text(scratch, LACKS) && harvest->work.lent.count &&
        !*scratch_text(scratch, "run")) {
        scratch_set(scratch, LACKS, "");
        (void)scratch_save(scratch, err);
    }
    return true;
}

bool scratch_collect(struct sandbox *sandbox, struct scratch *scratch, struct harvest *harvest,
                     struct err *err)
{
    bool lacks_all = false;
    for (struct patience patience = {0}; !collect(sandbox, scratch, &lacks_all, harvest, err);) {
        if (!patience_again(&patience, err))
            return false;
        harvest_free(harvest);
        *harvest = HARVEST_NONE;
    }
    return true;
}

void harvest_free(struct harvest *harvest)
{
    work_free(&harvest->work);
    depot_close(&harvest->depot);
    link_close(&harvest->link);
    fd_close(&harvest->lock);
}
