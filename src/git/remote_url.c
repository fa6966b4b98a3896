#include "git/git.h"

#include <ctype.h>
#include <string.h>

static void copy_lower(char *out, size_t size, const char *text, size_t length)
{
    for (size_t i = 0; i < length && i < size - 1; i++)
        out[i] = (char)tolower((unsigned char)text[i]);
}

bool remote_url_parse(const char *url, struct remote_url *remote)
{
    const char *colon = url + strcspn(url, ":/");
    bool has_scheme = str_starts(colon, "://");
    if (*colon != ':' || str_starts(colon, "::") || str_starts(url, "file:"))
        return false;
    const char *host = has_scheme ? colon + 3 : url;
    const char *end = has_scheme ? host + strcspn(host, "/") : colon;
    for (const char *c = host; c < end; c++)
        if (*c == '@')
            host = c + 1;
    const char *owner = end + strspn(end, ":/");
    *remote = (struct remote_url){.is_ssh = !has_scheme || str_starts(url, "ssh:")};
    copy_lower(remote->host, sizeof remote->host, host, strcspn(host, ":/"));
    copy_lower(remote->owner, sizeof remote->owner, owner, strcspn(owner, "/?@"));
    return *remote->host != '\0';
}

static bool is_github(const struct remote_url *remote)
{
    return str_eq(remote->host, "github.com") || str_ends(remote->host, ".github.com");
}

bool remote_url_is_alias(const struct remote_url *remote)
{
    const char *last = strrchr(remote->host, '.');
    return remote->is_ssh && !str_eq(remote->host, "localhost") &&
           (!last || strpbrk(last, "-_") || str_starts(remote->host, "github.com."));
}

char *remote_url_owner(const struct remote_url *remote)
{
    return str_fmt("%s/%s",
                   remote_url_is_alias(remote) || is_github(remote) ? "github.com" : remote->host,
                   remote->owner);
}

const char *remote_url_looks_like_work(const struct remote_url *remote)
{
    if (is_github(remote))
        return account_is_enterprise_managed(remote->owner) ? "an enterprise-managed account"
                                                            : NULL;
    if (remote_url_is_alias(remote))
        return "an SSH host alias, which usually picks another account's key";
    bool is_enterprise = str_ends(remote->host, ".ghe.com") || str_starts(remote->host, "ghe.") ||
                         strstr(remote->host, "github");
    return is_enterprise ? "a GitHub Enterprise host" : NULL;
}
