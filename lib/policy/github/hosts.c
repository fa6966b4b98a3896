/* Which hosts are GitHub's. */
#include "policy/authority.h"
#include "policy/github/wall.h"

static const struct {
    const char *name;
    enum github_host kind;
} hosts[] = {
    {"github.com", GITHUB_WEB},
    {"www.github.com", GITHUB_WEB},
    {"api.github.com", GITHUB_API},
    {"uploads.github.com", GITHUB_UPLOADS},
    {"gist.github.com", GITHUB_GIST},
    {"codeload.github.com", GITHUB_FILES},
    {"raw.githubusercontent.com", GITHUB_FILES},
    {"gist.githubusercontent.com", GITHUB_FILES},
    {"media.githubusercontent.com", GITHUB_FILES},
    {"lfs.github.com", GITHUB_STORAGE},
};

enum github_host github_host_of(const char *host)
{
    for (size_t i = 0; i < COUNT(hosts); i++)
        if (str_eq(host, hosts[i].name))
            return hosts[i].kind;
    /* They share their servers, so a tunnel to any of them would reach the rest. */
    return authority_is_subdomain(host, "github.com") ||
                   authority_is_subdomain(host, "githubusercontent.com")
               ? GITHUB_OTHER
               : GITHUB_ELSEWHERE;
}

bool github_gets_token(const char *host)
{
    enum github_host kind = github_host_of(host);
    return kind != GITHUB_ELSEWHERE && kind != GITHUB_STORAGE && kind != GITHUB_OTHER;
}

bool github_check_connection(const char *host, unsigned port, bool tls, struct buf *why)
{
    if (github_host_of(host) == GITHUB_ELSEWHERE || (tls && port == 443))
        return true;
    buf_addf(why,
             "The sandbox reaches %s only over HTTPS on port 443, where the gate can check each "
             "request. Use an https:// address.",
             host);
    return false;
}
