/* What a sandbox's objects come to does not depend on how they are cut. */
#include "scratch/work.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static bool take(void *seen, enum object_parser_type kind, const char *bytes, size_t length,
                 struct err *err)
{
    (void)err;
    const char *fault = git_name_problem(bytes, length, kind == OBJECT_PARSER_BLOB);
    OWNED char *text = str_ndup(bytes, length);
    OWNED char *url = git_url_public(text);
    buf_addf(seen, "%d %s %s %s\n", (int)kind, digest_bytes(bytes, length).hex, fault ? fault : "",
             url ? url : "");
    return true;
}

static char *verdict(const char *bytes, size_t length, size_t piece)
{
    struct buf seen = {0};
    OWNED_OBJECT_PARSER struct object_parser parser = {.take = take, .context = &seen};
    struct err err;
    bool ok = true;
    for (size_t at = 0; ok && at < length; at += piece)
        ok = object_parser_feed(&parser, bytes + at, piece < length - at ? piece : length - at,
                                &err);
    buf_add(&seen, ok && object_parser_finish(&parser, &err) ? "whole" : err.text);
    return buf_take(&seen);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    OWNED char *whole = verdict((const char *)bytes, length, length);
    OWNED char *cut = verdict((const char *)bytes, length, 3);
    if (!str_eq(whole, cut))
        abort();
    return 0;
}
