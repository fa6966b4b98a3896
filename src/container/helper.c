#include "container/helper.h"

#include "base/fd.h"
#include "container/spec.h"
#include "protocol/paths.h"

#include <poll.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    READ_MAX = 256 << 10,
    SILENCE_MINUTES = 4 /* it says nothing while it removes a large tree */
};

json_t *helper_spec(const struct sandbox *sandbox, const char *image, const char *step)
{
    return json_pack("{s:s,s:s,s:s,s:[s],s:[s],s:{s:s,s:s,s:s},"
                     "s:{s:s,s:b,s:[s],s:[s,s,s,s],s:[s],s:{s:s},s:[]}}",
                     "Image", image, "User", "0:0", "WorkingDir", "/", "Entrypoint",
                     PATH_SCRIPTS "/porter", "Cmd", step, "Labels", LABEL_MANAGED, "1",
                     LABEL_TRANSFER, sandbox->names.login, LABEL_TRANSFER_STEP, step, "HostConfig",
                     "NetworkMode", "none", "ReadonlyRootfs", true, "CapDrop", "ALL", "CapAdd",
                     "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "SecurityOpt",
                     "no-new-privileges", "LogConfig", "Type", "none", "Mounts");
}

static json_t *describe(const struct sandbox *sandbox, const struct helper_job *job,
                        const struct engine_traits *traits)
{
    json_t *config = helper_spec(sandbox, job->image, job->verb);
    json_t *host = json_at(config, "HostConfig");
    json_object_update_new(config, json_pack("{s:b,s:b,s:b}", "OpenStdin", true, "StdinOnce", true,
                                             "AttachStdin", true));
    if (job->script)
        json_object_set_new(config, "Entrypoint", json_pack("[s]", job->script));
    if (job->option)
        json_array_append_new(json_at(config, "Cmd"), json_string(job->option));
    for (size_t i = 0; i < job->volumes->count; i++) {
        const char *name = job->volumes->items[i];
        json_array_append_new(json_at(host, "Mounts"),
                              json_pack("{s:s,s:s,s:s+,s:b}", "Type", "volume", "Source", name,
                                        "Target", "/volumes/", name, "ReadOnly",
                                        str_eq(job->verb, "pack")));
    }
    if (job->processes_of) {
        json_object_set_new(host, "PidMode", json_sprintf("container:%s", job->processes_of));
        json_array_append_new(json_at(host, "CapAdd"), json_string("SYS_PTRACE"));
    }
    container_spec_adapt_to_engine(&(struct container_spec){.traits = *traits}, host);
    return config;
}

bool helper_start(const struct sandbox *sandbox, const struct helper_job *job,
                  struct helper_container *helper, struct err *err)
{
    const struct engine *engine = &sandbox->engine;
    struct engine_traits traits;
    if (!engine_traits(engine, &traits, err))
        return false;
    if (sodium_init() < 0)
        abort();
    OWNED_JSON json_t *config = describe(sandbox, job, &traits);
    helper->engine = engine;
    helper->name = str_fmt("%s-%s-%08x", sandbox->names.login, job->verb, randombytes_random());
    helper->chunk = mem_alloc(READ_MAX);
    if (!container_create(engine, helper->name, config, err))
        return false;
    OWNED char *path =
        str_fmt("/containers/%s/attach?stream=1&stdin=1&stdout=1&stderr=1", helper->name);
    helper->fd = engine_hijack(engine, path, "", err);
    return helper->fd >= 0 && container_action(engine, helper->name, "start", err);
}

void helper_remove(struct helper_container *helper)
{
    struct err ignored; /* the next command removes what is left */
    fd_close(&helper->fd);
    if (helper->name)
        (void)object_remove(helper->engine, CONTAINER, helper->name, &ignored);
    if (helper->chunk)
        mem_wipe(helper->chunk, READ_MAX);
    demux_free(&helper->demux);
    free(helper->chunk);
    free(helper->name);
    *helper = HELPER_NONE;
}

