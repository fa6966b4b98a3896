#include "scratch/work.h"

#include "scratch/refs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LIST_MAX = 50
};

static void work_free(struct work *work)
{
    changes_release(&work->changes);
    changes_release(&work->host_changes);
    strs_free(&work->unsaved);
    strs_free(&work->pulled);
}

static bool check_old_versions(const struct staging_repo *staging, const struct changes *changes,
                               struct err *err)
{
    for (size_t i = 0; i < changes->count; i++) {
        const struct version *old = &changes->items[i].before;
        if (!old->mode || old->mode == GIT_FILEMODE_COMMIT ||
            git2.git_odb_exists(staging->objects, &old->id))
            continue;
        errno = ENOENT;
        return err_sys(err, "cannot read the old version of %s", changes->items[i].path);
    }
    return true;
}

/* After a rebase or an amend, head has the changes of base although it does not descend from it. */
static bool has_changes_of_base(struct staging_repo *staging, const struct work *work)
{
    git_oid fork = history_fork_point(staging, &work->head, &work->base);
    return !oid_is_none(&fork) && !oid_same(&fork, &work->head) &&
           three_way_is_contained(staging, &fork, &work->base, &work->head, ERR_IGNORED);
}

/* Takes the sandbox's word for its tree, and fills in the changes and our own tree. It fails, with
 * the cause ENOENT, if the host lacks an object that they need. */
static bool work_check(struct staging_repo *staging, struct work *work, const git_oid *claimed,
                       struct err *err)
{
    git_oid committed;
    if (!staging_tree_of(staging, &work->base, &committed, err) ||
        !changes_between_own(staging, &committed, &work->start, &work->host_changes, err))
        return false;
    if (!changes_between(staging, &work->start, claimed, &work->changes, err) ||
        !changes_apply(staging, &work->start, &work->changes, &work->tree, err))
        return false;
    if (work->head_lacks_base && has_changes_of_base(staging, work))
        work->head_lacks_base = false;
    return check_old_versions(staging, &work->changes, err);
}

bool work_is_finished(const struct work *work, struct err *err)
{
    if (*work->operation) {
        err_set(err, "`git %s` is in progress inside", work->operation);
        return err_hint(err, "Finish it there, or end it with `git %s %s`.", work->operation,
                        str_eq(work->operation, "bisect") ? "reset" : "--abort");
    }
    if (work->has_conflicts) {
        err_set(err, "there are unresolved conflicts inside");
        return err_hint(err, "Resolve them there, and `git add` the files.");
    }
    if (!work->head_lacks_base)
        return true;
    struct oid_text base = oid_text(&work->base);
    err_set(err, "HEAD inside no longer has the commit %.12s, which the sandbox started from",
            base.text);
    return err_hint(err,
                    "Inside, go back to that commit's branch, or rebase onto it. If the files "
                    "there are what you want, `git reset --soft %.12s` makes them the work.",
                    base.text);
}

bool work_is_only_committed(struct staging_repo *staging, const struct work *work)
{
    git_oid head;
    OWNED_CHANGES struct changes changes = {0};
    if (oid_is_none(&work->head) || oid_same(&work->head, &work->base))
        return false;
    if (!staging_tree_of(staging, &work->head, &head, ERR_IGNORED) ||
        !changes_between(staging, &work->start, &head, &changes, ERR_IGNORED))
        return true;
    for (size_t i = 0; i < changes.count; i++) {
        const struct change *host_change = changes_at(&work->host_changes, changes.items[i].path);
        if (changes_at(&work->changes, changes.items[i].path))
            continue;
        if (!host_change || !version_same(&host_change->before, &changes.items[i].after))
            return true;
    }
    return false;
}

void work_list_beyond_patch(struct staging_repo *staging, const struct work *work,
                            struct strs *list)
{
    struct err unfinished;
    if (!work_is_finished(work, &unfinished))
        strs_add(list, unfinished.text);
    else if (work_is_only_committed(staging, work))
        strs_add(list, "commits whose changes are no longer in the files");
    strs_add_all(list, &work->unsaved);
}

struct printing {
    patch_sink *sink;
    void *context;
};

