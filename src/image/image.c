#include "image/image.h"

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
static bool ca_certificates(const struct config *config, struct buf *pem, struct err *err)
{
    const char *path = config->ca_file;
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
static bool ca_host_certificates(const struct config *config, struct buf *pem, struct err *err)
{
    OWNED_STRS struct strs certificates = {0};
    if (config->host_ca_file && !read_certificates(config->host_ca_file, &certificates, err))
        return false;
    for (size_t i = 0; i < certificates.count; i++)
        if (!strstr(buf_str(pem), certificates.items[i]))
            buf_add(pem, certificates.items[i]);
    return true;
}

/* Building the images. */

#define EXTRA_CA "image/trust/extra.crt"
#define LABEL_INPUTS "sandbox.inputs" /* the digest of what it was built from */
#define LABEL_HOST_CAS "sandbox.host-cas"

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
static void add_host_cas(const struct config *config, struct image_inputs *inputs)
{
    struct err err;
    struct buf *pem = &inputs->certificates;
    size_t before = pem->len;
    if (!ca_host_certificates(config, pem, &err))
        log_warning("SSL_CERT_FILE is ignored: %s", err.text);
    if (pem->len > before)
        inputs->host_cas = digest_bytes(pem->data + before, pem->len - before);
}

static const char *builder_base(const struct config *config)
{
    const char *chosen = config->builder_image;
    return *chosen ? chosen : config->base_image;
}

/* What the builder's and the gate's images are built from. No certificate has a bearing on them. */
static struct digest programs_digest(const struct config *config)
{
    OWNED_BUF struct buf listing = {0};
    buf_addf(&listing, "%s\n", builder_base(config));
    for (const struct embedded *file = embedded_files; file->path; file++)
        if (!str_eq(file->path, SHIPPED_SETTINGS))
            buf_addf(&listing, "%s %s\n", digest_bytes(file->bytes, file->length).hex, file->path);
    return digest_buf(&listing);
}

bool image_inputs_make(const struct config *config, struct image_inputs *inputs, struct err *err)
{
    if (!ca_certificates(config, &inputs->certificates, err))
        return false;
    inputs->programs = programs_digest(config);
    OWNED char *listing = str_fmt("%s\n%s\n%s\n%s\n%s", inputs->programs.hex, config->base_image,
                                  config->packages, config->tools, buf_str(&inputs->certificates));
    inputs->digest = digest_text(listing);
    add_host_cas(config, inputs);
    return true;
}

void image_inputs_free(struct image_inputs *inputs)
{
    buf_free(&inputs->certificates);
}

/* An editor or cron lacks the shell's SSL_CERT_FILE, and could not build without it. */
static bool target_matches(const struct image_target *target, const struct strs *labels)
{
    if (*target->host_cas.hex && !str_eq(label_of(labels, LABEL_HOST_CAS), target->host_cas.hex))
        return false;
    return str_eq(label_of(labels, LABEL_INPUTS), target->inputs.hex);
}

bool image_inputs_matches(const struct image_inputs *inputs, const struct strs *labels)
{
    return target_matches(&(struct image_target){NULL, inputs->digest, inputs->host_cas}, labels);
}

bool image_inputs_matches_gate(const struct image_inputs *inputs, const struct strs *labels)
{
    return target_matches(&(struct image_target){.inputs = inputs->programs}, labels);
}

/* One run of a Dockerfile. */
struct build {
    const char *dockerfile;
    const char *base, *builder;        /* optional: the arguments BASE_IMAGE and BUILDER */
    const struct image_target *target; /* optional */
    bool no_cache, no_network;
    const struct image_adaptation *adaptation; /* optional: the base is a repository's */
};

/* The engine knows the proxy variables, and keeps them out of the image's history. */
static void add_arguments(const struct sandbox *sandbox, const struct build *build,
                          struct strs *arguments)
{
    if (!build->adaptation && !build->no_network)
        env_forward_proxies(environ, arguments);
    strs_addf(arguments, "PACKAGES=%s", sandbox->layout.config->packages);
    strs_addf(arguments, "TOOLS=%s", sandbox->layout.config->tools);
    if (build->base)
        strs_addf(arguments, "BASE_IMAGE=%s", build->base);
    if (build->builder)
        strs_addf(arguments, "BUILDER=%s", build->builder);
    if (build->adaptation) {
        strs_addf(arguments, "ACCOUNT=%s", build->adaptation->user);
        strs_addf(arguments, "ACCOUNT_ID=%u", build->adaptation->uid);
    }
}

void image_target_apply(const struct image_target *target, struct image_build *request)
{
    request->tag = target->name;
    strs_add(&request->labels, LABEL_MANAGED "=1");
    strs_addf(&request->labels, LABEL_INPUTS "=%s", target->inputs.hex);
    strs_addf(&request->labels, LABEL_HOST_CAS "=%s", target->host_cas.hex);
}

/* Editors act on theirs, and Compose would take the container for its own. */
void image_blank_labels(const struct strs *of_image, struct strs *labels)
{
    for (size_t i = 0; i < of_image->count; i++)
        if (str_matches_any("sandbox.* devcontainer.* vsch.* com.docker.compose.*",
                            of_image->items[i], 0))
            strs_addf(labels, "%.*s=", (int)strcspn(of_image->items[i], "="), of_image->items[i]);
}

/* id is optional. */
static bool run_build(const struct sandbox *sandbox, const struct image_inputs *inputs,
                      const struct build *build, struct buf *id, struct err *err)
{
    OWNED struct tar_file *files = room_for_context();
    struct image_build request = {.dockerfile = build->dockerfile,
                                  .no_cache = build->no_cache,
                                  .no_network = build->no_network};
    add_arguments(sandbox, build, &request.arguments);
    if (build->adaptation) {
        request.no_network = true;
        request.failure_hint = "The image has to be of Debian, Ubuntu or Alpine, with a shell.";
        image_blank_labels(&build->adaptation->base->labels, &request.labels);
        strs_assign(&request.labels, LABEL_DEVCONTAINER "=1");
    }
    if (build->target)
        image_target_apply(build->target, &request);
    bool ok = tar_pack(files, list_context(inputs, files), &request.context, err) &&
              image_build(&sandbox->engine, &request, id, err);
    buf_free(&request.context);
    strs_free(&request.arguments);
    strs_free(&request.labels);
    return ok;
}

/* Gives the tag to another login's image of the same inputs, if there is one. */
static bool reuse(const struct engine *engine, const struct image_target *target, bool *found,
                  struct err *err)
{
    OWNED char *label = str_fmt(LABEL_INPUTS "=%s", target->inputs.hex);
    OWNED_OBJECTS struct object_list images = {0};
    if (!object_list(engine, IMAGE, label, &images, err))
        return false;
    /* By its name too: what a user builds or commits on top of ours inherits the label. */
    for (const struct object_info *image = images.items; image < images.items + images.count;
         image++) {
        for (size_t i = 0; target_matches(target, &image->labels) && i < image->tags.count; i++) {
            *found = str_ends(image->tags.items[i], strrchr(target->name, '/'));
            if (*found)
                return image_tag(engine, image->id, target->name, err);
        }
    }
    return true;
}

void image_remove_if_untagged(const struct engine *engine, const char *id)
{
    OWNED_OBJECT struct object_info image = {0};
    if (*id && object_inspect(engine, IMAGE, id, &image, ERR_IGNORED) && *image.id &&
        !image.tags.count)
        (void)object_remove(engine, IMAGE, id, ERR_IGNORED);
}

void image_add_derived_labels(const char *base_id, struct strs *labels)
{
    strs_add(labels, LABEL_MANAGED "=1");
    strs_add(labels, LABEL_INPUTS "=");
    strs_addf(labels, LABEL_BASE_IMAGE "=%s", base_id);
}

/* An image that is wanted under a tag, and the way to build it. */
struct wanted {
    const struct sandbox *sandbox;
    const struct image_inputs *inputs;
    enum image_policy policy;
    struct image_target target;
    bool (*build)(const struct wanted *wanted, struct err *err);
    image_builder *builder; /* for image_ensure_by */
    void *context;
};

static bool reuse_or_build(const struct wanted *wanted, struct object_info *image, struct err *err)
{
    const struct engine *engine = &wanted->sandbox->engine;
    const char *name = wanted->target.name;
    OWNED_OBJECT struct object_info replaced = {0};
    bool found = false;
    if (!object_inspect(engine, IMAGE, name, &replaced, err))
        return false;
    if (wanted->policy == IMAGE_IF_NEEDED) {
        found = target_matches(&wanted->target, &replaced.labels);
        if (!found && !reuse(engine, &wanted->target, &found, err))
            return false;
    }
    if (!found && !wanted->build(wanted, err))
        return false;
    if (!object_inspect(engine, IMAGE, name, image, err))
        return false;
    image_remove_if_untagged(engine, replaced.id);
    if (*image->id)
        return true;
    err_set(err, "the image %s was removed meanwhile", name);
    return err_transient(err);
}

/* The lock keeps several commands from building the same image at once. */
static bool ensure(const struct wanted *wanted, struct object_info *image, struct err *err)
{
    if (!object_inspect(&wanted->sandbox->engine, IMAGE, wanted->target.name, image, err))
        return false;
    if (wanted->policy == IMAGE_IF_NEEDED && target_matches(&wanted->target, &image->labels))
        return true;
    OWNED_FD int lock = state_lock("image", err);
    return lock >= 0 && reuse_or_build(wanted, image, err);
}

static bool build_builder(const struct wanted *wanted, struct err *err)
{
    struct build build = {.dockerfile = "image/builder/Dockerfile",
                          .base = builder_base(wanted->sandbox->layout.config),
                          .target = &wanted->target,
                          .no_cache = wanted->policy == IMAGE_REBUILD_FRESH};
    docker_cli_pull_base(wanted->sandbox, build.base);
    log_note("compiling the sandbox's programs in %s", wanted->target.name);
    return run_build(wanted->sandbox, wanted->inputs, &build, NULL, err);
}

static bool ensure_builder(const struct sandbox *sandbox, const struct image_inputs *inputs,
                           enum image_policy policy, struct object_info *image, struct err *err)
{
    struct image_target target = {.name = sandbox->names.builder_image, .inputs = inputs->programs};
    return reuse_or_build(
        &(struct wanted){sandbox, inputs, policy, target, build_builder, NULL, NULL}, image, err);
}

static bool copy_from_builder(const struct sandbox *sandbox, const struct image_inputs *inputs,
                              struct build build, struct buf *id, struct err *err)
{
    OWNED_OBJECT struct object_info builder = {0};
    if (!ensure_builder(sandbox, inputs, IMAGE_IF_NEEDED, &builder, err))
        return false;
    build.builder = builder.id;
    return run_build(sandbox, inputs, &build, id, err);
}

bool image_add_helpers(const struct sandbox *sandbox, const struct image_inputs *inputs,
                       const char *base_id, const struct image_target *target, struct err *err)
{
    struct build build = {
        .dockerfile = "image/helpers/Dockerfile", .base = base_id, .target = target};
    log_note("adding the sandbox's programs");
    return copy_from_builder(sandbox, inputs, build, NULL, err);
}

bool image_adapt(const struct sandbox *sandbox, const struct image_adaptation *adaptation,
                 const struct image_target *target, struct buf *id, struct err *err)
{
    OWNED_BUF struct buf with_helpers = {0};
    struct build build = {.dockerfile = "image/helpers/Dockerfile",
                          .base = adaptation->base->id,
                          .adaptation = adaptation};
    log_note("adding the sandbox's programs");
    if (!copy_from_builder(sandbox, adaptation->inputs, build, &with_helpers, err))
        return false;
    build.dockerfile = "image/devcontainer/Dockerfile";
    build.base = with_helpers.data;
    build.target = &(struct image_target){.inputs = target->inputs};
    return copy_from_builder(sandbox, adaptation->inputs, build, id, err);
}

static bool call_builder(const struct wanted *wanted, struct err *err)
{
    return wanted->builder(&wanted->target, wanted->context, err);
}

bool image_ensure_by(const struct sandbox *sandbox, const struct image_target *target,
                     enum image_policy policy, image_builder *builder, void *context,
                     struct object_info *image, struct err *err)
{
    return ensure(&(struct wanted){sandbox, NULL, policy, *target, call_builder, builder, context},
                  image, err);
}

void image_resolve_command(json_t *wanted, const struct image_config *image)
{
    OWNED_STRS struct strs words = {0};
    json_t *entrypoint = json_at(wanted, "entrypoint"), *command = json_at(wanted, "command");
    json_to_strs(entrypoint, &words);
    if (!entrypoint)
        strs_add_all(&words, &image->entrypoint);
    json_to_strs(command, &words);
    if (!entrypoint && !command)
        strs_add_all(&words, &image->command);
    json_object_del(wanted, "entrypoint");
    json_object_set_new(wanted, "command", json_from_strs(&words));
}

/* The builder comes first: the tools have no tag meanwhile, and a prune would remove them. */
static bool build_default_image(const struct wanted *wanted, struct err *err)
{
    const struct sandbox *sandbox = wanted->sandbox;
    OWNED_OBJECT struct object_info builder = {0};
    OWNED_BUF struct buf tools_id = {0};
    struct build tools = {.dockerfile = "Dockerfile",
                          .base = sandbox->layout.config->base_image,
                          .no_cache = wanted->policy == IMAGE_REBUILD_FRESH};
    log_note("building the image %s; the first time takes a few minutes", wanted->target.name);
    if (!ensure_builder(sandbox, wanted->inputs, wanted->policy, &builder, err))
        return false;
    docker_cli_pull_base(sandbox, tools.base);
    log_note("installing the tools");
    return run_build(sandbox, wanted->inputs, &tools, &tools_id, err) &&
           image_add_helpers(sandbox, wanted->inputs, tools_id.data, &wanted->target, err);
}

bool image_ensure(const struct sandbox *sandbox, const struct image_inputs *inputs,
                  enum image_policy policy, struct object_info *image, struct err *err)
{
    struct image_target target = {sandbox->names.image, inputs->digest, inputs->host_cas};
    return ensure(
        &(struct wanted){sandbox, inputs, policy, target, build_default_image, NULL, NULL}, image,
        err);
}

static bool build_gate(const struct wanted *wanted, struct err *err)
{
    struct build build = {.dockerfile = "image/gate/Dockerfile", .target = &wanted->target};
    OWNED_IMAGE_INPUTS struct image_inputs inputs = {0};
    log_note("building the image %s", wanted->target.name);
    return image_inputs_make(wanted->sandbox->layout.config, &inputs, err) &&
           copy_from_builder(wanted->sandbox, &inputs, build, NULL, err);
}

bool image_ensure_gate(const struct sandbox *sandbox, enum image_policy policy,
                       struct object_info *image, struct err *err)
{
    struct image_target target = {.name = sandbox->names.gate_image,
                                  .inputs = programs_digest(sandbox->layout.config)};
    return ensure(&(struct wanted){sandbox, NULL, policy, target, build_gate, NULL, NULL}, image,
                  err);
}

/* With no cache, since the image is removed after its push, under any other build's feet. */
bool image_build_for_pod(const struct sandbox *on_docker, const char *id, const char *gate_id,
                         const char *tag, struct err *err)
{
    struct build build = {.dockerfile = "image/cluster/Dockerfile",
                          .base = id,
                          .builder = gate_id,
                          .no_cache = true,
                          .no_network = true,
                          .target = &(struct image_target){.name = tag}};
    return run_build(on_docker, &(struct image_inputs){0}, &build, NULL, err);
}
