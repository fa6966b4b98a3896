/* `volumes export` and `volumes import`, and the file or standard stream that they use. */
#include "ops/ops.h"

#include "volumes/volumes.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct stream_file {
    const char *path;
    int fd;
    char *draft; /* what is written, until it is whole */
    char *chunk;
};
#define STREAM_FILE_NONE ((struct stream_file){.fd = -1})
#define OWNED_STREAM_FILE CLEANUP(stream_file_close)

static const char *unfinished;

static void remove_unfinished(void)
{
    unlink(unfinished);
}

static void stream_file_close(struct stream_file *file)
{
    if (file->draft && file->fd >= 0)
        unlink(file->draft);
    fatal_signal_set_handler(NULL);
    fd_close(&file->fd);
    free(file->draft);
    free(file->chunk);
}

static bool check_opened(const struct stream_file *file, struct err *err)
{
    if (file->fd < 0)
        return err_sys(err, "cannot open %s", file->path);
    if (!isatty(file->fd))
        return true;
    err_usage(err, "a terminal cannot carry volumes");
    return err_hint(err, "Name a file, or use a pipe.");
}

static bool next_chunk(void *context, struct chunk *chunk, struct err *err)
{
    struct stream_file *file = context;
    ssize_t got;
    while ((got = read(file->fd, file->chunk, CHUNK_MAX)) < 0) {
        if (!fd_would_block())
            return err_sys(err, "cannot read %s", file->path);
        poll(&(struct pollfd){.fd = file->fd, .events = POLLIN}, 1, -1);
    }
    *chunk = (struct chunk){file->chunk, (size_t)got};
    return true;
}

static bool stream_file_open(struct stream_file *file, const char *path, struct byte_source *in,
                             struct err *err)
{
    bool is_standard = str_eq(path, "-");
    file->path = is_standard ? "stdin" : path;
    file->chunk = mem_alloc(CHUNK_MAX);
    file->fd =
        is_standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    *in = (struct byte_source){next_chunk, file};
    return check_opened(file, err);
}

static bool put_chunk(void *context, struct chunk chunk, struct err *err)
{
    const struct stream_file *file = context;
    return fd_write_all(file->fd, chunk.bytes, chunk.length) ||
           err_sys(err, "cannot write %s", file->path);
}

/* A link is replaced and not followed, since a container may have left it. */
static int open_to_write(struct stream_file *file)
{
    struct stat info;
    bool exists = lstat(file->path, &info) == 0;
    if (exists && !S_ISREG(info.st_mode) &&
        (!S_ISLNK(info.st_mode) || str_starts(file->path, "/dev/")))
        return open(file->path, O_WRONLY | O_CLOEXEC);
    unfinished = file->draft = str_fmt("%s.partial-XXXXXX", file->path);
    int fd = mkostemp(file->draft, O_CLOEXEC);
    if (fd >= 0)
        fatal_signal_set_handler(remove_unfinished);
    return fd;
}

/* A regular file is private to the user, and has its name only from stream_file_finish on. */
static bool stream_file_create(struct stream_file *file, const char *path, struct byte_sink *out,
                               struct err *err)
{
    bool is_standard = str_eq(path, "-");
    file->path = is_standard ? "stdout" : path;
    file->fd = is_standard ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0) : open_to_write(file);
    *out = (struct byte_sink){put_chunk, file};
    return check_opened(file, err);
}

static bool stream_file_finish(struct stream_file *file, struct err *err)
{
    if (file->draft && (fsync(file->fd) < 0 || rename(file->draft, file->path) < 0))
        return err_sys(err, "cannot save %s", file->path);
    fd_close(&file->fd);
    return true;
}

/* A container could have put a FIFO there, to stall us or to read the export. */
static bool check_destination(const struct sandbox *sandbox, const char *path, struct err *err)
{
    struct stat info;
    if (str_eq(path, "-") || stat(path, &info) < 0 || !S_ISFIFO(info.st_mode))
        return true;
    OWNED char *real = realpath(path, NULL);
    if (!real || !layout_is_exposed(&sandbox->layout, real))
        return true;
    err_refuse(err, "to use %s: it is a FIFO, in a place where a sandbox can write", path);
    return err_hint(err, "Remove it, or give - and use a pipe.");
}

static void describe(struct op *op, const struct sandbox *sandbox, bool encrypted, json_t *moved)
{
    op->result = json_pack("{s:s,s:b,s:O}", "login", sandbox->names.login, "encrypted", encrypted,
                           "volumes", moved);
}

bool op_volumes_export(struct op *op, const struct volumes_request *request, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_SECRET struct secret *typed = NULL;
    OWNED_STREAM_FILE struct stream_file file = STREAM_FILE_NONE;
    OWNED_JSON json_t *moved = json_array();
    struct secret *passphrase = request->passphrase;
    struct byte_sink out;
    if (!sandbox_open(&sandbox, err) || !check_destination(&sandbox, request->path, err))
        return false;
    if (request->credentials && !passphrase) {
        passphrase = typed = request->ask_passphrase(true, err);
        if (!passphrase)
            return false;
    }
    if (!stream_file_create(&file, request->path, &out, err) ||
        !volumes_export(&sandbox, passphrase, out, moved, err) || !stream_file_finish(&file, err))
        return false;
    describe(op, &sandbox, passphrase != NULL, moved);
    return true;
}

bool op_volumes_import(struct op *op, const struct volumes_request *request, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_SECRET struct secret *typed = NULL;
    OWNED_STREAM_FILE struct stream_file file = STREAM_FILE_NONE;
    OWNED_VOLUME_ARCHIVE struct volume_archive archive = {0};
    OWNED_JSON json_t *moved = json_array();
    struct secret *passphrase = request->passphrase;
    struct byte_source in;
    if (!sandbox_open(&sandbox, err) || !check_destination(&sandbox, request->path, err))
        return false;
    if (!stream_file_open(&file, request->path, &in, err) ||
        !volume_archive_open(&archive, in, err))
        return false;
    /* Whoever names a passphrase counts on it to prove who made the file. */
    if (passphrase && !archive.encrypted)
        return err_usage(err, "%s is not encrypted, so it takes no passphrase", file.path);
    if (archive.encrypted && !passphrase)
        passphrase = typed = request->ask_passphrase(false, err);
    if (archive.encrypted && (!passphrase || !volume_archive_unlock(&archive, passphrase, err)))
        return false;
    if (!volumes_import(&sandbox, &archive, request->replace, moved, err))
        return false;
    describe(op, &sandbox, archive.encrypted, moved);
    return true;
}
