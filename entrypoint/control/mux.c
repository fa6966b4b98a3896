/* `--mux`: the far end of the host's shared connection. The engine runs it as root, and it connects
 * each tunnel to the control socket. */
#include "entrypoint/control/control.h"

#include "base/platform.h"
#include "entrypoint/pod/pod.h"
#include "protocol/mux.h"
#include "protocol/paths.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum {
    WINDOW = 1 << 20,
    LAST_WRITE_MS = 1000,
    PING_EVERY_MS = 30000
};

#define LINKED(name) name,

static int dial(void)
{
    return platform_connect_nofollow(RELAY_SOCKET);
}

/* Nothing tells a pod that its host has gone, and the host's sessions may hold the sandbox. */
static bool host_answers(struct mux *mux, int64_t *ping_at)
{
    if (clock_left_ms(*ping_at) != 0)
        return true;
    if (mux->pinged_at)
        return false;
    mux_ping(mux);
    *ping_at = clock_ms() + PING_EVERY_MS;
    return true;
}

bool mux_serve(bool to_pod, struct err *err)
{
    static const struct mux_library library = {MUX_FUNCTIONS(LINKED)};
    OWNED_MUX struct mux mux = {0};
    sigset_t term;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    sigprocmask(SIG_BLOCK, &term, NULL);
    (void)signal(SIGPIPE, SIG_IGN);
    OWNED_FD int signals = signalfd(-1, &term, SFD_CLOEXEC);
    if (!to_pod && !sockets_await(err))
        return false;
    if (signals < 0 || !fd_set_nonblocking(STDIN_FILENO) || !fd_set_nonblocking(STDOUT_FILENO) ||
        !mux_start(&mux, (struct mux_options){&library, STDIN_FILENO, STDOUT_FILENO, WINDOW,
                                              to_pod ? pod_dial : dial}))
        return err_sys(err, "cannot serve the host's connection");
    int64_t ping_at = pod_is_ours() ? clock_ms() + PING_EVERY_MS : 0;
    /* When the sandbox stops, the sessions' last frames must still get out. The host hangs up once
     * it has them. */
    for (struct pollfd stop = {.fd = signals, .events = POLLIN};
         mux_turn(&mux, &stop, clock_left_ms(ping_at)) && host_answers(&mux, &ping_at);) {
        if (stop.revents) {
            mux_close(&mux);
            stop = (struct pollfd){.fd = -1};
        }
    }
    while (mux_drain(&mux, LAST_WRITE_MS))
        continue;
    if (mux.is_closing)
        sockets_linger_for_podman();
    return true;
}
