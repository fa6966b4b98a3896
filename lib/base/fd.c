#include "base/base.h"

#include "base/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

enum {
    SEND_TIMEOUT_MS = 30000
};

void fd_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

int fd_move(int *fd)
{
    int moved = *fd;
    *fd = -1;
    return moved;
}

bool fd_pipe(int ends[2])
{
    return pipe(ends) == 0 && fcntl(ends[0], F_SETFD, FD_CLOEXEC) == 0 &&
           fcntl(ends[1], F_SETFD, FD_CLOEXEC) == 0;
}

bool fd_set_nonblocking(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    return flags >= 0 && fcntl(fd, F_SETFL, flags | O_NONBLOCK) == 0;
}

bool fd_would_block(void)
{
    return errno == EAGAIN || errno == EINTR;
}

static bool write_all(int fd, const void *bytes, size_t length, int timeout_ms)
{
    for (size_t done = 0; done < length;) {
        ssize_t wrote = write(fd, (const char *)bytes + done, length - done);
        if (wrote < 0 && !fd_would_block())
            return false;
        if (wrote >= 0) {
            done += (size_t)wrote;
        } else if (!platform_poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, timeout_ms)) {
            errno = ETIMEDOUT;
            return false;
        }
    }
    return true;
}

bool fd_write_all(int fd, const void *bytes, size_t length)
{
    return write_all(fd, bytes, length, -1);
}

bool fd_send_all(int fd, const void *bytes, size_t length)
{
    return write_all(fd, bytes, length, SEND_TIMEOUT_MS);
}

bool fd_read_all(int fd, struct buf *out)
{
    char chunk[16384];
    ssize_t got;
    do {
        got = read(fd, chunk, sizeof chunk);
        if (got > 0) {
            buf_add_bytes(out, chunk, (size_t)got);
            mem_wipe(chunk, (size_t)got);
        }
    } while (!out->overflowed && (got > 0 || (got < 0 && errno == EINTR)));
    if (out->overflowed)
        errno = EFBIG;
    return got == 0 && !out->overflowed;
}

bool fd_read_at(int fd, int64_t offset, size_t most, struct buf *out)
{
    char chunk[16384];
    while (most) {
        ssize_t got = pread(fd, chunk, most < sizeof chunk ? most : sizeof chunk, offset);
        if (got <= 0)
            return got == 0;
        buf_add_bytes(out, chunk, (size_t)got);
        offset += got;
        most -= (size_t)got;
    }
    return true;
}

bool fd_to_null(int fd)
{
    int null = open("/dev/null", O_RDWR);
    if (null < 0 || null == fd)
        return null == fd;
    bool ok = dup2(null, fd) >= 0;
    fd_close(&null);
    return ok;
}

void fd_close_others(int one, int other)
{
    int last = one > other ? one : other;
    platform_close_from(last + 1);
    for (int fd = 0; fd < last; fd++)
        if (fd != one && fd != other)
            close(fd);
}