static bool report_failure(const struct helper_container *helper, struct err *err)
{
    const char *output = buf_str(&helper->demux.stderr_text);
    if (!*output)
        return err_set(err, "the container %s was stopped, or the engine went away", helper->name);
    err_set(err, "%.*s", (int)strcspn(output, "\n"), output);
    if (!str_starts(output, HELPER_DISK_FULL))
        return false;
    err_code(err, CODE_DISK_FULL);
    return err_hint(err, "Make room on the engine's disk.");
}

/* Takes what has come, which may be nothing. The end of the stream is always a failure. */
static bool read_output(struct helper_container *helper, struct chunk *chunk, struct err *err)
{
    ssize_t got = read(helper->fd, helper->chunk, READ_MAX);
    if (got == 0 || (got < 0 && !fd_would_block()))
        return report_failure(helper, err);
    size_t length = got > 0 ? demux_strip(&helper->demux, helper->chunk, (size_t)got) : 0;
    size_t room = sizeof helper->last - 1, fresh = length < room ? length : room;
    memmove(helper->last, helper->last + fresh, room - fresh);
    memcpy(helper->last + room - fresh, helper->chunk + length - fresh, fresh);
    *chunk = (struct chunk){helper->chunk, length};
    return true;
}

static bool await(const struct helper_container *helper, struct pollfd *fd, struct err *err)
{
    if (poll(fd, 1, SILENCE_MINUTES * 60000) != 0)
        return true;
    err_set(err, "nothing came from the container %s for %d minutes", helper->name,
            SILENCE_MINUTES);
    return err_hint(err, "Check the engine, then try again.");
}

static bool next_output(void *context, struct chunk *chunk, struct err *err)
{
    struct helper_container *helper = context;
    for (chunk->length = 0; !chunk->length;) {
        if (!await(helper, &(struct pollfd){.fd = helper->fd, .events = POLLIN}, err) ||
            !read_output(helper, chunk, err))
            return false;
    }
    return true;
}

struct byte_source helper_output(struct helper_container *helper)
{
    return (struct byte_source){next_output, helper};
}

/* It listens meanwhile: a porter that complains has failed, and one that is not heard may stall. */
static bool write_input(struct helper_container *helper, struct chunk chunk, struct err *err)
{
    for (struct chunk unasked; chunk.length;) {
        struct pollfd fd = {.fd = helper->fd, .events = POLLIN | POLLOUT};
        if (!await(helper, &fd, err) ||
            ((fd.revents & ~POLLOUT) && !read_output(helper, &unasked, err)))
            return false;
        if (strchr(buf_str(&helper->demux.stderr_text), '\n'))
            return report_failure(helper, err);
        ssize_t wrote = write(helper->fd, chunk.bytes, chunk.length);
        if (wrote > 0)
            chunk = (struct chunk){chunk.bytes + wrote, chunk.length - (size_t)wrote};
        else if (!fd_would_block())
            return helper_wait(helper, NULL, err) && report_failure(helper, err);
    }
    return true;
}

/* Each piece has its length before it, since not every way to an engine can be half closed. */
static bool put_input(void *helper, struct chunk chunk, struct err *err)
{
    OWNED char *head = str_fmt("%zu\n", chunk.length);
    return write_input(helper, (struct chunk){head, strlen(head)}, err) &&
           write_input(helper, chunk, err);
}

struct byte_sink helper_input(struct helper_container *helper)
{
    return (struct byte_sink){put_input, helper};
}

bool helper_wait(struct helper_container *helper, struct buf *output, struct err *err)
{
    for (struct chunk chunk; !str_eq(helper->last, HELPER_DONE);) {
        if (!next_output(helper, &chunk, err))
            return false;
        if (output)
            buf_add_bytes(output, chunk.bytes, chunk.length);
    }
    return true;
}

bool helper_repeat(struct helper_container *helper, struct buf *output, struct err *err)
{
    memset(helper->last, 0, sizeof helper->last);
    return write_input(helper, (struct chunk){"\n", 1}, err) && helper_wait(helper, output, err);
}
