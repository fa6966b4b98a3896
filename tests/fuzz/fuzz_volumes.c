/* The readers of an exported file. Its checksums would stop nearly every mutation, so the input is
 * also given straight to what lies behind them. A tar that was repacked is accepted again. */
#include "volumes/internal.h"
#include "volumes/volumes.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static bool give(void *context, struct chunk *chunk, struct err *err)
{
    (void)err;
    struct chunk *rest = context;
    *chunk = (struct chunk){rest->bytes, rest->length < 700 ? rest->length : 700};
    *rest = (struct chunk){rest->bytes + chunk->length, rest->length - chunk->length};
    return true;
}

static bool collect(void *out, struct chunk chunk, struct err *err)
{
    (void)err;
    buf_add_bytes(out, chunk.bytes, chunk.length);
    return true;
}

static bool repack_into(struct byte_source in, struct buf *out)
{
    struct err err;
    return repack_run(&(struct repack){.in = in, .out = {collect, out}}, &err);
}

static void read_file(struct chunk file)
{
    OWNED_VOLUME_ARCHIVE struct volume_archive archive = {0};
    OWNED_MANIFEST struct manifest manifest = {0};
    OWNED_BUF struct buf out = {0};
    struct chunk chunk;
    struct err err;
    bool ok = volume_archive_open(&archive, (struct byte_source){give, &file}, &err) &&
              !archive.encrypted &&
              volume_archive_expect(&archive, VOLUME_ARCHIVE_MANIFEST, &chunk, &err) &&
              manifest_read(chunk.bytes, chunk.length, &manifest, &err);
    for (size_t i = 0; ok && i < manifest.volumes.count; i++)
        ok = repack_into(volume_archive_volume_in(&archive), &out) &&
             volume_archive_expect(&archive, VOLUME_ARCHIVE_VOLUME_END, &chunk, &err);
    if (ok && volume_archive_expect(&archive, VOLUME_ARCHIVE_END, &chunk, &err) && file.length)
        abort();
}

static void read_tar(struct chunk tar)
{
    OWNED_BUF struct buf once = {0};
    OWNED_BUF struct buf twice = {0};
    if (repack_into((struct byte_source){give, &tar}, &once) &&
        (!repack_into((struct byte_source){give, &(struct chunk){once.data, once.len}}, &twice) ||
         once.len != twice.len))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct chunk input = {(const char *)bytes, length};
    OWNED_MANIFEST struct manifest manifest = {0};
    struct err err;
    read_file(input);
    read_tar(input);
    (void)manifest_read(input.bytes, length, &manifest, &err);
    return 0;
}
