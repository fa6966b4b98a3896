/* `doctor`: {ok, checks: [{name, status, detail, cure}], layout}. It changes nothing,
 * but that it may try a container on an engine in a virtual machine, or a pod in a cluster. */
#include "ops/ops.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static json_t *describe_mounts(const struct mounts *mounts)
{
    json_t *list = json_array();
    for (const struct mount *mount = mounts->items; mount < mounts->items + mounts->count; mount++)
        json_array_append_new(
            list, json_pack("{s:s,s:o,s:o,s:b,s:o}", "kind", mount_kind_name(mount->kind), "source",
                            json_text(mount_engine_source(mount)), "target",
                            json_text(mount->target), "read_only", mount->read_only, "setting",
                            json_text(mount->declared ? mount->declared->name : NULL)));
    return list;
}

static json_t *doctor_layout(const struct sandbox *sandbox, bool has_engine,
                             const struct mounts *mounts)
{
    const struct layout *layout = &sandbox->layout;
    OWNED char *state = state_folder();
    OWNED char *engine = !has_engine ? NULL
                         : sandbox->endpoint.remote.kind != REMOTE_NONE
                             ? str_dup(sandbox->endpoint.address)
                             : str_fmt("unix://%s", sandbox->engine.socket);
    const struct {
        const char *name, *value;
    } rows[] = {
        {"login", sandbox->names.login},
        {"container", sandbox->names.container},
        {"image", sandbox->names.image},
        {"base_image", layout->config ? layout->config->text[SET_BASE_IMAGE] : NULL},
        {"builder_image", layout->config ? layout->config->text[SET_BUILDER_IMAGE] : NULL},
        {"engine", engine},
        {"workspace", layout->workspace},
        {"home", layout->home},
        {"inbox", layout->inbox},
        {"projects", layout->projects},
        {"checkout", layout->checkout},
        {"settings", layout->settings_file},
        {"workspace_settings", layout->workspace_file},
        {"state", state},
    };
    json_t *object = json_object();
    for (size_t i = 0; i < COUNT(rows); i++)
        json_object_set_new(object, rows[i].name, json_text(rows[i].value));
    json_object_set_new(object, "mounts", describe_mounts(mounts));
    return object;
}

struct doctor {
    struct sandbox sandbox;
    struct image_inputs inputs;
    struct mount_plan plan;
    struct engine_traits traits;
    struct object_info image;
    json_t *checks;
    bool has_settings, has_engine, has_plan, failed;
};

static void report(struct doctor *self, const char *name, const char *status, const char *detail,
                   const char *hint)
{
    self->failed = self->failed || str_eq(status, "fail");
    json_array_append_new(self->checks,
                          json_pack("{s:s,s:s,s:o,s:o}", "name", name, "status", status, "detail",
                                    json_text(detail), "cure", json_text(hint)));
}

static void pass(struct doctor *self, const char *name, const char *format, ...) PRINTF(3, 4);
static void pass(struct doctor *self, const char *name, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    OWNED char *detail = str_vfmt(format, args);
    va_end(args);
    report(self, name, "ok", detail, "");
}

static void fail(struct doctor *self, const char *name, const struct err *err)
{
    report(self, name, "fail", err->text, err->hint);
}

static void check_settings(struct doctor *self)
{
    struct err err;
    const struct layout *layout = &self->sandbox.layout;
    self->has_settings = sandbox_open(&self->sandbox, &err) &&
                         image_inputs_make(layout->config, &self->inputs, &err);
    if (!self->has_settings)
        fail(self, "settings", &err);
    else if (env_guard_is_off(layout->config->refuse_patterns))
        report(self, "settings", "warn", "the guard on variables is off",
               "`sandbox config unset SANDBOX_REFUSE_PATTERNS` turns it on.");
    else
        pass(self, "settings", "%s",
             access(layout->settings_file, F_OK) == 0 ? layout->settings_file : "defaults");
}

static bool is_remote(const struct doctor *self)
{
    return self->sandbox.endpoint.remote.kind != REMOTE_NONE;
}

/* Each is loaded only when a command needs it, so a missing one would show late. */
static void check_libraries(struct doctor *self)
{
    struct err err;
    OWNED_BUF struct buf empty_archive = {0};
    if (http_load(&err) && git2_load(&err) && tar_pack(NULL, 0, &empty_archive, &err))
        pass(self, "libraries", "libcurl, libgit2 and libarchive load");
    else
        fail(self, "libraries", &err);
}

