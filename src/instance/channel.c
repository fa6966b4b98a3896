#include "instance/channel.h"

#include "backend/docker/objects.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/platform.h"
#include "config/layout.h"
#include "config/state.h"
#include "os/patience.h"
#include "policy/names.h"
#include "protocol/places.h"

#include <errno.h>
#include <stdio.h>

enum {
    ANSWER_TIMEOUT_MS = 30000
};

struct route route_to(const struct engine *engine, json_t *container)
{
    struct route route = {.engine = *engine};
    const char *channel = object_label(container, LABEL_CHANNEL);
    (void)snprintf(route.container_id, sizeof route.container_id, "%s",
                   json_text_at(container, "Id"));
    (void)snprintf(route.image_id, sizeof route.image_id, "%s", json_text_at(container, "Image"));
    if (volume_name_is_valid(channel))
        (void)snprintf(route.channel, sizeof route.channel, "%s", channel);
    return route;
}

char *channel_folder(const char *name)
{
    OWNED char *shared = shared_folder();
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
    OWNED char *shared = shared_folder();
    OWNED_FD int folder = *name ? dir_open(shared, &ignored) : -1;
    if (folder >= 0)
        (void)tree_remove(folder, name, &ignored);
}

bool channel_open_socket(const struct route *route, struct link *link, struct err *err)
{
    if (!*route->channel)
        return err_set(err, "this sandbox has no control socket");
    /* Root inside can write this folder, and must not be able to point us at another socket. */
    OWNED char *folder = channel_folder(route->channel);
    OWNED char *path = path_join(folder, SOCKET_NAME);
    int fd = platform_connect_nofollow(path);
    if (fd < 0) {
        err_sys(err, "cannot connect to %s", path);
        return (err->cause == ECONNREFUSED || err->cause == ENOENT) && err_may_pass(err);
    }
    link_close(link);
    *link = link_from(fd, FRAME_DATA_MAX, false);
    return true;
}

bool channel_open(const struct route *route, const char *transport, struct link *link,
                  struct err *err)
{
    if (!str_eq(transport, "engine") && channel_open_socket(route, link, err))
        return true;
    if (str_eq(transport, "socket"))
        return err_cure(err, "Run `sandbox up --recreate`, or set SANDBOX_TRANSPORT=auto.");
    int fd = container_exec(&route->engine, route->container_id, PLACE_ENTRYPOINT, "--relay", err);
    if (fd < 0)
        return err_context(err, "reaching the sandbox");
    link_close(link);
    *link = link_from(fd, FRAME_DATA_MAX, true);
    return true;
}

bool channel_ask(struct link *link, struct frame *done, struct err *err)
{
    int64_t deadline = clock_ms() + ANSWER_TIMEOUT_MS;
    (void)link_send(link, deadline, err); /* a peer that hung up early may still have said why */
    if (!link_receive(link, done, deadline, err)) {
        err_cure(err, "Try again, or start afresh with `sandbox up --recreate`.");
        err_context(err, "talking to the sandbox");
        return link->ended && err_may_pass(err);
    }
    if (done->type == FRAME_ERROR) {
        frame_read_error(done, err);
        return str_eq(err->text, SAYS_STOPPING) && err_may_pass(err);
    }
    return done->type == FRAME_DONE || err_set(err, "the sandbox's reply makes no sense");
}
