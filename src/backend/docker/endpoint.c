/* Choosing the engine as the docker CLI does, and the address of a remote one. */
#include "backend/docker/internal.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define UNIX_SCHEME "unix://"

enum {
    CONFIG_MAX = 8 << 20,
    ADDRESS_MAX = 1024,
};

static const struct {
    const char *variable; /* names the folder; NULL for an absolute path */
    const char *path;
} usual_sockets[] = {
    {NULL, "/var/run/docker.sock"},
    {"XDG_RUNTIME_DIR", "docker.sock"},
    {"HOME", ".orbstack/run/docker.sock"},
    {"HOME", ".docker/run/docker.sock"},
    {"HOME", ".docker/desktop/docker.sock"},
    {"HOME", ".colima/default/docker.sock"},
    {"HOME", ".config/colima/default/docker.sock"},
    {"HOME", ".rd/docker.sock"},
    {"XDG_RUNTIME_DIR", "podman/podman.sock"},
    {NULL, "/run/podman/podman.sock"},
};

/* A missing or empty file leaves *root NULL. */
static bool read_docker_file(const char *name, json_t **root, struct err *err)
{
    OWNED char *folder = env_folder("DOCKER_CONFIG", ".docker");
    OWNED char *path = path_join(folder, name);
    OWNED_BUF struct buf text = BUF_CAPPED(CONFIG_MAX);
    if (!file_read(path, &text, err))
        return err->cause == ENOENT || err->cause == ENOTDIR;
    *root = json_from_buf(&text);
    if (*root || strspn(buf_str(&text), " \t\r\n") == text.len)
        return true;
    err_set(err, "%s is not valid JSON", path);
    return err_hint(err, "Repair it, or name the engine in DOCKER_HOST.");
}

static const char *if_present(struct arena *arena, const char *folder, const char *name)
{
    char *path = arena_keep(arena, path_join(folder, name));
    return access(path, F_OK) == 0 || errno == EACCES ? path : NULL;
}

static void find_tls_files(struct arena *arena, const char *folder, struct remote_engine *remote)
{
    remote->tls_folder = arena_fmt(arena, "%s", folder);
    remote->tls.authority = if_present(arena, folder, "ca.pem");
    remote->tls.certificate = if_present(arena, folder, "cert.pem");
    remote->tls.key = if_present(arena, folder, "key.pem");
}

static bool read_address(struct arena *arena, struct endpoint *endpoint, struct err *err)
{
    const char *address = endpoint->address;
    return str_starts(address, UNIX_SCHEME) ||
           remote_read_address(address, strlen(address), arena, &endpoint->remote, err) ||
           err_context(err, "%s names no engine", endpoint->origin);
}

/* As for the docker CLI, any value turns these on, even 0. */
static bool choose_host(struct arena *arena, struct endpoint *endpoint, struct err *err)
{
    struct remote_engine *remote = &endpoint->remote;
    bool verifies = *env_text("DOCKER_TLS_VERIFY") != '\0';
    remote->has_tls = verifies || *env_text("DOCKER_TLS");
    remote->tls.unverified = !verifies;
    if (!read_address(arena, endpoint, err))
        return false;
    if (remote->kind != REMOTE_TCP || !remote->has_tls)
        return true;
    const char *variable = *env_text("DOCKER_CERT_PATH") ? "DOCKER_CERT_PATH" : "DOCKER_CONFIG";
    OWNED char *folder = env_folder(variable, ".docker");
    find_tls_files(arena, folder, remote);
    if (remote->tls.authority || !verifies)
        return true;
    err_set(err, "DOCKER_TLS_VERIFY is set, and %s/ca.pem does not exist", folder);
    return err_hint(err, "Name the folder of ca.pem, cert.pem and key.pem in DOCKER_CERT_PATH.");
}

/* The variables do not apply to a context: it has TLS if it has any of TLS's files or settings. */
static void find_context_tls(struct arena *arena, const char *name, json_t *meta,
                             struct remote_engine *remote)
{
    OWNED char *config = env_folder("DOCKER_CONFIG", ".docker");
    OWNED char *folder = str_fmt("%s/contexts/tls/%s/docker", config, digest_text(name).hex);
    find_tls_files(arena, folder, remote);
    remote->tls.unverified = json_is_true(json_at(meta, "Endpoints.docker.SkipTLSVerify"));
    remote->has_tls = remote->tls.unverified || remote->tls.authority || remote->tls.certificate;
}

