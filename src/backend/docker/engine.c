/* Requests to the Engine API. */
#include "backend/docker/internal.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

/* No one version suits every engine: 20.10 ends at 1.41, and 29.0 begins at 1.44. */
enum {
    API_FLOOR = 41,
    API_CEILING = 44
};
enum {
    COPY_TIMEOUT_S = 30 * 60,
    PING_TIMEOUT_S = 10,
    REMOTE_PING_TIMEOUT_S = 20 /* it includes the login */
};

#define START_HINT                                                                              \
    "Start Docker, OrbStack or Podman, or have a checkout's bin/setup-from-scratch.sh install " \
    "one."

static bool negotiate(const struct http_reply *ping, struct engine *engine, struct err *err)
{
    const char *version = strs_value(&ping->headers, "api-version");
    int64_t minor;
    if (!version || !str_starts(version, "1.") || !parse_count(version + 2, 9999, &minor))
        return err_set(err, "what answers there is not a Docker engine");
    if (minor < API_FLOOR) {
        err_set(err, "its API version is %s, and 1.%d is the oldest that works", version,
                API_FLOOR);
        return err_hint(err, "Upgrade to Docker 20.10 or later.");
    }
    engine->api_minor = minor < API_CEILING ? (int)minor : API_CEILING;
    engine->is_podman = strs_value(&ping->headers, "libpod-api-version") != NULL;
    return true;
}

static bool try_socket(const char *socket, struct engine *engine, struct err *err)
{
    struct http_request request = {.method = "GET",
                                   .url = "http://engine/_ping",
                                   .unix_socket = socket,
                                   .timeout_s = PING_TIMEOUT_S};
    OWNED_REPLY struct http_reply reply = {0};
    if (access(socket, W_OK) < 0) {
        err_sys(err, "cannot use the socket");
        return err->cause == EACCES
                   ? err_hint(err,
                              "Join its group (sudo usermod -aG docker $USER) and log in again.")
                   : err_hint(err, START_HINT);
    }
    if (!http_send(&request, &reply, err))
        return *err->hint ? false : err_hint(err, START_HINT);
    (void)snprintf(engine->socket, sizeof engine->socket, "%s", socket);
    return negotiate(&reply, engine, err);
}

static bool try_remote(const struct remote_engine *remote, struct engine *engine, struct err *err)
{
    OWNED_REPLY struct http_reply reply = {0};
    OWNED char *url = str_fmt("%s/_ping", remote->url);
    struct http_request request = {.method = "GET", .url = url, .timeout_s = REMOTE_PING_TIMEOUT_S};
    remote_set_target(remote, &request);
    for (int attempt = 1; !http_send(&request, &reply, err); attempt++)
        if (!remote_recover(remote, reply.fault, attempt, err))
            return false;
    if (strstr(buf_str(&reply.body), "HTTPS server")) {
        err_set(err, "it expects TLS");
        return err_hint(err, REMOTE_TLS_HINT);
    }
    engine->remote = *remote;
    return negotiate(&reply, engine, err);
}

static bool find_engine(const struct endpoint *endpoint, struct engine *engine, struct err *err)
{
    OWNED_STRS struct strs sockets = {0};
    if (endpoint->remote.kind != REMOTE_NONE)
        return remote_check_private(&endpoint->remote, err) &&
               (try_remote(&endpoint->remote, engine, err) ||
                err_context(err, "no engine answers at %s (from %s)", endpoint->address,
                            endpoint->origin));
    endpoint_sockets(endpoint, &sockets);
    if (!sockets.count) {
        err_set(err, "found no Docker engine");
        return err_hint(err, START_HINT);
    }
    /* A socket left by an engine that is no longer used must not hide one that works. */
    struct err later;
    for (size_t i = 0; i < sockets.count; i++)
        if (try_socket(sockets.items[i], engine, i == 0 ? err : &later))
            return true;
    return err_context(err, "no engine answers at %s (from %s)", sockets.items[0],
                       endpoint->origin);
}

bool engine_connect(const struct endpoint *endpoint, struct engine *engine, struct err *err)
{
    *engine = (struct engine){.backend = &docker_backend};
    return find_engine(endpoint, engine, err) ||
           (err->kind == ERR_FAILURE && err_code(err, CODE_ENGINE_UNREACHABLE));
}

