/* Operations on a workspace's sandbox. */
#include "ops/ops.h"

#include "devcontainer/devcontainer.h"
#include "editor/editor_file.h"
#include "egress/egress.h"
#include "run/run.h"
#include "sandbox/environment.h"
#include "services/services.h"

#include <stdio.h>
#include <string.h>

/* If anything runs in the sandbox, this names it, and asks if it can. */
static bool confirm_ending(const struct op *op, bool yes, struct sandbox *sandbox,
                           struct strs *running, struct err *err)
{
    if (!activity_inspect(sandbox, running, err))
        return false;
    if (!running->count)
        return true;
    OWNED char *text = strs_join_some(running);
    const char *name = sandbox->names.container;
    if (yes || !op->ask) {
        log_warning("ending what runs in %s: %s", name, text);
        return true;
    }
    log_note("these run in %s: %s", name, text);
    return op->ask("End them?") || err_set(err, "%s was left running", name);
}

static void describe_up(struct op *op, const struct sandbox *sandbox)
{
    const struct account *account = &sandbox->pin.account;
    OWNED_JSON json_t *ports = ports_to_json(sandbox);
    op->result = json_pack(
        "{s:s,s:s,s:s,s:o,s:o,s:o*}", "login", sandbox->names.login, "container",
        sandbox->names.container, "image",
        sandbox->devcontainer_file ? json_text_at(sandbox->layout.environment, "imageId")
                                   : sandbox->names.image,
        "workspace", json_text(sandbox->layout.workspace), "account", account_to_json(account),
        "ports", json_array_size(ports) ? json_incref(ports) : NULL);
    op->summary = str_fmt("%s is up on %s%s%s", sandbox->names.container, sandbox->layout.workspace,
                          account->id ? ", as " : "", account->login);
}

bool op_up(struct op *op, const struct up_request *request, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {.may_add_workspace = true};
    OWNED_REQUEST struct run_request shell = {.mode = RUN_SHELL};
    OWNED_STRS struct strs env = {0};
    OWNED_STRS struct strs running = {0};
    struct dispatch dispatch = {.sandbox = &sandbox, .request = &shell, .just_up = true};
    op->status = request->ready ? STATUS_FAILED : 0;
    for (size_t i = 0; i < request->ports.count; i++)
        if (!ports_check_item(request->ports.items[i], err))
            return err_context(err, "-p");
    if (!op_prepare_run(op, &request->command, false, &sandbox, &shell, err) ||
        !dispatch_guard(&sandbox, &shell.env, err))
        return false;
    for (size_t i = 0; i < request->command.env.count; i++)
        if (!env_forward_requested(request->command.env.items[i], environ, &env, err))
            return false;
    if (request->recreate && !confirm_ending(op, request->yes, &sandbox, &running, err)) {
        op->status = ERR_FAILURE;
        return false;
    }

    OWNED char *ports = request->ports.count ? strs_join(&request->ports, " ") : NULL;

    struct up_options options = {
        .is_explicit = true, .recreate = request->recreate, .env = env, .ports = ports};
    if (!sandbox_up(&sandbox, &options, &dispatch.cache, err))
        return false;
    if (!op->devcontainer)
        devcontainer_mention(&sandbox.layout);
    else if (request->recreate)
        shell.workdir = arena_keep(&sandbox.layout.arena, op_top_folder(&sandbox, false));
    credential_watch_leave_running(&sandbox, &dispatch.cache.address);
    describe_up(op, &sandbox);
    if (!request->ready)
        return true;

    request->ready(op);
    op_make_session(&sandbox, &shell);
    bool ok = foreground_run(&dispatch, &op->status, err);
    audit_after_shell(&sandbox);
    return ok;
}

static bool try_discarding(struct sandbox *sandbox, const char **was, struct save_result *saved,
                           struct err *err)
{
    OWNED_CONTAINER struct container_info container = {0};
    if (!sandbox_inspect(sandbox, &container, err))
        return false;
    *was = !container.state ? "down" : container_is_up(&container) ? "up" : "stopped";
    audit_note_container(sandbox, &container);
    if (container.state ? !sandbox_discard(sandbox, &container, saved, err)
                        : !gate_remove(sandbox, err))
        return false;
    if (!container.state && sandbox->layout.environment && !services_stop(sandbox, err))
        return false;
    environment_delete(sandbox);
    ports_close(sandbox);
    audit_after_down(sandbox);
    return true;
}

bool op_discard(struct sandbox *sandbox, const char **was, struct save_result *saved,
                struct err *err)
{
    for (struct backoff backoff = {0}; !try_discarding(sandbox, was, saved, err);)
        if (!backoff_retry(&backoff, err))
            return false;
    return true;
}

static json_t *describe_save(const struct sandbox *sandbox, const struct save_result *saved)
{
    OWNED char *folder =
        *saved->folder ? str_fmt("%s/%s", sandbox->layout.inbox, saved->folder) : NULL;
    return json_pack("{s:s,s:o,s:o,s:o}", "container", sandbox->names.container, "folder",
                     json_text(folder), "saved", json_text(folder ? saved->content : NULL),
                     "autosave_error", json_text(*saved->problem ? saved->problem : NULL));
}

