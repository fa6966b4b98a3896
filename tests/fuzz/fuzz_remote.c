/* No part of an engine's address can be an option of ssh, shell over there, or another host. */
#include "backend/docker/internal.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    OWNED_ARENA struct arena arena = {0};
    struct remote_engine remote = {.has_tls = length % 2};
    struct err err;
    if (!remote_read_address((const char *)bytes, length, &arena, &remote, &err))
        return 0;
    const char *parts[] = {remote.user, remote.host, remote.port, remote.path};
    for (size_t i = 0; i < COUNT(parts); i++)
        if (*parts[i] == '-' || strpbrk(parts[i], " \t\r\n\"'`$\\;&|<>(){}*?#%~!"))
            abort();
    if (!*remote.host || strchr(remote.url, '@'))
        abort();
    return 0;
}
