/* The control channel from both sides. Whatever a container sends, the host takes a run for a
 * success only if a frame said so; and a request that PID 1 accepts means the same sent again. */
#include "fuzz.h"
#include "run/run.h"

#include <string.h>
#include <sys/socket.h>

enum {
    SENT_MAX = 4096 /* fits any socket's buffer */
};

static bool on_started(void *started, const struct frame *frame, struct err *err)
{
    (void)err;
    OWNED_STRS struct strs secrets = {0};
    field_all(frame, "secret", &secrets);
    must(!*(bool *)started);
    return *(bool *)started = true;
}

static bool on_output(void *started, const struct frame *frame, struct err *err)
{
    must(*(bool *)started && frame->length <= SENT_MAX);
    return frame->type != FRAME_FILE || err_set(err, "an artifact that nobody asked for");
}

static bool states_success(const char *bytes, size_t length)
{
    struct frame frame;
    while (frame_parse(bytes, length, FRAME_DATA_MAX, &frame) == FRAME_WHOLE) {
        if (frame.type == FRAME_EXIT)
            return !run_result_decode(&frame).status;
        bytes += FRAME_HEAD + frame.length;
        length -= FRAME_HEAD + frame.length;
    }
    return false;
}

static void play_container(const char *bytes, size_t length)
{
    int ends[2];
    must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    OWNED_FD int peer = ends[1];
    OWNED_CONN struct conn conn = conn_from_fd(ends[0], FRAME_DATA_MAX, false);
    must(fd_write_all(peer, bytes, length) && shutdown(peer, SHUT_WR) == 0);

    bool started = false;
    struct run_callbacks callbacks = {
        .started = on_started, .output = on_output, .context = &started};
    struct run_result result;
    struct err err;
    if (run_stream(&conn, &(struct run_request){0}, &callbacks, &result, &err) == RUN_STREAM_DONE)
        must(result.status || states_success(bytes, length));
    else
        must(!started);
}

static void play_host(const char *bytes, size_t length)
{
    OWNED_REQUEST struct run_request first = {0};
    OWNED_REQUEST struct run_request second = {0};
    OWNED_BUF struct buf sent = {0};
    OWNED_BUF struct buf again = {0};
    struct err err;
    if (!run_request_decode(&(struct frame){FRAME_RUN, bytes, length}, &first, &err))
        return;
    must(first.timeout_ms >= 0 && first.artifact_limit >= 0 && first.rows >= 0 &&
         first.columns >= 0 && first.mode <= RUN_HEADLESS);
    run_request_encode(&first, &sent);
    must(run_request_decode(&(struct frame){FRAME_RUN, sent.data, sent.len}, &second, &err));
    run_request_encode(&second, &again);
    must(sent.len == again.len && memcmp(sent.data, again.data, sent.len) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    play_container((const char *)bytes, length < SENT_MAX ? length : SENT_MAX);
    play_host((const char *)bytes, length);
    return 0;
}
