#include "container/porter.h"

#include "base/fd.h"
#include "container/blueprint.h"
#include "protocol/places.h"

#include <poll.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    READ_MAX = 256 << 10,
    SILENCE_MINUTES = 4 /* it says nothing while it removes a large tree */
};

json_t *porter_spec(const struct sandbox *sandbox, const char *image, const char *step)
{
    return json_pack("{s:s,s:s,s:s,s:[s],s:[s],s:{s:s,s:s,s:s},"
                     "s:{s:s,s:b,s:[s],s:[s,s,s,s],s:[s],s:{s:s},s:[]}}",
                     "Image", image, "User", "0:0", "WorkingDir", "/", "Entrypoint",
                     PLACE_SCRIPTS "/porter", "Cmd", step, "Labels", LABEL_MANAGED, "1",
                     LABEL_TRANSFER, sandbox->names.login, LABEL_TRANSFER_STEP, step, "HostConfig",
                     "NetworkMode", "none", "ReadonlyRootfs", true, "CapDrop", "ALL", "CapAdd",
                     "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "SecurityOpt",
                     "no-new-privileges", "LogConfig", "Type", "none", "Mounts");
}

static json_t *describe(const struct sandbox *sandbox, const struct errand *errand,
                        const struct engine_traits *traits)
{
    json_t *spec = porter_spec(sandbox, errand->image, errand->verb);
    json_t *host = json_at(spec, "HostConfig");
    json_object_update_new(spec, json_pack("{s:b,s:b,s:b}", "OpenStdin", true, "StdinOnce", true,
                                           "AttachStdin", true));
    if (errand->script)
        json_object_set_new(spec, "Entrypoint", json_pack("[s]", errand->script));
    if (errand->option)
        json_array_append_new(json_at(spec, "Cmd"), json_string(errand->option));
    for (size_t i = 0; i < errand->volumes->count; i++) {
        const char *name = errand->volumes->items[i];
        json_array_append_new(json_at(host, "Mounts"),
                              json_pack("{s:s,s:s,s:s+,s:b}", "Type", "volume", "Source", name,
                                        "Target", "/volumes/", name, "ReadOnly",
                                        str_eq(errand->verb, "pack")));
    }
    if (errand->processes_of) {
        json_object_set_new(host, "PidMode", json_sprintf("container:%s", errand->processes_of));
        json_array_append_new(json_at(host, "CapAdd"), json_string("SYS_PTRACE"));
    }
    blueprint_suit_engine(&(struct blueprint){.traits = *traits}, host);
    return spec;
}

bool porter_send(const struct sandbox *sandbox, const struct errand *errand, struct porter *porter,
                 struct err *err)
{
    const struct engine *engine = &sandbox->engine;
    struct engine_traits traits;
    if (!engine_traits(engine, &traits, err))
        return false;
    if (sodium_init() < 0)
        abort();
    OWNED_JSON json_t *spec = describe(sandbox, errand, &traits);
    porter->engine = engine;
    porter->name = str_fmt("%s-%s-%08x", sandbox->names.login, errand->verb, randombytes_random());
    porter->piece = mem_alloc(READ_MAX);
    if (!container_create(engine, porter->name, spec, err))
        return false;
    OWNED char *path =
        str_fmt("/containers/%s/attach?stream=1&stdin=1&stdout=1&stderr=1", porter->name);
    porter->fd = engine_hijack(engine, path, "", err);
    return porter->fd >= 0 && container_act(engine, porter->name, "start", err);
}

void porter_dismiss(struct porter *porter)
{
    struct err ignored; /* the next command removes what is left */
    fd_close(&porter->fd);
    if (porter->name)
        (void)object_remove(porter->engine, CONTAINER, porter->name, &ignored);
    if (porter->piece)
        mem_wipe(porter->piece, READ_MAX);
    wrapping_free(&porter->wrapping);
    free(porter->piece);
    free(porter->name);
    *porter = PORTER_NONE;
}

