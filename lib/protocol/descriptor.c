/* Passing a descriptor. Only the programs in containers do. */
#include "protocol/protocol.h"

#ifdef __linux__
#include <string.h>
#include <sys/socket.h>

bool descriptor_send(int socket, char byte, int fd)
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
int descriptor_receive(int socket, char *byte)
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
