#include "entrypoint/egress/handoff.h"

#include "base/fd.h"
#include "base/platform.h"
#include "base/strs.h"
#include "policy/network.h"
#include "protocol/gate.h"

#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    GATE_TIMEOUT_MS = 10000
};

bool handoff_is_expected(void)
{
    return str_eq(getenv(VAR_NETWORK), network_name(NETWORK_ALLOWLIST));
}

/* With SO_REUSEADDR, only a socket that listens is in the way. */
static int bind_port(void)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(GATE_PORT), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    OWNED_FD int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return -1;
    return fd_move(&fd);
}

bool handoff_is_open(void)
{
    OWNED_FD int fd = bind_port();
    return fd < 0 && errno == EADDRINUSE;
}

static bool hand_over(int handoff, int listener)
{
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof listener)];
    } control = {.room = {0}};
    char word = HANDOFF_PROXY;
    struct msghdr message = {.msg_iov = &(struct iovec){&word, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    control.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof listener), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(control.room + CMSG_LEN(0), &listener, sizeof listener);
    return sendmsg(handoff, &message, MSG_NOSIGNAL) == 1 &&
           poll(&(struct pollfd){.fd = handoff, .events = POLLIN}, 1, GATE_TIMEOUT_MS) == 1 &&
           read(handoff, &word, 1) == 1 && word == HANDOFF_ACCEPTED;
}

bool handoff_open(bool gate_has_one, struct err *err)
{
    OWNED_FD int listener = bind_port();
    if (listener < 0 && errno == EADDRINUSE && gate_has_one)
        return true;
    if (listener < 0 || listen(listener, SOMAXCONN) < 0) {
        err_sys(err, "cannot open the gate's port, %d, inside the sandbox", GATE_PORT);
        return err_hint(err, "End the process that has it, or run `sandbox up --recreate`.");
    }
    OWNED_FD int handoff = platform_connect_nofollow(PATH_GATE_HANDOFF "/" HANDOFF_SOCKET_NAME);
    if (handoff >= 0 && hand_over(handoff, listener))
        return true;
    err_set(err, "the gate does not answer the sandbox");
    return err_hint(err, "Try again, or start afresh with `sandbox up --recreate`.");
}