static bool gave_up(const struct porter *porter, struct err *err)
{
    const char *said = buf_str(&porter->wrapping.stderr_text);
    if (!*said)
        return err_set(err, "the container %s was stopped, or the engine went away", porter->name);
    err_set(err, "%.*s", (int)strcspn(said, "\n"), said);
    return str_starts(said, PORTER_DISK_FULL) ? err_cure(err, "Make room on the engine's disk.")
                                              : false;
}

/* Takes what has come, which may be nothing. The end of the stream is always a failure. */
static bool hear(struct porter *porter, struct piece *piece, struct err *err)
{
    ssize_t got = read(porter->fd, porter->piece, READ_MAX);
    if (got == 0 || (got < 0 && !fd_would_block()))
        return gave_up(porter, err);
    size_t length = got > 0 ? wrapping_strip(&porter->wrapping, porter->piece, (size_t)got) : 0;
    size_t room = sizeof porter->last - 1, fresh = length < room ? length : room;
    memmove(porter->last, porter->last + fresh, room - fresh);
    memcpy(porter->last + room - fresh, porter->piece + length - fresh, fresh);
    *piece = (struct piece){porter->piece, length};
    return true;
}

static bool await(const struct porter *porter, struct pollfd *fd, struct err *err)
{
    if (poll(fd, 1, SILENCE_MINUTES * 60000) != 0)
        return true;
    err_set(err, "nothing came from the container %s for %d minutes", porter->name,
            SILENCE_MINUTES);
    return err_cure(err, "Check the engine, then try again.");
}

static bool next_output(void *context, struct piece *piece, struct err *err)
{
    struct porter *porter = context;
    for (piece->length = 0; !piece->length;) {
        if (!await(porter, &(struct pollfd){.fd = porter->fd, .events = POLLIN}, err) ||
            !hear(porter, piece, err))
            return false;
    }
    return true;
}

struct inflow porter_output(struct porter *porter)
{
    return (struct inflow){next_output, porter};
}

/* It listens meanwhile: a porter that complains has failed, and one that is not heard may stall. */
static bool tell(struct porter *porter, struct piece piece, struct err *err)
{
    for (struct piece unasked; piece.length;) {
        struct pollfd fd = {.fd = porter->fd, .events = POLLIN | POLLOUT};
        if (!await(porter, &fd, err) || ((fd.revents & ~POLLOUT) && !hear(porter, &unasked, err)))
            return false;
        if (strchr(buf_str(&porter->wrapping.stderr_text), '\n'))
            return gave_up(porter, err);
        ssize_t wrote = write(porter->fd, piece.bytes, piece.length);
        if (wrote > 0)
            piece = (struct piece){piece.bytes + wrote, piece.length - (size_t)wrote};
        else if (!fd_would_block())
            return porter_await(porter, NULL, err) && gave_up(porter, err);
    }
    return true;
}

/* Each piece has its length before it, since not every way to an engine can be half closed. */
static bool put_input(void *porter, struct piece piece, struct err *err)
{
    OWNED char *head = str_fmt("%zu\n", piece.length);
    return tell(porter, (struct piece){head, strlen(head)}, err) && tell(porter, piece, err);
}

struct outflow porter_input(struct porter *porter)
{
    return (struct outflow){put_input, porter};
}

bool porter_await(struct porter *porter, struct buf *said, struct err *err)
{
    for (struct piece piece; !str_eq(porter->last, PORTER_DONE);) {
        if (!next_output(porter, &piece, err))
            return false;
        if (said)
            buf_add_bytes(said, piece.bytes, piece.length);
    }
    return true;
}

bool porter_ask_again(struct porter *porter, struct buf *said, struct err *err)
{
    memset(porter->last, 0, sizeof porter->last);
    return tell(porter, (struct piece){"\n", 1}, err) && porter_await(porter, said, err);
}
