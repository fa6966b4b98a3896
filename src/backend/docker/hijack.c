#include "backend/docker/engine.h"

#include "base/clock.h"
#include "base/fd.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

enum {
    HEAD_MAX = 8192
};

/* Byte by byte, because what follows the head belongs to the caller. */
static bool read_head(int fd, struct buf *head, struct err *err)
{
    int64_t deadline = clock_ms() + (int64_t)ENGINE_CALL_TIMEOUT_S * 1000;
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

static int open_stream(const struct http_request *address, const char *request, struct buf *head,
                       struct err *err)
{
    OWNED_FD int fd = http_connect(address, err);
    buf_free(head);
    *head = BUF_CAPPED(HEAD_MAX);
    if (fd >= 0 && (!fd_set_nonblocking(fd) || !fd_send_all(fd, request, strlen(request)))) {
        err_sys(err, "cannot write to the engine");
        return -1;
    }
    return fd >= 0 && read_head(fd, head, err) ? fd_move(&fd) : -1;
}

int engine_hijack(const struct engine *engine, const char *path, const char *json, struct err *err)
{
    struct http_request address = {0};
    OWNED char *url = engine_set_target(engine, path, &address);
    const char *host = strstr(url, "//") + 2, *target = strchr(host, '/');
    OWNED char *request = str_fmt("POST %s HTTP/1.1\r\nHost: %.*s\r\n"
                                  "Connection: Upgrade\r\nUpgrade: tcp\r\n"
                                  "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
                                  target, (int)(target - host), host, strlen(json), json);
    OWNED_BUF struct buf head = {0};
    OWNED_FD int fd = -1;
    if (!remote_check_private(&engine->remote, err))
        return -1;
    for (int attempt = 1; (fd = open_stream(&address, request, &head, err)) < 0; attempt++)
        if (!remote_recover(&engine->remote, HTTP_FAULT_OTHER, attempt, err))
            return -1;
    if (!str_starts(head.data, "HTTP/1.1 101") && !str_starts(head.data, "HTTP/1.1 200")) {
        err_set(err, "the engine said: %.*s", (int)strcspn(head.data, "\r"), head.data);
        if (str_starts(head.data, "HTTP/1.1 404") || str_starts(head.data, "HTTP/1.1 409"))
            err_transient(err);
        return -1;
    }
    return fd_move(&fd);
}
