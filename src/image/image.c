#include "image/image.h"

#include "backend/docker/build_log.h"
#include "backend/docker/tar.h"
#include "base/encode.h"
#include "base/fs.h"
#include "base/log.h"
#include "config/embedded.h"
#include "os/env.h"
#include "os/proc.h"
#include "os/text.h"
#include "policy/env_forward.h"

#include <string.h>

/* The CAs that the user has added. Only certificates are taken from a file: such files often hold a
 * key too, and these go into the image. */

#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"

enum {
    CA_FILE_MAX = 4 << 20
};

static bool read_certificates(const char *path, struct strs *certificates, struct err *err)
{
    OWNED_BUF struct buf raw = BUF_CAPPED(CA_FILE_MAX);
    OWNED_BUF struct buf text = {0};
    if (!file_read(path, &raw, err))
        return false;
    text_normalize(buf_str(&raw), raw.len, &text);
    for (const char *at = buf_str(&text); (at = strstr(at, BEGIN)); at++) {
        const char *end = strchr(at + strlen(BEGIN), '-');
        if (end && str_starts(end, END))
            strs_addf(certificates, "%.*s" END "\n", (int)(end - at), at);
    }
    return certificates->count || err_set(err, "%s holds no PEM certificate", path);
}

/* Adds those of SANDBOX_CA_FILE, if that is set. */
static bool ca_certificates(const struct settings *settings, struct buf *pem, struct err *err)
{
    const char *path = setting(settings, SET_CA_FILE);
    OWNED_STRS struct strs certificates = {0};
    if (*path && !read_certificates(path, &certificates, err)) {
        err->kind = ERR_USAGE;
        err_hint(err, "Name a PEM file. For DER, convert with: openssl x509 -inform der -in FILE");
        return err_context(err, "%s", setting_rows[SET_CA_FILE].name);
    }
    for (size_t i = 0; i < certificates.count; i++)
        buf_add(pem, certificates.items[i]);
    return true;
}

/* Adds those of the host's SSL_CERT_FILE that pem lacks. */
static bool ca_host_certificates(const struct settings *settings, struct buf *pem, struct err *err)
{
    OWNED_STRS struct strs certificates = {0};
    if (settings->host_ca_file && !read_certificates(settings->host_ca_file, &certificates, err))
        return false;
    for (size_t i = 0; i < certificates.count; i++)
        if (!strstr(buf_str(pem), certificates.items[i]))
            buf_add(pem, certificates.items[i]);
    return true;
}

/* Building the images. */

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

static const char *builder_base(const struct settings *settings)
{
    const char *chosen = setting(settings, SET_BUILDER_IMAGE);
    return *chosen ? chosen : setting(settings, SET_BASE_IMAGE);
}

/* What the builder's and the gate's images are built from. No certificate has a bearing on them. */
static struct digest programs_digest(const struct settings *settings)
{
    OWNED_BUF struct buf listing = {0};
    buf_addf(&listing, "%s\n", builder_base(settings));
    for (const struct embedded *file = embedded_files; file->path; file++)
        if (!str_eq(file->path, SHIPPED_SETTINGS))
            buf_addf(&listing, "%s %s\n", digest_bytes(file->bytes, file->length).hex, file->path);
    return digest_buf(&listing);
}

bool image_inputs_make(const struct settings *settings, struct image_inputs *inputs,
                       struct err *err)
{
    if (!ca_certificates(settings, &inputs->certificates, err))
        return false;
    inputs->programs = programs_digest(settings);
    OWNED char *listing =
        str_fmt("%s\n%s\n%s\n%s", inputs->programs.hex, setting(settings, SET_BASE_IMAGE),
                setting(settings, SET_PACKAGES), buf_str(&inputs->certificates));
    inputs->digest = digest_text(listing);
    add_host_cas(settings, inputs);
    return true;
}

void image_inputs_free(struct image_inputs *inputs)
{
    buf_free(&inputs->certificates);
}

/* An editor or cron lacks the shell's SSL_CERT_FILE, and could not build without it. */
static bool target_matches(const struct image_target *target, json_t *image)
{
    if (*target->host_cas.hex && !str_eq(object_label(image, LABEL_HOST_CAS), target->host_cas.hex))
        return false;
    return str_eq(object_label(image, LABEL_INPUTS), target->inputs.hex);
}

bool image_inputs_matches(const struct image_inputs *inputs, json_t *image)
{
    return target_matches(&(struct image_target){NULL, inputs->digest, inputs->host_cas}, image);
}

