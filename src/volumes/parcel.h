/* The file that `volumes export` writes: a head, then records that each vouch for all before them.
 * docs/volumes.md has the format. */
#pragma once

#include "base/flow.h"
#include "base/secret.h"

#include <sodium.h>

enum parcel_record {
    PARCEL_MANIFEST = 'M',
    PARCEL_DATA = 'D',
    PARCEL_VOLUME_END = 'V',
    PARCEL_END = 'E',
};

enum {
    PARCEL_HEAD_MAX = 64
};

struct parcel {
    struct inflow in;
    struct outflow out;
    bool encrypted;
    uint64_t position; /* in the file */
    unsigned char head[PARCEL_HEAD_MAX];
    unsigned char chain[crypto_generichash_BYTES];
    crypto_secretstream_xchacha20poly1305_state *cipher;
    unsigned char *stored, *clear; /* one record */
    struct piece unread;
    bool has_records;
};
#define OWNED_PARCEL CLEANUP(parcel_free)
void parcel_free(struct parcel *parcel);

/* With no passphrase it is checked for damage, but not encrypted. */
bool parcel_begin(struct parcel *parcel, struct outflow out, struct secret *passphrase,
                  struct err *err);
bool parcel_put(struct parcel *parcel, enum parcel_record kind, struct piece piece,
                struct err *err);
struct outflow parcel_volume_out(struct parcel *parcel);

/* If it then says that it is encrypted, parcel_unlock comes next. */
bool parcel_open(struct parcel *parcel, struct inflow in, struct err *err);
bool parcel_unlock(struct parcel *parcel, struct secret *passphrase, struct err *err);
/* Any other kind is a failure, and so is anything after PARCEL_END. */
bool parcel_expect(struct parcel *parcel, enum parcel_record kind, struct piece *piece,
                   struct err *err);
struct inflow parcel_volume_in(struct parcel *parcel); /* ends with the volume */
