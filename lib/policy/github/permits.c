#include "policy/github/permits.h"

#include "base/encode.h"
#include "policy/names.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

static const struct {
    enum github_permit bit;
    const char *name, *action;
} permit_rows[] = {
    {PERMIT_WORKFLOWS, "workflows", "start workflows"},
    {PERMIT_RELEASES, "releases", "make or change releases"},
    {PERMIT_SECRETS, "secrets", "handle secrets"},
    {PERMIT_KEYS, "keys", "make or remove keys"},
    {PERMIT_MERGES, "merges", "merge"},
    {PERMIT_DELETION, "deletion", "delete or transfer a repository or a package"},
    {PERMIT_ADMIN, "admin", "change settings or access"},
    {PERMIT_UNSCOPED, "unscoped", "write where the gate cannot tell the owner"},
};

bool github_check_permit(char *item, struct err *err)
{
    OWNED_BUF struct buf names = {0};
    for (char *at = item; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    for (size_t i = 0; i < COUNT(permit_rows); i++) {
        if (str_eq(item, permit_rows[i].name))
            return true;
        buf_addf(&names, " %s", permit_rows[i].name);
    }
    err_usage(err, "there is no permit \"%.120s\"", item);
    return err_hint(err, "Give any of:%s.", names.data);
}

bool github_check_owner(char *item, struct err *err)
{
    if (*item == '@')
        memmove(item, item + 1, strlen(item));
    if (account_name_is_valid(item))
        return true;
    err_usage(err, "\"%.120s\" is not a GitHub user or organisation",
              strchr(item, '@') ? "an address" : item);
    return err_hint(err, "Give each owner's name alone, such as octocat.");
}

bool github_refuse(struct buf *why, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    OWNED char *text = str_vfmt(format, args);
    va_end(args);
    buf_add_printable(why, text, strlen(text));
    return false;
}

bool github_has_permits(const struct github_wall *wall, unsigned permits, struct buf *why)
{
    OWNED_STRS struct strs missing = {0};
    const char *action = NULL;
    for (size_t i = 0; i < COUNT(permit_rows); i++) {
        if ((permits & permit_rows[i].bit) && !strs_has(wall->permits, permit_rows[i].name)) {
            strs_add(&missing, permit_rows[i].name);
            action = action ? action : permit_rows[i].action;
        }
    }
    if (!action)
        return true;
    OWNED char *names = strs_join(&missing, " and ");
    return github_refuse(why,
                         "The sandbox may not %s on GitHub. To allow it, add %s to "
                         "SANDBOX_GITHUB_PERMIT on the host.",
                         action, names);
}

bool github_has_owner(const struct github_wall *wall, const char *owner, struct buf *why)
{
    for (size_t i = 0; i < wall->owners->count; i++)
        if (strcasecmp(owner, wall->owners->items[i]) == 0)
            return true;
    if (!account_name_is_valid(owner))
        return github_refuse(why,
                             "The gate cannot tell which GitHub owner this writes to. Name one "
                             "that is in SANDBOX_PUSH_OWNERS.");
    return github_refuse(why,
                         "The sandbox may not write to %s on GitHub. Work in a fork, or add %s to "
                         "SANDBOX_PUSH_OWNERS on the host.",
                         owner, owner);
}

bool github_has_account(const struct github_wall *wall, struct buf *why)
{
    if (!wall->account || !*wall->account)
        return github_refuse(why, "The sandbox has no GitHub account. Run `gh auth login` and "
                                  "`sandbox up` on the host.");
    return github_has_owner(wall, wall->account, why);
}
