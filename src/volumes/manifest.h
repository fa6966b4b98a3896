/* What a parcel holds, and whose it was. */
#pragma once

#include "base/buf.h"
#include "base/strs.h"
#include "policy/names.h"
#include "volumes/repack.h"

struct manifest {
    char login[LOGIN_MAX + 1];
    int64_t account_id; /* 0 if there was none */
    struct owner user;  /* the sandbox's, as the volumes know it */
    struct strs volumes;
};
#define OWNED_MANIFEST CLEANUP(manifest_free)
void manifest_free(struct manifest *manifest);

void manifest_write(const struct manifest *manifest, struct buf *out);
bool manifest_read(const char *bytes, size_t length, struct manifest *manifest, struct err *err);

/* What one of its volumes is called for another login. */
char *manifest_rename(const struct manifest *manifest, const char *volume, const char *login);
