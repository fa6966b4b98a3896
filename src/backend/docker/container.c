/* The Docker back end's row, and what else can be done with a container. */
#include "backend/docker/internal.h"

#include "protocol/paths.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define COPY(member, text) (void)snprintf(member, sizeof(member), "%s", text)

/* 2026-12-25T04:01:06.123456789Z; 0 if it is anything else. */
static int64_t parse_time(const char *text)
{
    struct tm parts = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (!rest || !str_ends(rest, "Z") || parts.tm_year < 70)
        return 0;
    return (int64_t)timegm(&parts) * 1000000 + (int64_t)(strtod(rest, NULL) * 1e6);
}

/* In the reply itself, which holds the texts of the mounts. */
static void restore_bind_sources(json_t *reply, const struct strs *labels)
{
    OWNED_JSON json_t *binds = json_loads(label_of(labels, LABEL_BINDS), 0, NULL);
    size_t i;
    json_t *mount;
    json_array_foreach (json_at(reply, "Mounts"), i, mount) {
        json_t *source = json_object_get(binds, json_text_at(mount, "Destination"));
        if (json_is_string(source))
            json_object_set(mount, "Source", source);
    }
}

static void read_mounts(json_t *reply, struct container_mounts *mounts)
{
    size_t i;
    const char *target;
    json_t *mount;
    json_array_foreach (json_at(reply, "Mounts"), i, mount) {
        const char *type = json_text_at(mount, "Type");
        bool is_bind = str_eq(type, "bind");
        if (!str_eq(type, "tmpfs"))
            container_mounts_add(
                mounts, (struct container_mount){is_bind ? MOUNT_BIND : MOUNT_VOLUME,
                                                 json_text_at(mount, is_bind ? "Source" : "Name"),
                                                 json_text_at(mount, "Destination"),
                                                 !json_is_true(json_at(mount, "RW"))});
    }
    json_object_foreach (json_at(reply, "HostConfig.Tmpfs"), target, mount)
        container_mounts_add(mounts, (struct container_mount){MOUNT_TMPFS, "", target, false});
}

static bool inspect(const struct engine *engine, const char *name, struct container_info *container,
                    struct err *err)
{
    OWNED char *path = str_fmt("/containers/%s/json", name);
    if (!engine_get(engine, path, "Id", &container->raw, err))
        return err_context(err, "inspecting the container %s", name);
    json_t *reply = container->raw;
    if (!reply)
        return true;
    const char *own_name = json_text_at(reply, "Name");
    COPY(container->id, json_text_at(reply, "Id"));
    COPY(container->name, own_name + (*own_name == '/'));
    COPY(container->image_id, json_text_at(reply, "Image"));
    COPY(container->status, json_text_at(reply, "State.Status"));
    COPY(container->started_at, json_text_at(reply, "State.StartedAt"));
    container->state = json_is_true(json_at(reply, "State.Paused"))    ? CONTAINER_PAUSED
                       : json_is_true(json_at(reply, "State.Running")) ? CONTAINER_RUNNING
                       : str_eq(container->status, "created")          ? CONTAINER_CREATED
                                                                       : CONTAINER_STOPPED;
    container->finished_us = parse_time(json_text_at(reply, "State.FinishedAt"));
    container->has_network = !str_eq(json_text_at(reply, "HostConfig.NetworkMode"), "none");
    engine_read_labels(reply, &container->labels);
    restore_bind_sources(reply, &container->labels);
    read_mounts(reply, &container->mounts);
    container->exit_code = (int)json_count_at(reply, "State.ExitCode");
    json_to_strs(json_at(reply, "Config.Env"), &container->env);
    return true;
}

static bool read_row(json_t *row, struct container_info *container, struct err *err)
{
    const char *name = json_string_value(json_array_get(json_at(row, "Names"), 0));
    COPY(container->id, json_text_at(row, "Id"));
    COPY(container->name, name ? name + (*name == '/') : "");
    COPY(container->image_id, json_text_at(row, "ImageID"));
    COPY(container->status, json_text_at(row, "State"));
    container->state = str_eq(container->status, "paused")    ? CONTAINER_PAUSED
                       : str_eq(container->status, "running") ? CONTAINER_RUNNING
                       : str_eq(container->status, "created") ? CONTAINER_CREATED
                                                              : CONTAINER_STOPPED;
    container->created_s = json_count_at(row, "Created");
    engine_read_labels(row, &container->labels);
    return *container->id || engine_bad_reply(err);
}

