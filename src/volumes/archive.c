/* The file that `volumes export` writes. docs/dev/formats.md has the format. */
#include "volumes/internal.h"

#include "volumes/volumes.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "sandbox volumes\n"
#define STREAM(name) crypto_secretstream_xchacha20poly1305_##name

enum {
    FORMAT_VERSION = 1,
    AT_VERSION = sizeof MAGIC - 1,
    AT_ENCRYPTED = AT_VERSION + 1,
    AT_SALT = AT_ENCRYPTED + 1,
    AT_NONCE = AT_SALT + crypto_pwhash_SALTBYTES,
    ENCRYPTED_HEAD = AT_NONCE + STREAM(HEADERBYTES),
    BLOCK_HEAD = 5, /* a kind and a length */
    CHAIN = crypto_generichash_BYTES,
    STORED_MAX = BLOCK_HEAD + CHUNK_MAX + CHAIN,
    /* The version fixes these, so that a file cannot ask for time or memory. */
    ARGON2_PASSES = 3,
    ARGON2_BYTES = 64 << 20,
    VOLUMES_MAX = 256,
};

_Static_assert((int)ENCRYPTED_HEAD <= (int)VOLUME_ARCHIVE_HEAD_MAX && STREAM(ABYTES) <= CHAIN,
               "room");

static void allocate(struct volume_archive *archive)
{
    if (sodium_init() < 0)
        abort();
    archive->stored = mem_alloc(STORED_MAX);
    archive->clear = mem_alloc(CHUNK_MAX);
}

void volume_archive_free(struct volume_archive *archive)
{
    if (archive->encrypted)
        mem_wipe(archive->clear, CHUNK_MAX);
    if (archive->cipher)
        sodium_free(archive->cipher);
    free(archive->stored);
    free(archive->clear);
}

static size_t head_length(const struct volume_archive *archive)
{
    return archive->encrypted ? ENCRYPTED_HEAD : AT_SALT;
}

static size_t stored_length(const struct volume_archive *archive, size_t length)
{
    return BLOCK_HEAD + length + (archive->encrypted ? STREAM(ABYTES) : CHAIN);
}

static void extend_chain(struct volume_archive *archive, const unsigned char *bytes, size_t length)
{
    unsigned char before[CHAIN];
    memcpy(before, archive->chain, CHAIN);
    crypto_generichash(archive->chain, CHAIN, bytes, length, before, CHAIN);
}

static bool start_cipher(struct volume_archive *archive, struct secret *passphrase, bool to_write,
                         struct err *err)
{
    unsigned char key[STREAM(KEYBYTES)];
    archive->cipher = sodium_malloc(sizeof *archive->cipher);
    bool ok = archive->cipher &&
              crypto_pwhash(key, sizeof key, secret_open(passphrase), secret_length(passphrase),
                            archive->head + AT_SALT, ARGON2_PASSES, ARGON2_BYTES,
                            crypto_pwhash_ALG_ARGON2ID13) == 0;
    secret_close(passphrase);
    if (ok && to_write)
        STREAM(init_push)(archive->cipher, archive->head + AT_NONCE, key);
    else if (ok)
        STREAM(init_pull)(archive->cipher, archive->head + AT_NONCE, key);
    mem_wipe(key, sizeof key);
    return ok || err_set(err, "there is not enough memory to derive a key from the passphrase");
}

static bool emit(struct volume_archive *archive, const unsigned char *bytes, size_t length,
                 struct err *err)
{
    archive->position += length;
    return archive->out.put(archive->out.context, (struct chunk){(const char *)bytes, length}, err);
}

bool volume_archive_begin(struct volume_archive *archive, struct byte_sink out,
                          struct secret *passphrase, struct err *err)
{
    *archive = (struct volume_archive){.out = out, .encrypted = passphrase != NULL};
    allocate(archive);
    memcpy(archive->head, MAGIC, AT_VERSION);
    archive->head[AT_VERSION] = FORMAT_VERSION;
    archive->head[AT_ENCRYPTED] = archive->encrypted;
    randombytes_buf(archive->head + AT_SALT, crypto_pwhash_SALTBYTES);
    if (passphrase && !start_cipher(archive, passphrase, true, err))
        return false;
    extend_chain(archive, archive->head, head_length(archive));
    return emit(archive, archive->head, head_length(archive), err);
}

