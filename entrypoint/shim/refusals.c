/* For a shell's prompt: what the gate has refused since the last one. */
#include "entrypoint/shim/shim.h"

#include "protocol/paths.h"

#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>

enum {
    TIMEOUT_US = 300000,
    REPLY_MAX = 1 << 20,
    SHOWN_MAX = 3
};

static json_t *ask_gate(int64_t after)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(GATE_PORT), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct timeval timeout = {.tv_usec = TIMEOUT_US};
    OWNED_FD int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    OWNED char *request =
        str_fmt("GET " GATE_REFUSALS_PATH "%lld HTTP/1.0\r\n\r\n", (long long)after);
    OWNED_BUF struct buf reply = BUF_CAPPED(REPLY_MAX);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) < 0 ||
        connect(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        !fd_write_all(fd, request, strlen(request)) || !fd_read_all(fd, &reply))
        return NULL;
    const char *body = strstr(buf_str(&reply), "\r\n\r\n");
    return body ? json_loads(body, 0, NULL) : NULL;
}

int shim_refusals(const char *since)
{
    int64_t after, now = clock_wall_us();
    OWNED_JSON json_t *list = parse_count(since, INT64_MAX, &after) ? ask_gate(after) : NULL;
    size_t count = json_array_size(list);
    for (size_t i = 0; i < count && i < SHOWN_MAX; i++) {
        json_t *row = json_array_get(list, i);
        const char *host = json_text_at(row, "host"), *command = json_text_at(row, "command");
        if (*command)
            log_note("the gate refused %s; to allow it, run on the host: %s", host, command);
        else
            log_note("the gate refused %s: %s", host, json_text_at(row, "reason"));
    }
    if (count > SHOWN_MAX)
        log_note("it refused more hosts, which `sandbox net pending` lists on the host");
    return printf("%lld\n", (long long)now) < 0;
}