static void report_lost_packages(struct op *op, const struct sandbox *sandbox,
                                 const struct save_result *saved)
{
    OWNED_STRS struct strs packages = {0};
    if (*saved->folder && !sandbox->devcontainer_file)
        op_keep_candidates(sandbox, saved->folder, &packages);
    OWNED char *names = strs_join_some(&packages);
    if (packages.count)
        log_note(
            "these apt packages go with the container: %s; `sandbox keep` adds them to the image",
            names);
    json_object_set_new(op->result, "packages", json_from_strs(&packages));
}

/* It does not ask GitHub. */
bool op_down(struct op *op, bool yes, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_STRS struct strs ended = {0};
    struct save_result saved = {0};
    const char *was;
    if (!op_open_sandbox(op, NULL, &sandbox, err) ||
        !identity_name_sandbox(&sandbox, GITHUB_CHECK_NEVER, err) ||
        !confirm_ending(op, yes, &sandbox, &ended, err))
        return false;
    OWNED_FD int lock = sandbox_lock(&sandbox, err);
    if (lock < 0 || !op_discard(&sandbox, &was, &saved, err))
        return false;
    run_lock_finish_lost(&sandbox.layout);
    op->result = describe_save(&sandbox, &saved);
    json_object_set_new(op->result, "was", json_string(was));
    json_object_set_new(op->result, "ended", json_from_strs(&ended));
    report_lost_packages(op, &sandbox, &saved);
    OWNED char *text = save_result_text(&sandbox, &saved);
    const char *name = sandbox.names.container;
    op->summary = str_eq(was, "up")
                      ? str_fmt("%s is down; %s", name, text)
                      : str_fmt("%s was already %s", name,
                                str_eq(was, "down") ? "down" : "stopped, and is removed");
    return true;
}

bool op_save(struct op *op, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_CONTAINER struct container_info container = {0};
    if (!op_open_sandbox(op, NULL, &sandbox, err) || !identity_find_sandbox(&sandbox, err) ||
        !sandbox_inspect(&sandbox, &container, err))
        return false;
    if (!container_is_up(&container)) {
        err_set(err, "%s is not up, so there is nothing to save", sandbox.names.container);
        err_code(err, CODE_NOT_RUNNING);
        return err_hint(err, "Earlier saves are in %s.", sandbox.layout.inbox);
    }
    struct sandbox_address address = channel_address_of(&sandbox, &container);
    OWNED_CONN struct conn conn = CONN_CLOSED;
    struct frame done;
    if (container.state == CONTAINER_PAUSED)
        sandbox_unpause(&sandbox, &address);
    if (!channel_open(&address, &conn, err))
        return false;
    if (!channel_request(&conn, FRAME_SAVE, NULL, &done, err))
        return err_context(err, "autosave failed");
    struct save_result saved = {.received = true};
    bool wrote = field_count(&done, "wrote") != 0;
    (void)snprintf(saved.folder, sizeof saved.folder, "%s", field_text(&done, "folder"));
    (void)snprintf(saved.content, sizeof saved.content, "%s", field_text(&done, "content"));
    OWNED char *text = save_result_text(&sandbox, &saved);
    op->result = describe_save(&sandbox, &saved);
    json_object_set_new(op->result, "wrote", json_boolean(wrote));
    op->summary = str_fmt("%s%s", wrote || !*saved.folder ? "" : "nothing new; already ", text);
    return true;
}

/* Only where a gate is in use, since a base image may be too old to have one. */
static bool rebuild_gate(const struct sandbox *sandbox, struct err *err)
{
    OWNED_OBJECT struct object_info image = {0};
    bool exists;
    if (!image_exists(&sandbox->engine, sandbox->names.gate_image, &exists, err))
        return false;
    if (!exists && !sandbox_is_gated(sandbox))
        return true;
    return image_ensure_gate(sandbox, IMAGE_REBUILD, &image, err);
}

static bool rebuild_image(struct sandbox *sandbox, const struct image_inputs *inputs,
                          enum image_policy policy, struct object_info *image, struct err *err)
{
    if (!sandbox->devcontainer_file)
        return image_ensure(sandbox, inputs, policy, image, err);
    return environment_make(sandbox, policy, err) &&
           object_inspect(&sandbox->engine, IMAGE,
                          json_text_at(sandbox->layout.environment, "imageId"), image, err);
}

