#include "run/run.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

void artifacts_close(struct artifacts *self)
{
    fd_close(&self->file);
    fd_close(&self->folder);
    free(self->name);
    self->name = NULL;
}

static void drop(struct artifacts *self, const struct err *why)
{
    if (self->file >= 0)
        unlinkat(self->folder, path_name(self->name), 0);
    fd_close(&self->file);
    if (self->unwritten++)
        return;
    self->failure = *why;
    err_context(&self->failure, "collecting %.300s", self->name);
}

/* The name is the container's word, so it is walked like any untrusted path. */
static bool begin(struct artifacts *self, const struct frame *frame, struct err *err)
{
    artifacts_close(self);
    if (!self->request->artifacts.count || ++self->count > ARTIFACTS_MAX)
        return err_set(err, "the sandbox sent more artifacts than it was asked for");
    self->name = str_fmt(RECORD_ARTIFACTS "/%.*s", (int)frame->length, frame->bytes);
    OWNED char *parent = path_parent(self->name);
    OWNED_STRS struct strs parts = {0};
    strs_split(&parts, parent, "/");
    if (parts.count > ARTIFACT_DEPTH_MAX)
        return err_set(err, "the sandbox sent an artifact more than %d folders deep",
                       ARTIFACT_DEPTH_MAX);
    self->folder = dir_make_beneath(self->record->folder, parent, 0700, err);
    if (self->folder >= 0)
        self->file = file_create(self->folder, path_name(self->name), 0600, err);
    if (self->file < 0)
        drop(self, err);
    return true;
}

bool artifacts_take(struct artifacts *self, const struct frame *frame, struct err *err)
{
    if (frame->type == FRAME_FILE)
        return begin(self, frame, err);
    if (frame->type == FRAME_EXECUTABLE && self->file >= 0)
        (void)fchmod(self->file, 0700);
    self->bytes += (int64_t)frame->length;
    if (!self->name || self->bytes > self->request->artifact_limit)
        return err_set(err, "the sandbox sent more artifacts than it was asked for");
    if (self->file >= 0 && !fd_write_all(self->file, frame->bytes, frame->length)) {
        err_sys(err, "cannot write it");
        drop(self, err);
    }
    return true;
}
