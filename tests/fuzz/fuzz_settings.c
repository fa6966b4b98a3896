/* A settings file is accepted with clean values, or is refused as wrong usage that names it. */
#include "config/mount_spec.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define FILE_NAME "/config/mounts.env"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static bool has_clean_values(const struct config *settings)
{
    for (enum setting which = 0; which < SETTING_COUNT; which++)
        for (const char *at = config_text(settings, which); *at; at++)
            if (iscntrl((unsigned char)*at) && setting_rows[which].type != TYPE_FILE_LIST)
                return false;
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    static char *env[] = {"HOME=/home/ann", "ODD=a 'b\" $c", "SANDBOX_CPUS=2", NULL};
    struct config_sources sources = {FILE_NAME, (const char *)bytes, length, env, "/oss"};
    OWNED_ARENA struct arena arena = {0};
    struct err err;
    const struct config *settings = config_read(&sources, &arena, &err);
    bool sound = settings && mount_specs_check(settings, &err)
                     ? has_clean_values(settings) && str_eq(config_text(settings, SET_CPUS), "2")
                     : err.kind == ERR_USAGE && strstr(err.text, "mounts.env");
    if (!sound)
        abort();
    return 0;
}