static void check_engine(struct doctor *self)
{
    struct err err;
    const struct engine *engine = &self->sandbox.engine;
    const struct engine_traits *traits = &self->traits;
    self->has_engine =
        sandbox_connect(&self->sandbox, &err) && engine_traits(engine, &self->traits, &err);
    if (!self->has_engine) {
        fail(self, "engine", &err);
        return;
    }
    pass(self, "engine", "%s, API 1.%d%s%s", traits->product, engine->api_minor,
         traits->rootless ? ", rootless" : "", traits->selinux ? ", SELinux" : "");
    if (is_remote(self))
        report(self, "remote", "warn",
               "it is reached over the network, so `up` cannot mount the workspace",
               ENGINE_CANNOT_MOUNT_HINT);
    const char *advice = engine_advice(traits, PLATFORM_IS_MACOS);
    if (advice)
        report(self, "engine-choice", "warn", "this is Docker Desktop", advice);
}

static void check_identity(struct doctor *self)
{
    struct err err;
    struct sandbox *sandbox = &self->sandbox;
    OWNED_IDENTITY struct identity identity = {0};
    const struct account *account = &identity.token_info.account;
    bool ok =
        identity_resolve(&sandbox->layout, &sandbox->pin, GITHUB_CHECK_UNCACHED, &identity, &err);
    OWNED char *expiry = identity_expiry_warning(&identity);
    OWNED char *gh = github_token_find_gh(&sandbox->layout);
    if (!ok)
        fail(self, "github", &err);
    else if (!account->id)
        report(self, "github", "warn", "no token, so gh, pushes and private clones will not work",
               gh ? "Run `gh auth login`, or set GH_TOKEN."
                  : "Install gh and run `gh auth login`, or set GH_TOKEN.");
    else if (expiry)
        report(self, "github", "warn", expiry, "Make a new token in GitHub's settings.");
    else
        pass(self, "github", "%s (id %lld), by the token from %s%s", account->login,
             (long long)account->id, identity.token.origin,
             sandbox->pin.account.id ? "" : "; the first `up` pins it");
    if (!sandbox_name(sandbox, ok ? account : NULL, &err)) {
        fail(self, "home", &err);
        self->has_settings = false;
    }
}

/* The folder, or else the nearest one above it that exists, must take new files. */
static bool check_writable(const char *path, struct err *err)
{
    OWNED char *parent = path_parent(path);
    if (access(path, W_OK) == 0)
        return true;
    if (errno == ENOENT)
        return check_writable(parent, err);
    err_sys(err, "cannot write to %s", path);
    return err_hint(err, "Change its owner or mode, or choose another folder in the settings.");
}

static void check_mounts(struct doctor *self)
{
    struct err err;
    struct layout *layout = &self->sandbox.layout;
    OWNED char *state = state_folder();
    const char *folders[] = {layout->workspace, layout->home, layout->inbox, state};
    bool ok = self->has_plan = mount_plan_make(layout, self->sandbox.names.login,
                                               self->sandbox.engine.socket, &self->plan, &err);
    for (size_t i = 0; ok && i < COUNT(folders); i++)
        ok = check_writable(folders[i], &err);
    if (ok)
        pass(self, "mounts", "%zu planned, with their sources checked", self->plan.mounts.count);
    else
        fail(self, "mounts", &err);
    for (size_t i = 0; i < self->plan.unprotected.count; i++) {
        OWNED char *detail = str_fmt("no mount can protect %s", self->plan.unprotected.items[i]);
        report(self, "unprotected", "warn", detail,
               "Make it a real folder of your own with a UTF-8 path, or rely on `sandbox audit`.");
    }
    for (size_t i = 0; i < self->plan.worktrees_without_repo.count; i++) {
        OWNED char *detail = str_fmt("%s is a linked worktree of a repository that is not mounted",
                                     self->plan.worktrees_without_repo.items[i]);
        report(self, "worktree", "warn", detail, "Clone it instead, for git to work inside.");
    }
}