static bool choose_context(struct arena *arena, const char *name, struct endpoint *endpoint,
                           struct err *err)
{
    OWNED char *file = str_fmt("contexts/meta/%s/meta.json", digest_text(name).hex);
    OWNED_JSON json_t *meta = NULL;
    if (!read_docker_file(file, &meta, err))
        return false;
    endpoint->address = arena_fmt(arena, "%s", json_text_at(meta, "Endpoints.docker.Host"));
    endpoint->origin = arena_fmt(arena, "the Docker context \"%s\"", name);
    if (*endpoint->address && !str_starts(endpoint->address, UNIX_SCHEME))
        find_context_tls(arena, name, meta, &endpoint->remote);
    if (*endpoint->address)
        return read_address(arena, endpoint, err);
    err_set(err, "%s does not exist", endpoint->origin);
    return err_hint(err, "Choose another with DOCKER_CONTEXT or `docker context use`.");
}

bool endpoint_choose(struct arena *arena, struct endpoint *endpoint, struct err *err)
{
    *endpoint = (struct endpoint){.address = env_text("DOCKER_HOST"), .origin = "DOCKER_HOST"};
    if (*endpoint->address)
        return choose_host(arena, endpoint, err);
    OWNED_JSON json_t *config = NULL;
    const char *context = env_text("DOCKER_CONTEXT");
    if (!*context && !read_docker_file("config.json", &config, err))
        return false;
    if (!*context)
        context = json_text_at(config, "currentContext");
    endpoint->origin = "the usual places";
    return !*context || str_eq(context, "default") || choose_context(arena, context, endpoint, err);
}

void endpoint_sockets(const struct endpoint *endpoint, struct strs *sockets)
{
    if (str_starts(endpoint->address, UNIX_SCHEME)) {
        strs_add(sockets, endpoint->address + strlen(UNIX_SCHEME));
        return;
    }
    for (size_t i = 0; i < COUNT(usual_sockets); i++) {
        const char *variable = usual_sockets[i].variable;
        const char *folder = variable ? env_text(variable) : "/";
        OWNED char *path = path_join(folder, usual_sockets[i].path);
        if (*folder && access(path, F_OK) == 0)
            strs_add(sockets, path);
    }
}

#define ADDRESS_FORMS "Write unix://PATH, tcp://HOST[:PORT] or ssh://[USER@]HOST[:PORT]."
#define NAME "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

/* The address is not quoted back, in case it holds a password. */
static bool reject(struct err *err, const char *problem)
{
    err_set(err, "%s", problem);
    return err_hint(err, ADDRESS_FORMS);
}

static bool is_word(const char *text, const char *alphabet)
{
    return *text != '-' && !text[strspn(text, alphabet)];
}

/* libcurl takes no @ in a user, which ssh does. Returns what follows the user. */
static const char *read_user(char *text, struct remote_engine *remote, struct err *err)
{
    char *at = strrchr(text, '@');
    remote->user = at ? text : "";
    if (!at)
        return text;
    *at = '\0';
    if (remote->kind != REMOTE_SSH || strchr(text, ':'))
        reject(err, "an address takes no password, and only ssh:// takes a user");
    else if (!*text || !is_word(text, NAME "@+"))
        reject(err, "its user is not a login name");
    else
        return at + 1;
    return NULL;
}

static bool read_location(const char *text, struct arena *arena, struct remote_engine *remote,
                          struct err *err)
{
    bool has_host = *text && *text != ':' && *text != '/';
    OWNED char *whole = str_fmt("http://%s%s", has_host ? "" : "localhost", text);
    struct http_url url;
    if (!is_word(text + strcspn(text, "/"), NAME "/"))
        return reject(err, "its path may hold only letters, digits and ._-/");
    if (!is_word(text, NAME "/:[]") || (!has_host && remote->kind == REMOTE_SSH))
        return reject(err, "its host is neither a name nor an address");
    if (!http_parse_url(whole, arena, &url, err))
        return *err->hint ? false : err_hint(err, ADDRESS_FORMS);

