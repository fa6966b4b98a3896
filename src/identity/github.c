/* Finds the host's GitHub token, and asks GitHub whose it is. */
#include "identity/identity.h"

#include "mounts/mounts.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

#define KIND "tokens"

enum {
    /* Long enough for a person to unlock a keyring. */
    GH_TIMEOUT_MS = 20000,
    HOSTS_MAX = 1 << 20,
    GH_USER_INDENT = 8,
    TOKEN_MAX = 4096,
    /* A token that is already trusted is not worth a long wait. */
    FIRST_TIMEOUT_S = 15,
    REPEAT_TIMEOUT_S = 3,
    OLD_AFTER_S = 3600,
};

char *github_token_find_gh(const struct layout *layout)
{
    return layout_find_program(layout, "gh");
}

/* `gh auth token` would print one of these variables instead of its stored login. */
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

static bool read_gh_hosts(struct buf *hosts)
{
    OWNED char *folder = mount_plan_gh_config_folder();
    OWNED char *path = path_join(folder, "hosts.yml");
    return file_read(path, hosts, ERR_IGNORED);
}

/* gh writes the file, so its form is fixed: the users are the third level. */
void github_list_gh_users(struct strs *users)
{
    OWNED_BUF struct buf hosts = BUF_CAPPED(HOSTS_MAX);
    OWNED_STRS struct strs lines = {0};
    strs_split(&lines, read_gh_hosts(&hosts) ? buf_str(&hosts) : "", "\r\n");
    bool is_github = false;
    for (size_t i = 0; i < lines.count; i++) {
        size_t indent = strspn(lines.items[i], " ");
        char *name = lines.items[i] + indent;
        name[strcspn(name, ":")] = '\0';
        is_github = indent ? is_github : str_eq(name, "github.com");
        if (is_github && indent == GH_USER_INDENT && account_name_is_valid(name))
            strs_add(users, name);
    }
}

