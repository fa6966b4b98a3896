#include "volumes/parcel.h"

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
    RECORD_HEAD = 5, /* a kind and a length */
    CHAIN = crypto_generichash_BYTES,
    STORED_MAX = RECORD_HEAD + PIECE_MAX + CHAIN,
    /* The version fixes these, so that a file cannot ask for time or memory. */
    ARGON2_PASSES = 3,
    ARGON2_BYTES = 64 << 20,
};
_Static_assert((int)ENCRYPTED_HEAD <= (int)PARCEL_HEAD_MAX && STREAM(ABYTES) <= CHAIN, "room");

static void allocate(struct parcel *parcel)
{
    if (sodium_init() < 0)
        abort();
    parcel->stored = mem_alloc(STORED_MAX);
    parcel->clear = mem_alloc(PIECE_MAX);
}

void parcel_free(struct parcel *parcel)
{
    if (parcel->encrypted)
        mem_wipe(parcel->clear, PIECE_MAX);
    if (parcel->cipher)
        sodium_free(parcel->cipher);
    free(parcel->stored);
    free(parcel->clear);
}

static size_t head_length(const struct parcel *parcel)
{
    return parcel->encrypted ? ENCRYPTED_HEAD : AT_SALT;
}

static size_t stored_length(const struct parcel *parcel, size_t length)
{
    return RECORD_HEAD + length + (parcel->encrypted ? STREAM(ABYTES) : CHAIN);
}

static void extend_chain(struct parcel *parcel, const unsigned char *bytes, size_t length)
{
    unsigned char before[CHAIN];
    memcpy(before, parcel->chain, CHAIN);
    crypto_generichash(parcel->chain, CHAIN, bytes, length, before, CHAIN);
}

static bool start_cipher(struct parcel *parcel, struct secret *passphrase, bool to_write,
                         struct err *err)
{
    unsigned char key[STREAM(KEYBYTES)];
    parcel->cipher = sodium_malloc(sizeof *parcel->cipher);
    bool ok = parcel->cipher &&
              crypto_pwhash(key, sizeof key, secret_open(passphrase), secret_length(passphrase),
                            parcel->head + AT_SALT, ARGON2_PASSES, ARGON2_BYTES,
                            crypto_pwhash_ALG_ARGON2ID13) == 0;
    secret_close(passphrase);
    if (ok && to_write)
        STREAM(init_push)(parcel->cipher, parcel->head + AT_NONCE, key);
    else if (ok)
        STREAM(init_pull)(parcel->cipher, parcel->head + AT_NONCE, key);
    mem_wipe(key, sizeof key);
    return ok || err_set(err, "there is not enough memory to derive a key from the passphrase");
}

static bool emit(struct parcel *parcel, const unsigned char *bytes, size_t length, struct err *err)
{
    parcel->position += length;
    return parcel->out.put(parcel->out.context, (struct piece){(const char *)bytes, length}, err);
}

bool parcel_begin(struct parcel *parcel, struct outflow out, struct secret *passphrase,
                  struct err *err)
{
    *parcel = (struct parcel){.out = out, .encrypted = passphrase != NULL};
    allocate(parcel);
    memcpy(parcel->head, MAGIC, AT_VERSION);
    parcel->head[AT_VERSION] = FORMAT_VERSION;
    parcel->head[AT_ENCRYPTED] = parcel->encrypted;
    randombytes_buf(parcel->head + AT_SALT, crypto_pwhash_SALTBYTES);
    if (passphrase && !start_cipher(parcel, passphrase, true, err))
        return false;
    extend_chain(parcel, parcel->head, head_length(parcel));
    return emit(parcel, parcel->head, head_length(parcel), err);
}

bool parcel_put(struct parcel *parcel, enum parcel_record kind, struct piece piece, struct err *err)
{
    unsigned char *record = parcel->stored, *body = record + RECORD_HEAD;
    if (piece.length > PIECE_MAX)
        return err_set(err, "a record is longer than the limit of %d bytes", PIECE_MAX);
    record[0] = (unsigned char)kind;
    for (int i = 1; i < RECORD_HEAD; i++)
        record[i] = (unsigned char)(piece.length >> 8 * (RECORD_HEAD - 1 - i));
    const unsigned char *bytes = (const unsigned char *)(piece.length ? piece.bytes : "");
    if (parcel->encrypted) {
        STREAM(push)(parcel->cipher, body, NULL, bytes, piece.length, record, RECORD_HEAD, 0);
    } else {
        memcpy(body, bytes, piece.length);
        extend_chain(parcel, record, RECORD_HEAD + piece.length);
        memcpy(body + piece.length, parcel->chain, CHAIN);
    }
    return emit(parcel, record, stored_length(parcel, piece.length), err);
}

static bool put_data(void *parcel, struct piece piece, struct err *err)
{
    return !piece.length || parcel_put(parcel, PARCEL_DATA, piece, err);
}

