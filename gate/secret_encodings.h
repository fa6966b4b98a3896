/* The forms in which a secret might turn up in text: plain, URL-encoded, or in base64. A list of
 * them has each ended by NUL. */
#pragma once

#include "base/buf.h"

#include <sodium.h>

#define BASE64 sodium_base64_VARIANT_ORIGINAL

void buf_add_base64(struct buf *out, const char *bytes, size_t length);

void secret_encodings_add(struct buf *out, const char *text);
/* Where text first shows one of them, whatever its case; else NULL. */
const char *secret_encodings_find(const struct buf *encodings, const char *text, size_t *length);