static int print_piece(const git_diff_delta *delta, const git_diff_hunk *hunk,
                       const git_diff_line *line, void *context)
{
    (void)hunk;
    const struct printing *self = context;
    /* When only the mode changes, libgit2 prints a binary patch that git rejects. */
    if (line->origin == GIT_DIFF_LINE_BINARY && oid_same(&delta->old_file.id, &delta->new_file.id))
        return 0;
    bool is_marked = line->origin == GIT_DIFF_LINE_CONTEXT ||
                     line->origin == GIT_DIFF_LINE_ADDITION ||
                     line->origin == GIT_DIFF_LINE_DELETION;
    bool ok = (!is_marked || self->sink(self->context, &line->origin, 1)) &&
              self->sink(self->context, line->content, line->content_len);
    return ok ? 0 : GIT_EUSER;
}

/* The staging repository has no working tree, so no attribute of the sandbox's can hide a change.
 */
bool work_patch(const struct staging_repo *staging, const struct work *work, patch_sink *sink,
                void *context, struct err *err)
{
    OWNED_GIT(git_tree) *before = NULL;
    OWNED_GIT(git_tree) *after = NULL;
    OWNED_GIT(git_diff) *diff = NULL;
    git_diff_options options = {.version = GIT_DIFF_OPTIONS_VERSION};
    options.flags = GIT_DIFF_SHOW_BINARY;
    options.context_lines = 3;
    options.id_abbrev = GIT_OID_HEXSZ;
    options.old_prefix = "a/";
    options.new_prefix = "b/";
    options.ignore_submodules = GIT_SUBMODULE_IGNORE_NONE;
    if (!work->changes.count)
        return true;
    if (!changes_load_tree(staging, &work->start, &before, err) ||
        !changes_load_tree(staging, &work->tree, &after, err) ||
        !git_ok(git2.git_diff_tree_to_tree(&diff, staging->own, before, after, &options), err,
                "comparing trees"))
        return false;
    int result = git2.git_diff_print(diff, GIT_DIFF_FORMAT_PATCH, print_piece,
                                     &(struct printing){sink, context});
    return result == GIT_EUSER ? err_sys(err, "cannot write the patch")
                               : git_ok(result, err, "making the patch");
}

static bool load_blob(const struct staging_repo *staging, const struct version *version,
                      git_blob **blob, struct err *err)
{
    return !version->mode || version->mode == GIT_FILEMODE_COMMIT ||
           git_ok(git2.git_blob_lookup(blob, staging->own, &version->id), err, "reading a file");
}

bool work_count_lines(const struct staging_repo *staging, const struct work *work, json_t *files,
                      struct err *err)
{
    for (size_t i = 0; i < work->changes.count; i++) {
        const struct change *change = &work->changes.items[i];
        OWNED_GIT(git_blob) *before = NULL;
        OWNED_GIT(git_blob) *after = NULL;
        git_patch *patch = NULL;
        size_t added = 0, deleted = 0;
        if (!load_blob(staging, &change->before, &before, err) ||
            !load_blob(staging, &change->after, &after, err))
            return false;
        bool is_text = !(before && git2.git_blob_is_binary(before)) &&
                       !(after && git2.git_blob_is_binary(after));
        if (is_text && !git_ok(git2.git_patch_from_blobs(&patch, before, NULL, after, NULL, NULL),
                               err, "comparing a file"))
            return false;
        if (patch)
            (void)git2.git_patch_line_stats(NULL, &added, &deleted, patch);
        git2.git_patch_free(patch);
        json_object_update_new(
            json_array_get(files, i),
            json_pack("{s:o?,s:o?}", "added", is_text ? json_integer((json_int_t)added) : NULL,
                      "deleted", is_text ? json_integer((json_int_t)deleted) : NULL));
    }
    return true;
}

static bool print_to_file(void *file, const char *bytes, size_t length)
{
    return fwrite(bytes, 1, length, file) == length;
}

