/* `volumes export` and `volumes import`. docs/dev/formats.md has the format of their file. */
#pragma once

#include "instance/instance.h"

#include <sodium.h>

/* The archive: a header, then records that each authenticate all before them. */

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
/* The source ends where the current volume does. */
struct byte_source volume_archive_volume_in(struct volume_archive *archive);

/* Export and import both add {name, entries, bytes} to moved for each volume. Only with a
 * passphrase do the volumes with credentials go too. */
bool volumes_export(struct sandbox *sandbox, struct secret *passphrase, struct byte_sink out,
                    json_t *moved, struct err *err);

/* archive is open and unlocked. Without replace, a volume that holds files is a failure. */
bool volumes_import(struct sandbox *sandbox, struct volume_archive *archive, bool replace,
                    json_t *moved, struct err *err);

/* Undoes or finishes an import that was killed, and prints a note. It costs one request if there is
 * none. Needs the instance's lock. */
bool volumes_recover_import(const struct sandbox *sandbox, struct err *err);

/* Drops an interrupted import, for volumes that are about to be removed. Needs the lock too. */
bool volumes_abort_import(const struct sandbox *sandbox, struct err *err);
