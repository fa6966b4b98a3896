/* From the file to what a sandbox is made of, step by step. */
#include "devcontainer/internal.h"

#include "protocol/paths.h"

#include <string.h>

#define FEATURE_KEYS \
    "on*Command *ContentCommand post*Command init privileged capAdd securityOpt entrypoint mounts"

static json_t *expanded_member(struct source *self, const char *key)
{
    OWNED_JSON json_t *one = json_pack("{s:O*}", key, json_at(self->config, key));
    OWNED_JSON json_t *expanded = variables_expand(self, one);
    return json_incref(json_at(expanded, key));
}

static void choose_folder(struct source *self, const char *written)
{
    const char *asked_for = json_text_at(self->plan, "workspaceMount.folder");
    OWNED char *project = path_join(json_text_at(self->plan, "workspaceMount.target"),
                                    path_below(self->top, self->project));
    OWNED char *folder = *written == '/'
                             ? mounts_move(self, written)
                             : str_dup(path_below(asked_for, project) ? project : asked_for);
    json_object_set_new(self->plan, "workspaceFolder", json_text(folder));
}

static bool read_build(struct source *self, struct err *err)
{
    json_t *config = self->config, *written = json_at(config, "build"), *value;
    const char *key;
    OWNED_JSON json_t *build = json_is_object(written) ? json_copy(written) : json_object();
    if (json_at(config, "dockerFile"))
        json_object_update_missing_new(build, json_pack("{s:O,s:O*}", "dockerfile",
                                                        json_at(config, "dockerFile"), "context",
                                                        json_at(config, "context")));
    if (!*json_text_at(build, "dockerfile")) {
        json_object_set(self->plan, "image", json_at(config, "image"));
        if (*json_text_at(self->plan, "image"))
            return true;
        err_usage(err, "%s has no image, build.dockerfile or dockerComposeFile", self->file);
        return err_hint(err, "Add one, or leave --devcontainer out.");
    }
    json_object_foreach (build, key, value) {
        OWNED_STRS struct strs words = {0};
        value_to_strs(value, &words);
        OWNED char *what = strs_join(&words, " ");
        if (!str_matches_any("dockerfile context target args", key, 0))
            merge_refuse(self, arena_fmt(&self->arena, "build.%s", key), what);
    }
    return json_object_set_new(self->plan, "build",
                               images_describe_build(self, self->folder, build, true, err)) == 0;
}

/* The folder comes first, since the other values may name it. */
static bool read_file(struct source *self, struct err *err)
{
    if (!source_open(self, self->sandbox->devcontainer_file, err))
        return false;
    self->config = source_read_json(self, self->folder, path_name(self->file), err);
    if (!self->config)
        return false;
    if (json_at(self->config, EDITOR_SEAL)) {
        err_usage(err, "%s is the file that `sandbox devcontainer` wrote for editors", self->file);
        return err_hint(err, "Leave --devcontainer out: it describes the ordinary sandbox.");
    }
    OWNED_JSON json_t *folder = expanded_member(self, "workspaceFolder");
    if (folder && !json_is_string(folder))
        return source_invalid(self, "workspaceFolder", "a path", err);
    json_object_set_new(self->plan, "workspaceFolder",
                        folder ? json_incref(folder)
                               : json_sprintf("/workspaces/%s", path_name(self->top)));
    json_object_set(self->config, "workspaceFolder", folder);
    bool is_compose = json_at(self->config, "dockerComposeFile") != NULL;
    const char *key = is_compose ? "dockerComposeFile" : "workspaceMount";
    json_object_set_new(self->config, key, expanded_member(self, key));
    const char *mount = json_text_at(self->config, "workspaceMount");
    OWNED_JSON json_t *wish = *mount ? mounts_from_option(mount) : NULL;
    if (!is_compose)
        mounts_place_repository(self, wish);
    else if (!compose_read(self, err))
        return false;
    choose_folder(self, folder ? json_string_value(folder) : "");
    json_t *expanded = variables_expand(self, self->config);
    json_decref(self->config);
    self->config = expanded;
    json_object_set(self->plan, "name", json_at(self->config, "name"));
    return variables_check_size(self, err) && (is_compose || read_build(self, err));
}

/* A digest of the file, its Compose and env files, its Dockerfile, its own Features and the host
 * variables read. */
static bool note_inputs(struct source *self, struct err *err)
{
    OWNED_DOCKERFILE struct dockerfile dockerfile = {0};
    json_t *build = json_at(self->plan, "build");
    if (build && !images_read_dockerfile(self, build, &dockerfile, err))
        return false;
    features_note_local(self);
    buf_add(&self->inputs, embedded_checksum);
    json_object_set_new(self->plan, "inputs", json_string(digest_buf(&self->inputs).hex));
    return true;
}

