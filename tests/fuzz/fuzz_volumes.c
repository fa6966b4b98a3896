/* The readers of an exported file. Its checksums would stop nearly every mutation, so the input is
 * also given straight to what lies behind them. A tar that was repacked is accepted again. */
#include "volumes/manifest.h"
#include "volumes/parcel.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static bool give(void *context, struct piece *piece, struct err *err)
{
    (void)err;
    struct piece *rest = context;
    *piece = (struct piece){rest->bytes, rest->length < 700 ? rest->length : 700};
    *rest = (struct piece){rest->bytes + piece->length, rest->length - piece->length};
    return true;
}

static bool collect(void *out, struct piece piece, struct err *err)
{
    (void)err;
    buf_add_bytes(out, piece.bytes, piece.length);
    return true;
}

static bool repack_into(struct inflow in, struct buf *out)
{
    struct err err;
    return repack_run(&(struct repack){.in = in, .out = {collect, out}}, &err);
}

static void read_file(struct piece file)
{
    OWNED_PARCEL struct parcel parcel = {0};
    OWNED_MANIFEST struct manifest manifest = {0};
    OWNED_BUF struct buf out = {0};
    struct piece piece;
    struct err err;
    bool ok = parcel_open(&parcel, (struct inflow){give, &file}, &err) && !parcel.encrypted &&
              parcel_expect(&parcel, PARCEL_MANIFEST, &piece, &err) &&
              manifest_read(piece.bytes, piece.length, &manifest, &err);
    for (size_t i = 0; ok && i < manifest.volumes.count; i++)
        ok = repack_into(parcel_volume_in(&parcel), &out) &&
             parcel_expect(&parcel, PARCEL_VOLUME_END, &piece, &err);
    if (ok && parcel_expect(&parcel, PARCEL_END, &piece, &err) && file.length)
        abort();
}

static void read_tar(struct piece tar)
{
    OWNED_BUF struct buf once = {0};
    OWNED_BUF struct buf twice = {0};
    if (repack_into((struct inflow){give, &tar}, &once) &&
        (!repack_into((struct inflow){give, &(struct piece){once.data, once.len}}, &twice) ||
         once.len != twice.len))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct piece input = {(const char *)bytes, length};
    OWNED_MANIFEST struct manifest manifest = {0};
    struct err err;
    read_file(input);
    read_tar(input);
    (void)manifest_read(input.bytes, length, &manifest, &err);
    return 0;
}