static bool list(const struct engine *engine, struct container_filter filter,
                 struct container_list *found, struct err *err)
{
    json_t *filters =
        json_pack("{s:[s*,o*]}", "label", filter.with_foreign ? NULL : LABEL_MANAGED "=1",
                  filter.label ? json_text(filter.label) : NULL);
    if (filter.volume)
        json_object_set_new(filters, "volume", json_pack("[s]", filter.volume));
    if (!json_array_size(json_at(filters, "label")))
        json_object_del(filters, "label");
    OWNED_BUF struct buf path = {0};
    OWNED_JSON json_t *rows = NULL;
    buf_addf(&path, "/containers/json?all=%d", !filter.volume);
    engine_add_parameter(&path, "filters", filters);
    bool ok = engine_call(engine, &(struct engine_call){.method = "GET", .path = path.data}, &rows,
                          err) &&
              (json_is_array(rows) || engine_bad_reply(err));
    found->items = mem_alloc((json_array_size(rows) + 1) * sizeof *found->items);
    for (size_t i = 0; ok && i < json_array_size(rows); i++)
        ok = read_row(json_array_get(rows, i), &found->items[found->count++], err);
    return ok || err_context(err, "listing each container");
}

static bool remove_container(const struct engine *engine, const char *name, struct err *err)
{
    OWNED char *path = str_fmt("/containers/%s?force=1&v=1", name);
    struct engine_call call = {.method = "DELETE", .path = path, .tolerate = {404}};
    for (struct backoff backoff = {0}; !engine_call(engine, &call, NULL, err);)
        if (!backoff_retry(&backoff, err)) /* another removal may be under way */
            return err_context(err, "removing the container %s", name);
    return true;
}

/* PID 1's own program, run as root, relays its streams to the control socket. */
static bool connect_relay(const struct engine *engine, const char *name, enum relay_kind kind,
                          struct conn *conn, struct err *err)
{
    OWNED char *create = str_fmt("/containers/%s/exec", name);
    OWNED_JSON json_t *body =
        json_pack("{s:b,s:b,s:b,s:b,s:s,s:s,s:[s,s]}", "AttachStdin", true, "AttachStdout", true,
                  "AttachStderr", true, "Tty", false, "User", "0:0", "WorkingDir", "/", "Cmd",
                  PATH_ENTRYPOINT, kind == RELAY_SHARED ? "--mux" : "--relay");
    OWNED_JSON json_t *made = NULL;
    struct engine_call call = {.method = "POST", .path = create, .body = body};
    if (!engine_call(engine, &call, &made, err))
        return false;
    OWNED_BUF struct buf start = {0};
    buf_add(&start, "/exec/");
    buf_add_urlencoded(&start, json_text_at(made, "Id"));
    buf_add(&start, "/start");
    int fd = engine_hijack(engine, start.data, "{\"Detach\":false,\"Tty\":false}", err);
    *conn = conn_from_fd(fd, FRAME_DATA_MAX, true);
    return fd >= 0;
}

const struct backend docker_backend = {docker_create, inspect, list, remove_container,
                                       connect_relay};

static bool act(const struct engine *engine, const char *name, const char *verb, const char *query,
                struct err *err)
{
    OWNED char *path = str_fmt("/containers/%s/%s%s", name, verb, query);
    return engine_call(engine, &(struct engine_call){.method = "POST", .path = path}, NULL, err) ||
           err_context(err, "cannot %s %s", verb, name);
}

bool container_start(const struct engine *engine, const char *name, struct err *err)
{
    return act(engine, name, "start", "", err);
}

bool container_pause(const struct engine *engine, const char *name, struct err *err)
{
    return act(engine, name, "pause", "", err);
}

bool container_unpause(const struct engine *engine, const char *name, struct err *err)
{
    return act(engine, name, "unpause", "", err);
}

