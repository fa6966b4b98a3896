#include "volumes/internal.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>

enum {
    TAR_BLOCK = 512,
    NAME_BYTES_MAX = 4095
};

#define FUNCTIONS(X)                         \
    X(archive_read_new)                      \
    X(archive_read_support_format_tar)       \
    X(archive_read_open)                     \
    X(archive_read_next_header)              \
    X(archive_read_data_block)               \
    X(archive_read_free)                     \
    X(archive_write_new)                     \
    X(archive_write_set_format_pax)          \
    X(archive_write_set_options)             \
    X(archive_write_set_bytes_per_block)     \
    X(archive_write_set_bytes_in_last_block) \
    X(archive_write_open)                    \
    X(archive_write_header)                  \
    X(archive_write_data)                    \
    X(archive_write_close)                   \
    X(archive_write_free)                    \
    X(archive_error_string)                  \
    X(archive_entry_new)                     \
    X(archive_entry_clear)                   \
    X(archive_entry_free)                    \
    X(archive_entry_pathname)                \
    X(archive_entry_hardlink)                \
    X(archive_entry_symlink)                 \
    X(archive_entry_mode)                    \
    X(archive_entry_size)                    \
    X(archive_entry_uid)                     \
    X(archive_entry_gid)                     \
    X(archive_entry_mtime)                   \
    X(archive_entry_mtime_nsec)              \
    X(archive_entry_sparse_count)            \
    X(archive_entry_copy_pathname)           \
    X(archive_entry_copy_hardlink)           \
    X(archive_entry_copy_symlink)            \
    X(archive_entry_set_mode)                \
    X(archive_entry_set_size)                \
    X(archive_entry_set_uid)                 \
    X(archive_entry_set_gid)                 \
    X(archive_entry_set_mtime)
#define SYMBOL(name) {#name, &lib.name},

static struct {
    FUNCTIONS(DYNLOAD_MEMBER)
} lib;

struct packing {
    struct repack *job;
    struct archive *reader, *writer;
    struct archive_entry *copy;
    struct buf folder; /* the deepest that is open, with a slash at its end */
    struct err *err;
    bool failed; /* err is set, and nothing more may be written */
};

static la_ssize_t read_callback(struct archive *reader, void *context, const void **bytes)
{
    (void)reader;
    struct packing *self = context;
    struct repack *job = self->job;
    struct chunk chunk = {"", 0};
    if (!self->failed && !job->in_ended)
        self->failed = !job->in.next(job->in.context, &chunk, self->err);
    job->in_ended = !chunk.length;
    *bytes = chunk.bytes;
    return self->failed ? -1 : (la_ssize_t)chunk.length;
}

static la_ssize_t write_callback(struct archive *writer, void *context, const void *bytes,
                                 size_t length)
{
    (void)writer;
    struct packing *self = context;
    const struct repack *job = self->job;
    self->failed =
        self->failed || !job->out.put(job->out.context, (struct chunk){bytes, length}, self->err);
    if (job->volume && !self->failed)
        log_progress("%s: %lld entries, %lld MB", job->volume, (long long)job->entries,
                     (long long)(job->bytes / 1000000));
    return self->failed ? -1 : (la_ssize_t)length;
}

static bool archive_failed(struct packing *self, struct archive *archive)
{
    const char *reason = lib.archive_error_string(archive);
    if (!self->failed)
        err_set(self->err, "its tar is not valid: %.200s", reason ? reason : "it ends early");
    return false;
}

static bool stays_below(const char *path)
{
    if (!path || !str_starts(path, "./") || strlen(path) > NAME_BYTES_MAX)
        return false;
    OWNED char *framed = str_fmt("%s%s", path + 1, str_ends(path, "/") ? "" : "/");
    return !strstr(framed, "//") && !strstr(framed, "/./") && !strstr(framed, "/../") &&
           !str_starts(framed, "/" STAGING_NAME "/");
}

/* An entry's parent must be the last folder seen or one above it, so that it cannot be a link. */
static bool check_order(struct packing *self, const char *path, bool is_folder)
{
    if (!stays_below(path) || (str_ends(path, "/") && !is_folder))
        return false;
    if (str_eq(path, "./") != !self->folder.len)
        return false;
    size_t length = strlen(path) - str_ends(path, "/"), parent = length;
    while (parent && path[parent - 1] != '/')
        parent--;
    if (strncmp(buf_str(&self->folder), path, parent) != 0)
        return false;
    buf_truncate(&self->folder, parent);
    if (is_folder)
        buf_addf(&self->folder, "%.*s/", (int)(length - parent), path + parent);
    return true;
}

static const char *check_entry(struct packing *self, struct archive_entry *entry)
{
    const char *hardlink = lib.archive_entry_hardlink(entry),
               *link = lib.archive_entry_symlink(entry);
    mode_t type = lib.archive_entry_mode(entry) & AE_IFMT;
    if (!check_order(self, lib.archive_entry_pathname(entry), type == AE_IFDIR && !hardlink))
        return "is out of place, or its path is too long";
    if (hardlink ? !stays_below(hardlink) : type == AE_IFLNK && (!link || !*link))
        return "is a link to nothing in the volume";
    if ((uint64_t)lib.archive_entry_uid(entry) >= UINT32_MAX ||
        (uint64_t)lib.archive_entry_gid(entry) >= UINT32_MAX)
        return "has an impossible owner";
    return lib.archive_entry_sparse_count(entry) ? "is stored with holes" : NULL;
}

