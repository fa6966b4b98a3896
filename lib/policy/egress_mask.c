/* The items of SANDBOX_MASK. */
#include "policy/egress.h"
#include "policy/github/wall.h"
#include "policy/names.h"

#include <string.h>

static bool refuse_form(struct err *err)
{
    /* Not quoted back, in case it is NAME=secret. */
    err_usage(err, "an item is not VARIABLE@HOST[:PORT]");
    return err_hint(err, "Give a variable's name and the one host that may see its value, such "
                         "as API_KEY@api.example.com.");
}

bool egress_check_mask(char *item, struct err *err)
{
    size_t length = variable_name_length(item);
    if (!length || item[length] != '@')
        return refuse_form(err);
    OWNED char *name = str_ndup(item, length);
    char *host = item + length + 1;
    struct authority target;
    if (!authority_parse(host, strlen(host), 0, &target))
        return refuse_form(err);
    if (str_eq(name, "GH_TOKEN") || str_eq(name, "GITHUB_TOKEN") ||
        github_host_of(target.host) != GITHUB_ELSEWHERE) {
        err_usage(err, "%.120s@%s would go round the check of the GitHub account", name,
                  target.host);
        return err_hint(err, "Leave it out: the gate masks the account's GitHub token by itself.");
    }
    return egress_check_item(host, err);
}

char *egress_split_mask(const char *item, const char **host)
{
    size_t length = strcspn(item, "@");
    *host = item + length + (item[length] == '@');
    return str_ndup(item, length);
}
