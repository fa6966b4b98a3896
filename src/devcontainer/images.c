/* Pulls and builds a repository's images. Behind the gate a build has no network. */
#include "devcontainer/internal.h"

#include "protocol/paths.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

const char *images_architecture(void)
{
#ifdef __aarch64__
    return "arm64";
#else
    return "amd64";
#endif
}

bool images_pull(struct source *self, const char *name, struct image_config *image, struct err *err)
{
    const struct engine *engine = &self->sandbox->engine;
    struct reference reference;
    if (!reference_parse(name, &self->arena, &reference, err) ||
        !image_config_inspect(engine, name, image, err))
        return false;
    /* One of those holds another sandbox's files. One from elsewhere could pass for the gate's. */
    if (*label_of(&image->labels, LABEL_BASE_IMAGE) ||
        (!*image->id &&
         str_matches_any(
             "sandbox sandbox-gate sandbox-builder sandbox-snapshot " DEVCONTAINER_IMAGE,
             path_name(reference.path), 0))) {
        err_refuse(err, "the image %s: it is a snapshot, or is named like one of this tool's",
                   name);
        return err_hint(err, "Give it another name with `docker tag`.");
    }
    bool refreshes =
        self->policy == IMAGE_REBUILD_FRESH && !*label_of(&image->labels, LABEL_MANAGED);
    if (*image->id && !refreshes)
        return true;
    if (!source_check_host(self, reference.host, err) || !image_pull(engine, name, err)) {
        if (*image->id)
            log_warning("%s; the one that the engine has is used", err->text);
        return *image->id;
    }
    return image_config_inspect(engine, name, image, err);
}

bool images_check_base(const char *name, const struct image_config *image, struct err *err)
{
    if (!image->has_triggers)
        return true;
    err_refuse(err, "to build on %s: it has ONBUILD instructions", name);
    return err_hint(err, "Use an image without them.");
}

static struct image_target target_of(struct source *self, const char *role,
                                     const struct buf *inputs)
{
    return (struct image_target){
        .name = arena_fmt(&self->arena, "%s/" DEVCONTAINER_IMAGE ":%.8s-%s",
                          self->sandbox->names.login, state_key(self->file).text, role),
        .inputs = digest_buf(inputs)};
}

/* A step could write a password into the image. */
static void add_proxies(const struct source *self, struct strs *arguments)
{
    OWNED_STRS struct strs proxies = {0};
    if (self->host_env.count)
        env_forward_proxies(self->host_env.items, &proxies);
    for (size_t i = 0; i < proxies.count; i++) {
        OWNED char *name = env_forward_proxy_with_password(&(struct strs){&proxies.items[i], 1});
        if (name)
            log_warning("a repository's build does not get %s, which has a password", name);
        else
            strs_add(arguments, proxies.items[i]);
    }
}

struct running {
    struct source *source;
    struct images_job *job;
};

static bool pack_and_build(const struct image_target *target, void *context, struct err *err)
{
    const struct running *running = context;
    struct source *self = running->source;
    struct images_job *job = running->job;
    struct image_build *request = &job->request;
    OWNED char *state = state_folder();
    OWNED_FD int file = file_create_unnamed(state, err);
    OWNED_TAR struct tar_stream tar = {0};
    log_note("building the image %s", target->name);
    if (file < 0 || !tar_open_writer(&tar, file, err) ||
        !job->pack(self, job->context, job, &tar, err) || !tar_finish(&tar, err))
        return false;
    request->context_file = &file;
    request->dockerfile = GENERATED_DOCKERFILE;
    request->no_cache = self->policy == IMAGE_REBUILD_FRESH;
    request->no_network = source_is_gated(self);
    request->failure_hint = request->no_network
                                ? "Behind the gate, a build has no network. " OPEN_BUILD_HINT
                                : "The last lines of that step are above.";
    if (!request->no_network)
        add_proxies(self, &request->arguments);
    image_target_apply(target, request);
    bool ok = image_build(&self->sandbox->engine, request, NULL, err);
    request->context_file = NULL;
    return ok;
}

bool images_run(struct source *self, struct images_job *job, struct image_config *image,
                struct err *err)
{
    struct image_target target = target_of(self, job->role, &job->inputs);
    OWNED_OBJECT struct object_info built = {0};
    bool ok = image_ensure_by(self->sandbox, &target, self->policy, pack_and_build,
                              &(struct running){self, job}, &built, err) &&
              image_config_inspect(&self->sandbox->engine, built.id, image, err);
    buf_free(&job->inputs);
    strs_free(&job->request.arguments);
    strs_free(&job->request.labels);
    return ok;
}

