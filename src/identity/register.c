#include "identity/register.h"

#include "base/encode.h"
#include "base/fs.h"
#include "base/log.h"
#include "config/other_pins.h"
#include "identity/identity.h"
#include "os/prompt.h"

#include <stdio.h>

/* `nuke --all` removes only folders that held nothing of the user's when we began to use them. */
static void claim_folder(struct sandbox *sandbox, const char *path, enum setting named_by)
{
    struct err ignored;
    OWNED_FD int folder = layout_open(&sandbox->layout, path, 0, &ignored);
    OWNED_STRS struct strs names = {0};
    if (strs_has(&sandbox->pin.made, path) || (folder >= 0 && !dir_list(folder, &names, &ignored)))
        return;
    strs_remove(&names, ".gitignore");
    strs_remove(&names, RUNS_FOLDER);
    if (!names.count || !*sandbox_setting(sandbox, named_by))
        strs_add(&sandbox->pin.made, path);
}

static void print_new_pin(const struct sandbox *sandbox)
{
    log_note(
        "pinned %s to the GitHub account %s (id %lld); other accounts' tokens are refused here",
        sandbox->layout.workspace, sandbox->pin.account.login, (long long)sandbox->pin.account.id);
}

bool register_check_workspace(const struct sandbox *sandbox, struct err *err)
{
    OWNED_OTHER_PINS struct other_pins others = {0};
    if (!sandbox_workspace_is_explicit(sandbox))
        other_pins_load(sandbox->layout.workspace, &others);
    if (!others.count)
        return true;
    OWNED_BUF struct buf quoted = {0};
    buf_add_shell_word(&quoted, others.items[0].workspace);
    err_refuse(err, "to use %s: it is in no workspace", sandbox->layout.workspace);
    return err_hint(err,
                    "Run this in a workspace, or name one as in SANDBOX_WORKSPACE=%s. "
                    "`sandbox up` makes this folder a further workspace.",
                    quoted.data);
}

/* gh's active account is often the work one, and a pin is there to keep that out. */
static bool check_first_account(const struct sandbox *sandbox, const struct account *account,
                                struct err *err)
{
    OWNED_OTHER_PINS struct other_pins others = {0};
    const char *workspace = sandbox->layout.workspace;
    const struct pin *differing = NULL;
    if (!account->id || sandbox->pin.account.id || *sandbox_setting(sandbox, SET_ACCOUNT))
        return true;
    other_pins_load(workspace, &others);
    for (size_t i = 0; i < others.count; i++)
        if (others.items[i].account.id && others.items[i].account.id != account->id)
            differing = &others.items[i];
    if (!differing)
        return true;
    if (prompt_is_possible() &&
        prompt_yes_no("%s is pinned to the GitHub account %s. Pin %s to %s?", differing->workspace,
                      differing->account.login, workspace, account->login))
        return true;
    err_refuse(err, "to pin %s to the GitHub account %s: %s is pinned to %s", workspace,
               account->login, differing->workspace, differing->account.login);
    return err_hint(err, "Choose with SANDBOX_ACCOUNT=%s or SANDBOX_ACCOUNT=%s.",
                    differing->account.login, account->login);
}

bool register_instance(struct sandbox *sandbox, const struct identity *identity, struct err *err)
{
    struct pin *pin = &sandbox->pin;
    if (!register_check_workspace(sandbox, err) ||
        !check_first_account(sandbox, &identity->token_info.account, err))
        return false;
    bool newly_pinned = identity_pin(identity, pin);
    if (!*pin->login && !*sandbox_setting(sandbox, SET_LOGIN))
        (void)snprintf(pin->login, sizeof pin->login, "%s", sandbox->names.login);
    OWNED char *home = str_fmt("%s=%s", sandbox->names.login, sandbox->layout.home);
    strs_assign(&pin->homes, home);
    claim_folder(sandbox, sandbox->layout.home, SET_HOME_DIR);
    claim_folder(sandbox, sandbox->layout.inbox, SET_INBOX_DIR);
    if (!pin_save(pin, err))
        return false;
    if (newly_pinned)
        print_new_pin(sandbox);
    return true;
}

bool register_account(struct sandbox *sandbox, const char *login, struct err *err)
{
    struct pin *pin = &sandbox->pin;
    OWNED_IDENTITY struct identity identity = {0};
    if (!register_check_workspace(sandbox, err))
        return false;
    OWNED_FD int lock = pin_lock(sandbox->layout.workspace, err);
    if (lock < 0 || !pin_load(sandbox->layout.workspace, pin, err) ||
        !identity_of(&sandbox->layout, login, &identity, err))
        return false;
    bool had_account = pin->account.id != 0;
    bool changed = identity_pin(&identity, pin);
    /* The old instance's name, home and volumes are the old account's, and stay apart. */
    OWNED char *former = str_dup(changed && had_account ? pin->login : "");
    if (*former)
        *pin->login = '\0';
    if (!pin_save(pin, err))
        return false;
    if (changed)
        print_new_pin(sandbox);
    if (*former)
        log_note("the instance %s keeps its volumes, and stays up if it is up; "
                 "`SANDBOX_LOGIN=%s sandbox nuke` removes it",
                 former, former);
    return sandbox_name(sandbox, NULL, err);
}

bool identity_name_sandbox(struct sandbox *sandbox, enum github_check_policy policy,
                           struct err *err)
{
    OWNED_IDENTITY struct identity identity = {0};
    if (sandbox->names.login)
        return true;
    /* Where GitHub may not be asked, a token that cannot be used is as good as none. */
    if (!sandbox->pin.account.id &&
        !identity_resolve(&sandbox->layout, &sandbox->pin, policy, &identity, err) &&
        policy != GITHUB_CHECK_NEVER)
        return false;
    return sandbox_name(sandbox, &identity.token_info.account, err);
}