bool volume_archive_put(struct volume_archive *archive, enum volume_archive_block kind,
                        struct chunk chunk, struct err *err)
{
    unsigned char *block = archive->stored, *body = block + BLOCK_HEAD;
    if (chunk.length > CHUNK_MAX)
        return err_set(err, "a record is longer than the limit of %d bytes", CHUNK_MAX);
    block[0] = (unsigned char)kind;
    for (int i = 1; i < BLOCK_HEAD; i++)
        block[i] = (unsigned char)(chunk.length >> 8 * (BLOCK_HEAD - 1 - i));
    const unsigned char *bytes = (const unsigned char *)(chunk.length ? chunk.bytes : "");
    if (archive->encrypted) {
        STREAM(push)(archive->cipher, body, NULL, bytes, chunk.length, block, BLOCK_HEAD, 0);
    } else {
        memcpy(body, bytes, chunk.length);
        extend_chain(archive, block, BLOCK_HEAD + chunk.length);
        memcpy(body + chunk.length, archive->chain, CHAIN);
    }
    return emit(archive, block, stored_length(archive, chunk.length), err);
}

static bool put_data(void *archive, struct chunk chunk, struct err *err)
{
    return !chunk.length || volume_archive_put(archive, VOLUME_ARCHIVE_DATA, chunk, err);
}

struct byte_sink volume_archive_volume_out(struct volume_archive *archive)
{
    return (struct byte_sink){put_data, archive};
}

static bool corrupt(const struct volume_archive *archive, const char *how, struct err *err)
{
    err_set(err, "the file is %s, near byte %llu", how, (unsigned long long)archive->position);
    return err_hint(err, "Copy it again, or export it again.");
}

static bool refill(struct volume_archive *archive, struct err *err)
{
    return archive->unread.length || archive->in.next(archive->in.context, &archive->unread, err);
}

static bool take(struct volume_archive *archive, unsigned char *to, size_t length, struct err *err)
{
    struct chunk *unread = &archive->unread;
    for (size_t part; length; to += part, length -= part) {
        if (!refill(archive, err))
            return false;
        if (!unread->length)
            return corrupt(archive, "cut short", err);
        part = length < unread->length ? length : unread->length;
        memcpy(to, unread->bytes, part);
        *unread = (struct chunk){unread->bytes + part, unread->length - part};
        archive->position += part;
    }
    return true;
}

bool volume_archive_open(struct volume_archive *archive, struct byte_source in, struct err *err)
{
    unsigned char *head = archive->head;
    *archive = (struct volume_archive){.in = in};
    allocate(archive);
    bool is_whole = take(archive, head, AT_SALT, err);
    if (memcmp(head, MAGIC, is_whole ? AT_VERSION : archive->position != 0) != 0) {
        err_set(err, "the file is not from `sandbox volumes export`");
        return err_hint(err, "If you compressed it, pipe it in: zcat FILE | sandbox volumes "
                             "import -");
    }
    if (!is_whole)
        return false;
    if (head[AT_VERSION] > FORMAT_VERSION) {
        err_set(err, "the file has format %d, from a newer sandbox", head[AT_VERSION]);
        return err_hint(err, "Upgrade this one.");
    }
    if (head[AT_VERSION] != FORMAT_VERSION || head[AT_ENCRYPTED] > 1)
        return corrupt(archive, "damaged", err);
    archive->encrypted = head[AT_ENCRYPTED];
    if (!take(archive, head + AT_SALT, head_length(archive) - AT_SALT, err))
        return false;
    extend_chain(archive, head, head_length(archive));
    return true;
}

bool volume_archive_unlock(struct volume_archive *archive, struct secret *passphrase,
                           struct err *err)
{
    return start_cipher(archive, passphrase, false, err);
}

static bool is_intact(struct volume_archive *archive, struct chunk *chunk)
{
    const unsigned char *block = archive->stored, *body = block + BLOCK_HEAD;
    chunk->bytes = (const char *)(archive->encrypted ? archive->clear : body);
    if (archive->encrypted)
        return STREAM(pull)(archive->cipher, archive->clear, NULL, NULL, body,
                            chunk->length + STREAM(ABYTES), block, BLOCK_HEAD) == 0;
    extend_chain(archive, block, BLOCK_HEAD + chunk->length);
    return memcmp(body + chunk->length, archive->chain, CHAIN) == 0;
}

