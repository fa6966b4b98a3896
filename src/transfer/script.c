#include "transfer/transfer.h"

#include "protocol/paths.h"

#include <string.h>
#include <unistd.h>

enum {
    STDERR_MAX = 1000
};

struct capture {
    struct script *script;
    int64_t bytes;
    struct buf stderr_text;
};

static bool on_started(void *context, const struct frame *frame, struct err *err)
{
    (void)context, (void)frame, (void)err;
    return true;
}

static bool on_output(void *context, const struct frame *frame, struct err *err)
{
    struct capture *self = context;
    if (frame->type == FRAME_STDERR && self->stderr_text.len < STDERR_MAX)
        buf_add_bytes(&self->stderr_text, frame->bytes, frame->length);
    if (frame->type != FRAME_STDOUT || !self->script->output)
        return true;
    self->bytes += (int64_t)frame->length;
    if (self->bytes > self->script->output_max)
        return err_set(err, "it passes the limit of %lld MiB",
                       (long long)(self->script->output_max >> 20));
    return fd_write_all(self->script->output, frame->bytes, frame->length) ||
           err_sys(err, "cannot store it on the host");
}

bool transfer_run(struct dispatch *dispatch, struct script *script, struct err *err)
{
    OWNED_REQUEST struct run_request request = {
        .mode = RUN_EXEC, .workdir = PATH_PROJECT, .umask = 022, .has_stdin = script->input != 0};
    struct capture capture = {.script = script};
    struct run_callbacks callbacks = {.started = on_started,
                                      .output = on_output,
                                      .context = &capture,
                                      .input = script->input,
                                      .address = &dispatch->cache.address};
    struct run_result result = {0};
    strs_split(&request.argv, "/bin/sh -ec", " ");
    strs_add(&request.argv, script->text);
    strs_add(&request.argv, "sh");
    for (size_t i = 0; script->words[i]; i++)
        strs_add(&request.argv, script->words[i]);
    if (script->input && lseek(script->input, 0, SEEK_SET) < 0)
        return err_sys(err, "cannot read a file of our own");
    dispatch->request = &request;
    dispatch->is_own = true;
    bool ran = dispatch_run(dispatch, &callbacks, &result, err);
    OWNED char *said = buf_take(&capture.stderr_text);
    dispatch->request = NULL;
    script->status = ran ? result.status : STATUS_FAILED;
    if (!ran || !result.status)
        return ran;
    OWNED char *sentence = summary_sentence(&result);
    const char *why = *sentence ? sentence : *said ? said : "it failed with no error output";
    return err_set(err, "%.*s", (int)strcspn(why, "\n"), why);
}

int transfer_spool(struct err *err)
{
    OWNED char *state = state_folder();
    return file_create_unnamed(state, err);
}

char *transfer_path_inside(const char *path)
{
    if (str_eq(path, "~") || str_starts(path, "~/"))
        return str_fmt(PATH_HOME "%s", path + 1);
    return *path == '/' ? str_dup(path) : str_fmt(PATH_PROJECT "/%s", path);
}

bool transfer_check_links(const struct layout *layout, const struct strs *links, const char *real,
                          struct err *err)
{
    for (size_t i = 0; i < links->count; i++) {
        if (!layout_is_exposed(layout, links->items[i]) || layout_is_exposed(layout, real))
            continue;
        err_refuse(err,
                   "to follow %s out of the workspace, since a sandbox could have made that link",
                   links->items[i]);
        return err_hint(err, "If you mean %s, name that.", real);
    }
    return true;
}
