#include "instance/container.h"

#include <string.h>

#define ENVIRONMENT_KIND "environments"

bool sandbox_open(struct sandbox *sandbox, struct err *err)
{
    return sandbox_open_with(sandbox, NULL, err);
}

bool sandbox_open_with(struct sandbox *sandbox, const struct strs *overrides, struct err *err)
{
    if (!layout_load(&sandbox->layout, overrides, err) ||
        !pin_load(sandbox->layout.workspace, &sandbox->pin, err))
        return false;
    bool settled = *sandbox->layout.config->login || *sandbox->pin.login;
    return !settled || sandbox_name(sandbox, NULL, err);
}

void sandbox_free(struct sandbox *sandbox)
{
    pin_free(&sandbox->pin);
    layout_free(&sandbox->layout);
}

bool sandbox_workspace_is_explicit(const struct sandbox *sandbox)
{
    const struct layout *layout = &sandbox->layout;
    return sandbox->may_add_workspace || layout->checkout || layout->config->text[SET_WORKSPACE] ||
           pin_exists(layout->workspace);
}

static char *default_login(const struct sandbox *sandbox, const struct account *account)
{
    const struct pin *pin = &sandbox->pin;
    const char *workspace = sandbox->layout.workspace;
    OWNED_OTHER_PINS struct other_pins others = {0};
    OWNED char *usual = login_from_name(*pin->account.login      ? pin->account.login
                                        : account && account->id ? account->login
                                                                 : env_user());
    if (sandbox_workspace_is_explicit(sandbox) && !strs_value(&pin->homes, usual))
        other_pins_load(workspace, &others);
    if (!other_pins_have_instance(&others, usual))
        return str_dup(usual);
    OWNED char *by_folder = str_fmt("%s-%s", usual, path_name(workspace));
    OWNED char *login = login_from_name(by_folder);
    if (!other_pins_have_instance(&others, login))
        return str_dup(login);
    OWNED char *by_path = str_fmt("%.57s-%.6s", login, state_key(workspace).text);
    return login_from_name(by_path);
}

static char *devcontainer_login(const char *login, const char *file)
{
    const char *end = strstr(file, "/.devcontainer");
    OWNED char *folder = end ? str_ndup(file, (size_t)(end - file)) : path_parent(file);
    OWNED char *name = str_fmt("%.32s-%.22s-%.6s", login, path_name(folder), state_key(file).text);
    return login_from_name(name);
}

bool sandbox_name(struct sandbox *sandbox, const struct account *account, struct err *err)
{
    const char *name = sandbox->layout.config->login;
    if (!*name)
        name = sandbox->pin.login;
    OWNED char *login = *name ? login_from_name(name) : default_login(sandbox, account);
    struct layout *layout = &sandbox->layout;
    sandbox->own_login = arena_fmt(&layout->arena, "%s", login);
    layout->is_devcontainer = sandbox->devcontainer_file && !sandbox->is_for_scratch;
    OWNED char *own =
        layout->is_devcontainer ? devcontainer_login(login, sandbox->devcontainer_file) : NULL;
    sandbox->names = names_for(&layout->arena, own ? own : login);
    environment_load(sandbox);
    return layout_choose_home(layout, &sandbox->pin, sandbox->names.login, err);
}

struct state_key environment_key(const struct sandbox *sandbox)
{
    return state_key(sandbox->names.container);
}

void environment_load(struct sandbox *sandbox)
{
    json_release(&sandbox->layout.environment);
    (void)state_load(ENVIRONMENT_KIND, environment_key(sandbox).text, &sandbox->layout.environment,
                     ERR_IGNORED);
}

bool environment_save(const struct sandbox *sandbox, struct err *err)
{
    if (!sandbox->layout.environment)
        environment_delete(sandbox);
    return !sandbox->layout.environment ||
           state_save_synced(ENVIRONMENT_KIND, environment_key(sandbox).text,
                             sandbox->layout.environment, err);
}

void environment_delete(const struct sandbox *sandbox)
{
    state_delete(ENVIRONMENT_KIND, environment_key(sandbox).text);
    state_delete(PROGRESS_KIND, environment_key(sandbox).text);
}

bool sandbox_connect(struct sandbox *sandbox, struct err *err)
{
    return sandbox_choose_endpoint(sandbox, err) &&
           (sandbox->is_pod ? pod_connect(sandbox, err)
                            : engine_connect(&sandbox->endpoint, &sandbox->engine, err));
}