static char *engine_set_target(const struct engine *engine, const char *path,
                               struct http_request *request)
{
    bool is_remote = engine->remote.kind != REMOTE_NONE;
    char *url = str_fmt("%s/v1.%d%s", is_remote ? engine->remote.url : "http://engine",
                        engine->api_minor, path);
    request->url = url;
    if (is_remote)
        remote_set_target(&engine->remote, request);
    else
        request->unix_socket = engine->socket;
    return url;
}

bool engine_send(const struct engine *engine, const char *path, struct http_request *request,
                 struct http_reply *reply, struct err *err)
{
    if (*engine->namespace)
        return err_set(err, "that cannot be done with a pod");
    char *url = engine_set_target(engine, path, request);
    bool ok = remote_check_private(&engine->remote, err);
    for (int attempt = 1; ok && !http_send(request, reply, err); attempt++)
        ok = remote_recover(&engine->remote, HTTP_FAULT_OTHER, attempt, err) ||
             err_context(err, "talking to the engine");
    request->url = NULL;
    free(url);
    return ok;
}

/* In the words of Docker, of Docker Desktop, and of Podman. */
static bool is_about_unshared_folder(const char *message)
{
    return strstr(message, "bind source path does not exist") ||
           strstr(message, "is not shared from") ||
           (strstr(message, "statfs /") && strstr(message, "no such file"));
}

static bool explain_unshared_folder(const char *message, struct err *err)
{
    OWNED_STRS struct strs lines = {0};
    strs_split(&lines, message, "\r\n");
    OWNED char *text = strs_join(&lines, " "); /* Docker Desktop names it on the second line */
    err_set(err, "the engine cannot see a folder of this machine, so it cannot mount it: %.2000s",
            text);
    return err_hint(err, ENGINE_SHARE_HINT);
}

bool engine_failure(const struct http_reply *reply, struct err *err)
{
    OWNED_JSON json_t *body = json_from_buf(&reply->body);
    const char *message = body ? json_text_at(body, "message") : buf_str(&reply->body);
    if (is_about_unshared_folder(message))
        return explain_unshared_folder(message, err);
    err_set(err, "the engine said: %.*s (%ld)", (int)strcspn(message, "\r\n"), message,
            reply->status);
    return (reply->status == 404 || reply->status == 409) && err_transient(err);
}

bool engine_bad_reply(struct err *err)
{
    err_set(err, "the engine's reply makes no sense");
    return err_hint(err, "Try again. If it stays so, restart the engine.");
}

bool engine_call(const struct engine *engine, struct engine_call *call, json_t **reply,
                 struct err *err)
{
    OWNED_BUF struct buf body = {0};
    if (call->body)
        buf_add_json(&body, call->body, JSON_COMPACT);
    struct http_request request = {
        .method = call->method,
        .headers = ARGV("Content-Type: application/json"),
        .body = str_eq(call->method, "POST") ? &body : NULL,
        .timeout_s = call->copies_files ? COPY_TIMEOUT_S : ENGINE_CALL_TIMEOUT_S,
    };
    OWNED_REPLY struct http_reply answer = {0};
    if (!engine_send(engine, call->path, &request, &answer, err))
        return false;
    call->status = answer.status;
    if (!answer.status)
        return engine_bad_reply(err);
    if (answer.status == call->tolerate[0] || answer.status == call->tolerate[1])
        return true;
    if (answer.status / 100 != 2 && answer.status != 304)
        return engine_failure(&answer, err);
    if (reply)
        *reply = json_from_buf(&answer.body);
    return !reply || *reply || err_set(err, "the engine's reply to %s is not JSON", call->path);
}

bool engine_get(const struct engine *engine, const char *path, const char *key, json_t **object,
                struct err *err)
{
    struct engine_call call = {.method = "GET", .path = path, .tolerate = {404}};
    return engine_call(engine, &call, object, err) &&
           (!*object || *json_text_at(*object, key) || engine_bad_reply(err));
}

void engine_add_parameter(struct buf *path, const char *name, json_t *value)
{
    OWNED_BUF struct buf text = {0};
    buf_add_json(&text, value, JSON_COMPACT);
    json_decref(value);
    buf_addf(path, "&%s=", name);
    buf_add_urlencoded(path, text.data);
}

void engine_read_labels(json_t *object, struct strs *labels)
{
    json_t *map = json_at(object, json_at(object, "Labels") ? "Labels" : "Config.Labels"), *value;
    const char *name;
    json_object_foreach (map, name, value)
        if (json_is_string(value) && !strchr(name, '='))
            strs_addf(labels, "%s=%s", name, json_string_value(value));
}

