#include "policy/policy.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

struct url_parts url_split(const char *url)
{
    const char *scheme_end = strstr(url, "://");
    const char *user = scheme_end ? scheme_end + strlen("://") : url, *host = user;
    for (const char *at = user; *at && *at != '/'; at++)
        if (*at == '@')
            host = at + 1;
    return (struct url_parts){scheme_end != NULL, user, host};
}

bool url_decode(const char *bytes, size_t length, struct buf *out)
{
    bool is_valid = true;
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)bytes[i], decoded;
        if (byte == '%' && length - i > 2 &&
            sodium_hex2bin(&decoded, 1, bytes + i + 1, 2, NULL, NULL, NULL) == 0) {
            byte = decoded;
            i += 2;
        } else if (byte == '%') {
            is_valid = false;
        }
        if (byte)
            buf_add_char(out, (char)byte);
        else
            is_valid = false;
    }
    return is_valid;
}

char *url_decode_basic_auth(const char *encoded, const char **password)
{
    size_t room = strlen(encoded), length = 0;
    char *user = mem_alloc(room + 1);
    int failed = sodium_base642bin((unsigned char *)user, room, encoded, room, NULL, &length, NULL,
                                   sodium_base64_VARIANT_ORIGINAL);
    char *colon = strchr(user, ':');
    if (failed || strlen(user) != length || !colon) {
        free(user);
        return NULL;
    }
    *colon = '\0';
    *password = colon + 1;
    return user;
}