static void check_exposure(struct doctor *self)
{
    const struct sandbox *sandbox = &self->sandbox;
    const struct layout *layout = &sandbox->layout;
    OWNED char *email = identity_git_email(layout->config, &sandbox->pin, sandbox->names.login);
    const struct strs *lists[] = {&self->plan.scan.hidden, &self->plan.scan.filtered};
    OWNED_STRS struct strs covered = {0};
    for (size_t list = 0; list < COUNT(lists); list++) {
        for (size_t i = 0; i < lists[list]->count; i++) {
            strs_add(&covered, lists[list]->items[i]);
            pass(self, list ? "filtered" : "hidden", "%s", lists[list]->items[i]);
        }
    }
    OWNED_JSON json_t *warnings = audit_warnings(layout, &sandbox->pin, email, &covered);
    size_t i;
    json_t *warning;
    json_array_foreach (warnings, i, warning)
        report(self, json_text_at(warning, "name"), "warn", json_text_at(warning, "detail"),
               json_text_at(warning, "hint"));
}

/* Its activation script has the path that it was made under. */
static void check_venv(struct doctor *self, const char *folder, const char *name)
{
    OWNED char *path = path_join(folder, name);
    OWNED_FD int venv = layout_open(&self->sandbox.layout, path, 0, ERR_IGNORED);
    OWNED_BUF struct buf script = BUF_CAPPED(1 << 20);
    OWNED char *inside = venv < 0 ? NULL : layout_path_inside(&self->sandbox.layout, path);
    if (!inside || !file_exists(venv, "pyvenv.cfg") ||
        (file_read_beneath(venv, "bin/activate", &script, ERR_IGNORED) &&
         strstr(buf_str(&script), inside)))
        return;
    OWNED char *detail = str_fmt("the host's Python made %s, so it may fail inside", path);
    report(self, "venv", "warn", detail,
           "Keep one for each side: inside, run `python -m venv ~/.venvs/NAME`.");
}

static void check_venvs(struct doctor *self)
{
    const struct mount_scan *scan = &self->plan.scan;
    OWNED_STRS struct strs folders = {0};
    strs_add_all(&folders, &scan->repositories);
    strs_add_all(&folders, &scan->project_repositories);
    OWNED_FD int top = dir_open(self->sandbox.layout.workspace, ERR_IGNORED);
    OWNED_STRS struct strs names = {0};
    if (top >= 0 && dir_list(top, &names, ERR_IGNORED))
        strs_add(&names, "");
    for (size_t i = 0; i < names.count; i++)
        strs_keep(&folders, path_join(self->sandbox.layout.workspace, names.items[i]));
    strs_sort(&folders);
    for (size_t i = 0; i < folders.count; i++) {
        if (i && str_eq(folders.items[i], folders.items[i - 1]))
            continue;
        check_venv(self, folders.items[i], ".venv");
        check_venv(self, folders.items[i], "venv");
    }
}

static void check_base_image(struct doctor *self, const char *name, const char *base)
{
    struct err err;
    bool present = false;
    if (!image_exists(&self->sandbox.engine, base, &present, &err))
        fail(self, name, &err);
    else if (present)
        pass(self, name, "%s", base);
    else
        report(self, name, "warn", "not on the engine, so a build has to pull it",
               "With no registry in reach, a checkout's bin/setup-from-scratch.sh makes one.");
}

static void check_gate_image(struct doctor *self)
{
    struct err err;
    const struct sandbox *sandbox = &self->sandbox;
    OWNED_OBJECT struct object_info image = {0};
    if (!object_inspect(&sandbox->engine, IMAGE, sandbox->names.gate_image, &image, &err))
        fail(self, "gate-image", &err);
    else if (image_inputs_matches_gate(&self->inputs, &image.labels))
        pass(self, "gate-image", "%s, %lld MB", sandbox->names.gate_image,
             (long long)image.size / 1000000);
    else if (sandbox_is_gated(sandbox))
        report(self, "gate-image", "warn", *image.id ? "its inputs have changed" : "not built yet",
               "The next start of a gate builds it.");
}

static void check_images(struct doctor *self)
{
    struct err err;
    const struct sandbox *sandbox = &self->sandbox;
    const char *builder_base = sandbox->layout.config->builder_image;
    check_base_image(self, "base-image", sandbox->layout.config->base_image);
    if (*builder_base)
        check_base_image(self, "builder-image", builder_base);
    check_gate_image(self);
    if (!object_inspect(&sandbox->engine, IMAGE, sandbox->names.image, &self->image, &err))
        fail(self, "image", &err);
    else if (image_inputs_matches(&self->inputs, &self->image.labels))
        pass(self, "image", "%s, %lld MB", sandbox->names.image,
             (long long)self->image.size / 1000000);
    else
        report(self, "image", "warn", *self->image.id ? "its inputs have changed" : "not built yet",
               is_remote(self) ? "The first scratch sandbox builds it."
                               : "`sandbox up` builds it.");
}

