/* Only a document that spells "mutation" has any, and none can hide one that follows it. */
#include "fuzz.h"

#include "policy/github/graphql.h"

#include <string.h>

static bool has_name(json_t *fields, const char *name)
{
    for (size_t i = 0; i < json_array_size(fields); i++)
        if (str_eq(json_text_at(json_array_get(fields, i), "name"), name))
            return true;
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    OWNED_JSON json_t *variables = json_pack("{s:{s:s}}", "input", "ownerId", "O_1");
    OWNED_JSON json_t *fields = graphql_mutations((const char *)bytes, length, variables);
    must(!json_array_size(fields) || memmem(bytes, length, "mutation", strlen("mutation")));

    OWNED_BUF struct buf longer = {0};
    buf_add_bytes(&longer, bytes, length);
    buf_add(&longer, "\nmutation { last }");
    OWNED_JSON json_t *more = graphql_mutations(longer.data, longer.len, variables);
    must(!fields ||
         (has_name(more, "last") && json_array_size(more) == json_array_size(fields) + 1));
    return 0;
}