static bool merge_feature(struct source *self, json_t *feature, struct err *err)
{
    OWNED_JSON json_t *written = json_object();
    OWNED_JSON json_t *unused = json_object();
    json_t *value;
    const char *key;
    json_object_foreach (json_at(feature, "metadata"), key, value)
        if (str_matches_any(FEATURE_KEYS " containerEnv", key, 0))
            json_object_set(written, key, value);
    self->origin = arena_fmt(&self->arena, "the Feature %.200s", json_text_at(feature, "id"));
    OWNED_JSON json_t *entry = variables_expand(self, written);
    /* Those go into the image. */
    merge_env(self, "containerEnv", json_at(entry, "containerEnv"), unused);
    json_object_del(entry, "containerEnv");
    /* Such as that of Docker in Docker, which would only try again and again. */
    if (json_is_true(json_at(entry, "privileged")) && json_object_del(entry, "entrypoint") == 0)
        source_drop(self, "entrypoint", "it needs a privileged container");
    json_array_append_new(
        value_member(self->plan, "features", json_array()),
        json_pack("{s:O,s:O?,s:O,s:O*}", "id", json_at(feature, "id"), "version",
                  json_at(feature, "metadata.version"), "options", json_at(feature, "options"),
                  "digest", json_at(feature, "archive") ? json_at(feature, "digest") : NULL));
    return merge_entry(self, entry, err);
}

/* A secret stays out of the container's configuration, and goes in with the commands. */
static void set_secrets_apart(struct source *self)
{
    json_t *env = json_at(self->plan, "containerEnv"), *value;
    const char *name;
    void *next;
    json_object_foreach_safe(env, next, name, value)
    {
        const char *text = json_string_value(value);
        if (text && (strstr(text, "${localEnv:") || strstr(text, "${env:")))
            json_object_set(value_member(self->plan, "secretEnv", json_object()), name, value);
        else if (text)
            continue;
        json_object_del(env, name);
    }
}

static void choose_users(struct source *self, const struct image_config *image)
{
    const char *of_image = image->user && *image->user ? image->user : "root";
    json_t *of_container = value_member(self->plan, "containerUser", json_text(of_image));
    const char *user =
        json_string_value(value_member(self->plan, "remoteUser", json_incref(of_container)));
    if (self->sandbox->layout.config->strict && str_matches_any("root root:* 0 0:*", user, 0))
        source_drop(self, "remoteUser", "nothing runs as root in strict mode");
}

/* What the engine mounts by itself is judged like any other mount. */
static bool check_image_volumes(struct source *self, const struct image_config *image,
                                struct err *err)
{
    for (size_t i = 0; i < image->volumes.count; i++) {
        OWNED char *target = path_clean(image->volumes.items[i]);
        const char *below = path_below(json_text_at(self->plan, "workspaceMount.target"), target);
        if (mounts_is_reserved(target) && !str_matches_any("/workspace /run", target, 0)) {
            err_refuse(err, "the image: its VOLUME %.200s would cover the sandbox's own parts",
                       target);
            return err_hint(err, "Use an image without that.");
        }
        json_t *asked = json_object_get(self->mounts, target);
        if (!below || !*below || str_matches_any("volume tmpfs", json_text_at(asked, "type"), 0))
            continue;
        if (asked)
            source_drop(self, json_text_at(asked, "property"),
                        "%.200s at %.200s: the image has a VOLUME there, so a volume of the "
                        "sandbox's own takes its place",
                        json_text_at(asked, "source"), target);
        mounts_ask(self, "mounts", json_pack("{s:s,s:s}", "type", "volume", "target", target));
    }
    return true;
}

static bool merge_all(struct source *self, const struct image_config *image, struct err *err)
{
    if (!merge_entry(self, self->compose, err) || !merge_label(self, image, err))
        return false;
    for (size_t i = 0; i < json_array_size(self->features); i++)
        if (!merge_feature(self, json_array_get(self->features, i), err))
            return false;
    self->origin = NULL;
    if (!merge_entry(self, self->config, err) || !merge_run_args(self, err))
        return false;
    set_secrets_apart(self);
    choose_users(self, image);
    return check_image_volumes(self, image, err) && mounts_filter(self, image, err);
}

/* Lists the image's own variables that the container may not have. */
static void check_image_env(struct source *self, const struct image_config *image)
{
    json_t *removed = value_member(self->plan, "removedEnv", json_array());
    self->origin = "the image";
    for (size_t i = 0; i < image->env.count; i++) {
        OWNED char *name = str_ndup(image->env.items[i], strcspn(image->env.items[i], "="));
        OWNED_JSON json_t *one = json_pack("{s:s}", name, "");
        OWNED_JSON json_t *kept = json_object();
        if (env_is_set_by_helpers(name))
            continue;
        merge_env(self, "ENV", one, kept);
        if (!json_object_size(kept))
            json_array_append_new(removed, json_text(name));
    }
    self->origin = NULL;
}