/* Extended attributes, ACLs and file flags are left out on purpose. */
static void copy_metadata(struct packing *self, struct archive_entry *entry)
{
    const struct repack *job = self->job;
    struct archive_entry *copy = lib.archive_entry_clear(self->copy);
    const char *hardlink = lib.archive_entry_hardlink(entry);
    mode_t mode = lib.archive_entry_mode(entry);
    int64_t uid = lib.archive_entry_uid(entry), gid = lib.archive_entry_gid(entry);
    lib.archive_entry_copy_pathname(copy, lib.archive_entry_pathname(entry));
    lib.archive_entry_set_mode(copy, hardlink ? AE_IFREG | (mode & 07777) : mode);
    lib.archive_entry_set_uid(copy, uid == job->from.uid ? job->to.uid : uid);
    lib.archive_entry_set_gid(copy, gid == job->from.gid ? job->to.gid : gid);
    lib.archive_entry_set_mtime(copy, lib.archive_entry_mtime(entry),
                                lib.archive_entry_mtime_nsec(entry));
    lib.archive_entry_set_size(copy, 0);
    if (hardlink)
        lib.archive_entry_copy_hardlink(copy, hardlink);
    else if ((mode & AE_IFMT) == AE_IFLNK)
        lib.archive_entry_copy_symlink(copy, lib.archive_entry_symlink(entry));
    else if ((mode & AE_IFMT) == AE_IFREG)
        lib.archive_entry_set_size(copy, lib.archive_entry_size(entry));
}

static bool copy_content(struct packing *self)
{
    for (int64_t left = lib.archive_entry_size(self->copy); left > 0;) {
        const void *bytes;
        size_t length;
        la_int64_t offset;
        if (lib.archive_read_data_block(self->reader, &bytes, &length, &offset) != ARCHIVE_OK)
            return archive_failed(self, self->reader);
        self->job->bytes += (int64_t)length;
        left -= (int64_t)length;
        if (lib.archive_write_data(self->writer, bytes, length) < 0)
            return archive_failed(self, self->writer);
    }
    return true;
}

static bool copy_entry(struct packing *self, struct archive_entry *entry)
{
    const char *fault = check_entry(self, entry), *path = lib.archive_entry_pathname(entry);
    mode_t type = lib.archive_entry_mode(entry) & AE_IFMT;
    if (fault)
        return err_set(self->err, "the entry \"%.200s\" %s", path ? path : "", fault);
    if (type == AE_IFCHR || type == AE_IFBLK) {
        self->job->devices++;
        return true;
    }
    copy_metadata(self, entry);
    self->job->entries++;
    return lib.archive_write_header(self->writer, self->copy) == ARCHIVE_OK
               ? copy_content(self)
               : archive_failed(self, self->writer);
}

/* Names are bytes: converting them would lose those that are not UTF-8. */
static bool copy_all(struct packing *self)
{
    if (lib.archive_write_set_format_pax(self->writer) != ARCHIVE_OK ||
        lib.archive_write_set_options(self->writer, "hdrcharset=BINARY") != ARCHIVE_OK ||
        lib.archive_write_set_bytes_per_block(self->writer, CHUNK_MAX) != ARCHIVE_OK ||
        lib.archive_write_set_bytes_in_last_block(self->writer, TAR_BLOCK) != ARCHIVE_OK ||
        lib.archive_write_open(self->writer, self, NULL, write_callback, NULL) != ARCHIVE_OK)
        return archive_failed(self, self->writer);
    int state = lib.archive_read_support_format_tar(self->reader);
    if (state == ARCHIVE_OK)
        state = lib.archive_read_open(self->reader, self, NULL, read_callback, NULL);
    for (struct archive_entry *entry; state == ARCHIVE_OK;) {
        state = lib.archive_read_next_header(self->reader, &entry);
        if (state == ARCHIVE_OK && !copy_entry(self, entry))
            return false;
    }
    if (state != ARCHIVE_EOF || self->failed || !self->job->entries)
        return archive_failed(self, self->reader);
    return lib.archive_write_close(self->writer) == ARCHIVE_OK ||
           archive_failed(self, self->writer);
}

bool repack_run(struct repack *repack, struct err *err)
{
    static const struct dynload_symbol symbols[] = {FUNCTIONS(SYMBOL)};
    if (!dynload_load(PLATFORM_LIBRARY("libarchive", "13"), ARCHIVE_LIBDIR, symbols, COUNT(symbols),
                      err))
        return false;
    struct packing self = {.job = repack,
                           .reader = lib.archive_read_new(),
                           .writer = lib.archive_write_new(),
                           .copy = lib.archive_entry_new(),
                           .err = err};
    bool ok = copy_all(&self) && !self.failed;
    self.failed = true; /* or freeing the writer would finish a tar that is not whole */
    lib.archive_write_free(self.writer);
    lib.archive_read_free(self.reader);
    lib.archive_entry_free(self.copy);
    buf_free(&self.folder);
    log_progress_end();
    return ok;
}
