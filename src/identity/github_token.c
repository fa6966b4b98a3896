#include "identity/github_token.h"

#include "base/fs.h"
#include "base/path.h"
#include "mounts/plan.h"
#include "os/env.h"
#include "os/proc.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

/* Long enough for a person to unlock a keyring. */
enum {
    GH_TIMEOUT_MS = 20000,
    HOSTS_MAX = 1 << 20,
    TOKEN_MAX = 4096
};

char *github_token_find_gh(const struct layout *layout)
{
    return layout_find_program(layout, "gh");
}

/* gh would answer with one of these instead of its own login. */
static void make_gh_env(struct strs *env)
{
    static const char *const dropped[] = {
        "GH_TOKEN=", "GITHUB_TOKEN=", "GH_ENTERPRISE_TOKEN=", "GITHUB_ENTERPRISE_TOKEN="};
    for (size_t i = 0; environ[i]; i++) {
        bool keep = true;
        for (size_t k = 0; k < COUNT(dropped); k++)
            keep = keep && !str_starts(environ[i], dropped[k]);
        if (keep)
            strs_add(env, environ[i]);
    }
    strs_assign(env, "GH_NO_UPDATE_NOTIFIER=1");
}

/* Logins compare without case, but `gh auth token --user` wants the spelling in gh's own file. */
static char *spelled_as_gh_does(const char *name)
{
    struct err ignored;
    OWNED char *folder = mount_plan_gh_config_folder();
    OWNED char *path = path_join(folder, "hosts.yml");
    OWNED char *key = str_fmt(" %s:", name);
    OWNED_BUF struct buf hosts = BUF_CAPPED(HOSTS_MAX);
    const char *found = file_read(path, &hosts, &ignored) ? strcasestr(buf_str(&hosts), key) : NULL;
    return str_ndup(found ? found + 1 : name, strlen(name));
}

static bool ask_gh(const char *gh, const char *user, struct github_token *token, struct err *err)
{
    OWNED_STRS struct strs env = {0};
    make_gh_env(&env);
    struct proc proc = {
        .argv = ARGV(gh, "auth", "token", "--hostname", "github.com", user ? "--user" : NULL, user),
        .env = env.items,
        .timeout_ms = GH_TIMEOUT_MS,
    };
    if (!proc_read_secret(&proc, &token->secret, err))
        return err_hint(err, "Check that `gh auth token` works, or set GH_TOKEN.");
    (void)snprintf(token->origin, sizeof token->origin, "gh");
    (void)snprintf(token->gh_user, sizeof token->gh_user, "%s", user && token->secret ? user : "");
    return true;
}

static bool find_in_gh(const struct layout *layout, const struct strs *wanted,
                       struct github_token *token, struct err *err)
{
    OWNED char *gh = github_token_find_gh(layout);
    for (size_t i = 0; gh && !token->secret && i < wanted->count; i++) {
        OWNED char *user = spelled_as_gh_does(wanted->items[i]);
        if (!ask_gh(gh, user, token, err))
            return false;
    }
    return !gh || token->secret || ask_gh(gh, NULL, token, err);
}

/* It goes into an HTTP header and a YAML file as it is. */
static bool is_well_formed(struct secret *secret)
{
    size_t length = secret_length(secret);
    const char *bytes = secret_open(secret);
    bool ok = length <= TOKEN_MAX && isalnum((unsigned char)*bytes);
    for (size_t i = 0; i < length; i++)
        ok = ok && (isalnum((unsigned char)bytes[i]) || (bytes[i] && strchr("_.-+/=~", bytes[i])));
    secret_close(secret);
    return ok;
}

bool github_token_find(const struct layout *layout, const struct strs *wanted, bool use_variable,
                       struct github_token *token, struct err *err)
{
    const char *variable = use_variable ? env_text("GH_TOKEN") : "";
    if (variable[strspn(variable, " \t\r\n")]) {
        token->secret = secret_from(variable, strlen(variable));
        (void)snprintf(token->origin, sizeof token->origin, "GH_TOKEN");
    } else if (!find_in_gh(layout, wanted, token, err)) {
        return false;
    }
    if (!token->secret || is_well_formed(token->secret))
        return true;
    secret_free(&token->secret);
    err_usage(err, "the token from %s is too long, or has characters that no token has",
              token->origin);
    return err_hint(err, "Copy it again, without quotes, spaces or line breaks.");
}