json_t *images_describe_build(struct source *self, const char *folder, json_t *written,
                              bool counts_from_folder, struct err *err)
{
    const char *name =
        json_at(written, "dockerfile") ? json_text_at(written, "dockerfile") : "Dockerfile";
    OWNED char *beside = path_parent(
        arena_keep(&self->arena, path_join(folder, counts_from_folder ? name : "Dockerfile")));
    const char *context = source_resolve(
        self, folder, json_at(written, "context") ? json_text_at(written, "context") : beside, err);
    const char *dockerfile =
        context ? source_resolve(self, counts_from_folder ? folder : context, name, err) : NULL;
    if (!dockerfile) {
        err_context(err, "the build's %s", context ? "Dockerfile" : "context");
        return NULL;
    }
    json_t *args = json_object(), *value;
    json_object_foreach (json_at(written, "args"), name, value) {
        OWNED char *text = value_text(value);
        if (str_starts(name, "BUILDKIT_") || strchr(name, '='))
            source_drop(self, "build.args", "%.100s: it would steer the engine's builder", name);
        else if (text)
            json_object_set_new(args, name, json_text(text));
    }
    return json_pack("{s:o,s:o,s:s,s:o,s:O*}", "dockerfile", json_text(dockerfile), "context",
                     json_text(context), "target", json_text_at(written, "target"), "args", args,
                     "inline", json_at(written, "dockerfile_inline"));
}

static bool read_dockerfile(struct source *self, json_t *build, bool is_gated,
                            struct dockerfile *dockerfile, struct err *err)
{
    const char *path = json_text_at(build, "dockerfile");
    OWNED_BUF struct buf text = {0};
    struct dockerfile_request request = {
        json_text_at(build, "target"),
        json_at(build, "args"),
        arena_fmt(&self->arena, "sandbox-%s", state_key(self->top).text),
        images_architecture(),
        is_gated,
        self->base_env};
    if (json_at(build, "inline"))
        buf_add(&text, json_text_at(build, "inline"));
    else if (!source_read(self, self->top, path, &text, err))
        return false;
    if (!dockerfile_read(buf_str(&text), &request, dockerfile, err)) {
        struct err inner = *err;
        err_set(err, "%s:%s", path, inner.text);
        err->kind = inner.kind;
        return err_hint(err, "%s", *inner.hint ? inner.hint : "Correct the file.");
    }
    for (size_t i = 0; i < dockerfile->dropped.count; i++)
        source_drop(self, "build.dockerfile", "%s", dockerfile->dropped.items[i]);
    return true;
}

bool images_read_dockerfile(struct source *self, json_t *build, struct dockerfile *dockerfile,
                            struct err *err)
{
    return read_dockerfile(self, build, false, dockerfile, err);
}

struct building {
    json_t *build;
    const struct dockerfile *dockerfile;
    const struct context *context;
};

/* With no session, BuildKit cannot pull. An engine's own frontend does for most files. */
static bool pack_dockerfile(struct source *self, void *context, struct images_job *job,
                            const struct tar_stream *tar, struct err *err)
{
    const struct building *building = context;
    const char *syntax = building->dockerfile->syntax, *name;
    OWNED_DOCKERFILE struct dockerfile checked = {0};
    OWNED_IMAGE_CONFIG struct image_config frontend = {0};
    OWNED_BUF struct buf text = {0};
    json_t *value;
    if (!read_dockerfile(self, building->build, source_is_gated(self), &checked, err))
        return false;
    if (!str_eq(buf_str(&checked.text), buf_str(&building->dockerfile->text)))
        return err_set(err, "the Dockerfile changed meanwhile");
    if (syntax && images_pull(self, syntax, &frontend, err))
        buf_addf(&text, "# syntax=%s\n", syntax);
    else if (syntax)
        log_warning("%s; the engine's own frontend is used", err->text);
    buf_add(&text, checked.text.data);
    json_object_foreach (json_at(building->build, "args"), name, value)
        strs_addf(&job->request.arguments, "%s=%s", name, json_string_value(value));
    return tar_write_bytes(tar, GENERATED_DOCKERFILE, &text, err) &&
           context_pack(self, building->context, "", tar, err);
}

static bool read_ignored(struct source *self, json_t *build, struct context *context,
                         struct err *err)
{
    const char *own = arena_fmt(&self->arena, "%s.dockerignore", json_text_at(build, "dockerfile"));
    const char *path = file_exists(AT_FDCWD, own)
                           ? own
                           : arena_fmt(&self->arena, "%s/.dockerignore", context->folder);
    OWNED_BUF struct buf text = {0};
    if (file_exists(AT_FDCWD, path) && !source_read(self, self->top, path, &text, err))
        return false;
    strs_split(&context->ignored, buf_str(&text), "\n");
    return true;
}

