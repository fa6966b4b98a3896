#include "base/base.h"

#include "base/platform.h"

#include <jansson.h>
#include <stdlib.h>

/* The size comes from the allocator, so values that were made earlier can be freed here too. */
static void wipe_and_free(void *memory)
{
    if (memory)
        mem_wipe(memory, platform_allocated_size(memory));
    free(memory);
}

void json_wipe_on_free(void)
{
    json_set_alloc_funcs(malloc, wipe_and_free);
}
