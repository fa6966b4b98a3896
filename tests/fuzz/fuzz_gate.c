/* What a client sends the gate; then, after a line of ====, what the server answers. */
#include "gate/message.h"
#include "tests/unit/test_gate.h"

#include <stdint.h>

#define DIVIDER "\n====\n"

enum {
    PIECE = 61,
    ROUNDS_AFTER = 8
};

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static struct rig rig;

static void close_rig(void)
{
    rig_close(&rig);
}

/* The parts that only TLS reaches in the gate itself. */
static void swap_headers(const struct buf *request)
{
    struct authority own = {.host = "a.test", .port = 443}, other = {.host = "b.test", .port = 443};
    struct message message = {0};
    OWNED_BUF struct buf in = {0};
    buf_add_bytes(&in, request->data, request->len);
    message_begin(&message, HTTP_REQUEST);
    bool whole = message_read_head(&message, &in) == PROGRESS_DONE;
    for (size_t i = 0; whole && i < message.names.count; i++) {
        const char *name = message.names.items[i], *value = message.values.items[i];
        OWNED_BUF struct buf out = {0};
        rig_require(!vault_swap(&rig.gate.vault, &other, name, value, &out) && !out.len);
        (void)vault_swap(&rig.gate.vault, &own, name, value, &out);
        rig_require(!strpbrk(buf_str(&out), "\r\n") && !strpbrk(value, "\r\n"));
    }
    message_free(&message);
}

/* Whatever came in, what goes out reads as requests for the one allowed host. */
static void check_sent(struct buf *sent)
{
    struct message message = {0};
    for (enum progress progress = PROGRESS_DONE; progress == PROGRESS_DONE && sent->len;) {
        message_begin(&message, HTTP_REQUEST);
        progress = message_read_head(&message, sent);
        rig_require(progress != PROGRESS_FAILED || message.too_large);
        if (progress != PROGRESS_DONE)
            break;
        const char *host = message_header(&message, "Host");
        rig_require(str_eq(host, "a.test") || (host && str_starts(host, "a.test:")));
        if (message.is_websocket || str_eq(message.method, "CONNECT"))
            break;
        OWNED_BUF struct buf body = {0};
        progress = message_read_body(&message, sent, &body);
        rig_require(progress != PROGRESS_FAILED);
    }
    message_free(&message);
}

static void send_piece(int fd, struct buf *rest)
{
    size_t length = rest->len < PIECE ? rest->len : PIECE;
    if (length)
        (void)send(fd, rest->data, length, MSG_DONTWAIT);
    buf_drop(rest, length);
}

static void converse(struct buf *request, struct buf *reply, struct buf *sent)
{
    OWNED_BUF struct buf heard = {0};
    OWNED_FD int client = rig_connect(&rig);
    OWNED_FD int server = -1;
    for (int left = ROUNDS_AFTER; left; left -= !request->len && (server < 0 || !reply->len)) {
        send_piece(client, request);
        event_base_loop(rig.gate.base, EVLOOP_NONBLOCK);
        rig_require(!rig.gate.resolver.running);
        (void)rig_read(client, &heard);
        if (server < 0)
            server = accept4(rig.listener, NULL, NULL, SOCK_NONBLOCK);
        if (server >= 0) {
            (void)rig_read(server, sent);
            send_piece(server, reply);
        }
    }
    clients_recheck(&rig.gate);
    clients_end(&rig.gate);
    for (int late; (late = accept(rig.listener, NULL, NULL)) >= 0;)
        close(late);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    if (!rig.gate.base) {
        rig_open(&rig);
        rig_require(atexit(close_rig) == 0);
    }
    const uint8_t *divider = memmem(bytes, length, DIVIDER, strlen(DIVIDER));
    OWNED_BUF struct buf request = {0};
    OWNED_BUF struct buf reply = {0};
    OWNED_BUF struct buf sent = {0};
    buf_add_bytes(&request, bytes, divider ? (size_t)(divider - bytes) : length);
    if (divider)
        buf_add_bytes(&reply, divider + strlen(DIVIDER), length - request.len - strlen(DIVIDER));

    struct err err;
    OWNED_UPSTREAM_PROXIES struct upstream_proxies proxies = {0};
    (void)upstream_proxies_load(&proxies, request.data, "", "", &err);
    swap_headers(&request);
    bool is_known = memmem(bytes, length, RIG_VALUE, strlen(RIG_VALUE));
    converse(&request, &reply, &sent);
    rig_require(is_known || !memmem(buf_str(&sent), sent.len, RIG_VALUE, strlen(RIG_VALUE)));
    check_sent(&sent);
    rig_require(!rig.gate.held_bytes);
    return 0;
}
