#include "instance/channel.h"

#include "backend/docker/objects.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/platform.h"
#include "config/state.h"
#include "policy/names.h"
#include "protocol/paths.h"

#include <errno.h>
#include <stdio.h>

enum {
    ANSWER_TIMEOUT_MS = 30000
};

struct sandbox_address channel_address_of(const struct engine *engine, json_t *container)
{
    struct sandbox_address address = {.engine = *engine};
    const char *channel = object_label(container, LABEL_CHANNEL);
    (void)snprintf(address.container_id, sizeof address.container_id, "%s",
                   json_text_at(container, "Id"));
    (void)snprintf(address.image_id, sizeof address.image_id, "%s",
                   json_text_at(container, "Image"));
    if (volume_name_is_valid(channel))
        (void)snprintf(address.channel, sizeof address.channel, "%s", channel);
    return address;
}

char *channel_folder(const char *name)
{
    OWNED char *shared = state_shared_folder();
    return path_join(shared, name);
}

bool channel_folder_make(const char *name, struct err *err)
{
    OWNED char *path = channel_folder(name);
    OWNED_FD int folder = *name ? dir_make(path, 0700, err) : -1;
    return folder >= 0 || !*name;
}

void channel_folder_remove(const char *name)
{
    struct err ignored;
    OWNED char *shared = state_shared_folder();
    OWNED_FD int folder = *name ? dir_open(shared, &ignored) : -1;
    if (folder >= 0)
        (void)dir_remove_tree(folder, name, &ignored);
}

bool channel_open_socket(const struct sandbox_address *address, struct conn *conn, struct err *err)
{
    if (!*address->channel)
        return err_set(err, "this sandbox has no control socket");
    /* Root inside can write this folder, and must not be able to point us at another socket. */
    OWNED char *folder = channel_folder(address->channel);
    OWNED char *path = path_join(folder, SOCKET_NAME);
    int fd = platform_connect_nofollow(path);
    if (fd < 0) {
        err_sys(err, "cannot connect to %s", path);
        return (err->cause == ECONNREFUSED || err->cause == ENOENT) && err_transient(err);
    }
    conn_close(conn);
    *conn = conn_from_fd(fd, FRAME_DATA_MAX, false);
    return true;
}

bool channel_open(const struct sandbox_address *address, const char *transport, struct conn *conn,
                  struct err *err)
{
    if (!str_eq(transport, "engine") && channel_open_socket(address, conn, err))
        return true;
    if (str_eq(transport, "socket"))
        return err_hint(err, "Run `sandbox up --recreate`, or set SANDBOX_TRANSPORT=auto.");
    int fd =
        container_exec(&address->engine, address->container_id, PATH_ENTRYPOINT, "--relay", err);
    if (fd < 0)
        return err_context(err, "reaching the sandbox");
    conn_close(conn);
    *conn = conn_from_fd(fd, FRAME_DATA_MAX, true);
    return true;
}

bool channel_request(struct conn *conn, struct frame *done, struct err *err)
{
    int64_t deadline = clock_ms() + ANSWER_TIMEOUT_MS;
    (void)conn_send(conn, deadline, err); /* a peer that hung up early may still have said why */
    if (!conn_receive(conn, done, deadline, err)) {
        err_hint(err, "Try again, or start afresh with `sandbox up --recreate`.");
        err_context(err, "talking to the sandbox");
        return conn->ended && err_transient(err);
    }
    if (done->type == FRAME_ERROR) {
        frame_read_error(done, err);
        return str_eq(err->text, INIT_LINE_STOPPING) && err_transient(err);
    }
    return done->type == FRAME_DONE || err_set(err, "the sandbox's reply makes no sense");
}