bool op_rebuild(struct op *op, bool no_cache, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_IMAGE_INPUTS struct image_inputs inputs = {0};
    OWNED_OBJECT struct object_info image = {0};
    OWNED_CONTAINER struct container_info container = {0};
    if (!op_open_sandbox(op, NULL, &sandbox, err) ||
        !image_inputs_make(sandbox.layout.config, &inputs, err))
        return false;
    if (!sandbox_connect(&sandbox, err) ||
        !identity_name_sandbox(&sandbox, GITHUB_CHECK_IF_UNSEEN, err))
        return false;
    enum image_policy policy = no_cache ? IMAGE_REBUILD_FRESH : IMAGE_REBUILD;
    if (!rebuild_image(&sandbox, &inputs, policy, &image, err) || !rebuild_gate(&sandbox, err))
        return false;
    if (sandbox_inspect(&sandbox, &container, err) && container_is_up(&container) &&
        !str_eq(container.image_id, image.id))
        log_note("the running sandbox keeps the old image until `sandbox up --recreate`");
    const char *name =
        op->devcontainer && image.tags.count ? image.tags.items[0] : sandbox.names.image;
    op->result = json_pack("{s:s,s:s}", "image", name, "image_id", image.id);
    op->summary = str_fmt("built %s", name);
    return true;
}

/* rows stays sorted by login, with each once. */
static void add_instance(json_t *rows, const struct strs *labels, const char *state)
{
    const char *login = label_of(labels, LABEL_LOGIN);
    size_t at = 0;
    while (at < json_array_size(rows) &&
           strcmp(json_text_at(json_array_get(rows, at), "login"), login) < 0)
        at++;
    if (*label_of(labels, LABEL_ROLE) || !*login ||
        str_eq(json_text_at(json_array_get(rows, at), "login"), login))
        return;
    OWNED_ARENA struct arena arena = {0};
    struct names names = names_for(&arena, login);
    json_array_insert_new(rows, at,
                          json_pack("{s:s,s:s,s:s,s:s,s:s}", "login", login, "state", state,
                                    "container", names.container, "image", names.image, "workspace",
                                    label_of(labels, LABEL_WORKSPACE)));
}

/* An instance that is down shows by its volumes alone. */
bool op_list(struct op *op, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_CONTAINERS struct container_list containers = {0};
    OWNED_OBJECTS struct object_list volumes = {0};
    if (!sandbox_connect(&sandbox, err) ||
        !container_list(&sandbox.engine, (struct container_filter){0}, &containers, err) ||
        !object_list(&sandbox.engine, VOLUME, NULL, &volumes, err))
        return false;
    op->result = json_array();
    for (size_t i = 0; i < containers.count; i++)
        add_instance(op->result, &containers.items[i].labels, containers.items[i].status);
    for (size_t i = 0; i < volumes.count; i++)
        add_instance(op->result, &volumes.items[i].labels, "down");
    if (!json_array_size(op->result))
        op->summary = str_dup("there is no sandbox on this engine");
    return true;
}

bool op_account(struct op *op, const char *use, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    if (use && !account_name_is_valid(use))
        return err_usage(err, "\"%.80s\" is not a GitHub login", use);
    if (!sandbox_open(&sandbox, err) || (use && !identity_use_account(&sandbox, use, err)))
        return false;
    const struct account *account = &sandbox.pin.account;
    const char *workspace = sandbox.layout.workspace;
    op->result = json_pack("{s:o,s:o,s:o}", "workspace", json_text(workspace), "account",
                           account_to_json(account), "login", json_text(sandbox.names.login));
    op->summary =
        account->id
            ? str_fmt("%s is pinned to %s (id %lld)", workspace, account->login,
                      (long long)account->id)
            : str_fmt("%s is not pinned; the first `sandbox up` with a token pins it", workspace);
    return true;
}

static bool bring_up_to_date(bool force, const struct sandbox *sandbox,
                             const struct editor_file *file, enum editor_file_state state,
                             struct err *err)
{
    if (state == EDITOR_FILE_FOREIGN && !force) {
        err_set(err, "%s is your own, or has changes of yours; it is left as it is", file->path);
        return err_hint(err, "Move it away, or add --force to replace it.");
    }
    if (state != EDITOR_FILE_CURRENT && !editor_file_write(sandbox, file, err))
        return false;
    return !sandbox->names.login ||
           editor_save(sandbox->layout.workspace, sandbox->names.container, file->folder, err);
}

bool op_devcontainer(struct op *op, const struct devcontainer_request *request, struct err *err)
{
    static const char *const states[] = {[EDITOR_FILE_MISSING] = "missing",
                                         [EDITOR_FILE_CURRENT] = "current",
                                         [EDITOR_FILE_OUTDATED] = "outdated",
                                         [EDITOR_FILE_FOREIGN] = "edited"};
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_EDITOR_FILE struct editor_file file = {0};
    if (!sandbox_open(&sandbox, err))
        return false;
    if (request->start)
        return editor_start(&sandbox, request->start, err);
    if (!editor_file_plan(&sandbox, &file, err))
        return false;
    enum editor_file_state state = editor_file_compare(&sandbox, &file);
    if (!request->check && !bring_up_to_date(request->force, &sandbox, &file, state, err))
        return false;
    bool wrote = !request->check && state != EDITOR_FILE_CURRENT;
    op->result = json_pack("{s:o,s:s,s:b}", "file", json_text(file.path), "was", states[state],
                           "wrote", wrote);
    op->summary =
        wrote ? str_fmt("wrote %s", file.path) : str_fmt("%s is %s", file.path, states[state]);
    op->status = request->check && state != EDITOR_FILE_CURRENT ? ERR_FAILURE : 0;
    return true;
}
