#include "instance/helper.h"

#include "protocol/paths.h"

#include <fcntl.h>
#include <poll.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    READ_MAX = 256 << 10,
    SILENCE_MINUTES = 4 /* it says nothing while it removes a large tree */
};

/* The script's path is a stored format: an interrupted import is finished in the image that began
 * it. */
struct container_spec helper_spec(const struct sandbox *sandbox, const char *name,
                                  const char *image, const char *step)
{
    struct container_spec spec = {.name = name,
                                  .image = image,
                                  .user = "0:0",
                                  .workdir = "/",
                                  .entrypoint = PATH_SCRIPTS "/porter",
                                  .is_read_only = true};
    strs_add(&spec.command, step);
    strs_split(&spec.capabilities, "CHOWN DAC_OVERRIDE FOWNER FSETID", " ");
    strs_add(&spec.labels, LABEL_MANAGED "=1");
    strs_addf(&spec.labels, LABEL_TRANSFER "=%s", sandbox->names.login);
    strs_addf(&spec.labels, LABEL_TRANSFER_STEP "=%s", step);
    return spec;
}

static void add_job(const struct helper_job *job, struct container_spec *spec)
{
    spec->has_stdin = true;
    spec->processes_of = job->processes_of;
    if (job->processes_of)
        strs_add(&spec->capabilities, "SYS_PTRACE");
    if (job->script)
        spec->entrypoint = job->script;
    if (job->option)
        strs_add(&spec->command, job->option);
    for (size_t i = 0; i < job->volumes->count; i++) {
        const char *name = job->volumes->items[i];
        container_mounts_add(&spec->mounts,
                             (struct container_mount){MOUNT_VOLUME, name,
                                                      arena_fmt(&spec->arena, "/volumes/%s", name),
                                                      str_eq(job->verb, "pack")});
    }
}

bool helper_run(const struct engine *engine, const struct container_spec *spec,
                struct helper_container *helper, struct err *err)
{
    helper->engine = engine;
    helper->name = str_dup(spec->name);
    helper->chunk = mem_alloc(READ_MAX);
    if (!container_create(engine, spec, err))
        return false;
    helper->fd = container_attach(engine, helper->name, true, err);
    return helper->fd >= 0 && container_start(engine, helper->name, err);
}

bool helper_start(const struct sandbox *sandbox, const struct helper_job *job,
                  struct helper_container *helper, struct err *err)
{
    if (sodium_init() < 0)
        abort();
    OWNED char *name = str_fmt("%s-%s-%08x", sandbox->names.login, job->verb, randombytes_random());
    OWNED_CONTAINER_SPEC struct container_spec spec =
        helper_spec(sandbox, name, job->image, job->verb);
    add_job(job, &spec);
    return helper_run(&sandbox->engine, &spec, helper, err);
}

void helper_remove(struct helper_container *helper)
{
    struct err ignored; /* the next command removes what is left */
    fd_close(&helper->fd);
    if (helper->name)
        (void)container_remove(helper->engine, helper->name, &ignored);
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
    output += str_starts(output, "sandbox: ") ? strlen("sandbox: ") : 0;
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

/* It listens meanwhile: a helper that writes to stderr has failed, and unread output stalls it. */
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

#define TARGET "/to-remove"
/* The engine takes a path, and another sandbox could put a link there meanwhile. */
#define SCRIPT \
    "[ \"$(stat -c %d:%i " TARGET ")\" = \"$0\" ] && find " TARGET " -xdev -mindepth 1 -delete"

/* After a plain `nuke`, only the base image is left. */
static const char *choose_image(const struct sandbox *sandbox, struct err *err)
{
    const char *images[] = {sandbox->names.image, sandbox->layout.config->base_image};
    for (size_t i = 0; i < COUNT(images); i++) {
        bool exists;
        if (!image_exists(&sandbox->engine, images[i], &exists, err))
            return NULL;
        if (exists)
            return images[i];
    }
    err_set(err, "the engine has no image to do that with");
    return NULL;
}

/* It is labelled as a helper, so that the next command removes one that was left behind. */
bool root_cleanup_empty_folder(const struct sandbox *sandbox, int parent, const char *path,
                               struct err *err)
{
    const struct engine *engine = &sandbox->engine;
    struct engine_traits traits;
    struct stat folder;
    if (fstatat(parent, path_name(path), &folder, AT_SYMLINK_NOFOLLOW) < 0)
        return err_sys(err, "cannot examine it");
    if (!engine_traits(engine, &traits, err))
        return false;
    if (!S_ISDIR(folder.st_mode) || !traits.shares_kernel)
        return err_set(err, "it is no folder that the engine can see");
    const char *image = choose_image(sandbox, err);
    if (!image)
        return false;
    OWNED char *name = str_fmt("%s-root-cleanup", sandbox->names.login);
    OWNED_CONTAINER_SPEC struct container_spec spec =
        helper_spec(sandbox, name, image, "root-cleanup");
    spec.entrypoint = "/bin/sh";
    strs_free(&spec.command);
    strs_split(&spec.command, "-c\nPATH=/usr/bin:/bin; " SCRIPT, "\n");
    strs_addf(&spec.command, "%llu:%llu", (unsigned long long)folder.st_dev,
              (unsigned long long)folder.st_ino);
    container_mounts_add(&spec.mounts, (struct container_mount){MOUNT_BIND, path, TARGET, false});
    if (!container_create(engine, &spec, err))
        return false;
    bool ran = container_start(engine, name, err) && container_wait(engine, name, err);
    return container_remove(engine, name, ran ? err : ERR_IGNORED) && ran;
}
