/* Gets back to a run in a pod after its connection was cut. */
#include "run/run.h"

#include <sodium.h>
#include <stdio.h>
#include <string.h>

enum {
    RESUME_MINUTES = 2,

    ADOPTION_MS = 3000,
    CANCELLED_MS = 10000,
    FIRST_PAUSE_MS = 100,
    LONGEST_PAUSE_MS = 10000,
    CANCEL_CHECK_MS = 100
};

int64_t resume_wait_ms(const struct dispatch *dispatch)
{
    if (!dispatch->resume_id || !dispatch->sandbox->is_pod || dispatch->request->has_stdin)
        return 0;
    return (int64_t)(dispatch->is_detached ? DETACHED_RESUME_MINUTES : RESUME_MINUTES) * 60000;
}

/* CODE_NOT_FOUND is final. */
static bool try_resuming(struct dispatch *dispatch, struct conn *conn, int64_t offset,
                         struct err *err)
{
    struct sandbox *sandbox = dispatch->sandbox;
    OWNED_CONTAINER struct container_info pod = {0};
    OWNED_BUF struct buf fields = {0};
    struct frame reply;
    /* After a cancellation no request to the API gets through, and the run has to hear of it. */
    if (!sandbox_connect(sandbox, err) ||
        (!cancel_signal() && !sandbox_inspect(sandbox, &pod, err)))
        return false;
    if (!pod.state && !cancel_signal()) {
        err_set(err, "its pod was deleted or evicted");
        return err_code(err, CODE_NOT_FOUND);
    }
    (void)snprintf(pod.id, sizeof pod.id, "%s", sandbox->names.container);
    if (!pod.state)
        memcpy(pod.image_id, dispatch->cache.address.image_id, sizeof pod.image_id);
    dispatch->cache.address = channel_address_of(sandbox, &pod);
    field_add(&fields, "resume_id", dispatch->resume_id);
    field_add_count(&fields, "offset", offset);
    if (!channel_open(&dispatch->cache.address, conn, err) ||
        !channel_request(conn, FRAME_RESUME, &fields, &reply, err))
        return false;
    int64_t ago = field_count(&reply, "ended_ms_ago");
    dispatch->ended_at = ago ? clock_ms() - ago : 0;
    dispatch->was_resumed = true;
    return true;
}

static bool resume_until(struct dispatch *dispatch, struct conn *conn, int64_t offset,
                         int64_t deadline, struct err *err)
{
    for (int pause = FIRST_PAUSE_MS; !try_resuming(dispatch, conn, offset, err);
         pause += pause < LONGEST_PAUSE_MS ? pause / 2 : 0) {
        if (cancel_signal() && deadline > clock_ms() + CANCELLED_MS)
            deadline = clock_ms() + CANCELLED_MS;
        if (err->code == CODE_NOT_FOUND || clock_ms() >= deadline)
            return false;
        /* At random, so that many runs do not come back at one moment. */
        int64_t again_at = clock_ms() + pause / 2 + randombytes_uniform((uint32_t)pause / 2);
        do
            clock_sleep_ms(CANCEL_CHECK_MS);
        while (clock_left_ms(again_at) && !cancel_signal());
    }
    return true;
}

bool resume_run(void *dispatch, struct conn *conn, int64_t offset, struct err *err)
{
    return resume_until(dispatch, conn, offset, clock_ms() + resume_wait_ms(dispatch), err);
}

/* Not for long: the next command may have a better kubeconfig or PATH than ours. */
bool resume_adopted(struct dispatch *dispatch, struct conn *conn, struct err *err)
{
    return resume_until(dispatch, conn, 0, clock_ms() + ADOPTION_MS, err);
}
