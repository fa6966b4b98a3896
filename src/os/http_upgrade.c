/* A request after which another protocol takes the connection over. */
#include "os/os.h"

#include <string.h>
#include <unistd.h>

enum {
    HEAD_MAX = 8192
};

/* Byte by byte, because what follows the head belongs to the caller. */
static bool read_head(int fd, int64_t deadline, struct buf *head, struct err *err)
{
    while (!str_ends(buf_str(head), "\r\n\r\n")) {
        char byte;
        ssize_t got = read(fd, &byte, 1);
        if (got > 0)
            buf_add_char(head, byte);
        if (head->overflowed || got == 0 || (got < 0 && !fd_would_block()))
            return err_set(err, "the engine broke off its reply");
        if (got < 0 &&
            poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, clock_left_ms(deadline)) == 0)
            return err_set(err, "the engine did not answer in time");
    }
    return true;
}

int http_upgrade(const struct http_request *address, const char *request, struct buf *head,
                 struct err *err)
{
    OWNED_FD int fd = http_connect(address, err);
    buf_free(head);
    *head = BUF_CAPPED(HEAD_MAX);
    if (fd >= 0 && (!fd_set_nonblocking(fd) || !fd_send_all(fd, request, strlen(request)))) {
        err_sys(err, "cannot write to the engine");
        return -1;
    }
    return fd >= 0 && read_head(fd, clock_ms() + (int64_t)address->timeout_s * 1000, head, err)
               ? fd_move(&fd)
               : -1;
}