bool container_wait(const struct engine *engine, const char *name, struct err *err)
{
    return act(engine, name, "wait", "", err);
}

bool container_stop(const struct engine *engine, const char *name, int grace_s, struct err *err)
{
    OWNED char *query = str_fmt("?t=%d", grace_s);
    return act(engine, name, "stop", query, err);
}

bool container_rename(const struct engine *engine, const char *name, const char *to,
                      struct err *err)
{
    OWNED char *query = str_fmt("?name=%s", to);
    return act(engine, name, "rename", query, err);
}

/* The engine sees that a listener has left only at the end of its input. Without that, an ssh
 * session would stay for as long as the container. */
int container_attach(const struct engine *engine, const char *name, bool with_stdin,
                     struct err *err)
{
    OWNED char *path = str_fmt("/containers/%s/attach?stream=1&stdout=1&stderr=1%s", name,
                               with_stdin || engine->remote.kind != REMOTE_NONE ? "&stdin=1" : "");
    return engine_hijack(engine, path, "", err);
}

bool container_read_log(const struct engine *engine, const char *name, int lines, struct buf *text,
                        struct err *err)
{
    OWNED char *path = str_fmt("/containers/%s/logs?stdout=1&stderr=1&tail=%d", name, lines);
    OWNED_REPLY struct http_reply reply = {0};
    struct http_request request = {.method = "GET", .timeout_s = ENGINE_CALL_TIMEOUT_S};
    if (!engine_send(engine, path, &request, &reply, err))
        return false;
    if (reply.status != 200)
        return engine_failure(&reply, err);
    struct frame piece; /* the engine's frames have the same head as ours */
    for (size_t at = 0; frame_parse(buf_str(&reply.body) + at, reply.body.len - at, SIZE_MAX,
                                    &piece) == FRAME_WHOLE;
         at += FRAME_HEAD + piece.length)
        buf_add_bytes(text, piece.bytes, piece.length);
    return true;
}

bool container_run(const struct engine *engine, const char *name, const struct strs *argv,
                   int64_t deadline, int *status, struct err *err)
{
    OWNED char *create = str_fmt("/containers/%s/exec", name);
    OWNED_JSON json_t *body = json_pack("{s:o}", "Cmd", json_from_strs(argv));
    OWNED_JSON json_t *detached = json_pack("{s:b}", "Detach", true);
    OWNED_JSON json_t *made = NULL;
    if (!engine_call(engine, &(struct engine_call){.method = "POST", .path = create, .body = body},
                     &made, err))
        return false;
    OWNED_BUF struct buf id = {0};
    buf_add_urlencoded(&id, json_text_at(made, "Id"));
    OWNED char *start = str_fmt("/exec/%s/start", buf_str(&id));
    OWNED char *look = str_fmt("/exec/%s/json", buf_str(&id));
    struct engine_call starting = {.method = "POST", .path = start, .body = detached};
    bool has_started = engine_call(engine, &starting, NULL, err);
    *status = has_started ? STATUS_TIMEOUT : STATUS_NOT_RUNNABLE;
    for (; has_started && clock_left_ms(deadline); clock_sleep_ms(10)) {
        OWNED_JSON json_t *state = NULL;
        if (!engine_call(engine, &(struct engine_call){.method = "GET", .path = look}, &state, err))
            return false;
        if (!json_is_true(json_at(state, "Running")) && json_at(state, "ExitCode")) {
            *status = (int)json_count_at(state, "ExitCode");
            break;
        }
    }
    return starting.status != 0;
}

bool container_processes(const struct engine *engine, const char *name, struct strs *lines,
                         struct err *err)
{
    OWNED char *path = str_fmt("/containers/%s/top", name);
    OWNED_JSON json_t *top = NULL;
    struct engine_call call = {.method = "GET", .path = path, .tolerate = {404, 409}};
    if (!engine_call(engine, &call, &top, err))
        return false;
    size_t i;
    json_t *row;
    json_array_foreach (json_at(top, "Processes"), i, row) {
        /* It is the last column, on Docker and on Podman. */
        const char *line = json_string_value(json_array_get(row, json_array_size(row) - 1));
        if (line)
            strs_add(lines, line);
    }
    return true;
}

