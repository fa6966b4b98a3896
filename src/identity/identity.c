#include "identity/identity.h"

#include "base/clock.h"
#include "policy/names.h"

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
    return err_hint(err,
                    "Log in to your personal account with `gh auth login`. If you do mean "
                    "this one, set SANDBOX_ACCOUNT=%s.",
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
    return github_token_find(layout, wanted, use_variable, &identity->token, err) &&
           (!identity->token.secret ||
            github_verify(&layout->settings, identity->token.secret, identity->token.origin, policy,
                          &identity->token_info, err));
}

bool identity_resolve(const struct layout *layout, const struct pin *pin,
                      enum github_check_policy policy, struct identity *identity, struct err *err)
{
    const char *named = setting(&layout->settings, SET_ACCOUNT);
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

bool identity_of(const struct layout *layout, const char *account, struct identity *identity,
                 struct err *err)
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
        return check_managed(identity, setting(&layout->settings, SET_ACCOUNT), err);
    err_refuse(err, "to pin %s: neither GH_TOKEN nor gh holds a token of that account", account);
    return err_hint(err, "Log in to it with `gh auth login`, or put its token in GH_TOKEN.");
}

void identity_free(struct identity *identity)
{
    secret_free(&identity->token.secret);
    *identity = (struct identity){0};
}

bool identity_pin(const struct identity *identity, struct pin *pin)
{
    const struct account *account = &identity->token_info.account;
    if (!account->id)
        return false;
    bool news = account->id != pin->account.id;
    pin->account = *account;
    if (news || *identity->token.gh_user)
        (void)snprintf(pin->gh_user, sizeof pin->gh_user, "%s",
                       *identity->token.gh_user ? identity->token.gh_user : account->login);
    return news;
}

char *identity_expiry_warning(const struct identity *identity)
{
    const struct token_info *token_info = &identity->token_info;
    int64_t left = token_info->expires_at - clock_wall_s();
    /* For some fine-grained tokens GitHub has sent the time of asking, which says nothing. */
    if (token_info->expires_at < token_info->checked_at + CLOCK_SLACK_S || left > EXPIRY_WARNING_S)
        return NULL;
    return str_fmt("the token from %s %s at %s; renew it, then run `sandbox up`",
                   identity->token.origin, left > 0 ? "expires" : "expired",
                   clock_iso(token_info->expires_at * 1000000).text);
}

char *identity_git_name(const struct settings *settings, const struct pin *pin, const char *login)
{
    const char *choices[] = {setting(settings, SET_GIT_NAME), pin->account.name,
                             pin->account.login};
    for (size_t i = 0; i < COUNT(choices); i++)
        if (choices[i]
                   [strspn(choices[i], " .,:;<>\"'\\\t\n")]) /* git strips these, and needs more */
            return str_dup(choices[i]);
    return str_dup(login);
}

char *identity_git_email(const struct settings *settings, const struct pin *pin, const char *login)
{
    if (*setting(settings, SET_GIT_EMAIL))
        return str_dup(setting(settings, SET_GIT_EMAIL));
    /* Some address is needed even now, or a repository's own work address would be used. */
    if (!pin->account.id)
        return str_fmt("%s@sandbox.invalid", login);
    return str_fmt("%lld+%s@users.noreply.github.com", (long long)pin->account.id,
                   pin->account.login);
}