bool images_build(struct source *self, json_t *build, const char *role, struct image_config *image,
                  struct err *err)
{
    OWNED_DOCKERFILE struct dockerfile dockerfile = {0};
    OWNED_CONTEXT struct context context = {.folder = json_text_at(build, "context")};
    OWNED_BUF struct buf inputs = {0};
    if (!images_read_dockerfile(self, build, &dockerfile, err) ||
        !read_ignored(self, build, &context, err))
        return false;
    for (size_t i = 0; i < dockerfile.images.count; i++) {
        OWNED_IMAGE_CONFIG struct image_config base = {0};
        const char *name = dockerfile.images.items[i];
        if (!images_pull(self, name, &base, err) || !images_check_base(name, &base, err))
            return false;
        buf_addf(&inputs, "%s\n", base.id);
    }
    strs_add_all(&context.wanted, &dockerfile.sources);
    if (!context_list(self, &context, err))
        return false;
    struct images_job job = {
        .role = role,
        .request = {.target = json_text_at(build, "target"), .uses_buildkit = true},
        .pack = pack_dockerfile,
        .context = &(struct building){build, &dockerfile, &context}};
    buf_addf(&job.inputs, "%s%s\n%s", buf_str(&inputs), context.digest.hex, dockerfile.text.data);
    buf_add_json(&job.inputs, build, JSON_COMPACT | JSON_SORT_KEYS);
    return images_run(self, &job, image, err);
}

/* A link on the way to a mount would let the image choose what that mount covers. */
static void list_mount_points(const struct source *self, struct strs *paths)
{
    const struct layout *layout = &self->sandbox->layout;
    OWNED_MOUNTS struct mounts declared = {0};
    (void)layout_declared_mounts(&(struct layout){.config = layout->config,
                                                  .workspace = layout->workspace,
                                                  .inbox = layout->inbox},
                                 "login", &declared, ERR_IGNORED);
    for (size_t k = 0; k < declared.count; k++)
        if (!path_below(PATH_HOME, declared.items[k].target))
            strs_add(paths, declared.items[k].target);
    static const char *const ours[] = {PATH_ENTRYPOINT, PATH_HOME, PATH_PROJECT, PATH_RUNTIME,
                                       PATH_AGENT_FILES};
    size_t i;
    json_t *mount;
    for (i = 0; i < COUNT(ours); i++)
        strs_add(paths, ours[i]);
    strs_add(paths, json_text_at(self->plan, "workspaceMount.target"));
    json_array_foreach (json_at(self->plan, "mounts"), i, mount)
        strs_add(paths, json_text_at(mount, "target"));
}

struct adapting {
    struct source *source;
    struct image_adaptation adaptation;
    struct strs paths;
};

static bool adapt(const struct image_target *target, void *context, struct err *err)
{
    const struct adapting *adapting = context;
    const struct sandbox *sandbox = adapting->source->sandbox;
    OWNED_BUF struct buf id = {0};
    OWNED_STRS struct strs links = {0};
    if (!image_adapt(sandbox, &adapting->adaptation, target, &id, err) ||
        !image_find_paths(sandbox, id.data, &adapting->paths, PATHS_THROUGH_LINKS, &links, err))
        return false;
    if (!links.count)
        return image_tag(&sandbox->engine, id.data, target->name, err);
    image_remove_if_untagged(&sandbox->engine, id.data);
    err_refuse(err, "the image: it has a link on the way to %s", links.items[0]);
    return err_hint(err, "Make that a folder, or mount at the link's target.");
}

bool images_add_helpers(struct source *self, const struct image_config *base,
                        struct image_config *image, struct err *err)
{
    OWNED_IMAGE_INPUTS struct image_inputs inputs = {0};
    OWNED_OBJECT struct object_info built = {0};
    OWNED_BUF struct buf listing = {0};
    struct engine_traits traits;
    if (!image_inputs_make(self->sandbox->layout.config, &inputs, err) ||
        !engine_traits(&self->sandbox->engine, &traits, err))
        return false;
    struct adapting adapting = {
        self,
        {&inputs, base, json_text_at(self->plan, "remoteUser"), traits.rootless ? 0 : getuid()},
        {0}};
    list_mount_points(self, &adapting.paths);
    buf_addf(&listing, "%s %s %s %u\n%s", base->id, inputs.programs.hex, adapting.adaptation.user,
             adapting.adaptation.uid, buf_str(&inputs.certificates));
    buf_add_shell_words(&listing, adapting.paths.items);
    struct image_target target = target_of(self, "sandbox", &listing);
    bool ok =
        image_ensure_by(self->sandbox, &target, IMAGE_IF_NEEDED, adapt, &adapting, &built, err);
    strs_free(&adapting.paths);
    return ok && image_config_inspect(&self->sandbox->engine, built.id, image, err);
}
