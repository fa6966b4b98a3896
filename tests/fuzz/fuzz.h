/* What the fuzzers share. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static inline void must(bool hold)
{
    if (!hold)
        abort();
}
