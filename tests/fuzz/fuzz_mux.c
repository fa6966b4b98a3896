/* Whatever a container answers on the shared connection, the host holds at most a window for each
 * command, and each command's socket ends. */
#include "protocol/mux.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

#define LINKED(name) name,

enum {
    COMMANDS = 2,
    WINDOW = 64 << 10,
    INPUT_MAX = 32 << 10 /* fits any socket's buffer */
};

static void make_pair(int ends[2])
{
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0 || !fd_set_nonblocking(ends[0]) ||
        !fd_set_nonblocking(ends[1]))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    static const struct mux_library library = {MUX_FUNCTIONS(LINKED)};
    struct mux mux;
    struct pollfd none = {.fd = -1};
    int stream[2], commands[COMMANDS][2];
    (void)signal(SIGPIPE, SIG_IGN);
    make_pair(stream);
    if (!mux_start(&mux, (struct mux_options){&library, stream[0], stream[0], WINDOW, NULL}))
        abort();
    for (size_t i = 0; i < COMMANDS; i++) {
        make_pair(commands[i]);
        mux_add(&mux, commands[i][0]);
        (void)fd_write_all(commands[i][1], "request", 7);
    }
    (void)mux_turn(&mux, &none, 0);
    OWNED_BUF struct buf framed = {0};
    frame_add(&framed, 1, bytes, length < INPUT_MAX ? length : INPUT_MAX);
    if (!fd_write_all(stream[1], framed.data, framed.len) || shutdown(stream[1], SHUT_WR) < 0)
        abort();
    while (mux_turn(&mux, &none, 0))
        continue;
    if (mux_drain(&mux, 0) || mux.count || mux.tunnels)
        abort();
    for (size_t i = 0; i < COMMANDS; i++) {
        OWNED_BUF struct buf got = BUF_CAPPED(WINDOW);
        (void)fd_read_all(commands[i][1], &got);
        if (got.overflowed || read(commands[i][1], &(char){0}, 1) != 0)
            abort();
        close(commands[i][1]);
    }
    mux_free(&mux);
    close(stream[0]);
    close(stream[1]);
    return 0;
}