bool work_save(int folder, const char *name, work_writer *write, const void *context,
               struct err *err)
{
    OWNED char *draft = str_fmt(".%s", name);
    struct stat info;
    unlinkat(folder, draft, 0);
    OWNED_FD int file = file_create(folder, draft, 0600, err);
    bool ok = file >= 0 && write(context, file, err);
    bool is_empty = ok && fstat(file, &info) == 0 && !info.st_size; /* not worth the wait */
    ok = ok && (is_empty || file_sync(file, name, err)) &&
         (renameat(folder, draft, folder, name) == 0 || err_sys(err, "cannot write %s", name));
    unlinkat(folder, draft, 0);
    return ok && (is_empty || file_sync(folder, name, err));
}

bool work_write_patch(const void *context, int fd, struct err *err)
{
    const struct fetched_work *fetched = context;
    OWNED_FD int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    FILE *file = copy < 0 ? NULL : fdopen(copy, "w");
    if (!file)
        return err_sys(err, "cannot write the patch");
    copy = -1;
    bool ok = work_patch(&fetched->staging, &fetched->work, print_to_file, file, err);
    return fclose(file) == 0 ? ok : ok && err_sys(err, "cannot write the patch");
}

bool scratch_send_request(const struct sandbox *sandbox, const struct container_info *container,
                          enum frame_type type, const struct buf *fields, struct conn *conn,
                          struct err *err)
{
    struct sandbox_address address = channel_address_of(sandbox, container);

    if (!channel_open(&address, conn, err))
        return false;
    channel_queue(conn, type, fields);
    return true;
}

bool scratch_reply_is_done(const struct frame *reply, struct err *err)
{
    if (reply->type != FRAME_ERROR)
        return reply->type == FRAME_DONE || err_set(err, "unexpected reply from the sandbox") ||
               (reply->type == FRAME_STALE && err_transient(err));
    return frame_read_error(reply, err);
}

static bool store_object(void *staging, enum object_parser_type kind, const char *bytes,
                         size_t length, struct err *err)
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
    work->head_lacks_base = field_count(report, "left_base");
    (void)snprintf(work->operation, sizeof work->operation, "%s", field_text(report, "operation"));
}

static json_t *report_to_json(const struct frame *report)
{
    json_t *fields = json_array();
    for (size_t at = 0; at < report->length;) {
        size_t length = strnlen(report->bytes + at, report->length - at);
        if (length < strlen("aside") || memcmp(report->bytes + at, "aside", strlen("aside")) !=
                                            0) /* that never leaves the pod */
            json_array_append_new(fields, json_bytes(report->bytes + at, length));
        at += length + 1;
    }
    return fields;
}

