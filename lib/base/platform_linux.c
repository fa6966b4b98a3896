#include "base/platform.h"

#ifdef __linux__
#include "base/base.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

char *platform_own_path(void)
{
    char path[PATH_MAX];
    ssize_t length = readlink("/proc/self/exe", path, sizeof path);
    return length > 0 ? str_ndup(path, (size_t)length) : NULL;
}

size_t platform_allocated_size(void *memory)
{
    return malloc_usable_size(memory);
}

bool platform_sync(int fd)
{
    return fsync(fd) == 0;
}

bool platform_seal_memory(void)
{
    return prctl(PR_SET_DUMPABLE, 0) == 0;
}

#ifndef PLATFORM_PORTABLE
void platform_close_from(int first)
{
#ifdef SYS_close_range
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
#endif
    portable_close_from(first);
}

int platform_poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
    return poll(fds, count, timeout_ms);
}

/* Going by way of the descriptor also lifts the limit of 108 bytes on a socket's path. */
int platform_connect_nofollow(const char *path)
{
    OWNED_FD int place = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat info;
    if (place < 0 || fstat(place, &info) < 0)
        return -1;
    if (!S_ISSOCK(info.st_mode)) {
        errno = ENOTSOCK;
        return -1;
    }
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", place);
    OWNED_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return -1;
    return fd_move(&fd);
}
#endif

bool platform_send_fd(int socket, char byte, int fd)
{
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof fd)];
    } control = {.room = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    control.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(control.room + CMSG_LEN(0), &fd, sizeof fd);
    return sendmsg(socket, &message, MSG_NOSIGNAL) == 1;
}

/* There is room for one descriptor alone, so the kernel closes any others. */
int platform_receive_fd(int socket, char *byte)
{
    _Alignas(struct cmsghdr) char room[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = room,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    int fd = -1;
    const struct cmsghdr *head =
        recvmsg(socket, &message, MSG_CMSG_CLOEXEC) == 1 ? CMSG_FIRSTHDR(&message) : NULL;
    if (head && head->cmsg_level == SOL_SOCKET && head->cmsg_type == SCM_RIGHTS &&
        head->cmsg_len == CMSG_LEN(sizeof fd))
        memcpy(&fd, CMSG_DATA(head), sizeof fd);
    return fd;
}
#endif
