#include "git/git.h"

#include "os/os.h"

#include <sodium.h>
#include <stdint.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

enum {
    HEADER_SIZE = 24, /* version 2 adds the name of the hash */
    FOOTER_TAIL = 44, /* after a copy of the header: five positions and a checksum */
    LOG_POSITION_AT = 24,
    BLOCK_HEAD = 4,
    LOG_UPDATE = 1,
    KEY_MAX = 8192
};

#define ZLIB_FUNCTIONS(X) X(inflateInit_) X(inflate) X(inflateEnd)
#define SYMBOL(name) {#name, &zlib.name},

static struct {
    ZLIB_FUNCTIONS(DYNLOAD_MEMBER)
} zlib;

struct reader {
    const unsigned char *at, *end;
    bool failed;
};

struct logs {
    size_t id_size;
    struct strs *of_head, *of_branches;
};

static uint64_t number(const unsigned char *bytes, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[i];
    return value;
}

static void take(struct reader *in, uint64_t length, struct buf *out)
{
    in->failed = in->failed || length > (uint64_t)(in->end - in->at);
    if (in->failed)
        return;
    buf_add_bytes(out, in->at, (size_t)length);
    in->at += length;
}

static uint64_t take_varint(struct reader *in)
{
    for (uint64_t value = 0; in->at < in->end && value < UINT64_MAX >> 8;
         value = (value + 1) << 7) {
        value |= *in->at & 0x7fU;
        if (!(*in->at++ & 0x80))
            return value;
    }
    in->failed = true;
    return 0;
}

static void take_id(struct reader *in, size_t size, struct buf *line)
{
    char hex[65];
    OWNED_BUF struct buf id = {0};
    take(in, size, &id);
    buf_addf(line, "%s ",
             sodium_bin2hex(hex, sizeof hex, (const unsigned char *)buf_str(&id), id.len));
}

static void read_update(struct reader *in, const struct logs *logs, const char *ref)
{
    OWNED_BUF struct buf line = {0};
    OWNED_BUF struct buf unused = {0};
    take_id(in, logs->id_size, &line);
    take_id(in, logs->id_size, &line);
    take(in, take_varint(in), &unused); /* the name */
    buf_add(&line, "<");
    take(in, take_varint(in), &line);
    buf_addf(&line, "> %llu +0000\t", (unsigned long long)take_varint(in));
    take(in, 2, &unused); /* the time zone */
    take(in, take_varint(in), &line);
    buf_truncate(&line, strcspn(line.data, "\n"));
    if (str_eq(ref, "HEAD"))
        strs_add(logs->of_head, line.data);
    else if (str_starts(ref, "refs/heads/"))
        strs_add(logs->of_branches, line.data);
}

/* Records, then three bytes for each restart point, then their count. */
static bool read_records(const unsigned char *block, size_t size, const struct logs *logs)
{
    size_t tail = size < 2 ? SIZE_MAX : 2 + 3 * (size_t)number(block + size - 2, 2);
    if (tail > size)
        return false;
    struct reader in = {block, block + size - tail, false};
    OWNED_BUF struct buf key = BUF_CAPPED(KEY_MAX); /* the ref, a NUL, and a counter */
    while (in.at < in.end && !in.failed) {
        uint64_t shared = take_varint(&in), rest = take_varint(&in);
        if (shared > key.len)
            return false;
        buf_truncate(&key, (size_t)shared);
        take(&in, rest >> 3, &key);
        if ((rest & 7) == LOG_UPDATE)
            read_update(&in, logs, buf_str(&key));
    }
    return !in.failed && !key.overflowed;
}

/* skipped is how much of the block's stated size is the file's header. */
static bool read_block(struct reader *in, size_t skipped, const struct logs *logs)
{
    size_t stated = (size_t)number(in->at + 1, 3);
    if (stated <= skipped + BLOCK_HEAD)
        return false;
    size_t size = stated - skipped - BLOCK_HEAD;
    OWNED unsigned char *block = mem_alloc(size);
    z_stream stream = {.next_in = in->at + BLOCK_HEAD,
                       .avail_in = (uInt)(in->end - in->at - BLOCK_HEAD),
                       .next_out = block,
                       .avail_out = (uInt)size};
    if (zlib.inflateInit_(&stream, ZLIB_VERSION, sizeof stream) != Z_OK)
        return false;
    bool is_whole = zlib.inflate(&stream, Z_FINISH) == Z_STREAM_END && !stream.avail_out;
    in->at = stream.next_in;
    zlib.inflateEnd(&stream);
    return is_whole && read_records(block, size, logs);
}

bool reftable_read_logs(const struct buf *table, struct strs *of_head, struct strs *of_branches,
                        struct err *err)
{
    static const struct dynload_symbol symbols[] = {ZLIB_FUNCTIONS(SYMBOL)};
    const unsigned char *bytes = (const unsigned char *)buf_str(table);
    unsigned version = table->len > HEADER_SIZE && memcmp(bytes, "REFT", 4) == 0 ? bytes[4] : 0;
    size_t header = HEADER_SIZE + (version == 2 ? 4 : 0);
    if (version < 1 || version > 2 || table->len < 2 * header + FOOTER_TAIL)
        return err_set(err, "a reftable is damaged, or of an unknown version");
    if (!zlib.inflateEnd &&
        !dynload_load(PLATFORM_LIBRARY("libz", "1"), "/usr/lib", symbols, COUNT(symbols), err))
        return false;
    bool is_sha256 = version == 2 && memcmp(bytes + HEADER_SIZE, "s256", 4) == 0;
    struct logs logs = {is_sha256 ? 32 : 20, of_head, of_branches};
    size_t footer = table->len - header - FOOTER_TAIL;
    /* 0 in a table that has no logs, or nothing else. */
    uint64_t position = number(bytes + footer + header + LOG_POSITION_AT, 8);
    if (position > footer)
        return err_set(err, "a reftable is damaged");
    struct reader in = {bytes + (position ? position : header), bytes + footer, false};
    for (size_t skipped = position ? 0 : header; in.end - in.at > BLOCK_HEAD && *in.at == 'g';
         skipped = 0)
        if (!read_block(&in, skipped, &logs))
            return err_set(err, "a reftable's log is damaged");
    return true;
}
