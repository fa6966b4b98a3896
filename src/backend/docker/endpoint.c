#include "backend/docker/endpoint.h"

#include "base/fs.h"
#include "base/json.h"
#include "base/path.h"
#include "os/env.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define UNIX_SCHEME "unix://"

enum {
    CONFIG_MAX = 8 << 20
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

static const char *if_present(struct pool *pool, const char *folder, const char *name)
{
    char *path = pool_keep(pool, path_join(folder, name));
    return access(path, F_OK) == 0 || errno == EACCES ? path : NULL;
}

static void find_tls_files(struct pool *pool, const char *folder, struct remote_engine *remote)
{
    remote->tls_folder = pool_fmt(pool, "%s", folder);
    remote->tls.authority = if_present(pool, folder, "ca.pem");
    remote->tls.certificate = if_present(pool, folder, "cert.pem");
    remote->tls.key = if_present(pool, folder, "key.pem");
}

static bool read_address(struct pool *pool, struct endpoint *endpoint, struct err *err)
{
    const char *address = endpoint->address;
    return str_starts(address, UNIX_SCHEME) ||
           remote_read_address(address, strlen(address), pool, &endpoint->remote, err) ||
           err_context(err, "%s names no engine", endpoint->origin);
}

/* As for the docker CLI, any value turns these on, even 0. */
static bool choose_host(struct pool *pool, struct endpoint *endpoint, struct err *err)
{
    struct remote_engine *remote = &endpoint->remote;
    bool verifies = *env_text("DOCKER_TLS_VERIFY") != '\0';
    remote->has_tls = verifies || *env_text("DOCKER_TLS");
    remote->tls.unverified = !verifies;
    if (!read_address(pool, endpoint, err))
        return false;
    if (remote->kind != REMOTE_TCP || !remote->has_tls)
        return true;
    const char *variable = *env_text("DOCKER_CERT_PATH") ? "DOCKER_CERT_PATH" : "DOCKER_CONFIG";
    OWNED char *folder = env_folder(variable, ".docker");
    find_tls_files(pool, folder, remote);
    if (remote->tls.authority || !verifies)
        return true;
    err_set(err, "DOCKER_TLS_VERIFY is set, and %s/ca.pem does not exist", folder);
    return err_hint(err, "Name the folder of ca.pem, cert.pem and key.pem in DOCKER_CERT_PATH.");
}

/* The variables do not apply to a context: it has TLS if it has any of TLS's files or settings. */
static void find_context_tls(struct pool *pool, const char *name, json_t *meta,
                             struct remote_engine *remote)
{
    OWNED char *config = env_folder("DOCKER_CONFIG", ".docker");
    OWNED char *folder = str_fmt("%s/contexts/tls/%s/docker", config, digest_text(name).hex);
    find_tls_files(pool, folder, remote);
    remote->tls.unverified = json_is_true(json_at(meta, "Endpoints.docker.SkipTLSVerify"));
    remote->has_tls = remote->tls.unverified || remote->tls.authority || remote->tls.certificate;
}

static bool choose_context(struct pool *pool, const char *name, struct endpoint *endpoint,
                           struct err *err)
{
    OWNED char *file = str_fmt("contexts/meta/%s/meta.json", digest_text(name).hex);
    OWNED_JSON json_t *meta = NULL;
    if (!read_docker_file(file, &meta, err))
        return false;
    endpoint->address = pool_fmt(pool, "%s", json_text_at(meta, "Endpoints.docker.Host"));
    endpoint->origin = pool_fmt(pool, "the Docker context \"%s\"", name);
    if (*endpoint->address && !str_starts(endpoint->address, UNIX_SCHEME))
        find_context_tls(pool, name, meta, &endpoint->remote);
    if (*endpoint->address)
        return read_address(pool, endpoint, err);
    err_set(err, "%s does not exist", endpoint->origin);
    return err_hint(err, "Choose another with DOCKER_CONTEXT or `docker context use`.");
}

bool endpoint_choose(struct pool *pool, struct endpoint *endpoint, struct err *err)
{
    *endpoint = (struct endpoint){.address = env_text("DOCKER_HOST"), .origin = "DOCKER_HOST"};
    if (*endpoint->address)
        return choose_host(pool, endpoint, err);
    OWNED_JSON json_t *config = NULL;
    const char *context = env_text("DOCKER_CONTEXT");
    if (!*context && !read_docker_file("config.json", &config, err))
        return false;
    if (!*context)
        context = json_text_at(config, "currentContext");
    endpoint->origin = "the usual places";
    return !*context || str_eq(context, "default") || choose_context(pool, context, endpoint, err);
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