/* Afterwards the record's kind is in stored[0]. */
static bool take_block(struct volume_archive *archive, struct chunk *chunk, struct err *err)
{
    unsigned char *block = archive->stored;
    if (!take(archive, block, BLOCK_HEAD, err))
        return false;
    chunk->length = 0;
    for (int i = 1; i < BLOCK_HEAD; i++)
        chunk->length = chunk->length << 8 | block[i];
    if (chunk->length > CHUNK_MAX)
        return corrupt(archive, "damaged", err);
    if (!take(archive, block + BLOCK_HEAD, stored_length(archive, chunk->length) - BLOCK_HEAD, err))
        return false;
    if (is_intact(archive, chunk)) {
        archive->has_blocks = true;
        return true;
    }
    if (archive->has_blocks || !archive->encrypted)
        return corrupt(archive, "damaged", err);
    err_set(err, "the passphrase is wrong, or the start of the file is damaged");
    return err_hint(err, "Give the passphrase that it was exported with.");
}

bool volume_archive_expect(struct volume_archive *archive, enum volume_archive_block kind,
                           struct chunk *chunk, struct err *err)
{
    if (!take_block(archive, chunk, err) || (kind == VOLUME_ARCHIVE_END && !refill(archive, err)))
        return false;
    return (archive->stored[0] == kind &&
            (kind != VOLUME_ARCHIVE_END || !archive->unread.length)) ||
           corrupt(archive, "damaged", err);
}

static bool next_data(void *context, struct chunk *chunk, struct err *err)
{
    struct volume_archive *archive = context;
    return take_block(archive, chunk, err) &&
           (archive->stored[0] ==
                (chunk->length ? VOLUME_ARCHIVE_DATA : VOLUME_ARCHIVE_VOLUME_END) ||
            corrupt(archive, "damaged", err));
}

struct byte_source volume_archive_volume_in(struct volume_archive *archive)
{
    return (struct byte_source){next_data, archive};
}

/* The manifest, which is the first record. */

void manifest_free(struct manifest *manifest)
{
    strs_free(&manifest->volumes);
}

void manifest_write(const struct manifest *manifest, struct buf *out)
{
    OWNED_JSON json_t *object =
        json_pack("{s:s,s:I,s:I,s:I,s:o}", "login", manifest->login, "account_id",
                  (json_int_t)manifest->account_id, "uid", (json_int_t)manifest->user.uid, "gid",
                  (json_int_t)manifest->user.gid, "volumes", json_from_strs(&manifest->volumes));
    buf_add_json(out, object, JSON_COMPACT);
}

static bool take_volumes(json_t *names, struct strs *volumes)
{
    size_t i;
    json_t *name;
    json_array_foreach (names, i, name) {
        const char *text = json_string_value(name);
        if (i == VOLUMES_MAX || !text || !volume_name_is_valid(text) || strs_has(volumes, text))
            return false;
        strs_add(volumes, text);
    }
    return volumes->count != 0;
}

bool manifest_read(const char *bytes, size_t length, struct manifest *manifest, struct err *err)
{
    OWNED_JSON json_t *object = json_loadb(bytes, length, JSON_REJECT_DUPLICATES, NULL);
    const char *login;
    json_int_t account_id, uid, gid;
    json_t *names;
    if (json_unpack(object, "{s:s,s:I,s:I,s:I,s:o}", "login", &login, "account_id", &account_id,
                    "uid", &uid, "gid", &gid, "volumes", &names) < 0 ||
        !login_is_valid(login) || !take_volumes(names, &manifest->volumes))
        return err_set(err, "the file's list of volumes is not valid");
    (void)snprintf(manifest->login, sizeof manifest->login, "%s", login);
    manifest->account_id = account_id;
    manifest->user = (struct owner){uid, gid};
    return true;
}

char *manifest_rename(const struct manifest *manifest, const char *volume, const char *login)
{
    size_t length = strlen(manifest->login);
    bool is_named_after_it = str_starts(volume, manifest->login) && volume[length] == '-';
    return is_named_after_it ? str_fmt("%s%s", login, volume + length) : str_dup(volume);
}