enum {
    TAR_OVERHEAD_MAX = 64 << 10
};

struct download {
    int file;
    int cause; /* of a failed write */
};

static bool send_request(const struct engine *engine, const char *container, const char *path,
                         struct http_request *request, struct http_reply *reply, struct err *err)
{
    OWNED_BUF struct buf url = {0};
    buf_addf(&url, "/containers/%s/archive?copyUIDGID=false&path=", container);
    buf_add_urlencoded(&url, path);
    request->silence_s = ENGINE_CALL_TIMEOUT_S;
    return engine_send(engine, url.data, request, reply, err);
}

bool container_stat(const struct engine *engine, const char *container, const char *path,
                    enum path_kind *kind, struct err *err)
{
    enum {
        GO_LINK_MODE = 1 << 27
    };
    OWNED_REPLY struct http_reply reply = {0};
    OWNED_BUF struct buf text = {0};
    if (!send_request(engine, container, path, &(struct http_request){.method = "HEAD"}, &reply,
                      err))
        return false;
    *kind = PATH_IS_MISSING;
    if (reply.status == 404)
        return true;
    const char *encoded = strs_value(&reply.headers, "x-docker-container-path-stat");
    OWNED_JSON json_t *stat =
        encoded && buf_add_base64_decoded(&text, encoded) ? json_from_buf(&text) : NULL;
    *kind = json_count_at(stat, "mode") & GO_LINK_MODE ? PATH_IS_LINK : PATH_IS_OTHER;
    return stat || err_set(err, "the engine cannot look at %.200s in %s (%ld)", path, container,
                           reply.status);
}

static bool write_piece(void *context, const char *bytes, size_t length)
{
    struct download *download = context;
    if (!fd_write_all(download->file, bytes, length))
        download->cause = errno;
    return !download->cause;
}

bool container_copy_from(const struct engine *engine, const char *container, const char *path,
                         int file, bool *found, struct err *err)
{
    struct download download = {.file = file};
    struct http_request request = {.method = "GET", .stream = write_piece, .context = &download};
    OWNED_REPLY struct http_reply reply = {0};
    if (!send_request(engine, container, path, &request, &reply, err)) {
        errno = download.cause;
        if (download.cause)
            err_sys(err, "cannot write a file");
        return err_context(err, "copying %s out of %s", path, container);
    }
    *found = reply.status == 200;
    if (*found || reply.status == 404)
        return true;
    engine_failure(&reply, err);
    return err_context(err, "copying %s out of %s", path, container);
}

static bool keep_piece(void *context, const char *bytes, size_t length)
{
    struct buf *tar = context;
    buf_add_bytes(tar, bytes, length);
    return !tar->overflowed;
}

bool container_read_file(const struct engine *engine, const char *container, const char *path,
                         struct buf *content, struct err *err)
{
    OWNED_BUF struct buf tar = BUF_CAPPED(content->cap + TAR_OVERHEAD_MAX);
    struct http_request request = {.method = "GET", .stream = keep_piece, .context = &tar};
    OWNED_REPLY struct http_reply reply = {0};
    bool ok = send_request(engine, container, path, &request, &reply, err);
    if (ok && reply.status != 404)
        ok = reply.status == 200 ? tar_first_file(&tar, content, err) : engine_failure(&reply, err);
    if (tar.overflowed || content->overflowed)
        ok = err_set(err, "it is larger than %zu KiB", content->cap >> 10);
    return ok || err_context(err, "reading %s", path);
}

bool container_copy_to(const struct engine *engine, const char *container, const char *folder,
                       int file, struct err *err)
{
    struct http_request request = {
        .method = "PUT",
        .headers = (const char *const[]){"Content-Type: application/x-tar", NULL},
        .body_file = &file,
    };
    OWNED_REPLY struct http_reply reply = {0};
    if (send_request(engine, container, folder, &request, &reply, err) &&
        (reply.status == 200 || engine_failure(&reply, err)))
        return true;
    return err_context(err, "copying files to %s in %s", folder, container);
}
