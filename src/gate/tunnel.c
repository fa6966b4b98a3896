#include "gate/tunnel.h"

#include "base/fd.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    PIPE_BYTES = 1 << 20
};

/* Most moves leave the pipe empty, so that one serves nearly all tunnels. */
static int spare[2] = {-1, -1};

static bool take_pipe(struct tunnel_lane *lane)
{
    if (spare[0] < 0) {
        if (pipe2(spare, O_CLOEXEC | O_NONBLOCK) < 0)
            return false;
        (void)fcntl(spare[0], F_SETPIPE_SZ, PIPE_BYTES);
    }
    lane->pipe[0] = fd_move(&spare[0]);
    lane->pipe[1] = fd_move(&spare[1]);
    return true;
}

static void return_pipe(struct tunnel_lane *lane)
{
    for (size_t i = 0; i < 2; i++) {
        if (!lane->queued && spare[i] < 0)
            spare[i] = fd_move(&lane->pipe[i]);
        fd_close(&lane->pipe[i]);
    }
    lane->queued = 0;
}

static bool finish(struct tunnel_lane *lane, int to)
{
    (void)shutdown(to, SHUT_WR);
    lane->done = true;
    return true;
}

bool tunnel_lane_move(struct tunnel_lane *lane, int from, int to)
{
    if (lane->done)
        return false;
    if (!lane->queued) {
        if (!take_pipe(lane))
            return finish(lane, to);
        ssize_t got = splice(from, NULL, lane->pipe[1], NULL, PIPE_BYTES, SPLICE_F_NONBLOCK);
        if (got <= 0) {
            return_pipe(lane);
            return (got == 0 || !fd_would_block()) && finish(lane, to);
        }
        lane->queued = (size_t)got;
    }
    ssize_t wrote = splice(lane->pipe[0], NULL, to, NULL, lane->queued, SPLICE_F_NONBLOCK);
    if (wrote < 0 && fd_would_block())
        return false;
    if (wrote <= 0) {
        return_pipe(lane);
        return finish(lane, to);
    }
    lane->queued -= (size_t)wrote;
    if (!lane->queued)
        return_pipe(lane);
    return true;
}

void tunnel_lane_close(struct tunnel_lane *lane)
{
    if (lane->queued)
        return_pipe(lane);
}
