#include "policy/policy.h"

#include <string.h>
#include <strings.h>

#define GITHUB "github.com"
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

enum {
    NAME_LENGTH_MAX = 100,
    URL_MAX = 1000
};

static char *without_ending(const char *path, size_t length)
{
    while (length && path[length - 1] == '/')
        length--;
    char *bare = str_ndup(path, length);
    if (str_ends(bare, ".git"))
        bare[length - strlen(".git")] = '\0';
    return bare;
}

/* People with two accounts reach GitHub by an alias in ssh's configuration, such as github-home. */
static bool is_github(const char *host, bool by_ssh)
{
    if (strcasecmp(host, GITHUB) == 0 || str_ends(host, "." GITHUB))
        return true;
    return by_ssh && (!strchr(host, '.') || str_starts(host, GITHUB "-"));
}

char *repo_host_path(const char *url)
{
    struct url_parts parts = url_split(url);
    const char *start = parts.host, *path = start + strcspn(start, parts.has_scheme ? "/" : ":/");
    if (path == start || *path != (parts.has_scheme ? '/' : ':'))
        return NULL;
    OWNED char *host = str_ndup(start, strcspn(start, ":/"));
    path += 1 + strspn(path + 1, "/");
    OWNED char *bare = without_ending(path, strcspn(path, "?#"));
    bool by_ssh = !parts.has_scheme || str_starts(url, "ssh://");
    return str_fmt("%s/%s", is_github(host, by_ssh) ? GITHUB : host, bare);
}

static bool may_hold_credential(const char *text)
{
    const char *rest = str_starts(text, "ssh://") ? text + strlen("ssh://") : text;
    return strpbrk(str_starts(rest, "git@") ? rest + strlen("git@") : rest, "@?#") != NULL;
}

static bool is_name(const char *name)
{
    return *name && *name != '-' && !name[strspn(name, NAME_LETTERS)] &&
           strlen(name) <= NAME_LENGTH_MAX && !str_eq(name, ".") && !str_eq(name, "..") &&
           strcasecmp(name, ".git") != 0;
}

static bool is_host_path(const char *host_path)
{
    OWNED_STRS struct strs parts = {0};
    strs_split(&parts, host_path, "/");
    if (parts.count < 2 || !is_name(parts.items[0]) || strs_has(&parts, ".."))
        return false;
    return !str_eq(parts.items[0], GITHUB) ||
           (parts.count == 3 && account_name_is_valid(parts.items[1]));
}

static char *url_for(const char *text)
{
    static const char *const starts[] = {"https://", "http://", "ssh://", "git://", "git@"};
    for (size_t i = 0; i < COUNT(starts); i++)
        if (str_starts(text, starts[i]))
            return str_dup(text);
    const char *slash = strchr(text, '/');
    if (!slash || strchr(text, ':'))
        return NULL;
    return str_fmt("https://%s%s", strchr(slash + 1, '/') ? "" : GITHUB "/", text);
}

bool repo_name_parse(const char *text, struct arena *arena, struct repo_name *repo, struct err *err)
{
    if (may_hold_credential(text)) {
        err_refuse(err, "a URL with a user, a password or a query: it would be kept in the record");
        return err_hint(err, "Leave them out. git inside already has the account's token.");
    }
    const char *bare = arena_keep(arena, without_ending(text, strlen(text)));
    struct repo_name found = {.name = bare};
    if (strpbrk(bare, "/:")) {
        found.url = arena_keep(arena, url_for(strchr(text, ':') ? text : bare));
        found.host_path = found.url ? arena_keep(arena, repo_host_path(found.url)) : NULL;
        found.name = found.host_path && is_host_path(found.host_path)
                         ? strrchr(found.host_path, '/') + 1
                         : "";
    }
    if (*text == '/' || strlen(text) > URL_MAX || text[strspn(text, NAME_LETTERS "/:@~")] ||
        !is_name(found.name)) {
        err_usage(err, "\"%.200s\" does not name a repository", text);
        return err_hint(err, "Give NAME, OWNER/NAME, or a URL to clone.");
    }
    *repo = found;
    return true;
}
