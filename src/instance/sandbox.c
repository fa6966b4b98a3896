#include "instance/sandbox.h"

#include "base/encode.h"
#include "base/path.h"
#include "config/other_pins.h"
#include "instance/endpoint.h"
#include "os/env.h"

const char *sandbox_setting(const struct sandbox *sandbox, enum setting which)
{
    return setting(&sandbox->layout.settings, which);
}

enum network sandbox_network(const struct sandbox *sandbox)
{
    return settings_network(&sandbox->layout.settings);
}

bool sandbox_open(struct sandbox *sandbox, struct err *err)
{
    if (!layout_load(&sandbox->layout, err) ||
        !pin_load(sandbox->layout.workspace, &sandbox->pin, err))
        return false;
    bool settled = *sandbox_setting(sandbox, SET_LOGIN) || *sandbox->pin.login;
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
    return sandbox->may_add_workspace || layout->checkout ||
           layout->settings.values[SET_WORKSPACE] || pin_exists(layout->workspace);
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

bool sandbox_name(struct sandbox *sandbox, const struct account *account, struct err *err)
{
    const char *name = sandbox_setting(sandbox, SET_LOGIN);
    if (!*name)
        name = sandbox->pin.login;
    OWNED char *login = *name ? login_from_name(name) : default_login(sandbox, account);
    sandbox->names = names_for(&sandbox->layout.pool, login);
    return layout_choose_home(&sandbox->layout, &sandbox->pin, login, err);
}

bool sandbox_connect(struct sandbox *sandbox, struct err *err)
{
    return sandbox_choose_endpoint(sandbox, err) &&
           engine_connect(&sandbox->endpoint, &sandbox->engine, err);
}

int sandbox_lock(const struct sandbox *sandbox, struct err *err)
{
    OWNED char *key = sandbox->names.scratch ? str_fmt("scratch-%s", sandbox->names.scratch)
                                             : str_fmt("instance-%s", sandbox->names.login);
    return state_lock(key, err);
}

bool container_is_up(json_t *container)
{
    return json_is_true(json_at(container, "State.Running"));
}

bool sandbox_inspect(const struct sandbox *sandbox, json_t **container, struct err *err)
{
    if (!object_inspect(&sandbox->engine, CONTAINER, sandbox->names.container, container, err))
        return false;
    const char *workspace = object_label(*container, LABEL_WORKSPACE);
    OWNED_JSON json_t *ours = json_text(sandbox->layout.workspace);
    if (!container_is_up(*container) || str_eq(workspace, json_string_value(ours)))
        return true;
    err_refuse(err, "to use %s for %s: it is up on another workspace, %s", sandbox->names.container,
               sandbox->layout.workspace, workspace);
    OWNED_BUF struct buf quoted = {0};
    buf_add_shell_word(&quoted, workspace);
    return err_hint(err,
                    "Stop it with `SANDBOX_WORKSPACE=%s SANDBOX_LOGIN=%s sandbox down`, or give "
                    "this workspace an instance of its own with SANDBOX_LOGIN.",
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
