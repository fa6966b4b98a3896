#include "cli/stream_file.h"

#include "base/fd.h"
#include "base/strs.h"
#include "os/signals.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *unfinished;

static void remove_unfinished(void)
{
    unlink(unfinished);
}

void stream_file_close(struct stream_file *file)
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

bool stream_file_open(struct stream_file *file, const char *path, struct byte_source *in,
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

bool stream_file_create(struct stream_file *file, const char *path, struct byte_sink *out,
                        struct err *err)
{
    bool is_standard = str_eq(path, "-");
    file->path = is_standard ? "stdout" : path;
    file->fd = is_standard ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0) : open_to_write(file);
    *out = (struct byte_sink){put_chunk, file};
    return check_opened(file, err);
}

bool stream_file_finish(struct stream_file *file, struct err *err)
{
    if (file->draft && (fsync(file->fd) < 0 || rename(file->draft, file->path) < 0))
        return err_sys(err, "cannot save %s", file->path);
    fd_close(&file->fd);
    return true;
}
