#include "image/image.h"

#include "backend/docker/build_log.h"
#include "backend/docker/tar.h"
#include "base/encode.h"
#include "base/fd.h"
#include "base/log.h"
#include "config/embedded.h"
#include "image/ca.h"
#include "os/env.h"
#include "os/proc.h"
#include "policy/env_forward.h"

#include <string.h>

#define EXTRA_CA "image/trust/extra.crt"
#define LABEL_HOST_CAS "sandbox.host-cas"

enum {
    BUILD_SILENCE_S = 15 * 60
};

/* files needs room for every embedded file: the settings are left out, and the CA comes in. */
static size_t list_context(const struct image_inputs *inputs, struct tar_file *files)
{
    size_t count = 0;
    for (const struct embedded *file = embedded_files; file->path; file++)
        if (!str_eq(file->path, SHIPPED_SETTINGS))
            files[count++] = (struct tar_file){file->path, file->bytes, file->length};
    if (inputs->certificates.len)
        files[count++] =
            (struct tar_file){EXTRA_CA, inputs->certificates.data, inputs->certificates.len};
    return count;
}

static struct tar_file *room_for_context(void)
{
    size_t count = 0;
    while (embedded_files[count].path)
        count++;
    return mem_resize(NULL, count, sizeof(struct tar_file));
}

/* The variable was not set for us, so a bad value stops nothing. */
static void add_host_cas(const struct settings *settings, struct image_inputs *inputs)
{
    struct err err;
    struct buf *pem = &inputs->certificates;
    size_t before = pem->len;
    if (!ca_host_certificates(settings, pem, &err))
        log_warning("SSL_CERT_FILE is ignored: %s", err.text);
    if (pem->len > before)
        inputs->host_cas = digest_bytes(pem->data + before, pem->len - before);
}

bool image_inputs_make(const struct settings *settings, struct image_inputs *inputs,
                       struct err *err)
{
    if (!ca_certificates(settings, &inputs->certificates, err))
        return false;
    OWNED struct tar_file *files = room_for_context();
    OWNED_BUF struct buf listing = {0};
    buf_addf(&listing, "%s\n%s\n", setting(settings, SET_BASE_IMAGE),
             setting(settings, SET_PACKAGES));
    for (size_t i = 0, count = list_context(inputs, files); i < count; i++)
        buf_addf(&listing, "%s %s\n", digest_bytes(files[i].bytes, files[i].length).hex,
                 files[i].path);
    inputs->digest = digest_buf(&listing);
    add_host_cas(settings, inputs);
    return true;
}

void image_inputs_free(struct image_inputs *inputs)
{
    buf_free(&inputs->certificates);
}

/* An editor or cron lacks the shell's SSL_CERT_FILE, and could not build without it. */
bool image_inputs_matches(const struct image_inputs *inputs, json_t *image)
{
    if (*inputs->host_cas.hex && !str_eq(object_label(image, LABEL_HOST_CAS), inputs->host_cas.hex))
        return false;
    return str_eq(object_label(image, LABEL_INPUTS), inputs->digest.hex);
}

/* The builder knows the proxy variables, and keeps them out of the image's history. */
static json_t *build_arguments(const struct sandbox *sandbox)
{
    OWNED_STRS struct strs env = {0};
    env_forward_proxies(environ, &env);
    json_t *arguments =
        json_pack("{s:s,s:s}", "BASE_IMAGE", sandbox_setting(sandbox, SET_BASE_IMAGE), "PACKAGES",
                  sandbox_setting(sandbox, SET_PACKAGES));
    for (size_t i = 0; i < env.count; i++) {
        OWNED char *name = str_ndup(env.items[i], strcspn(env.items[i], "="));
        json_object_set_new(arguments, name, json_text(strs_value(&env, name)));
    }
    return arguments;
}

static void add_json_parameter(struct buf *path, const char *name, json_t *value)
{
    OWNED_BUF struct buf text = {0};
    buf_add_json(&text, value, JSON_COMPACT);
    json_decref(value);
    buf_addf(path, "&%s=", name);
    buf_add_urlencoded(path, text.data);
}

