#include "policy/github/wall.h"

#include "policy/names.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

bool github_check_owner(char *item, struct err *err)
{
    if (account_name_is_valid(item))
        return true;
    err_usage(err, "\"%.120s\" is not a GitHub user or organisation", item);
    return err_cure(err, "Give the name alone, such as octocat.");
}

bool github_check_permit(char *item, struct err *err)
{
    OWNED_STRS struct strs known = {0};
    strs_split(&known, "workflows releases secrets keys merges deletion", " ");
    for (char *at = item; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return strs_has(&known, item) || err_usage(err, "there is no permit \"%.120s\"", item);
}

enum github_verdict github_judge(const struct github_wall *wall,
                                 const struct github_request *request, struct buf *why)
{
    bool push = strstr(request->target, "git-receive-pack");
    if (!push && (str_eq(request->method, "GET") || str_eq(request->method, "HEAD") ||
                  str_ends(request->target, "/git-upload-pack")))
        return GITHUB_ALLOW;
    OWNED char *owner = str_ndup(request->target + 1, strcspn(request->target + 1, "/"));
    for (size_t i = 0; push && i < wall->owners->count; i++)
        if (strcasecmp(owner, wall->owners->items[i]) == 0 && !strpbrk(request->target, "%") &&
            !strstr(request->target, ".."))
            return GITHUB_ALLOW;
    buf_add(why, "The sandbox may write only to the owners in SANDBOX_PUSH_OWNERS.");
    return GITHUB_REFUSE;
}
