/* Anonymous downloads from OCI registries and web servers, with their digests checked. */
#include "devcontainer/internal.h"

#include <string.h>
#include <strings.h>

#define LOWER "abcdefghijklmnopqrstuvwxyz0123456789"
#define ALNUM LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DOCKER_HUB "registry-1.docker.io"
#define ACCEPT                                               \
    "Accept: application/vnd.oci.image.manifest.v1+json, "   \
    "application/vnd.oci.image.index.v1+json, "              \
    "application/vnd.docker.distribution.manifest.v2+json, " \
    "application/vnd.docker.distribution.manifest.list.v2+json, */*"

enum {
    REDIRECTS_MAX = 5,
    SILENCE_S = 30,
    TIMEOUT_S = 600,
    REFERENCE_MAX = 512
};

static bool is_digest(const char *text)
{
    return str_starts(text, "sha256:") && strspn(text + 7, "0123456789abcdef") == 64 && !text[71];
}

bool reference_parse(const char *text, struct arena *arena, struct reference *reference,
                     struct err *err)
{
    char *name = arena_fmt(arena, "%.*s", (int)strcspn(text, "@"), text);
    const char *digest = strchr(text, '@'), *version = "latest";
    char *colon = strchr(path_name(name), ':'), *slash = strchr(name, '/');
    if (colon) {
        *colon = '\0';
        version = colon + 1;
    }
    bool has_host = slash && (name + strcspn(name, ".:") < slash || str_starts(name, "localhost/"));
    if (has_host)
        *slash = '\0';
    const char *path = has_host ? slash + 1 : name;
    bool is_of_hub = !has_host || str_matches_any("docker.io index.docker.io", name, 0);
    *reference = (struct reference){
        is_of_hub ? DOCKER_HUB : name,
        is_of_hub && !strchr(path, '/') ? arena_fmt(arena, "library/%s", path) : path,
        digest ? digest + 1 : version};
    bool is_valid = strlen(text) <= REFERENCE_MAX && strspn(text, ALNUM) && strspn(path, LOWER) &&
                    !path[strspn(path, LOWER "._-/")] && !strstr(path, "..") && *version &&
                    !version[strspn(version, ALNUM "._-")] && *version != '.' &&
                    !reference->host[strspn(reference->host, ALNUM ".-:")] &&
                    (!digest || is_digest(digest + 1));
    return is_valid || err_usage(err, "\"%.200s\" is not the name of an image or a Feature", text);
}

struct client {
    struct source *source;
    const char *base;       /* optional: SCHEME://HOST/v2/PATH */
    const char *token;      /* optional: the anonymous one that it gave us */
    const char *plain_host; /* optional: a registry on loopback, which may lack TLS */
    long status;            /* of the last answer; 0 if there was none */
};

static bool is_loopback(const char *authority)
{
    struct authority parsed;
    return authority_parse(authority, strlen(authority), 443, &parsed) &&
           (str_eq(parsed.host, "localhost") ||
            (parsed.is_address && str_matches_any("127.* ::1", parsed.host, 0)));
}

static bool send_once(struct client *client, const char *url, struct http_reply *reply,
                      struct err *err)
{
    const struct config *config = client->source->sandbox->layout.config;
    bool is_tls = str_starts(url, "https://");
    const char *start = url + (is_tls ? 8 : str_starts(url, "http://") ? 7 : 0);
    OWNED char *host = str_ndup(start, strcspn(start, "/?#"));
    if (!is_tls && (start == url || !str_eq(host, client->plain_host)))
        return err_refuse(err, "to fetch from %.100s without HTTPS", host);
    /* A forwarded port can pose as a registry, and must not lead the host to its other ports. */
    if (client->plain_host && is_loopback(host) && !str_eq(host, client->plain_host))
        return err_refuse(err, "to follow a registry to %.100s on this machine", host);
    if (!source_check_host(client->source, host, err))
        return false;
    bool has_token = client->token && str_starts(url, client->base);
    OWNED char *authorization =
        has_token ? str_fmt("Authorization: Bearer %s", client->token) : NULL;
    struct http_request request = {.method = "GET",
                                   .url = url,
                                   .headers = ARGV(ACCEPT, authorization),
                                   .extra_ca_file =
                                       *config->ca_file ? config->ca_file : config->host_ca_file,
                                   .no_proxy = is_loopback(host),
                                   .timeout_s = TIMEOUT_S,
                                   .silence_s = SILENCE_S};
    if (http_send(&request, reply, err))
        return true;
    if (reply->body.overflowed)
        err_usage(err, "it is larger than the limit of 32 MiB");
    return err_context(err, "%s", host);
}

static bool send_request(struct client *client, const char *url, struct http_reply *reply,
                         struct err *err)
{
    for (int hops = 0; hops <= REDIRECTS_MAX; hops++) {
        if (!send_once(client, url, reply, err))
            return false;
        const char *next = strs_value(&reply->headers, "location");
        if (reply->status / 100 != 3 || !next)
            return true;

        url = http_resolve_url(url, next, &client->source->arena);
        if (!*url)
            return err_set(err, "it redirects to something that is not a URL");
    }
    return err_set(err, "it redirects more than %d times", REDIRECTS_MAX);
}

static char *challenge_part(const char *challenge, const char *name)
{
    OWNED char *start = str_fmt("%s=\"", name);
    const char *at = strstr(challenge, start);
    at = at ? at + strlen(start) : "";
    return str_ndup(at, strcspn(at, "\""));
}

