#include "policy/policy.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct ports ports, again;
    struct err err;
    if (!ports_parse((const char *)bytes, length, &ports, &err))
        return 0;
    /* The list is stored as this text. */
    OWNED char *tidy = ports_text(&ports);
    if (!ports_parse(tidy, strlen(tidy), &again, &err) || again.count != ports.count ||
        memcmp(ports.items, again.items, ports.count * sizeof *ports.items) != 0)
        abort();
    return 0;
}
