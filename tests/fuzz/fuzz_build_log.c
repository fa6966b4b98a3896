/* What a build's messages come to does not depend on how they are cut. */
#include "backend/docker/internal.h"

#include <stdint.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static char *verdict(const char *bytes, size_t length, size_t piece)
{
    OWNED_BUILD_LOG struct build_log log = {.quiet = true};
    struct err err;
    for (size_t at = 0; at < length; at += piece)
        if (!build_log_feed(&log, bytes + at, piece < length - at ? piece : length - at))
            return NULL;
    return str_dup(build_log_finish(&log, &err) ? buf_str(&log.image_id) : err.text);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    OWNED char *whole = verdict((const char *)bytes, length, length);
    OWNED char *cut = verdict((const char *)bytes, length, 3);
    if (!str_eq(whole, cut))
        abort();
    return 0;
}