struct outflow parcel_volume_out(struct parcel *parcel)
{
    return (struct outflow){put_data, parcel};
}

static bool spoiled(const struct parcel *parcel, const char *how, struct err *err)
{
    err_set(err, "the file is %s, near byte %llu", how, (unsigned long long)parcel->position);
    return err_cure(err, "Copy it again, or export it again.");
}

static bool refill(struct parcel *parcel, struct err *err)
{
    return parcel->unread.length || parcel->in.next(parcel->in.context, &parcel->unread, err);
}

static bool take(struct parcel *parcel, unsigned char *to, size_t length, struct err *err)
{
    struct piece *unread = &parcel->unread;
    for (size_t part; length; to += part, length -= part) {
        if (!refill(parcel, err))
            return false;
        if (!unread->length)
            return spoiled(parcel, "cut short", err);
        part = length < unread->length ? length : unread->length;
        memcpy(to, unread->bytes, part);
        *unread = (struct piece){unread->bytes + part, unread->length - part};
        parcel->position += part;
    }
    return true;
}

bool parcel_open(struct parcel *parcel, struct inflow in, struct err *err)
{
    unsigned char *head = parcel->head;
    *parcel = (struct parcel){.in = in};
    allocate(parcel);
    bool is_whole = take(parcel, head, AT_SALT, err);
    if (memcmp(head, MAGIC, is_whole ? AT_VERSION : parcel->position != 0) != 0) {
        err_set(err, "the file is not from `sandbox volumes export`");
        return err_cure(err, "If you compressed it, pipe it in: zcat FILE | sandbox volumes "
                             "import -");
    }
    if (!is_whole)
        return false;
    if (head[AT_VERSION] > FORMAT_VERSION) {
        err_set(err, "the file has format %d, from a newer sandbox", head[AT_VERSION]);
        return err_cure(err, "Upgrade this one.");
    }
    if (head[AT_VERSION] != FORMAT_VERSION || head[AT_ENCRYPTED] > 1)
        return spoiled(parcel, "damaged", err);
    parcel->encrypted = head[AT_ENCRYPTED];
    if (!take(parcel, head + AT_SALT, head_length(parcel) - AT_SALT, err))
        return false;
    extend_chain(parcel, head, head_length(parcel));
    return true;
}

bool parcel_unlock(struct parcel *parcel, struct secret *passphrase, struct err *err)
{
    return start_cipher(parcel, passphrase, false, err);
}

static bool is_intact(struct parcel *parcel, struct piece *piece)
{
    const unsigned char *record = parcel->stored, *body = record + RECORD_HEAD;
    piece->bytes = (const char *)(parcel->encrypted ? parcel->clear : body);
    if (parcel->encrypted)
        return STREAM(pull)(parcel->cipher, parcel->clear, NULL, NULL, body,
                            piece->length + STREAM(ABYTES), record, RECORD_HEAD) == 0;
    extend_chain(parcel, record, RECORD_HEAD + piece->length);
    return memcmp(body + piece->length, parcel->chain, CHAIN) == 0;
}

/* Afterwards the record's kind is in stored[0]. */
static bool take_record(struct parcel *parcel, struct piece *piece, struct err *err)
{
    unsigned char *record = parcel->stored;
    if (!take(parcel, record, RECORD_HEAD, err))
        return false;
    piece->length = 0;
    for (int i = 1; i < RECORD_HEAD; i++)
        piece->length = piece->length << 8 | record[i];
    if (piece->length > PIECE_MAX)
        return spoiled(parcel, "damaged", err);
    if (!take(parcel, record + RECORD_HEAD, stored_length(parcel, piece->length) - RECORD_HEAD,
              err))
        return false;
    if (is_intact(parcel, piece)) {
        parcel->has_records = true;
        return true;
    }
    if (parcel->has_records || !parcel->encrypted)
        return spoiled(parcel, "damaged", err);
    err_set(err, "the passphrase is wrong, or the start of the file is damaged");
    return err_cure(err, "Give the passphrase that it was exported with.");
}

bool parcel_expect(struct parcel *parcel, enum parcel_record kind, struct piece *piece,
                   struct err *err)
{
    if (!take_record(parcel, piece, err) || (kind == PARCEL_END && !refill(parcel, err)))
        return false;
    return (parcel->stored[0] == kind && (kind != PARCEL_END || !parcel->unread.length)) ||
           spoiled(parcel, "damaged", err);
}

static bool next_data(void *context, struct piece *piece, struct err *err)
{
    struct parcel *parcel = context;
    return take_record(parcel, piece, err) &&
           (parcel->stored[0] == (piece->length ? PARCEL_DATA : PARCEL_VOLUME_END) ||
            spoiled(parcel, "damaged", err));
}

struct inflow parcel_volume_in(struct parcel *parcel)
{
    return (struct inflow){next_data, parcel};
}