/* Logins compare without case, but `gh auth token --user` wants the spelling in gh's own file. */
static char *spelled_as_gh_does(const char *name)
{

    OWNED char *key = str_fmt(" %s:", name);
    OWNED_BUF struct buf hosts = BUF_CAPPED(HOSTS_MAX);
    const char *found = read_gh_hosts(&hosts) ? strcasestr(buf_str(&hosts), key) : NULL;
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

/* The token goes into an HTTP header and a YAML file as it is. */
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

enum result {
    VERIFIED,
    REJECTED,
    UNAVAILABLE
};

int64_t github_parse_expiry(const char *text)
{
    struct tm time = {0};
    const char *zone = strptime(text, "%Y-%m-%d %H:%M:%S", &time);
    int64_t offset = 0;
    if (!zone)
        return 0;
    bool has_offset = (str_starts(zone, " +") || str_starts(zone, " -")) &&
                      strlen(zone) == strlen(" +0000") && parse_count(zone + 2, 2400, &offset);
    if (!has_offset && !str_eq(zone, " UTC"))
        return 0;
    int64_t seconds = offset / 100 * 3600 + offset % 100 * 60;
    return (int64_t)timegm(&time) + (zone[1] == '-' ? seconds : -seconds);
}

static enum result read_reply(const struct http_reply *reply, struct token_info *token_info,
                              struct err *err)
{
    if (reply->status == 401) {
        err_set(err, "GitHub rejected it (401), so it has expired or was revoked");
        return REJECTED;
    }
    OWNED_JSON json_t *user = json_from_buf(&reply->body);
    struct account account = account_from_json(user);
    const char *expiry = strs_value(&reply->headers, "github-authentication-token-expiration");
    if (reply->status == 200 && account.id > 0 && account_name_is_valid(account.login)) {
        *token_info =
            (struct token_info){account, expiry ? github_parse_expiry(expiry) : 0, clock_wall_s()};
        return VERIFIED;
    }
    if (reply->status == 429 || strs_value(&reply->headers, "retry-after") ||
        str_eq(strs_value(&reply->headers, "x-ratelimit-remaining"), "0"))
        err_set(err, "GitHub's rate limit is used up (%ld)", reply->status);
    else if (reply->status == 200)
        err_set(err, "GitHub's reply names no user account");
    else
        err_set(err, "GitHub answered with status %ld", reply->status);
    return UNAVAILABLE;
}

static enum result request_user(const struct config *config, struct secret *token, int timeout_s,
                                struct token_info *token_info, struct err *err)
{
    const char *api = config->github_api, *ca_file = config->ca_file;
    OWNED char *url = str_fmt("%s/user", api);
    struct http_request request = {
        .method = "GET",
        .url = url,
        .headers = ARGV("Accept: application/vnd.github+json", "X-GitHub-Api-Version: 2022-11-28"),
        .bearer = token,
        .extra_ca_file = *ca_file ? ca_file : NULL,
        .no_proxy = str_starts(api, "http://"), /* a proxy would see the token in the clear */
        .timeout_s = timeout_s,
    };
    OWNED_REPLY struct http_reply reply = {0};
    bool answered = http_send(&request, &reply, err);
    if (!answered && reply.fault == HTTP_FAULT_PEER_UNVERIFIED && config->host_ca_file) {
        request.extra_ca_file = config->host_ca_file;
        answered = http_send(&request, &reply, err);
    }
    if (answered)
        return read_reply(&reply, token_info, err);
    err_context(err, "GitHub is unreachable at %s", api);
    return UNAVAILABLE;
}

/* A cache entry that cannot be read only means that GitHub must be asked. */
static struct token_info load_cached(const char *key)
{
    OWNED_JSON json_t *state = NULL;
    (void)state_load(KIND, key, &state, ERR_IGNORED);
    return (struct token_info){account_from_json(json_at(state, "account")),
                               json_count_at(state, "expires_at"),
                               json_count_at(state, "checked_at")};
}

static struct digest key_of(const struct config *config, const char *token_digest)
{
    OWNED char *subject = str_fmt("%s %s", config->github_api, token_digest);
    return digest_text(subject);
}

struct token_info github_load_cached(const struct config *config, const char *token_digest)
{
    return load_cached(key_of(config, token_digest).hex);
}

static bool save_cached(const char *key, const struct token_info *token_info, struct err *err)
{
    OWNED_JSON json_t *object = json_pack(
        "{s:o,s:I,s:I}", "account", account_to_json(&token_info->account), "expires_at",
        (json_int_t)token_info->expires_at, "checked_at", (json_int_t)token_info->checked_at);
    return state_save(KIND, key, object, err);
}

static bool must_check(enum github_check_policy policy, const struct token_info *known)
{
    if (policy == GITHUB_CHECK_NEVER || !known->account.id)
        return policy != GITHUB_CHECK_NEVER;
    return policy == GITHUB_CHECK_IF_OLD ? clock_wall_s() - known->checked_at > OLD_AFTER_S
                                         : policy != GITHUB_CHECK_IF_UNSEEN;
}

bool github_verify(const struct config *config, struct secret *token, const char *origin,
                   enum github_check_policy policy, struct token_info *token_info, struct err *err)
{
    struct digest key = key_of(config, secret_digest(token).hex);
    *token_info = load_cached(key.hex);
    if (!must_check(policy, token_info))
        return true;
    bool seen = token_info->account.id != 0, may_write = policy != GITHUB_CHECK_UNCACHED;
    struct err why;
    enum result result =
        request_user(config, token, seen ? REPEAT_TIMEOUT_S : FIRST_TIMEOUT_S, token_info, &why);
    if (result == VERIFIED)
        return !may_write || save_cached(key.hex, token_info, err);
    if (result == UNAVAILABLE && seen) {
        log_warning("%s; going on, since this token was verified before", why.text);
        return true;
    }
    if (may_write)
        state_delete(KIND, key.hex);
    err_refuse(err, "the token from %s, which is not verified: %s", origin, why.text);
    err_code(err, result == REJECTED ? CODE_BAD_TOKEN : CODE_GITHUB_UNREACHABLE);
    if (result == REJECTED)
        return err_hint(err, "Run `gh auth login`, or put a valid token in GH_TOKEN.");
    return err_hint(err, "Try again when GitHub answers. Behind a company proxy, export "
                         "HTTPS_PROXY, and run `sandbox config set SANDBOX_CA_FILE FILE`.");
}