static bool receive(struct fetched_work *fetched, git_oid *tree, json_t **report, struct err *err)
{
    OWNED_OBJECT_PARSER struct object_parser parser = {.take = store_object,
                                                       .context = &fetched->staging};
    struct frame frame;
    do {
        if (!conn_receive(&fetched->conn, &frame, clock_ms() + SCRATCH_SILENCE_MS, err) ||
            (frame.type == FRAME_FILE_DATA && frame.length &&
             !object_parser_feed(&parser, frame.bytes, frame.length, err)))
            return false;
    } while (frame.type == FRAME_FILE_DATA && frame.length);
    if (!scratch_reply_is_done(&frame, err) || !object_parser_finish(&parser, err))
        return false;
    read_report(&frame, &fetched->work);
    *report = report_to_json(&frame);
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

bool scratch_open_host(const struct sandbox *sandbox, const struct scratch *scratch,
                       struct staging_repo *staging, struct err *err)
{
    if (staging->host)
        return true;
    if (!staging_open_host(staging, err) ||
        !staging_check_git_folder(staging, &sandbox->layout, err))
        return false;
    if (staging_has_reftable(staging))
        staging->reftable = reftable_open(sandbox, scratch, staging);
    return git_ok(git2.git_repository_set_ident(staging->host, scratch_text(scratch, "git_name"),
                                                scratch_text(scratch, "git_email")),
                  err, "the git identity");
}

bool scratch_signature(const struct scratch *scratch, git_signature **account, struct err *err)
{
    return git_ok(git2.git_signature_now(account, scratch_text(scratch, "git_name"),
                                         scratch_text(scratch, "git_email")),
                  err, "the git identity");
}

static bool read_last_collected(struct sandbox *sandbox, struct scratch *scratch,
                                struct fetched_work *fetched, struct err *err)
{
    OWNED_STRS struct strs fields = {0};
    OWNED_BUF struct buf bytes = {0};
    fetched->lock = sandbox_lock(sandbox, err);
    if (fetched->lock < 0 || !scratch_load(scratch->id, scratch, err) ||
        !scratch_open_staging(sandbox, scratch, &fetched->staging, err))
        return false;
    json_to_strs(json_at(scratch->state, KEY_COLLECTED ".report"), &fields);
    for (size_t i = 0; i < fields.count; i++)
        buf_add_bytes(&bytes, fields.items[i], strlen(fields.items[i]) + 1);
    struct frame report = {FRAME_DONE, buf_str(&bytes), bytes.len};
    git_oid tree = oid_from(field_text(&report, "tree"));
    read_report(&report, &fetched->work);
    fetched->work.base = oid_from(scratch_text(scratch, "base"));
    fetched->work.start = oid_from(scratch_text(scratch, "start"));
    fetched->is_last_collected = true;
    log_warning("the pod of %s is lost; this is its work as it was collected at %s", scratch->id,
                scratch_text(scratch, KEY_COLLECTED ".time"));
    return work_check(&fetched->staging, &fetched->work, &tree, err);
}

/* *lacks_all is set if the host no longer has what the sandbox started from. */
static bool collect(struct sandbox *sandbox, struct scratch *scratch, bool *lacks_all,
                    struct fetched_work *fetched, struct err *err)
{
    OWNED_CONTAINER struct container_info container = {0};
    OWNED_BUF struct buf request = {0};
    fetched->lock = scratch_find(sandbox, scratch, &container, err);
    if (fetched->lock < 0 && err->code == CODE_LOST && json_at(scratch->state, KEY_COLLECTED))
        return read_last_collected(sandbox, scratch, fetched, err);
    if (fetched->lock < 0 || !container_resume(sandbox, &container, err))
        return false;
    field_add(&request, "head", scratch_text(scratch, "base"));
    field_add(&request, "tree", scratch_text(scratch, "start"));
    field_add(&request, "lacks", *lacks_all ? "all" : scratch_text(scratch, KEY_LACKS));
    field_add_count(&request, "file_max", STAGING_FILE_MAX);
    field_add_count(&request, "bytes_max", STAGING_BYTES_MAX);
    /* The sandbox sets to work while libgit2 loads. */
    if (!scratch_send_request(sandbox, &container, FRAME_SCRATCH_COLLECT, &request, &fetched->conn,
                              err) ||
        !conn_send(&fetched->conn, clock_ms() + SCRATCH_SILENCE_MS, err))
        return false;
    if (!scratch_open_staging(sandbox, scratch, &fetched->staging, err))
        return false;
    git_oid tree;
    fetched->work.base = oid_from(scratch_text(scratch, "base"));
    fetched->work.start = oid_from(scratch_text(scratch, "start"));
    OWNED_JSON json_t *report = NULL;
    if (!receive(fetched, &tree, &report, err)) {
        err->is_transient |= sandbox->is_pod && fetched->conn.ended;
        return err->kind != ERR_REFUSED &&
               err_context(err, "collecting the work of %s", scratch->id);
    }
    if (!work_check(&fetched->staging, &fetched->work, &tree, err)) {
        bool may_help = !*lacks_all && err->cause == ENOENT;
        *lacks_all = true;
        return may_help && err_transient(err);
    }
    if (sandbox->is_pod) {
        json_object_set_new(
            scratch->state, KEY_COLLECTED,
            json_pack("{s:s,s:O}", "time", clock_iso(clock_wall_us()).text, "report", report));
        if (!scratch_save(scratch, err))
            return false;
    }
    /* It only saves sending those objects again, so a full disk need not stand in the way. */
    if (*scratch_text(scratch, KEY_LACKS) && fetched->work.host_changes.count &&
        !*scratch_text(scratch, "run")) {
        scratch_set(scratch, KEY_LACKS, "");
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