static void check_shared_folders(struct doctor *self)
{
    struct err err;
    const struct sandbox *sandbox = &self->sandbox;
    const char *image = *self->image.id ? self->image.id : sandbox->layout.config->base_image;
    bool has_image = false;
    if (self->traits.shares_kernel && !self->traits.is_snap)
        return;
    if (!image_exists(&sandbox->engine, image, &has_image, &err) ||
        (has_image && !mount_plan_check_shared(sandbox, &self->plan, image, &err)))
        fail(self, "shared-folders", &err);
    else if (has_image)
        pass(self, "shared-folders", "the engine sees the folders that are to be mounted");
    else
        report(self, "shared-folders", "warn",
               "not tried, since the engine has no image to try with",
               "Run `sandbox rebuild`, then this again.");
}

static void check_container(struct doctor *self)
{
    struct err err;
    OWNED_CONTAINER struct container_info container = {0};
    OWNED_STRS struct strs changed = {0};
    struct sandbox_spec spec;
    if (!sandbox_inspect(&self->sandbox, &container, &err) ||
        !sandbox_spec_init(&spec, &self->sandbox, &self->plan.mounts, &err)) {
        fail(self, "container", &err);
        return;
    }
    (void)snprintf(spec.image_id, sizeof spec.image_id, "%.95s", self->image.id);
    struct port_choice ports;
    if (!ports_choose(&self->sandbox, NULL, true, true, &container, &ports, &err)) {
        fail(self, "ports", &err);
        return;
    }
    if (container_is_up(&container) && self->has_plan)
        sandbox_spec_drift(&spec, &container, &changed);
    OWNED char *names = strs_join(&changed, ", ");
    OWNED char *detail = str_fmt("up, but %s changed since it started", names);
    if (changed.count)
        report(self, "container", "warn", detail, "`sandbox up --recreate` applies that.");
    else
        pass(self, "container", "%s is %s", self->sandbox.names.container,
             container_is_up(&container) ? "up" : "down");
}

/* Only a pod that really starts shows that a node takes it, can pull it, and can wall it in. */
static void check_cluster(struct doctor *self)
{
    OWNED_SANDBOX struct sandbox sandbox = {.layout.is_quiet = true};
    OWNED_BUF struct buf version = {0};
    struct err err;
    if (!sandbox_open(&sandbox, &err) ||
        !identity_name_sandbox(&sandbox, GITHUB_CHECK_NEVER, &err) ||
        !scratch_choose_settings(&sandbox, &err) || !sandbox_connect(&sandbox, &err) ||
        !cluster_check_rights(&sandbox.engine, &version, &err)) {
        fail(self, "cluster", &err);
        return;
    }
    pass(self, "cluster", "%s, Kubernetes %s, with the rights that pods need",
         sandbox.layout.config->cluster, buf_str(&version));
    bool is_built = image_inputs_matches(&self->inputs, &self->image.labels);
    if (!pod_try(&sandbox, is_built ? self->image.id : "", &err))
        fail(self, "pod", &err);
    else if (is_built)
        pass(self, "pod", "one was started behind its wall, and removed");
    else
        report(self, "pod", "warn",
               "the cluster would accept one, but none was started: the image is not built yet",
               "Run `sandbox rebuild`, then this again.");
}

void op_doctor(struct op *op)
{
    struct doctor self = {.checks = json_array()};
    check_settings(&self);
    check_libraries(&self);
    check_engine(&self);
    if (self.has_settings)
        check_identity(&self);
    if (self.has_settings && !is_remote(&self))
        check_mounts(&self);
    if (self.has_plan) {
        check_exposure(&self);
        check_venvs(&self);
    }
    if (self.has_settings && self.has_engine)
        check_images(&self);
    if (self.has_plan && self.has_engine)
        check_shared_folders(&self);
    if (self.has_settings && self.has_engine && !is_remote(&self))
        check_container(&self);
    if (self.has_settings && *self.sandbox.layout.config->cluster)
        check_cluster(&self);
    op->status = self.failed ? ERR_FAILURE : 0;
    op->result = json_pack("{s:b,s:o,s:o}", "ok", !self.failed, "checks", self.checks, "layout",
                           doctor_layout(&self.sandbox, self.has_engine, &self.plan.mounts));
    object_info_free(&self.image);
    mount_plan_free(&self.plan);
    image_inputs_free(&self.inputs);
    sandbox_free(&self.sandbox);
}
