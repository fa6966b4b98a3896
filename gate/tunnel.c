#include "gate/tunnel.h"

#include "base/fd.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

/* A stalled tunnel keeps its pipe, and pipes count against a limit that all of the user's processes
 * on the host share. So only a few are large. */
enum {
    PIPE_BYTES = 1 << 20,
    SMALL_PIPE_BYTES = 4 << 10,
    LARGE_PIPES_MAX = 8,
};

static size_t large_pipes;

/* Most moves leave the pipe empty, so that one serves nearly all tunnels. */
static struct tunnel_pipe spare = {.ends = {-1, -1}};

static bool take_pipe(struct tunnel_direction *direction)
{
    if (spare.ends[0] < 0) {
        if (pipe2(spare.ends, O_CLOEXEC | O_NONBLOCK) < 0)
            return false;
        spare.is_large = large_pipes < LARGE_PIPES_MAX;
        large_pipes += spare.is_large;
        (void)fcntl(spare.ends[0], F_SETPIPE_SZ, spare.is_large ? PIPE_BYTES : SMALL_PIPE_BYTES);
    }
    direction->pipe = spare;
    spare.ends[0] = -1;
    return true;
}

static void return_pipe(struct tunnel_direction *direction)
{
    struct tunnel_pipe *pipe = &direction->pipe;
    bool is_best = pipe->is_large || large_pipes == LARGE_PIPES_MAX;
    if (!direction->queued && spare.ends[0] < 0 && is_best) {
        spare = *pipe;
    } else {
        large_pipes -= pipe->is_large;
        fd_close(&pipe->ends[0]);
        fd_close(&pipe->ends[1]);
    }
    direction->queued = 0;
}

static bool finish(struct tunnel_direction *direction, int to)
{
    (void)shutdown(to, SHUT_WR);
    direction->done = true;
    return true;
}

bool tunnel_direction_move(struct tunnel_direction *direction, int from, int to)
{
    if (direction->done)
        return false;
    if (!direction->queued) {
        if (!take_pipe(direction))
            return finish(direction, to);
        ssize_t got =
            splice(from, NULL, direction->pipe.ends[1], NULL, PIPE_BYTES, SPLICE_F_NONBLOCK);
        if (got <= 0) {
            return_pipe(direction);
            return (got == 0 || !fd_would_block()) && finish(direction, to);
        }
        direction->queued = (size_t)got;
    }
    ssize_t wrote =
        splice(direction->pipe.ends[0], NULL, to, NULL, direction->queued, SPLICE_F_NONBLOCK);
    if (wrote < 0 && fd_would_block())
        return false;
    if (wrote <= 0) {
        return_pipe(direction);
        return finish(direction, to);
    }
    direction->queued -= (size_t)wrote;
    if (!direction->queued)
        return_pipe(direction);
    return true;
}

void tunnel_direction_close(struct tunnel_direction *direction)
{
    if (direction->queued)
        return_pipe(direction);
}