static bool build(const struct sandbox *sandbox, const struct image_inputs *inputs, bool fresh,
                  struct err *err)
{
    OWNED struct tar_file *files = room_for_context();
    OWNED_BUF struct buf context = {0};
    if (!tar_pack(files, list_context(inputs, files), &context, err))
        return false;
    OWNED_BUF struct buf path = {0};
    buf_addf(&path, "/build?version=1&forcerm=1&nocache=%d&t=", fresh);
    buf_add_urlencoded(&path, sandbox->names.image);
    add_json_parameter(&path, "buildargs", build_arguments(sandbox));
    add_json_parameter(&path, "labels",
                       json_pack("{s:s,s:s,s:s}", LABEL_MANAGED, "1", LABEL_INPUTS,
                                 inputs->digest.hex, LABEL_HOST_CAS, inputs->host_cas.hex));
    OWNED_BUILD_LOG struct build_log log = {0};
    OWNED_REPLY struct http_reply reply = {0};
    struct http_request request = {
        .method = "POST",
        .headers = ARGV("Content-Type: application/x-tar"),
        .body = &context,
        .silence_s = BUILD_SILENCE_S,
        .stream = build_log_feed,
        .context = &log,
    };
    log_note("building the image %s; the first time takes a few minutes", sandbox->names.image);
    if (!engine_send(&sandbox->engine, path.data, &request, &reply, err))
        return false;
    return reply.status == 200 ? build_log_finish(&log, err) : engine_failure(&reply, err);
}

static bool reuse(const struct sandbox *sandbox, const struct image_inputs *inputs, bool *found,
                  struct err *err)
{
    OWNED char *label = str_fmt(LABEL_INPUTS "=%s", inputs->digest.hex);
    OWNED_JSON json_t *images = NULL;
    if (!object_list(&sandbox->engine, IMAGE, label, &images, err))
        return false;
    size_t i, k;
    json_t *image, *tag;
    /* By its tag too: what a user builds or commits on top of ours inherits the label. */
    json_array_foreach (images, i, image) {
        if (!image_inputs_matches(inputs, image))
            continue;
        json_array_foreach (json_at(image, "RepoTags"), k, tag) {
            *found = json_is_string(tag) && str_ends(json_string_value(tag), IMAGE_SUFFIX);
            if (*found)
                return image_tag(&sandbox->engine, json_text_at(image, "Id"), sandbox->names.image,
                                 err);
        }
    }
    return true;
}

void image_remove_if_untagged(const struct engine *engine, const char *id)
{
    struct err ignored;
    OWNED_JSON json_t *image = NULL;
    if (*id && object_inspect(engine, IMAGE, id, &image, &ignored) && image &&
        !json_array_size(json_at(image, "RepoTags")))
        (void)object_remove(engine, IMAGE, id, &ignored);
}

bool image_ensure(const struct sandbox *sandbox, const struct image_inputs *inputs,
                  enum image_policy policy, json_t **image, struct err *err)
{
    const struct engine *engine = &sandbox->engine;
    if (!object_inspect(engine, IMAGE, sandbox->names.image, image, err))
        return false;
    if (policy == IMAGE_IF_NEEDED && image_inputs_matches(inputs, *image))
        return true;
    OWNED char *replaced = str_dup(json_text_at(*image, "Id"));
    OWNED_FD int lock = state_lock("image", err);
    bool found = false;
    if (lock < 0 || (policy == IMAGE_IF_NEEDED && !reuse(sandbox, inputs, &found, err)) ||
        (!found && !build(sandbox, inputs, policy == IMAGE_REBUILD_FRESH, err)) ||
        !object_inspect(engine, IMAGE, sandbox->names.image, image, err))
        return false;
    image_remove_if_untagged(engine, replaced);
    return *image || err_set(err, "the image %s was removed meanwhile", sandbox->names.image);
}