json_t *devcontainer_read(struct sandbox *sandbox, struct err *err)
{
    OWNED_SOURCE struct source self = SOURCE(sandbox);
    return read_file(&self, err) && note_inputs(&self, err) ? json_incref(self.plan) : NULL;
}

static bool find_base(struct source *self, struct image_config *image, json_t *unknown,
                      struct err *err)
{
    struct sandbox *sandbox = self->sandbox;
    OWNED_DOCKERFILE struct dockerfile dockerfile = {0};
    json_t *build = json_at(self->plan, "build");
    if (build && !images_read_dockerfile(self, build, &dockerfile, err))
        return false;
    const char *name = build ? dockerfile.base : json_text_at(self->plan, "image");
    if (!*name)
        return true;
    if (!reference_parse(name, &self->arena, &(struct reference){0}, err))
        return false;
    if (sandbox_connect(sandbox, ERR_IGNORED))
        (void)image_config_inspect(&sandbox->engine, name, image, ERR_IGNORED);
    if (!*image->id && !registry_get_image(self, name, image, err))
        json_array_append_new(
            unknown,
            json_text(arena_fmt(&self->arena, "the label of the image %s: %s", name, err->text)));
    self->base_env = &image->env;
    dockerfile_free(&dockerfile);
    if (build && images_read_dockerfile(self, build, &dockerfile, err) && dockerfile.user) {
        free(image->user);
        image->user = str_dup(dockerfile.user);
    }
    return true;
}

json_t *devcontainer_describe(struct sandbox *sandbox, struct err *err)
{
    OWNED_SOURCE struct source self = SOURCE(sandbox);
    OWNED_IMAGE_CONFIG struct image_config image = {0};
    OWNED_JSON json_t *unknown = json_array();
    if (!read_file(&self, err) || !features_resolve(&self, unknown, err) ||
        !find_base(&self, &image, unknown, err) || !merge_all(&self, &image, err))
        return NULL;
    check_image_env(&self, &image);
    for (size_t i = 0; i < json_array_size(json_at(self.plan, "services")); i++) {
        json_t *build = json_at(json_array_get(json_at(self.plan, "services"), i), "build");
        OWNED_DOCKERFILE struct dockerfile dockerfile = {0};
        if (build && !images_read_dockerfile(&self, build, &dockerfile, err))
            return NULL;
    }
    json_object_set(self.plan, "unknown", unknown);
    return json_incref(self.plan);
}

static bool make_image(struct source *self, json_t *wanted, const char *role,
                       struct image_config *image, struct err *err)
{
    json_t *build = json_at(wanted, "build");
    if (build ? !images_build(self, build, role, image, err)
              : !images_pull(self, json_text_at(wanted, "image"), image, err))
        return false;
    image_resolve_command(wanted, image);
    return json_object_set_new(wanted, "imageId", json_string(image->id)) == 0;
}

static bool make_sandbox_image(struct source *self, struct err *err)
{
    OWNED_IMAGE_CONFIG struct image_config base = {0};
    OWNED_IMAGE_CONFIG struct image_config with_features = {0};
    OWNED_IMAGE_CONFIG struct image_config image = {0};
    json_t *plan = self->plan;
    bool has_features = json_array_size(self->features) != 0;
    if (!make_image(self, plan, "base", &base, err) ||
        !images_check_base("the repository's image", &base, err) || !merge_all(self, &base, err))
        return false;
    if (has_features && !features_install(self, &base, json_text_at(plan, "containerUser"),
                                          json_text_at(plan, "remoteUser"), &with_features, err))
        return false;
    check_image_env(self, has_features ? &with_features : &base);
    return images_add_helpers(self, has_features ? &with_features : &base, &image, err) &&
           json_object_set_new(plan, "imageId", json_string(image.id)) == 0;
}

json_t *devcontainer_prepare(struct sandbox *sandbox, enum image_policy policy, struct err *err)
{
    OWNED_SOURCE struct source self = SOURCE(sandbox);
    size_t i;
    json_t *service;
    self.policy = policy;
    if (!read_file(&self, err) || !note_inputs(&self, err) || !features_resolve(&self, NULL, err) ||
        !make_sandbox_image(&self, err))
        return NULL;
    json_array_foreach (json_at(self.plan, "services"), i, service) {
        OWNED_IMAGE_CONFIG struct image_config image = {0};
        const char *name = json_text_at(service, "name");
        if (!make_image(&self, service, arena_fmt(&self.arena, "service-%s", name), &image, err)) {
            err_context(err, "the service %s", name);
            return NULL;
        }
    }
    return json_incref(self.plan);
}
