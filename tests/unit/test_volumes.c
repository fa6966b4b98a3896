#include "unit.h"

#include "volumes/internal.h"
#include "volumes/volumes.h"

#include <stdio.h>

static uint64_t dice = 0x5eed;

static size_t roll(size_t sides)
{
    dice = dice * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(dice >> 33) % sides;
}

static bool give(void *context, struct chunk *chunk, struct err *err)
{
    (void)err;
    struct chunk *rest = context;
    *chunk = (struct chunk){rest->bytes, rest->length ? 1 + roll(rest->length) : 0};
    *rest = (struct chunk){rest->bytes + chunk->length, rest->length - chunk->length};
    return true;
}

static bool collect(void *out, struct chunk chunk, struct err *err)
{
    (void)err;
    buf_add_bytes(out, chunk.bytes, chunk.length);
    return true;
}

static void wrap(size_t pieces, size_t most, struct secret *passphrase, struct buf *content,
                 struct buf *file)
{
    OWNED_VOLUME_ARCHIVE struct volume_archive archive = {0};
    struct err err;
    assert_true(
        volume_archive_begin(&archive, (struct byte_sink){collect, file}, passphrase, &err));
    for (size_t i = 0; i < pieces; i++) {
        size_t start = content->len, length = i ? 1 + roll(most) : most;
        while (content->len < start + length)
            buf_add_char(content, (char)roll(256));
        assert_true(volume_archive_put(&archive, VOLUME_ARCHIVE_DATA,
                                       (struct chunk){content->data + start, length}, &err));
    }
    assert_true(volume_archive_put(&archive, VOLUME_ARCHIVE_VOLUME_END, (struct chunk){0}, &err));
    assert_true(volume_archive_put(&archive, VOLUME_ARCHIVE_END, (struct chunk){0}, &err));
}

static bool unwrap(struct chunk file, struct secret *passphrase, struct buf *content)
{
    OWNED_VOLUME_ARCHIVE struct volume_archive archive = {0};
    struct byte_source volume = volume_archive_volume_in(&archive);
    struct chunk chunk = {"", 0};
    struct err err;
    bool ok = volume_archive_open(&archive, (struct byte_source){give, &file}, &err) &&
              archive.encrypted == (passphrase != NULL) &&
              (!passphrase || volume_archive_unlock(&archive, passphrase, &err));
    buf_truncate(content, 0);
    do {
        buf_add_bytes(content, chunk.bytes, chunk.length);
        ok = ok && volume.next(volume.context, &chunk, &err);
    } while (ok && chunk.length);
    return ok && volume_archive_expect(&archive, VOLUME_ARCHIVE_END, &chunk, &err);
}

static void any_content_comes_back_however_it_is_cut(void **state)
{
    (void)state;
    OWNED_SECRET struct secret *passphrase = secret_from("open sesame", 11);
    for (size_t round = 0; round < 40; round++) {
        OWNED_BUF struct buf content = {0}, file = {0}, back = {0};
        struct secret *used = round % 20 ? NULL : passphrase;
        wrap(1 + roll(3), round < 2 ? CHUNK_MAX : 1 + roll(3000), used, &content, &file);
        assert_true(unwrap((struct chunk){file.data, file.len}, used, &back));
        assert_int_equal(back.len, content.len);
        assert_memory_equal(back.data, content.data, content.len);
    }
}

/* A key takes long to derive, so an encrypted file is tried at fewer places. */
static void try_damage(struct secret *passphrase, size_t stride)
{
    OWNED_BUF struct buf content = {0}, file = {0}, back = {0};
    wrap(2, 20, passphrase, &content, &file);
    for (size_t at = 0; at < file.len; at += stride) {
        int bit = 1 << roll(8);
        assert_false(unwrap((struct chunk){file.data, at}, passphrase, &back));
        file.data[at] = (char)(file.data[at] ^ bit);
        assert_false(unwrap((struct chunk){file.data, file.len}, passphrase, &back));
        file.data[at] = (char)(file.data[at] ^ bit);
    }
    assert_false(unwrap((struct chunk){file.data, file.len + 1}, passphrase, &back));
    assert_true(unwrap((struct chunk){file.data, file.len}, passphrase, &back));
}

static void no_flipped_missing_or_extra_byte_goes_unnoticed(void **state)
{
    (void)state;
    OWNED_SECRET struct secret *passphrase = secret_from("open sesame", 11);
    try_damage(NULL, 1);
    try_damage(passphrase, 23);
}

/* From "TYPE NAME[>TARGET]", with tar's own digits for the types. */
static void add_entry(struct buf *tar, const char *description)
{
    char head[512] = {0};
    const char *name = description + 2, *target = strchr(name, '>');
    unsigned sum = 0;
    memcpy(head, name, strcspn(name, ">"));
    (void)snprintf(head + 100, 57, "0000755 0000000 0000000 00000000000 00000000000 %8s", "");
    (void)snprintf(head + 156, 100, "%c%s", *description, target ? target + 1 : "");
    (void)snprintf(head + 257, 8, "ustar  ");
    for (size_t i = 0; i < sizeof head; i++)
        sum += (unsigned char)head[i];
    (void)snprintf(head + 148, 8, "%06o", sum);
    buf_add_bytes(tar, head, sizeof head);
}

static int64_t entries_kept(const char *descriptions)
{
    OWNED_STRS struct strs entries = {0};
    OWNED_BUF struct buf tar = {0}, out = {0};
    struct err err;
    strs_split(&entries, descriptions, ",");
    for (size_t i = 0; i < entries.count; i++)
        add_entry(&tar, entries.items[i]);
    buf_add_bytes(&tar, (char[1024]){0}, 1024);
    struct repack repack = {.in = {give, &(struct chunk){tar.data, tar.len}},
                            .out = {collect, &out}};
    bool ok = repack_run(&repack, &err);
    assert_int_equal(out.len != 0, ok);
    return ok ? repack.entries : -1;
}

static void only_one_tree_in_order_is_repacked(void **state)
{
    (void)state;
    static const char *const refused[] = {
        "",
        "0 ./a",
        "2 ./>/etc",
        "5 ./,5 ./",
        "5 ./,0 /etc/passwd",
        "5 ./,0 ./../a",
        "5 ./,5 ./../",
        "5 ./,5 ./a/,0 ./a//b",
        "5 ./,0 ./a/b",
        "5 ./,5 ./ab/,0 ./a/b",
        "5 ./,2 ./a>..,0 ./a/b",
        "5 ./,5 ./a/,2 ./a>..,0 ./a/b",
        "5 ./,1 ./a>/etc/passwd",
        "5 ./,1 ./a>./../b",
        "5 ./,5 ./.sandbox-import/",
    };
    for (size_t i = 0; i < COUNT(refused); i++)
        if (entries_kept(refused[i]) >= 0)
            fail_msg("%s was accepted", refused[i]);
    assert_int_equal(entries_kept("5 ./,5 ./a/,5 ./a/b/,0 ./a/c,2 ./d>/etc,1 ./e>./a/c,6 ./f"), 7);
    assert_int_equal(entries_kept("5 ./,3 ./terminal,4 ./disk"), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_content_comes_back_however_it_is_cut),
        cmocka_unit_test(no_flipped_missing_or_extra_byte_goes_unnoticed),
        cmocka_unit_test(only_one_tree_in_order_is_repacked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
