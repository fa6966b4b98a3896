/* Checks the token against the pinned account, and writes the pin. */
#include "identity/identity.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

enum {
    EXPIRY_WARNING_S = 7 * 24 * 3600,
    CLOCK_SLACK_S = 120
};

static bool same_login(const char *a, const char *b)
{
    return strcasecmp(a, b) == 0;
}

static bool refuse_other(const struct identity *identity, const char *expected, const char *why,
                         struct err *err)
{
    const struct account *found = &identity->token_info.account;
    err_refuse(err, "the token from %s: it belongs to %s (id %lld), but %s %s",
               identity->token.origin, found->login, (long long)found->id, why, expected);
    err_code(err, CODE_WRONG_ACCOUNT);
    return err_hint(err, "%s with `gh auth login`. To change accounts, see `sandbox help account`.",
                    str_eq(identity->token.origin, "GH_TOKEN")
                        ? "Put that account's token in GH_TOKEN, or unset it and log in"
                        : "Log in to that account too");
}

static bool check_managed(const struct identity *identity, const char *named, struct err *err)
{
    const char *login = identity->token_info.account.login;
    if (!account_is_enterprise_managed(login) || same_login(login, named))
        return true;
    err_refuse(err, "the token from %s: %s is an enterprise-managed login, so a work account",
               identity->token.origin, login);
    err_code(err, CODE_WRONG_ACCOUNT);
    return err_hint(err,
                    "Log in to your personal account with `gh auth login`. If you do mean "
                    "this one, run `sandbox config --workspace set SANDBOX_ACCOUNT %s`.",
                    login);
}

static bool check_account(const struct identity *identity, const struct pin *pin, const char *named,
                          struct err *err)
{
    const struct account *found = &identity->token_info.account;
    if (pin->account.id && found->id != pin->account.id) {
        OWNED char *pinned =
            str_fmt("%s (id %lld)", pin->account.login, (long long)pin->account.id);
        return refuse_other(identity, pinned, "this workspace is pinned to", err);
    }
    if (*named && !same_login(found->login, named))
        return refuse_other(identity, named, "SANDBOX_ACCOUNT is", err);
    return pin->account.id || check_managed(identity, named, err);
}

static bool find_verified(const struct layout *layout, const struct strs *wanted, bool use_variable,
                          enum github_check_policy policy, struct identity *identity,
                          struct err *err)
{
    identity_free(identity);
    if (!github_token_find(layout, wanted, use_variable, &identity->token, err))
        return false;
    if (!identity->token.secret)
        return true;
    return github_verify(layout->config, identity->token.secret, identity->token.origin, policy,
                         &identity->token_info, err);
}

bool identity_resolve(const struct layout *layout, const struct pin *pin,
                      enum github_check_policy policy, struct identity *identity, struct err *err)
{
    const char *named = layout->config->account;
    const char *names[] = {pin->gh_user, pin->account.login, named};
    OWNED_STRS struct strs wanted = {0};
    for (size_t i = 0; i < COUNT(names); i++)
        if (*names[i] && !strs_has(&wanted, names[i]))
            strs_add(&wanted, names[i]);
    if (!find_verified(layout, &wanted, true, policy, identity, err))
        return false;
    if (!identity->token_info.account.id)
        identity_free(identity);
    return !identity->token.secret || check_account(identity, pin, named, err);
}

/* Finds a verified token of the named account, whatever is pinned. */
static bool find_account_token(const struct layout *layout, const char *account,
                               struct identity *identity, struct err *err)
{
    OWNED_STRS struct strs wanted = {0};
    strs_add(&wanted, account);
    const struct account *found = &identity->token_info.account;
    if (!find_verified(layout, &wanted, true, GITHUB_CHECK_ALWAYS, identity, err))
        return false;
    if (!same_login(found->login, account) && str_eq(identity->token.origin, "GH_TOKEN") &&
        !find_verified(layout, &wanted, false, GITHUB_CHECK_ALWAYS, identity, err))
        return false;
    if (same_login(found->login, account))
        return check_managed(identity, layout->config->account, err);
    err_refuse(err, "to pin %s: neither GH_TOKEN nor gh holds a token of that account", account);
    return err_hint(err, "Log in to it with `gh auth login`, or put its token in GH_TOKEN.");
}

void identity_free(struct identity *identity)
{
    secret_free(&identity->token.secret);
    *identity = (struct identity){0};
}

/* Makes the identity's account the pinned one. True if the pinned account changed. */
static bool pin_account(const struct identity *identity, struct pin *pin)
{
    const struct account *account = &identity->token_info.account;
    if (!account->id)
        return false;
    bool is_new = account->id != pin->account.id;
    pin->account = *account;
    if (is_new || *identity->token.gh_user)
        (void)snprintf(pin->gh_user, sizeof pin->gh_user, "%s",
                       *identity->token.gh_user ? identity->token.gh_user : account->login);
    return is_new;
}

char *identity_expiry_warning(const struct identity *identity)
{
    const struct token_info *token_info = &identity->token_info;
    int64_t left = token_info->expires_at - clock_wall_s();
    /* For some fine-grained tokens GitHub sends the time of the request as the expiry. */
    if (token_info->expires_at < token_info->checked_at + CLOCK_SLACK_S || left > EXPIRY_WARNING_S)
        return NULL;
    return str_fmt("the token from %s %s at %s; renew it, then run `sandbox up`",
                   identity->token.origin, left > 0 ? "expires" : "expired",
                   clock_iso(token_info->expires_at * 1000000).text);
}

