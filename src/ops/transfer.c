/* Operations that carry files and commits into and out of a scratch sandbox. */
#include "ops/ops.h"

#include "transfer/transfer.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    STATUS_MISSING = 66,
    SIZE_LINE_MAX = 32
};

struct opened {
    struct sandbox sandbox;
    struct scratch scratch;
    struct dispatch dispatch;
};
#define OPENED_NONE ((struct opened){.scratch = SCRATCH_NONE})

static void opened_free(struct opened *self)
{
    scratch_free(&self->scratch);
    sandbox_free(&self->sandbox);
}

static bool open_sandbox(const char *id, struct opened *self, struct err *err)
{
    self->dispatch.sandbox = &self->sandbox;
    return scratch_enter(id, &self->sandbox, err) &&
           scratch_load(self->sandbox.names.scratch, &self->scratch, err);
}

/* As for scp, a slash before the colon makes it a path on the host. */
static const char *path_after_id(const char *operand)
{
    size_t length = strcspn(operand, ":/");
    return length && operand[length] == ':' ? operand + length + 1 : NULL;
}

struct trust {
    const struct op *op;
    bool is_given;
};

static bool trusts(const void *context)
{
    const struct trust *self = context;
    return self->is_given || (self->op->ask && !self->op->is_json &&
                              self->op->ask("Write files that the host would execute?"));
}

static bool copy_out(struct opened *self, struct copy *copy, struct err *err)
{
    OWNED_STAGING struct staging_repo staging = STAGING_NONE;
    OWNED_STRS struct strs executed = {0};
    if (!scratch_open_staging(&self->sandbox, &self->scratch, &staging, err))
        return false;
    staging_list_executed(&staging, &executed);
    staging_close(&staging);
    copy->executed = &executed;
    bool ok = transfer_copy_out(&self->dispatch, copy, err);
    copy->executed = NULL;
    return ok;
}

bool op_cp(struct op *op, const char *source, const char *target, bool trust, struct err *err)
{
    const char *from = path_after_id(source), *to = path_after_id(target);
    if (!from == !to || !*(from ? target : source)) {
        err_usage(err, "cp needs one side as ID:PATH, and the other as a path on the host");
        return err_hint(err, "Write a host's path that has a colon as ./PATH.");
    }
    if (trust && to)
        log_warning("--trust is only for what comes out");
    OWNED char *id = from ? str_ndup(source, (size_t)(from - source - 1))
                          : str_ndup(target, (size_t)(to - target - 1));
    CLEANUP(opened_free) struct opened self = OPENED_NONE;
    struct trust asking = {op, trust};
    struct copy copy = {from ? from : source, to ? to : target, .trusts = trusts,
                        .context = &asking};
    if (!open_sandbox(id, &self, err))
        return false;
    bool ok = from ? copy_out(&self, &copy, err)
                   : transfer_copy_in(&self.dispatch, scratch_text(&self.scratch, "repository"),
                                      &copy, err);
    OWNED char *written = copy.written;
    if (ok)
        op->result =
            json_pack("{s:s,s:o,s:I,s:I}", "id", self.scratch.id, "path", json_text(written),
                      "files", (json_int_t)copy.files, "bytes", (json_int_t)copy.bytes);
    return ok || (err->kind == ERR_FAILURE && err_context(err, "copying %s", source));
}

bool op_scratch_sync(struct op *op, const char *id, struct err *err)
{
    CLEANUP(opened_free) struct opened self = OPENED_NONE;
    OWNED char *commit =
        open_sandbox(id, &self, err) ? transfer_sync(&self.dispatch, &self.scratch, err) : NULL;
    if (!commit)
        return false;
    op->result =
        json_pack("{s:s,s:s,s:s}", "id", self.scratch.id, "branch", SYNC_BRANCH, "commit", commit);
    op->summary =
        str_fmt("the branch " SYNC_BRANCH " in %s is at %.12s; merge it or rebase onto it there",
                id, commit);
    return true;
}

bool op_read_file(const char *id, const char *path, int64_t offset, int64_t most,
                  struct buf *content, int64_t *size, struct err *err)
{
    CLEANUP(opened_free) struct opened self = OPENED_NONE;
    OWNED char *inside = transfer_path_inside(path);
    OWNED char *first = str_fmt("+%lld", (long long)offset + 1);
    OWNED char *count = str_fmt("%lld", (long long)most);
    OWNED_FD int spool = open_sandbox(id, &self, err) ? transfer_spool(err) : -1;
    struct script script = {
        "test -f \"$1\" || exit 66; wc -c <\"$1\"; tail -c \"$2\" \"$1\" | head -c \"$3\"",
        ARGV(inside, first, count), .output = spool, .output_max = most + SIZE_LINE_MAX};
    if (spool < 0)
        return false;
    if (!transfer_run(&self.dispatch, &script, err)) {
        if (script.status != STATUS_MISSING)
            return false;
        err_usage(err, "there is no file %s", inside);
        return err_code(err, CODE_NOT_FOUND);
    }
    if (!fd_read_at(spool, 0, SIZE_MAX, content))
        return err_sys(err, "cannot read a file of our own");
    *size = strtoll(buf_str(content), NULL, 10);
    size_t line = strcspn(buf_str(content), "\n");
    buf_drop(content, line + (line < content->len));
    return true;
}

bool op_write_file(const char *id, const char *path, struct chunk content, struct err *err)
{
    CLEANUP(opened_free) struct opened self = OPENED_NONE;
    OWNED char *inside = transfer_path_inside(path);
    OWNED_FD int spool = open_sandbox(id, &self, err) ? transfer_spool(err) : -1;
    /* It arrives whole before the old content goes, and the file keeps its mode and links. */
    OWNED char *length = str_fmt("%zu", content.length);
    struct script script = {
        "draft=$(mktemp); trap 'rm -f \"$draft\"' EXIT; cat >\"$draft\"\n"
        "test \"$(wc -c <\"$draft\")\" = \"$2\"; mkdir -p \"${1%/*}/\"; cat \"$draft\" >\"$1\"",
        ARGV(inside, length), .input = spool};
    if (spool < 0)
        return false;
    return fd_write_all(spool, content.bytes, content.length)
               ? transfer_run(&self.dispatch, &script, err)
               : err_sys(err, "cannot store it on the host");
}
