/* A credential in libsodium's guarded memory: locked, fenced, and unreadable between uses. */
#pragma once

#include "base/digest.h"
#include "base/err.h"

#include <stdint.h>

enum {
    SECRET_MAX = 64 * 1024
};

struct secret;
#define OWNED_SECRET CLEANUP(secret_free)

/* Both drop white space at either end. */
struct secret *secret_from(const char *bytes, size_t length);
struct secret *secret_read(int fd, int64_t deadline, struct err *err); /* to the end of input */
void secret_free(struct secret **secret);

size_t secret_length(const struct secret *secret);
struct digest secret_digest(struct secret *secret);

/* The bytes, NUL-terminated, until secret_close. Keep the two calls in one function. */
const char *secret_open(struct secret *secret);
void secret_close(struct secret *secret);

/* The digest that a secret made from this text would have. */
struct digest secret_digest_of(const char *text);
