#include "base/base.h"

#include <sodium.h>
#include <string.h>

struct digest digest_bytes(const void *bytes, size_t length)
{
    unsigned char raw[crypto_hash_sha256_BYTES];
    struct digest digest;
    crypto_hash_sha256(raw, bytes, length);
    sodium_bin2hex(digest.hex, sizeof digest.hex, raw, sizeof raw);
    return digest;
}

struct digest digest_text(const char *text)
{
    return digest_bytes(text, strlen(text));
}

struct digest digest_buf(const struct buf *buf)
{
    return digest_bytes(buf_str(buf), buf->len);
}
