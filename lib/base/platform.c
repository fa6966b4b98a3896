/* The portable paths: what macOS uses, in calls that Linux has too. */
#include "base/platform.h"

#include <errno.h>
#include <sys/select.h>
#include <unistd.h>

void portable_close_from(int first)
{
    long end = sysconf(_SC_OPEN_MAX);
    for (int fd = first; fd < 65536 && (fd < end || end < 0); fd++)
        close(fd);
}

static short ready_events(int fd, fd_set *readable, fd_set *writable)
{
    if (fd < 0)
        return 0;
    return (short)((FD_ISSET(fd, readable) ? POLLIN : 0) | (FD_ISSET(fd, writable) ? POLLOUT : 0));
}

int portable_poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
    fd_set readable, writable;
    FD_ZERO(&readable);
    FD_ZERO(&writable);
    int end = 0;
    for (struct pollfd *at = fds; at < fds + count; at++) {
        at->revents = 0;
        if (at->fd >= FD_SETSIZE)
            return poll(fds, count, timeout_ms);
        if (at->fd >= 0 && at->events & POLLIN)
            FD_SET(at->fd, &readable);
        if (at->fd >= 0 && at->events & POLLOUT)
            FD_SET(at->fd, &writable);
        end = at->fd < end ? end : at->fd + 1;
    }
    struct timeval timeout = {.tv_sec = timeout_ms / 1000,
                              .tv_usec = (suseconds_t)(timeout_ms % 1000) * 1000};
    if (select(end, &readable, &writable, NULL, timeout_ms < 0 ? NULL : &timeout) < 0)
        return errno == EBADF ? poll(fds, count, 0) : -1;
    int ready = 0;
    for (struct pollfd *at = fds; at < fds + count; at++) {
        at->revents = (short)(ready_events(at->fd, &readable, &writable) & at->events);
        ready += at->revents != 0;
    }
    return ready;
}

#ifdef PLATFORM_PORTABLE
void platform_close_from(int first)
{
    portable_close_from(first);
}

int platform_poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
    return portable_poll(fds, count, timeout_ms);
}

int platform_connect_nofollow(const char *path)
{
    (void)path;
    errno = ENOTSUP;
    return -1;
}
#endif
