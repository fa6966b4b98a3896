#include "policy/policy.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    OWNED char *text = str_ndup((const char *)bytes, length);
    (void)ports_is_neighbour(text, 0x030200c0, 0x020200c0);
    struct ports ports, again;
    struct err err;
    if (!ports_parse((const char *)bytes, length, &ports, &err))
        return 0;
    /* The host and both containers must agree on each inlet. */
    OWNED char *tidy = ports_text(&ports);
    if (!ports_parse(tidy, strlen(tidy), &again, &err) || again.count != ports.count ||
        memcmp(ports.items, again.items, ports.count * sizeof *ports.items) != 0)
        abort();
    return 0;
}