static bool get_token(struct client *client, const char *challenge, struct err *err)
{
    static const char *const passed[] = {"service", "scope"};
    OWNED char *realm = challenge_part(challenge, "realm");
    OWNED_BUF struct buf url = {0};
    OWNED_REPLY struct http_reply reply = {0};
    buf_add(&url, realm);
    for (size_t i = 0; i < COUNT(passed); i++) {
        OWNED char *value = challenge_part(challenge, passed[i]);
        buf_addf(&url, "%c%s=", strchr(buf_str(&url), '?') ? '&' : '?', passed[i]);
        buf_add_urlencoded(&url, value);
    }
    if (!send_request(client, url.data, &reply, err))
        return false;
    OWNED_JSON json_t *answer = json_from_buf(&reply.body);
    const char *token = json_text_at(answer, json_at(answer, "token") ? "token" : "access_token");
    if (*token && !token[strspn(token, ALNUM "-._~+/=:")])
        client->token = arena_fmt(&client->source->arena, "%s", token);
    return true;
}

static bool get(struct client *client, const char *url, struct buf *content, const char **digest,
                struct err *err)
{
    OWNED_REPLY struct http_reply reply = {0};
    if (!send_request(client, url, &reply, err))
        return false;
    const char *challenge = strs_value(&reply.headers, "www-authenticate");
    if (reply.status == 401 && client->base && challenge &&
        strncasecmp(challenge, "Bearer ", 7) == 0 &&
        (!get_token(client, challenge, err) || !send_request(client, url, &reply, err)))
        return false;
    client->status = reply.status;
    if (reply.status != 200) {
        err_set(err, "the server answered %ld", reply.status);
        return err_hint(err, reply.status == 401 || reply.status == 403
                                 ? "No login of the host's is offered to it. Put a private Feature "
                                   "in the repository."
                                 : "Check its name and version.");
    }
    *digest = arena_fmt(&client->source->arena, "sha256:%s", digest_buf(&reply.body).hex);
    const char *claimed = strs_value(&reply.headers, "docker-content-digest");
    const char *asked = client->base && is_digest(path_name(url)) ? path_name(url) : claimed;
    if (asked && is_digest(asked) && !str_eq(asked, *digest))
        return err_refuse(err, "what the server sent: its digest is %s, and not %s", *digest,
                          asked);
    buf_truncate(content, 0);
    buf_add_bytes(content, buf_str(&reply.body), reply.body.len);
    return true;
}

static json_t *get_json(struct client *client, const char *kind, const char *version,
                        const char **digest, struct err *err)
{
    OWNED char *url = str_fmt("%s%s/%s", client->base, kind, version);
    OWNED_BUF struct buf text = {0};
    if (!get(client, url, &text, digest, err))
        return NULL;
    json_t *value = text.len <= 4 << 20 ? json_from_buf(&text) : NULL;
    if (!value)
        err_set(err, "the registry's answer is not JSON of at most 4 MiB");
    return value;
}

/* As for the engine, a registry on this machine may lack TLS. */
static json_t *get_manifest(struct client *client, const struct reference *reference,
                            const char **digest, struct err *err)
{
    struct arena *arena = &client->source->arena;
    json_t *manifest = NULL;
    client->plain_host = is_loopback(reference->host) ? reference->host : NULL;
    if (client->plain_host) {
        client->base = arena_fmt(arena, "http://%s/v2/%s/", reference->host, reference->path);
        manifest = get_json(client, "manifests", reference->version, digest, err);
        /* A TLS server answers plain HTTP with 400, or not at all. */
        if (manifest || err->kind != ERR_FAILURE || (client->status && client->status != 400))
            return manifest;
    }
    client->base = arena_fmt(arena, "https://%s/v2/%s/", reference->host, reference->path);
    return get_json(client, "manifests", reference->version, digest, err);
}

static const char *digest_at(json_t *descriptor, struct err *err)
{
    const char *digest = json_text_at(descriptor, "digest");
    if (is_digest(digest))
        return digest;
    err_set(err, "its manifest names no content by SHA-256");
    return NULL;
}

bool registry_get_tarball(struct source *self, const char *url, struct buf *content,
                          const char **digest, struct err *err)
{
    return get(&(struct client){.source = self}, url, content, digest, err);
}

bool registry_get_feature(struct source *self, const struct reference *reference,
                          struct buf *content, const char **digest, struct err *err)
{
    struct client client = {.source = self};
    OWNED_JSON json_t *manifest = get_manifest(&client, reference, digest, err);
    if (!manifest)
        return false;
    if (!str_eq(json_text_at(manifest, "config.mediaType"), "application/vnd.devcontainers"))
        return err_usage(err, "the registry has something else than a Feature under that name");
    const char *layer = digest_at(json_array_get(json_at(manifest, "layers"), 0), err);
    return layer && get(&client, arena_fmt(&self->arena, "%sblobs/%s", client.base, layer), content,
                        &(const char *){NULL}, err);
}

bool registry_get_image(struct source *self, const char *name, struct image_config *image,
                        struct err *err)
{
    struct client client = {.source = self};
    struct reference reference;
    const char *digest;
    if (!reference_parse(name, &self->arena, &reference, err))
        return false;
    OWNED_JSON json_t *top = get_manifest(&client, &reference, &digest, err);
    if (!top)
        return false;
    json_t *list = json_at(top, "manifests"), *chosen = json_array_get(list, 0), *one;
    size_t i;
    json_array_foreach (list, i, one)
        if (str_eq(json_text_at(one, "platform.architecture"), images_architecture()))
            chosen = one;
    if (chosen && !(digest = digest_at(chosen, err)))
        return false;
    OWNED_JSON json_t *manifest =
        chosen ? get_json(&client, "manifests", digest, &digest, err) : json_incref(top);
    if (!manifest || !(digest = digest_at(json_at(manifest, "config"), err)))
        return false;
    OWNED_JSON json_t *config = get_json(&client, "blobs", digest, &digest, err);
    image_config_read(json_at(config, "config"), image);
    return config != NULL;
}