int sandbox_lock(const struct sandbox *sandbox, struct err *err)
{
    OWNED char *key = sandbox->names.scratch ? str_fmt("scratch-%s", sandbox->names.scratch)
                                             : str_fmt("instance-%s", sandbox->names.login);
    return state_lock(key, err);
}

bool sandbox_is_gated(const struct sandbox *sandbox)
{
    return sandbox->layout.config->network == NETWORK_ALLOWLIST;
}

void sandbox_labels(const struct sandbox *sandbox, struct strs *labels)
{
    strs_add(labels, LABEL_MANAGED "=1");
    strs_addf(labels, LABEL_LOGIN "=%s", sandbox->names.login);
    strs_addf(labels, LABEL_WORKSPACE "=%s", sandbox->layout.workspace);
    if (!sandbox->names.scratch)
        return;
    strs_addf(labels, LABEL_SCRATCH "=%s", sandbox->names.scratch);
    strs_add(labels, LABEL_ROLE "=" ROLE_SCRATCH);
}

bool sandbox_inspect(const struct sandbox *sandbox, struct container_info *container,
                     struct err *err)
{
    if (!container_inspect(&sandbox->engine, sandbox->names.container, container, err))
        return false;
    const char *workspace = label_of(&container->labels, LABEL_WORKSPACE);
    OWNED_JSON json_t *ours = json_text(sandbox->layout.workspace);
    if (!container_is_up(container) || str_eq(workspace, json_string_value(ours)))
        return true;
    err_refuse(err, "to use %s for %s: it is up on another workspace, %s", sandbox->names.container,
               sandbox->layout.workspace, workspace);
    OWNED_BUF struct buf quoted = {0};
    buf_add_shell_word(&quoted, workspace);
    return err_hint(err,
                    "Stop it with `SANDBOX_WORKSPACE=%s SANDBOX_LOGIN=%s sandbox down`, or give "
                    "this workspace an instance of its own with `sandbox config --workspace set "
                    "SANDBOX_LOGIN NAME`.",
                    quoted.data, sandbox->names.login);
}

struct state_key sandbox_key(const struct sandbox *sandbox)
{
    OWNED char *both = sandbox->names.scratch
                           ? str_fmt("scratch/%s", sandbox->names.scratch)
                           : str_fmt("%s %s", sandbox->names.login, sandbox->endpoint.address);
    return state_key(both);
}

void sandbox_invalidate_conn_cache(const struct sandbox *sandbox)
{
    state_delete(CONN_CACHE_KIND, sandbox_key(sandbox).text);
}

/* A command such as `list` has read no settings, and must still run no ssh from the workspace. */
static bool find_ssh(struct sandbox *sandbox, struct err *err)
{
    CLEANUP(layout_free) struct layout own = {0};
    const struct layout *layout = sandbox->layout.workspace ? &sandbox->layout : &own;
    if (layout == &own && !layout_load(&own, NULL, err))
        return false;
    struct arena *arena = &sandbox->layout.arena;
    sandbox->endpoint.remote.ssh_program = arena_keep(arena, layout_find_program(layout, "ssh"));
    sandbox->endpoint.remote.ssh_folder = arena_keep(arena, state_socket_folder("ssh", err));
    return sandbox->endpoint.remote.ssh_folder != NULL;
}

bool sandbox_choose_endpoint(struct sandbox *sandbox, struct err *err)
{
    return endpoint_choose(&sandbox->layout.arena, &sandbox->endpoint, err) &&
           (sandbox->endpoint.remote.kind != REMOTE_SSH || find_ssh(sandbox, err));
}

bool sandbox_require_local_engine(struct sandbox *sandbox, struct err *err)
{
    const struct endpoint *endpoint = &sandbox->endpoint;
    if (!sandbox_choose_endpoint(sandbox, err))
        return false;
    if (endpoint->remote.kind == REMOTE_NONE || sandbox->names.scratch)
        return true;
    err_set(
        err,
        "the engine at %s (from %s) is not on a Unix socket of this machine, so it cannot mount "
        "the workspace %s: it would look for that path among its own files",
        endpoint->address, endpoint->origin, sandbox->layout.workspace);
    return err_hint(err, ENGINE_CANNOT_MOUNT_HINT);
}

char *sandbox_flag_text(const char *scratch_id, bool is_devcontainer)
{
    return scratch_id ? str_fmt("--in %s ", scratch_id)
                      : str_dup(is_devcontainer ? "--devcontainer " : "");
}