    bool is_six = *url.host == '[';
    struct in6_addr six;
    struct in_addr four;
    remote->host =
        is_six ? arena_fmt(arena, "%.*s", (int)strlen(url.host) - 2, url.host + 1) : url.host;
    if (is_six && inet_pton(AF_INET6, remote->host, &six) != 1)
        return reject(err, "its host is neither a name nor an address");
    remote->is_loopback =
        is_six ? IN6_IS_ADDR_LOOPBACK(&six)
               : !strcasecmp(url.host, "localhost") ||
                     (inet_pton(AF_INET, url.host, &four) == 1 && str_starts(url.host, "127."));
    int length = (int)strlen(url.path);
    while (length && url.path[length - 1] == '/')
        length--;
    remote->path = arena_fmt(arena, "%.*s", length, url.path);
    remote->port = url.port;
    const char *port = *url.port ? url.port : remote->has_tls ? "2376" : "2375";
    bool is_ssh = remote->kind == REMOTE_SSH;
    remote->authority = is_ssh ? "engine" : arena_fmt(arena, "%s:%s", url.host, port);
    remote->url = arena_fmt(arena, "http%s://%s%s", remote->has_tls ? "s" : "", remote->authority,
                            is_ssh ? "" : remote->path);
    return true;
}

bool remote_read_address(const char *bytes, size_t length, struct arena *arena,
                         struct remote_engine *remote, struct err *err)
{
    if (length > ADDRESS_MAX || memchr(bytes, '\0', length))
        return reject(err, "it is too long, or is not text");
    char *text = arena_keep(arena, str_ndup(bytes, length));
    char *after_scheme = strstr(text, "://");
    struct remote_engine parsed = *remote;
    parsed.kind = str_starts(text, "ssh://") ? REMOTE_SSH : REMOTE_TCP;
    parsed.has_tls = parsed.has_tls && parsed.kind == REMOTE_TCP;
    if (after_scheme ? parsed.kind != REMOTE_SSH && !str_starts(text, "tcp://") : *text == '/')
        return reject(err, "it does not start with unix://, tcp:// or ssh://");
    const char *location =
        read_user(after_scheme ? after_scheme + strlen("://") : text, &parsed, err);
    if (!location || !read_location(location, arena, &parsed, err))
        return false;
    *remote = parsed;
    return true;
}

bool remote_check_private(const struct remote_engine *remote, struct err *err)
{
    if (remote->kind != REMOTE_TCP || remote->is_loopback ||
        (remote->has_tls && !remote->tls.unverified))
        return true;
    err_refuse(err, "to use the engine on %s %s: your code and credentials would travel that way",
               remote->host,
               remote->has_tls ? "without verifying its certificate" : "without encryption");
    return err_hint(err, REMOTE_TLS_HINT);
}

void remote_set_target(const struct remote_engine *remote, struct http_request *request)
{
    request->keep_connection = true;
    request->no_proxy = remote->is_loopback;
    request->tls = remote->has_tls ? &remote->tls : NULL;
    if (remote->kind == REMOTE_SSH)
        ssh_set_target(remote, request);
}

bool remote_recover(const struct remote_engine *remote, enum http_fault fault, int attempt,
                    struct err *err)
{
    if (remote->kind == REMOTE_NONE || *err->hint)
        return false;
    if (remote->kind == REMOTE_SSH)
        return ssh_recover(remote, attempt, err);
    if (fault == HTTP_FAULT_PEER_UNVERIFIED)
        return err_hint(err,
                        "Its certificate must name %s, be in date, and come from the authority in "
                        "%s/ca.pem.",
                        remote->host, remote->tls_folder);
    if (fault == HTTP_FAULT_TLS_FILES)
        return err_hint(err,
                        "ca.pem, cert.pem and key.pem in %s must be readable PEM files, and the "
                        "key the certificate's, with no passphrase.",
                        remote->tls_folder);
    /* An engine that turns a client down may reset the connection before its alert is read. */
    if (remote->has_tls && fault == HTTP_FAULT_CUT_OFF)
        return err_hint(err,
                        "It wants a cert.pem and key.pem in %s from an authority that it trusts.",
                        remote->tls_folder);
    return err_hint(err,
                    "Check that the machine is in reach, and that its engine listens there %s TLS.",
                    remote->has_tls ? "with" : "without");
}
