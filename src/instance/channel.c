/* The host's end of the control channel. docs/dev/protocol.md describes the conversations. */
#include "instance/instance.h"

#include "instance/mux.h"
#include "protocol/paths.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum {
    ANSWER_TIMEOUT_MS = 30000
};

struct sandbox_address channel_address_of(const struct sandbox *sandbox,
                                          const struct container_info *container)
{
    const struct config *config = sandbox->layout.config; /* a removal may do without */
    struct sandbox_address address = {.engine = sandbox->engine,
                                      .transport = sandbox->is_pod ? TRANSPORT_ENGINE
                                                   : config        ? config->transport
                                                                   : TRANSPORT_AUTO};
    const char *channel = label_of(&container->labels, LABEL_CHANNEL);
    memcpy(address.container_id, container->id, sizeof address.container_id);
    memcpy(address.image_id, container->image_id, sizeof address.image_id);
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
    OWNED char *shared = state_shared_folder();
    OWNED_FD int folder = *name ? dir_open(shared, ERR_IGNORED) : -1;
    if (folder >= 0)
        (void)dir_remove_tree(folder, name, ERR_IGNORED);
}

static bool open_socket(const struct sandbox_address *address, struct conn *conn, struct err *err)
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
    *conn = conn_from_fd(fd, FRAME_DATA_MAX, false);
    return true;
}

static bool open_through_engine(const struct sandbox_address *address, struct conn *conn,
                                struct err *err)
{
    const struct engine *engine = &address->engine;
    int shared = mux_connect(address);
    if (shared >= 0)
        *conn = conn_from_fd(shared, FRAME_DATA_MAX, false);
    else if (!engine->backend->connect(engine, address->container_id, RELAY_SINGLE, conn, err))
        return err_context(err, "reaching the sandbox");
    conn->may_stall = true;
    return true;
}

bool channel_open(const struct sandbox_address *address, struct conn *conn, struct err *err)
{
    conn_close(conn);
    if (address->transport != TRANSPORT_ENGINE && open_socket(address, conn, err))
        return true;
    if (address->transport != TRANSPORT_SOCKET)
        return open_through_engine(address, conn, err);
    err_code(err, CODE_NEEDS_RECREATE);
    return err_hint(err,
                    "Run `sandbox up --recreate`, or `sandbox config set SANDBOX_TRANSPORT auto`.");
}

void channel_queue(struct conn *conn, enum frame_type type, const struct buf *fields)
{
    OWNED_BUF struct buf payload = {0};
    field_add_count(&payload, "version", PROTOCOL_VERSION);
    if (fields)
        buf_add_bytes(&payload, buf_str(fields), fields->len);
    conn_queue(conn, type, &payload);
}

bool channel_reply(struct conn *conn, struct frame *reply, struct err *err)
{
    int64_t deadline = clock_ms() + ANSWER_TIMEOUT_MS;
    (void)conn_send(conn, deadline, err); /* a peer that hung up early may still have said why */
    if (!conn_receive(conn, reply, deadline, err)) {
        err_code(err, CODE_NOT_RUNNING);
        err_hint(err, "Try again, or start afresh with `sandbox up --recreate`.");
        err_context(err, "talking to the sandbox");
        return conn->ended && err_transient(err);
    }
    if (reply->type == FRAME_STALE) {
        err_set(err, INIT_LINE_STOPPING);
        return err_transient(err);
    }
    if (reply->type == FRAME_ERROR)
        return frame_read_error(reply, err);
    return reply->type == FRAME_DONE || err_set(err, "unexpected reply from the sandbox");
}

bool channel_request(struct conn *conn, enum frame_type type, const struct buf *fields,
                     struct frame *reply, struct err *err)
{
    channel_queue(conn, type, fields);
    return channel_reply(conn, reply, err);
}

bool channel_hold(const struct sandbox_address *address, struct conn *conn, struct err *err)
{
    return channel_open(address, conn, err) &&
           channel_request(conn, FRAME_HOLD, NULL, &(struct frame){0}, err);
}

void engine_add_words(const struct engine *engine, struct strs *argv)
{
    strs_add(argv, engine->socket);
    strs_add(argv, engine->namespace);
}

bool engine_from_words(char *const *words, struct engine *engine)
{
    if (*words[1])
        *engine = cluster_engine(words[0], words[1]);
    return *words[1] != '\0';
}
