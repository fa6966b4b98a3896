#include "lifecycle/scratch/transfer.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/path.h"
#include "host/cancel.h"
#include "host/patience.h"
#include "lifecycle/channel.h"
#include "scratch/intake.h"
#include "scratch/luggage.h"
#include "scratch/start.h"
#include "wire/scratch.h"

#include <string.h>
#include <unistd.h>

/* git may be silent for long on a large repository. */
enum {
    SILENCE_MS = 10 * 60 * 1000,
    ASIDE_MAX = 50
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

/* A peer that hung up early may still have said why. */
static bool push(struct link *link, struct err *err)
{
    struct frame reply;
    struct err silent;
    do {
        if (!link->out.len)
            return true;
        if (!cancel_await(link->fd, POLLOUT, clock_ms() + SILENCE_MS, err))
            return false;
    } while (link_flush(link));
    err_set(err, "the connection closed");
    if (link_receive(link, &reply, clock_ms() + 1000, &silent) && reply.type == FRAME_ERROR)
        frame_read_error(&reply, err);
    return false;
}

static bool hear(struct link *link, struct frame *frame, struct err *err)
{
    int64_t deadline = clock_ms() + SILENCE_MS;
    while (!link_next(link, frame)) {
        if (link->ended)
            return link_receive(link, frame, deadline, err); /* which says why */
        if (!cancel_await(link->fd, POLLIN, deadline, err))
            return false;
        link_fill(link);
    }
    return true;
}

static bool send_pack(const struct layout *layout, struct link *link, const char *path,
                      size_t number, struct err *err)
{
    static char chunk[FRAME_DATA_MAX];
    OWNED char *parent = path_parent(path);
    OWNED_FD int folder = layout_open(layout, parent, 0, err);
    OWNED_FD int file = folder < 0 ? -1 : file_open_beneath(folder, path_name(path), err);
    if (file < 0)
        return err_cure(err, "If git was repacking the repository, try again.");
    OWNED char *name = str_fmt("pack-%zu%s", number, strrchr(path, '.'));
    luggage_add_head(&link->out, INTO_PACKS, name, false, "");
    for (ssize_t got; (got = read(file, chunk, sizeof chunk)) != 0;) {
        if (got < 0)
            return err_sys(err, "cannot read %s", path);
        frame_add(&link->out, FRAME_SCRATCH_DATA, chunk, (size_t)got);
        if (!push(link, err))
            return false;
    }
    return true;
}

static bool send_files(const struct layout *layout, struct link *link, const struct frame *start,
                       const struct buf *luggage, struct err *err)
{
    OWNED_STRS struct strs packs = {0}; /* each is followed by its index */
    field_all(start, "pack", &packs);
    for (size_t i = 0; i < packs.count; i++)
        if (!send_pack(layout, link, packs.items[i], i / 2, err))
            return false;
    for (size_t at = 0; at < luggage->len; at += FRAME_DATA_MAX) {
        size_t left = luggage->len - at;
        buf_add_bytes(&link->out, luggage->data + at,
                      left < FRAME_DATA_MAX ? left : FRAME_DATA_MAX);
        if (!push(link, err))
            return false;
    }
    link_queue(link, FRAME_COMMIT, NULL);
    return push(link, err);
}

static bool is_done(const struct frame *reply, struct err *err)
{
    if (reply->type != FRAME_ERROR)
        return reply->type == FRAME_DONE || err_set(err, "the sandbox's reply makes no sense");
    frame_read_error(reply, err);
    err->kind = ERR_FAILURE;
    return false;
}

bool scratch_await_clone(const struct scratch *scratch, struct link *link, struct err *err)
{
    struct frame reply;
    return (hear(link, &reply, err) && is_done(&reply, err)) ||
           err_context(err, "cloning %s", scratch_text(scratch, "repository"));
}

bool scratch_fill(const struct sandbox *sandbox, struct scratch *scratch, json_t *container,
                  const struct buf *fields, const struct buf *luggage, struct link *link,
                  struct err *err)
{
    static const char *const sent[] = {"head",   "tree",    "is_dirty", "branch",
                                       "origin", "shallow", "added"};
    struct frame start = {FRAME_DONE, fields->data, fields->len};
    OWNED_BUF struct buf request = {0};
    OWNED_STRS struct strs notes = {0};
    for (size_t i = 0; i < COUNT(sent); i++) {
        OWNED_STRS struct strs values = {0};
        field_all(&start, sent[i], &values);
        field_add_all(&request, sent[i], &values);
    }
    field_all(&start, "note", &notes);
    for (size_t i = 0; i < notes.count; i++)
        log_note("%s", notes.items[i]);
    scratch_set(scratch, "base", field_text(&start, "head"));
    scratch_set(scratch, "start", field_text(&start, "tree"));
    return ask(sandbox, container, FRAME_SCRATCH_FILL, &request, link, err) &&
           send_files(&sandbox->layout, link, &start, luggage, err) &&
           tree_remove(scratch->hold, START_OUTGOING, err) &&
           scratch_await_clone(scratch, link, err);
}

static bool store(void *depot, enum intake_kind kind, const char *bytes, size_t length,
                  struct err *err)
{
    git_oid id;
    return git_ok(git2.git_odb_write(&id, ((struct depot *)depot)->received, bytes, length,
                                     (git_object_t)kind),
                  err, "storing an object");
}

static bool receive(struct harvest *harvest, struct err *err)
{
    OWNED_INTAKE struct intake intake = {.take = store, .context = &harvest->depot};
    struct frame frame;
    do {
        if (!link_receive(&harvest->link, &frame, clock_ms() + SILENCE_MS, err) ||
            (frame.type == FRAME_FILE_DATA && frame.length &&
             !intake_feed(&intake, frame.bytes, frame.length, err)))
            return false;
    } while (frame.type == FRAME_FILE_DATA && frame.length);
    if (!is_done(&frame, err) || !intake_finish(&intake, err))
        return false;
    OWNED_STRS struct strs aside = {0};
    field_all(&frame, "aside", &aside);
    for (size_t i = 0; i < aside.count && i < ASIDE_MAX; i++)
        strs_addf(&harvest->work.aside, "%.400s", aside.items[i]);
    harvest->work.head = oid_from(field_text(&frame, "head"));
    git_oid tree = oid_from(field_text(&frame, "tree"));
    return (!oid_is_none(&tree) || err_set(err, "the sandbox named no tree")) &&
           work_check(&harvest->depot, &harvest->work, &tree, err);
}

static bool collect(struct sandbox *sandbox, struct scratch *scratch, struct harvest *harvest,
                    struct err *err)
{
    OWNED_JSON json_t *container = NULL;
    OWNED_BUF struct buf request = {0};
    harvest->lock = scratch_find(sandbox, scratch, &container, err);
    if (harvest->lock < 0 || !scratch_wake(sandbox, container, err))
        return false;
    field_add(&request, "head", scratch_text(scratch, "base"));
    field_add(&request, "tree", scratch_text(scratch, "start"));
    /* The sandbox sets to work while libgit2 loads. */
    if (!ask(sandbox, container, FRAME_SCRATCH_COLLECT, &request, &harvest->link, err) ||
        !link_send(&harvest->link, clock_ms() + SILENCE_MS, err))
        return false;
    const char *repository = scratch_text(scratch, "repository");
    if (!depot_open(&sandbox->layout, repository, scratch->folder, &harvest->depot, err)) {
        err->kind = err->kind == ERR_USAGE ? ERR_FAILURE : err->kind;
        if (path_is_dir(repository) && *err->cure)
            return false;
        return err_cure(err, "Put the repository back at %s. The sandbox keeps its work.",
                        repository);
    }
    harvest->work.base = oid_from(scratch_text(scratch, "base"));
    harvest->work.start = oid_from(scratch_text(scratch, "start"));
    return receive(harvest, err) ||
           (err->kind != ERR_REFUSED && err_context(err, "collecting the work of %s", scratch->id));
}

bool scratch_collect(struct sandbox *sandbox, struct scratch *scratch, struct harvest *harvest,
                     struct err *err)
{
    for (struct patience patience = {0}; !collect(sandbox, scratch, harvest, err);) {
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
