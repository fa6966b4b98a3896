/* A host has one spelling, the resolver reads it as we do, and each refusal's cure works.
 * The first line is a target, and the rest are items. */
#include "fuzz.h"

#include "policy/policy.h"

#include <arpa/inet.h>
#include <string.h>

static bool allows(const struct strs *items, const struct authority *target, struct buf *why)
{
    OWNED_EGRESS struct egress egress = {0};
    struct err err;
    must(egress_load(&egress,
                     &(struct egress_settings){.allow = *items, .package_hosts = "mirror.test:80"},
                     &err));
    return egress_allows(&egress, target, why);
}

static void check_target(const struct authority *target, struct strs *items)
{
    OWNED_BUF struct buf text = {0};
    struct authority again;
    struct in_addr numeric;
    buf_add_authority(&text, target);
    must(authority_parse(text.data, text.len, 0, &again) && authority_equal(target, &again));
    must(target->is_address || !inet_aton(target->host, &numeric));

    OWNED_BUF struct buf why = {0};
    if (allows(items, target, &why))
        return;
    const char *hint = strstr(why.data, "net allow ") + strlen("net allow ");
    hint += *hint == '\'';
    strs_keep(items, str_ndup(hint, strcspn(hint, "'`")));
    must(allows(items, target, NULL));
}

static bool passes(bool (*check)(char *, struct err *), char *item)
{
    struct err err;
    if (!check(item, &err)) {
        must(err.kind == ERR_USAGE && *err.hint);
        return false;
    }
    OWNED char *again = str_dup(item);
    must(check(again, &err) && str_eq(again, item));
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    OWNED char *text = str_ndup((const char *)bytes, length);
    OWNED_STRS struct strs lines = {0};
    OWNED_STRS struct strs items = {0};
    size_t first = strcspn(text, "\n");
    strs_split(&lines, text + first, "\n");
    for (size_t i = 0; i < lines.count; i++)
        if (!passes(egress_check_mask, lines.items[i]) && passes(egress_check_item, lines.items[i]))
            strs_add(&items, lines.items[i]);

    struct authority target;
    if (authority_parse((const char *)bytes, text[first] ? first : length, 443, &target)) {
        (void)egress_bypasses_proxy(text + first, &target);
        check_target(&target, &items);
    }
    return 0;
}
