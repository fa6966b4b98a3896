/* A sandbox that is a pod: reaching its cluster, and asking PID 1 for what an engine would do. */
#include "instance/container.h"

#include <stdio.h>

enum {
    READY_MINUTES = 10, /* a snapshot's files are copied first */
    FIRST_PAUSE_MS = 10,
    LONGEST_PAUSE_MS = 2000,
    SILENCE_MS = 60000,
    PROGRAMS_MAX = 100
};

static void kubectl_free(struct kubectl *kubectl)
{
    strs_free(&kubectl->files);
}

/* kubeconfig can name a program to run. */
static bool find_kubectl(struct layout *layout, struct kubectl *kubectl, struct err *err)
{
    OWNED_STRS struct strs places = {0};
    kubectl->program = arena_keep(&layout->arena, layout_find_program(layout, "kubectl"));
    kubectl_find_files(&kubectl->files);
    for (size_t i = 0; i < kubectl->files.count; i++) {
        char *real = path_resolve(kubectl->files.items[i], &places, ERR_IGNORED);
        if (real)
            strs_keep(&places, real);
    }
    for (size_t i = 0; i < places.count; i++) {
        if (!layout_is_exposed(layout, places.items[i]))
            continue;
        err_refuse(err, "the kubeconfig %s: a sandbox can write there", places.items[i]);
        return err_hint(err, "Keep it outside the workspace, such as in ~/.kube.");
    }
    if (kubectl->program)
        return true;
    err_set(err,
            "SANDBOX_CLUSTER needs kubectl, and there is none on the PATH outside the workspace");
    err_code(err, CODE_ENGINE_UNREACHABLE);
    return err_hint(err, "Install it.");
}

bool sandbox_choose_cluster(struct sandbox *sandbox, struct err *err)
{
    CLEANUP(kubectl_free) struct kubectl kubectl = {0};
    struct layout *layout = &sandbox->layout;
    OWNED char *name = find_kubectl(layout, &kubectl, err)
                           ? cluster_resolve(&kubectl, layout->config->cluster, err)
                           : NULL;
    if (name)
        layout_set(layout, SET_CLUSTER, name);
    sandbox->is_pod = name != NULL;
    return sandbox->is_pod;
}

bool pod_connect(struct sandbox *sandbox, struct err *err)
{
    CLEANUP(kubectl_free) struct kubectl kubectl = {0};
    return find_kubectl(&sandbox->layout, &kubectl, err) &&
           cluster_connect(&kubectl, sandbox->layout.config->cluster, &sandbox->engine, err);
}

bool sandbox_on_docker(const struct sandbox *sandbox, struct sandbox *copy, struct err *err)
{
    *copy = *sandbox;
    copy->is_pod = false;
    return !sandbox->is_pod || engine_connect(&sandbox->endpoint, &copy->engine, err);
}

bool sandbox_require_docker(const struct sandbox *sandbox, const char *what, struct err *err)
{
    if (!sandbox->is_pod)
        return true;
    err_usage(err, "%s cannot work in a cluster", what);
    return err_hint(
        err, "Use a scratch sandbox on the engine: `SANDBOX_CLUSTER= sandbox scratch create`.");
}

static bool open_channel(const struct sandbox *sandbox, struct conn *conn, struct err *err)
{
    struct sandbox_address address = {.engine = sandbox->engine, .transport = TRANSPORT_ENGINE};
    (void)snprintf(address.container_id, sizeof address.container_id, "%s",
                   sandbox->names.container);
    return channel_open(&address, conn, err);
}

bool sandbox_list_programs(const struct sandbox *sandbox, struct strs *names, struct err *err)
{
    OWNED_CONN struct conn conn = CONN_CLOSED;
    OWNED_STRS struct strs all = {0};
    struct frame reply;
    if (!open_channel(sandbox, &conn, err) ||
        !channel_request(&conn, FRAME_PROCESSES, NULL, &reply, err))
        return false;
    field_all(&reply, "program", &all);
    for (size_t i = 0; i < all.count && i < PROGRAMS_MAX; i++)
        strs_addf(names, "%.40s", all.items[i]);
    return true;
}

/* PID 1 listens only once its wall has passed the probe. If it refuses, the pod's status tells. */
bool pod_await_ready(const struct sandbox *sandbox, const struct container_info *container,
                     struct err *err)
{
    int64_t restarts = container->state == CONTAINER_STOPPED ? pod_restarts(container) + 1 : 0;
    int64_t deadline = clock_ms() + (int64_t)READY_MINUTES * 60000;
    for (int pause = FIRST_PAUSE_MS;
         pod_await(&sandbox->engine, sandbox->names.container, restarts, err);
         pause += pause < LONGEST_PAUSE_MS ? pause : 0) {
        OWNED_STRS struct strs unused = {0};
        if (sandbox_list_programs(sandbox, &unused, err))
            return true;
        if (!err->is_transient || !clock_left_ms(deadline))
            break;
        clock_sleep_ms(pause);
    }
    return false;
}

bool pod_stop(const struct sandbox *sandbox, struct err *err)
{
    OWNED_CONN struct conn conn = CONN_CLOSED;
    return open_channel(sandbox, &conn, err) &&
           channel_request(&conn, FRAME_STOP, NULL, &(struct frame){0}, err);
}

bool pod_write_archive(const struct sandbox *sandbox, int file, struct err *err)
{
    OWNED_CONN struct conn conn = CONN_CLOSED;
    struct frame frame;
    if (!open_channel(sandbox, &conn, err))
        return false;
    channel_queue(&conn, FRAME_ARCHIVE, NULL);
    while (conn_send(&conn, clock_ms() + SILENCE_MS, err) &&
           conn_receive(&conn, &frame, clock_ms() + SILENCE_MS, err)) {
        if (frame.type != FRAME_FILE_DATA)
            return frame.type == FRAME_DONE || frame_read_error(&frame, err);
        if (!fd_write_all(file, frame.bytes, frame.length))
            return err_sys(err, "cannot write a file");
    }
    return false;
}