bool image_inputs_matches_gate(const struct image_inputs *inputs, json_t *image)
{
    return target_matches(&(struct image_target){.inputs = inputs->programs}, image);
}

/* One run of a Dockerfile. */
struct build {
    const char *dockerfile;
    const char *base, *builder;        /* optional: the arguments BASE_IMAGE and BUILDER */
    const struct image_target *target; /* optional */
    bool no_cache;
};

/* The engine knows the proxy variables, and keeps them out of the image's history. */
static json_t *build_arguments(const struct sandbox *sandbox, const struct build *build)
{
    OWNED_STRS struct strs env = {0};
    env_forward_proxies(environ, &env);
    json_t *arguments =
        json_pack("{s:s*,s:s*,s:s}", "BASE_IMAGE", build->base, "BUILDER", build->builder,
                  "PACKAGES", sandbox_setting(sandbox, SET_PACKAGES));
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

/* id is optional. */
static bool run_build(const struct sandbox *sandbox, const struct image_inputs *inputs,
                      const struct build *build, struct buf *id, struct err *err)
{
    OWNED struct tar_file *files = room_for_context();
    OWNED_BUF struct buf context = {0};
    if (!tar_pack(files, list_context(inputs, files), &context, err))
        return false;
    const struct image_target *target = build->target;
    OWNED_BUF struct buf path = {0};
    buf_addf(&path, "/build?version=1&forcerm=1&nocache=%d&dockerfile=", build->no_cache);
    buf_add_urlencoded(&path, build->dockerfile);
    add_json_parameter(&path, "buildargs", build_arguments(sandbox, build));
    if (target) {
        buf_add(&path, "&t=");
        buf_add_urlencoded(&path, target->name);
        add_json_parameter(&path, "labels",
                           json_pack("{s:s,s:s,s:s}", LABEL_MANAGED, "1", LABEL_INPUTS,
                                     target->inputs.hex, LABEL_HOST_CAS, target->host_cas.hex));
    }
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
    if (!engine_send(&sandbox->engine, path.data, &request, &reply, err))
        return false;
    if (reply.status != 200)
        return engine_failure(&reply, err);
    if (!build_log_finish(&log, err))
        return false;
    if (id)
        buf_add(id, log.image_id.data);
    return true;
}

/* Gives the tag to another login's image of the same inputs, if there is one. */
static bool reuse(const struct engine *engine, const struct image_target *target, bool *found,
                  struct err *err)
{
    OWNED char *label = str_fmt(LABEL_INPUTS "=%s", target->inputs.hex);
    OWNED_JSON json_t *images = NULL;
    if (!object_list(engine, IMAGE, label, &images, err))
        return false;
    size_t i, k;
    json_t *image, *name;
    /* By its name too: what a user builds or commits on top of ours inherits the label. */
    json_array_foreach (images, i, image) {
        if (!target_matches(target, image))
            continue;
        json_array_foreach (json_at(image, "RepoTags"), k, name) {
            *found = json_is_string(name) &&
                     str_ends(json_string_value(name), strrchr(target->name, '/'));
            if (*found)
                return image_tag(engine, json_text_at(image, "Id"), target->name, err);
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

bool image_is_gone(const struct engine *engine, json_t *image)
{
    struct err ignored;
    bool exists = true;
    return image_exists(engine, json_text_at(image, "Id"), &exists, &ignored) && !exists;
}

/* An image that is wanted under a tag, and the way to build it. */
struct wanted {
    const struct sandbox *sandbox;
    const struct image_inputs *inputs;
    enum image_policy policy;
    struct image_target target;
    bool (*build)(const struct wanted *wanted, struct err *err);
};

static bool reuse_or_build(const struct wanted *wanted, json_t **image, struct err *err)
{
    const struct engine *engine = &wanted->sandbox->engine;
    const char *name = wanted->target.name;
    OWNED_JSON json_t *replaced = NULL;
    bool found = false;
    if (!object_inspect(engine, IMAGE, name, &replaced, err))
        return false;
    if (wanted->policy == IMAGE_IF_NEEDED) {
        found = target_matches(&wanted->target, replaced);
        if (!found && !reuse(engine, &wanted->target, &found, err))
            return false;
    }
    if (!found && !wanted->build(wanted, err))
        return false;
    if (!object_inspect(engine, IMAGE, name, image, err))
        return false;
    image_remove_if_untagged(engine, json_text_at(replaced, "Id"));
    return *image || err_set(err, "the image %s was removed meanwhile", name);
}

/* The lock keeps several commands from building the same image at once. */
static bool ensure(const struct wanted *wanted, json_t **image, struct err *err)
{
    if (!object_inspect(&wanted->sandbox->engine, IMAGE, wanted->target.name, image, err))
        return false;
    if (wanted->policy == IMAGE_IF_NEEDED && target_matches(&wanted->target, *image))
        return true;
    OWNED_FD int lock = state_lock("image", err);
    return lock >= 0 && reuse_or_build(wanted, image, err);
}

static bool build_builder(const struct wanted *wanted, struct err *err)
{
    struct build build = {.dockerfile = "image/builder/Dockerfile",
                          .base = builder_base(&wanted->sandbox->layout.settings),
                          .target = &wanted->target,
                          .no_cache = wanted->policy == IMAGE_REBUILD_FRESH};
    log_note("compiling the sandbox's programs in %s", wanted->target.name);
    return run_build(wanted->sandbox, wanted->inputs, &build, NULL, err);
}

static bool ensure_builder(const struct sandbox *sandbox, const struct image_inputs *inputs,
                           enum image_policy policy, json_t **image, struct err *err)
{
    struct image_target target = {.name = sandbox->names.builder_image, .inputs = inputs->programs};
    return reuse_or_build(&(struct wanted){sandbox, inputs, policy, target, build_builder}, image,
                          err);
}

static bool copy_from_builder(const struct sandbox *sandbox, const struct image_inputs *inputs,
                              struct build build, struct err *err)
{
    OWNED_JSON json_t *builder = NULL;
    if (!ensure_builder(sandbox, inputs, IMAGE_IF_NEEDED, &builder, err))
        return false;
    build.builder = json_text_at(builder, "Id");
    return run_build(sandbox, inputs, &build, NULL, err);
}

bool image_add_helpers(const struct sandbox *sandbox, const struct image_inputs *inputs,
                       const char *base_id, const struct image_target *target, struct err *err)
{
    struct build build = {
        .dockerfile = "image/helpers/Dockerfile", .base = base_id, .target = target};
    log_note("adding the sandbox's programs");
    return copy_from_builder(sandbox, inputs, build, err);
}

/* The builder comes first: the tools have no tag meanwhile, and a prune would remove them. */
static bool build_default_image(const struct wanted *wanted, struct err *err)
{
    const struct sandbox *sandbox = wanted->sandbox;
    OWNED_JSON json_t *builder = NULL;
    OWNED_BUF struct buf tools_id = {0};
    struct build tools = {.dockerfile = "Dockerfile",
                          .base = sandbox_setting(sandbox, SET_BASE_IMAGE),
                          .no_cache = wanted->policy == IMAGE_REBUILD_FRESH};
    log_note("building the image %s; the first time takes a few minutes", wanted->target.name);
    if (!ensure_builder(sandbox, wanted->inputs, wanted->policy, &builder, err))
        return false;
    log_note("installing the tools");
    return run_build(sandbox, wanted->inputs, &tools, &tools_id, err) &&
           image_add_helpers(sandbox, wanted->inputs, tools_id.data, &wanted->target, err);
}

bool image_ensure(const struct sandbox *sandbox, const struct image_inputs *inputs,
                  enum image_policy policy, json_t **image, struct err *err)
{
    struct image_target target = {sandbox->names.image, inputs->digest, inputs->host_cas};
    return ensure(&(struct wanted){sandbox, inputs, policy, target, build_default_image}, image,
                  err);
}

static bool build_gate(const struct wanted *wanted, struct err *err)
{
    struct build build = {.dockerfile = "image/gate/Dockerfile", .target = &wanted->target};
    OWNED_IMAGE_INPUTS struct image_inputs inputs = {0};
    log_note("building the image %s", wanted->target.name);
    return image_inputs_make(&wanted->sandbox->layout.settings, &inputs, err) &&
           copy_from_builder(wanted->sandbox, &inputs, build, err);
}

bool image_ensure_gate(const struct sandbox *sandbox, enum image_policy policy, json_t **image,
                       struct err *err)
{
    struct image_target target = {.name = sandbox->names.gate_image,
                                  .inputs = programs_digest(&sandbox->layout.settings)};
    return ensure(&(struct wanted){sandbox, NULL, policy, target, build_gate}, image, err);
}