char *identity_git_name(const struct config *config, const struct pin *pin, const char *login)
{
    const char *choices[] = {config->git_name, pin->account.name, pin->account.login};
    /* git strips these characters, and refuses a name that is then empty. */
    for (size_t i = 0; i < COUNT(choices); i++)
        if (choices[i][strspn(choices[i], " .,:;<>\"'\\\t\n")])
            return str_dup(choices[i]);
    return str_dup(login);
}

char *identity_git_email(const struct config *config, const struct pin *pin, const char *login)
{
    if (*config->git_email)
        return str_dup(config->git_email);
    /* Without an account an address is still needed, or a repository's own work address would be
     * used. */
    if (!pin->account.id)
        return str_fmt("%s@sandbox.invalid", login);
    return str_fmt("%lld+%s@users.noreply.github.com", (long long)pin->account.id,
                   pin->account.login);
}

/* `nuke --all` removes only folders that held nothing of the user's when we began to use them. */
static void claim_folder(struct sandbox *sandbox, const char *path, enum setting named_by)
{
    OWNED_FD int folder = layout_open(&sandbox->layout, path, 0, ERR_IGNORED);
    OWNED_STRS struct strs names = {0};
    if (strs_has(&sandbox->pin.made, path) ||
        (folder >= 0 && !dir_list(folder, &names, ERR_IGNORED)))
        return;
    strs_remove(&names, ".gitignore");
    strs_remove(&names, RUNS_FOLDER);
    if (!names.count || !*config_text(sandbox->layout.config, named_by))
        strs_add(&sandbox->pin.made, path);
}

static void print_new_pin(const struct sandbox *sandbox)
{
    log_note(
        "pinned %s to the GitHub account %s (id %lld); other accounts' tokens are refused here",
        sandbox->layout.workspace, sandbox->pin.account.login, (long long)sandbox->pin.account.id);
}

bool identity_check_workspace(const struct sandbox *sandbox, struct err *err)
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

static bool confirm_among_gh_users(const char *workspace, const struct account *account,
                                   struct err *err)
{
    OWNED_STRS struct strs users = {0};
    github_list_gh_users(&users);
    OWNED char *names = strs_join(&users, ", ");
    if (users.count < 2 || (prompt_is_possible() &&
                            prompt_yes_no("gh is logged in as %s. Is %s your personal account?",
                                          names, account->login)))
        return true;
    err_refuse(err, "to pin %s to the GitHub account %s unasked: gh is logged in as %s", workspace,
               account->login, names);
    err_code(err, CODE_WRONG_ACCOUNT);
    return err_hint(err,
                    "Name your personal account with `sandbox config set SANDBOX_ACCOUNT NAME`.");
}

/* gh's active account is often the work one, and a pin is there to keep that out. */
static bool check_first_account(const struct sandbox *sandbox, const struct identity *identity,
                                struct err *err)
{
    const struct account *account = &identity->token_info.account;
    OWNED_OTHER_PINS struct other_pins others = {0};
    const char *workspace = sandbox->layout.workspace;
    const struct pin *differing = NULL;
    if (!account->id || sandbox->pin.account.id || *sandbox->layout.config->account)
        return true;
    other_pins_load(workspace, &others);
    bool is_known = false;
    for (size_t i = 0; i < others.count; i++) {
        is_known |= others.items[i].account.id == account->id;
        if (others.items[i].account.id && others.items[i].account.id != account->id)
            differing = &others.items[i];
    }
    if (!differing)
        return is_known || !str_eq(identity->token.origin, "gh") ||
               confirm_among_gh_users(workspace, account, err);
    if (prompt_is_possible() &&
        prompt_yes_no("%s is pinned to the GitHub account %s. Pin %s to %s?", differing->workspace,
                      differing->account.login, workspace, account->login))
        return true;
    err_refuse(err, "to pin %s to the GitHub account %s: %s is pinned to %s", workspace,
               account->login, differing->workspace, differing->account.login);
    err_code(err, CODE_WRONG_ACCOUNT);
    return err_hint(err, "Choose with SANDBOX_ACCOUNT=%s or SANDBOX_ACCOUNT=%s.",
                    differing->account.login, account->login);
}

bool identity_register(struct sandbox *sandbox, const struct identity *identity, struct err *err)
{
    struct pin *pin = &sandbox->pin;
    if (!identity_check_workspace(sandbox, err) || !check_first_account(sandbox, identity, err))
        return false;
    bool newly_pinned = pin_account(identity, pin);
    if (!*pin->login && !*sandbox->layout.config->login)
        (void)snprintf(pin->login, sizeof pin->login, "%s", sandbox->own_login);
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

bool identity_use_account(struct sandbox *sandbox, const char *login, struct err *err)
{
    struct pin *pin = &sandbox->pin;
    OWNED_IDENTITY struct identity identity = {0};
    if (!identity_check_workspace(sandbox, err))
        return false;
    OWNED_FD int lock = pin_lock(sandbox->layout.workspace, err);
    if (lock < 0 || !pin_load(sandbox->layout.workspace, pin, err) ||
        !find_account_token(&sandbox->layout, login, &identity, err))
        return false;
    bool had_account = pin->account.id != 0;
    bool changed = pin_account(&identity, pin);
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

bool identity_find_sandbox(struct sandbox *sandbox, struct err *err)
{
    return sandbox_connect(sandbox, err) && identity_name_sandbox(sandbox, GITHUB_CHECK_NEVER, err);
}
