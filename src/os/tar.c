#include "os/os.h"

#include <archive.h>
#include <archive_entry.h>

#define FUNCTIONS(X)                   \
    X(archive_write_new)               \
    X(archive_write_set_format_ustar)  \
    X(archive_write_open)              \
    X(archive_write_header)            \
    X(archive_write_data)              \
    X(archive_write_close)             \
    X(archive_write_free)              \
    X(archive_read_new)                \
    X(archive_read_support_format_tar) \
    X(archive_read_open_memory)        \
    X(archive_read_next_header)        \
    X(archive_read_data)               \
    X(archive_read_free)               \
    X(archive_error_string)            \
    X(archive_entry_new)               \
    X(archive_entry_set_pathname)      \
    X(archive_entry_set_size)          \
    X(archive_entry_set_mode)          \
    X(archive_entry_set_mtime)         \
    X(archive_entry_free)
#define SYMBOL(name) {#name, &lib.name},

static struct {
    FUNCTIONS(DYNLOAD_MEMBER)
} lib;

enum {
    FIXED_TIME = 1700000000
};

static la_ssize_t collect(struct archive *archive, void *out, const void *bytes, size_t length)
{
    (void)archive;
    buf_add_bytes(out, bytes, length);
    return (la_ssize_t)length;
}

static bool add_file(struct archive *archive, const struct tar_file *file)
{
    struct archive_entry *entry = lib.archive_entry_new();
    lib.archive_entry_set_pathname(entry, file->path);
    lib.archive_entry_set_size(entry, (la_int64_t)file->length);
    lib.archive_entry_set_mode(entry, AE_IFREG | 0644);
    lib.archive_entry_set_mtime(entry, FIXED_TIME, 0);
    bool ok = lib.archive_write_header(archive, entry) == ARCHIVE_OK &&
              lib.archive_write_data(archive, file->bytes, file->length) >= 0;
    lib.archive_entry_free(entry);
    return ok;
}

static bool load_library(struct err *err)
{
    static const struct dynload_symbol symbols[] = {FUNCTIONS(SYMBOL)};
    return dynload_load(PLATFORM_LIBRARY("libarchive", "13"), ARCHIVE_LIBDIR, symbols,
                        COUNT(symbols), err);
}

bool tar_pack(const struct tar_file *files, size_t count, struct buf *out, struct err *err)
{
    if (!load_library(err))
        return false;
    struct archive *archive = lib.archive_write_new();
    bool ok = lib.archive_write_set_format_ustar(archive) == ARCHIVE_OK &&
              lib.archive_write_open(archive, out, NULL, collect, NULL) == ARCHIVE_OK;
    for (size_t i = 0; ok && i < count; i++)
        ok = add_file(archive, &files[i]);
    if (!ok || lib.archive_write_close(archive) != ARCHIVE_OK)
        ok = err_set(err, "cannot pack the image's sources: %s", lib.archive_error_string(archive));
    lib.archive_write_free(archive);
    return ok;
}

bool tar_first_file(const struct buf *tar, struct buf *content, struct err *err)
{
    if (!load_library(err))
        return false;
    struct archive *archive = lib.archive_read_new();
    struct archive_entry *entry;
    char piece[16 << 10];
    la_ssize_t got = -1;
    if (lib.archive_read_support_format_tar(archive) == ARCHIVE_OK &&
        lib.archive_read_open_memory(archive, buf_str(tar), tar->len) == ARCHIVE_OK &&
        lib.archive_read_next_header(archive, &entry) == ARCHIVE_OK)
        while (!content->overflowed &&
               (got = lib.archive_read_data(archive, piece, sizeof piece)) > 0)
            buf_add_bytes(content, piece, (size_t)got);
    lib.archive_read_free(archive);
    return got >= 0 || err_set(err, "the archive is corrupt");
}