json_t *engine_json_map(const struct strs *assignments)
{
    json_t *map = json_object();
    for (size_t i = 0; i < assignments->count; i++) {
        OWNED char *name = str_ndup(assignments->items[i], strcspn(assignments->items[i], "="));
        json_object_set_new(map, name, json_text(assignments->items[i] + strlen(name) + 1));
    }
    return map;
}

static bool has_option(json_t *info, const char *name)
{
    size_t i;
    json_t *option;
    json_array_foreach (json_at(info, "SecurityOptions"), i, option)
        if (json_is_string(option) && str_starts(json_string_value(option), name))
            return true;
    return false;
}

bool engine_traits(const struct engine *engine, struct engine_traits *traits, struct err *err)
{
    static struct engine_traits known; /* a process uses one engine */
    OWNED_JSON json_t *info = NULL;
    *traits = known;
    if (*known.product)
        return true;
    if (!engine_call(engine, &(struct engine_call){.method = "GET", .path = "/info"}, &info, err))
        return false;
    if (!*json_text_at(info, "ServerVersion"))
        return engine_bad_reply(err);
    struct utsname host = {0};
    uname(&host);
    const char *system = json_text_at(info, "OperatingSystem");
    *traits = (struct engine_traits){
        .rootless = has_option(info, "name=rootless"),
        .remaps_users = has_option(info, "name=userns"),
        .selinux = has_option(info, "name=selinux"),
        .docker_desktop = strstr(system, "Docker Desktop") != NULL,
        .is_snap = str_starts(system, "Ubuntu Core") ||
                   str_starts(json_text_at(info, "DockerRootDir"), "/var/snap/"),
        .cpus = json_count_at(info, "NCPU"),
    };
    traits->may_drop_mounts =
        traits->docker_desktop && !strstr(json_text_at(info, "KernelVersion"), "WSL");
    traits->shares_kernel = !PLATFORM_IS_PORTABLE && !traits->docker_desktop &&
                            engine->remote.kind == REMOTE_NONE &&
                            str_eq(json_text_at(info, "KernelVersion"), host.release);
    (void)snprintf(traits->product, sizeof traits->product, "%.30s on %.60s",
                   json_text_at(info, "ServerVersion"), system);
    /* Rootless Podman claims limits that it lacks. */
    bool has_cgroups = !traits->rootless || !str_eq(json_text_at(info, "CgroupVersion"), "1");
    traits->limits_memory = has_cgroups && !json_is_false(json_at(info, "MemoryLimit"));
    traits->limits_cpus = has_cgroups && !json_is_false(json_at(info, "CpuCfsQuota"));
    known = *traits;
    return true;
}

const char *engine_advice(const struct engine_traits *traits, bool on_macos)
{
    return on_macos && traits->docker_desktop
               ? "OrbStack is a lighter engine that works the same way."
               : NULL;
}

int engine_hijack(const struct engine *engine, const char *path, const char *json, struct err *err)
{
    struct http_request address = {.timeout_s = ENGINE_CALL_TIMEOUT_S};
    OWNED char *url = engine_set_target(engine, path, &address);
    (void)url; /* address points into it */
    const struct remote_engine *remote = &engine->remote;
    OWNED char *request =
        str_fmt("POST %s/v1.%d%s HTTP/1.1\r\nHost: %s\r\n"
                "Connection: Upgrade\r\nUpgrade: tcp\r\n"
                "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
                remote->kind == REMOTE_TCP ? remote->path : "", engine->api_minor, path,
                remote->kind == REMOTE_TCP ? remote->authority : "engine", strlen(json), json);
    OWNED_BUF struct buf head = {0};
    OWNED_FD int fd = -1;
    if (!remote_check_private(&engine->remote, err))
        return -1;
    for (int attempt = 1; (fd = http_upgrade(&address, request, &head, err)) < 0; attempt++)
        if (!remote_recover(&engine->remote, HTTP_FAULT_OTHER, attempt, err))
            return -1;
    if (!str_starts(head.data, "HTTP/1.1 101") && !str_starts(head.data, "HTTP/1.1 200")) {
        err_set(err, "the engine said: %.*s", (int)strcspn(head.data, "\r"), head.data);
        if (str_starts(head.data, "HTTP/1.1 404") || str_starts(head.data, "HTTP/1.1 409"))
            err_transient(err);
        return -1;
    }
    return fd_move(&fd);
}
