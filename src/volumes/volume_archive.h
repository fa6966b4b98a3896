/* The file that `volumes export` writes: a head, then records that each vouch for all before them.
 * docs/volumes.md has the format. */
#pragma once

#include "base/byte_stream.h"
#include "base/secret.h"

#include <sodium.h>

enum volume_archive_block {
    VOLUME_ARCHIVE_MANIFEST = 'M',
    VOLUME_ARCHIVE_DATA = 'D',
    VOLUME_ARCHIVE_VOLUME_END = 'V',
    VOLUME_ARCHIVE_END = 'E',
};

enum {
    VOLUME_ARCHIVE_HEAD_MAX = 64
};

struct volume_archive {
    struct byte_source in;
    struct byte_sink out;
    bool encrypted;
    uint64_t position; /* in the file */
    unsigned char head[VOLUME_ARCHIVE_HEAD_MAX];
    unsigned char chain[crypto_generichash_BYTES];
    crypto_secretstream_xchacha20poly1305_state *cipher;
    unsigned char *stored, *clear; /* one record */
    struct chunk unread;
    bool has_blocks;
};
#define OWNED_VOLUME_ARCHIVE CLEANUP(volume_archive_free)
void volume_archive_free(struct volume_archive *archive);

/* With no passphrase it is checked for damage, but not encrypted. */
bool volume_archive_begin(struct volume_archive *archive, struct byte_sink out,
                          struct secret *passphrase, struct err *err);
bool volume_archive_put(struct volume_archive *archive, enum volume_archive_block kind,
                        struct chunk chunk, struct err *err);
struct byte_sink volume_archive_volume_out(struct volume_archive *archive);

/* If it then says that it is encrypted, volume_archive_unlock comes next. */
bool volume_archive_open(struct volume_archive *archive, struct byte_source in, struct err *err);
bool volume_archive_unlock(struct volume_archive *archive, struct secret *passphrase,
                           struct err *err);
/* Any other kind is a failure, and so is anything after VOLUME_ARCHIVE_END. */
bool volume_archive_expect(struct volume_archive *archive, enum volume_archive_block kind,
                           struct chunk *chunk, struct err *err);
struct byte_source
volume_archive_volume_in(struct volume_archive *archive); /* ends with the volume */
