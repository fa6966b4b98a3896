#include "os/os.h"

#include <archive.h>
#include <archive_entry.h>
#include <unistd.h>

#define FUNCTIONS(X)                    \
    X(archive_write_new)                \
    X(archive_write_set_format_ustar)   \
    X(archive_write_open)               \
    X(archive_write_header)             \
    X(archive_write_data)               \
    X(archive_write_close)              \
    X(archive_write_free)               \
    X(archive_read_new)                 \
    X(archive_read_support_format_tar)  \
    X(archive_read_open_memory)         \
    X(archive_read_support_filter_gzip) \
    X(archive_read_next_header)         \
    X(archive_read_data)                \
    X(archive_read_free)                \
    X(archive_error_string)             \
    X(archive_entry_new)                \
    X(archive_entry_set_pathname)       \
    X(archive_entry_set_size)           \
    X(archive_entry_set_mode)           \
    X(archive_entry_set_mtime)          \
    X(archive_write_set_format_gnutar)  \
    X(archive_write_open_fd)            \
    X(archive_read_open_fd)             \
    X(archive_read_data_into_fd)        \
    X(archive_entry_copy_symlink)       \
    X(archive_entry_pathname)           \
    X(archive_entry_symlink)            \
    X(archive_entry_hardlink)           \
    X(archive_entry_mode)               \
    X(archive_entry_size)               \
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

static bool failed(struct archive *archive, struct err *err)
{
    const char *why = lib.archive_error_string(archive);
    return err_set(err, "tar: %.200s", why ? why : "it ends early");
}

/* GNU's format, since it holds names as bytes whatever the locale is. */
bool tar_open_writer(struct tar_stream *tar, int file, struct err *err)
{
    if (!load_library(err))
        return false;
    *tar = (struct tar_stream){lib.archive_write_new(), true};
    return (lib.archive_write_set_format_gnutar(tar->archive) == ARCHIVE_OK &&
            lib.archive_write_open_fd(tar->archive, file) == ARCHIVE_OK) ||
           failed(tar->archive, err);
}

bool tar_write(const struct tar_stream *tar, const struct tar_entry *entry, int content,
               struct err *err)
{
    char piece[64 << 10];
    struct archive_entry *head = lib.archive_entry_new();
    lib.archive_entry_set_pathname(head, entry->path);
    lib.archive_entry_set_size(head, entry->size);
    lib.archive_entry_set_mode(head, entry->mode);
    lib.archive_entry_set_mtime(head, (time_t)entry->modified_s, 0);
    lib.archive_entry_copy_symlink(head, entry->link);
    bool ok = lib.archive_write_header(tar->archive, head) >= ARCHIVE_WARN;
    lib.archive_entry_free(head);
    int64_t left = entry->size;
    for (ssize_t got; ok && left > 0; left -= got) {
        got = read(content, piece, sizeof piece);
        if (got <= 0)
            return got ? err_sys(err, "cannot read it") : err_set(err, "it got shorter meanwhile");
        ok = lib.archive_write_data(tar->archive, piece, (size_t)got) >= 0;
    }
    return ok || failed(tar->archive, err);
}

bool tar_write_bytes(const struct tar_stream *tar, const char *path, const struct buf *content,
                     struct err *err)
{
    return add_file(tar->archive, &(struct tar_file){path, buf_str(content), content->len}) ||
           failed(tar->archive, err);
}

bool tar_finish(const struct tar_stream *tar, struct err *err)
{
    return lib.archive_write_close(tar->archive) == ARCHIVE_OK || failed(tar->archive, err);
}

bool tar_open_reader(struct tar_stream *tar, int file, struct err *err)
{
    if (!load_library(err))
        return false;
    *tar = (struct tar_stream){lib.archive_read_new(), false};
    return (lseek(file, 0, SEEK_SET) == 0 &&
            lib.archive_read_support_format_tar(tar->archive) == ARCHIVE_OK &&
            lib.archive_read_open_fd(tar->archive, file, 64 << 10) == ARCHIVE_OK) ||
           failed(tar->archive, err);
}

bool tar_next(const struct tar_stream *tar, struct tar_entry *entry, struct err *err)
{
    struct archive_entry *head;
    int result = lib.archive_read_next_header(tar->archive, &head);
    *entry = (struct tar_entry){0};
    if (result == ARCHIVE_EOF)
        return true;
    if (result < ARCHIVE_WARN || !lib.archive_entry_pathname(head))
        return failed(tar->archive, err);
    *entry = (struct tar_entry){
        .path = lib.archive_entry_pathname(head),
        .link = lib.archive_entry_symlink(head),
        .mode = lib.archive_entry_hardlink(head) ? 0 : lib.archive_entry_mode(head),
        .size = lib.archive_entry_size(head)};
    return true;
}

bool tar_open_memory(struct tar_stream *tar, const struct buf *bytes, struct err *err)
{
    if (!load_library(err))
        return false;
    *tar = (struct tar_stream){lib.archive_read_new(), false};
    return (lib.archive_read_support_format_tar(tar->archive) == ARCHIVE_OK &&
            lib.archive_read_support_filter_gzip(tar->archive) == ARCHIVE_OK &&
            lib.archive_read_open_memory(tar->archive, buf_str(bytes), bytes->len) == ARCHIVE_OK) ||
           failed(tar->archive, err);
}

bool tar_read(const struct tar_stream *tar, struct buf *content, struct err *err)
{
    char piece[16 << 10];
    la_ssize_t got = 0;
    while (!content->overflowed &&
           (got = lib.archive_read_data(tar->archive, piece, sizeof piece)) > 0)
        buf_add_bytes(content, piece, (size_t)got);
    return got >= 0 || failed(tar->archive, err);
}

bool tar_first_file(const struct buf *bytes, struct buf *content, struct err *err)
{
    OWNED_TAR struct tar_stream tar = {0};
    struct tar_entry entry;
    if (!tar_open_memory(&tar, bytes, err))
        return false;
    return (tar_next(&tar, &entry, err) && entry.path && tar_read(&tar, content, err)) ||
           err_set(err, "the archive is corrupt");
}

bool tar_read_into(const struct tar_stream *tar, int file, struct err *err)
{
    return lib.archive_read_data_into_fd(tar->archive, file) == ARCHIVE_OK ||
           failed(tar->archive, err);
}

void tar_close(struct tar_stream *tar)
{
    if (tar->archive)
        (tar->is_writer ? lib.archive_write_free : lib.archive_read_free)(tar->archive);
}
