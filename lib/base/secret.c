#include "base/base.h"

#include <ctype.h>
#include <poll.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct secret {
    char *bytes;
    size_t length;
};

static struct secret *allocate(size_t length)
{
    struct secret *secret = mem_alloc(sizeof *secret);
    if (sodium_init() < 0)
        abort();
    secret->bytes = sodium_malloc(length + 1);
    if (!secret->bytes)
        abort();
    secret->bytes[length] = '\0';
    secret->length = length;
    return secret;
}

static const char *trim(const char *bytes, size_t *length)
{
    while (*length && isspace((unsigned char)bytes[*length - 1]))
        --*length;
    for (; *length && isspace((unsigned char)*bytes); --*length)
        bytes++;
    return bytes;
}

struct secret *secret_from(const char *bytes, size_t length)
{
    bytes = trim(bytes, &length);
    struct secret *secret = allocate(length);
    memcpy(secret->bytes, bytes, length);
    secret_close(secret);
    return secret;
}

struct secret *secret_read(int fd, int64_t deadline, struct err *err)
{
    OWNED_SECRET struct secret *room = allocate(SECRET_MAX + 1);
    for (size_t length = 0; length <= SECRET_MAX;) {
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, clock_left_ms(deadline)) == 0) {
            err_set(err, "no answer in time");
            return NULL;
        }
        ssize_t got = read(fd, room->bytes + length, room->length - length);
        if (got == 0)
            return secret_from(room->bytes, length);
        if (got < 0 && !fd_would_block()) {
            err_sys(err, "cannot read the credential");
            return NULL;
        }
        length += got > 0 ? (size_t)got : 0;
    }
    err_set(err, "the credential is longer than the limit of %d bytes", SECRET_MAX);
    return NULL;
}

void secret_free(struct secret **secret)
{
    if (*secret)
        sodium_free((*secret)->bytes);
    free(*secret);
    *secret = NULL;
}

size_t secret_length(const struct secret *secret)
{
    return secret->length;
}

const char *secret_open(struct secret *secret)
{
    sodium_mprotect_readonly(secret->bytes);
    return secret->bytes;
}

void secret_close(struct secret *secret)
{
    sodium_mprotect_noaccess(secret->bytes);
}

struct digest secret_digest(struct secret *secret)
{
    struct digest digest = digest_bytes(secret_open(secret), secret->length);
    secret_close(secret);
    return digest;
}

struct digest secret_digest_of(const char *text)
{
    size_t length = strlen(text);
    text = trim(text, &length);
    return digest_bytes(text, length);
}
