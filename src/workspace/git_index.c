#include "workspace/git_index.h"

#include "base/fs.h"
#include "workspace/repos.h"

#include <errno.h>
#include <limits.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

/* gitformat-index(5) describes the format. */
enum {
    INDEX_MAX = 512 << 20,
    CONFIG_MAX = 1 << 20,
    STAT_SIZE = 40,
    MODIFIED_AT = 8,
    SIZE_AT = 36,
    FLAG_EXTENDED = 0x4000,
    SHA1_SIZE = 20,
    SHA256_SIZE = 32
};

struct reader {
    const unsigned char *at, *end;
    size_t id_size;
    uint32_t version;
    struct buf path; /* version 4 gives each path as a change to the last */
};

static const unsigned char *take(struct reader *in, size_t length)
{
    if ((size_t)(in->end - in->at) < length)
        return NULL;
    in->at += length;
    return in->at - length;
}

static uint32_t number(const unsigned char *bytes)
{
    return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}

static bool shorten_path(struct reader *in)
{
    size_t dropped = 0;
    for (const unsigned char *byte; dropped <= in->path.len && (byte = take(in, 1));) {
        dropped |= *byte & 0x7fU;
        if (*byte & 0x80) {
            dropped = (dropped + 1) << 7;
        } else if (dropped <= in->path.len) {
            buf_truncate(&in->path, in->path.len - dropped);
            return true;
        }
    }
    return false;
}

static bool read_entry(struct reader *in, struct tracked_files *files)
{
    const unsigned char *start = take(in, STAT_SIZE + in->id_size + 2);
    if (!start || ((in->at[-2] << 8 & FLAG_EXTENDED) && !take(in, 2)))
        return false;
    if (in->version < 4)
        buf_truncate(&in->path, 0);
    else if (!shorten_path(in))
        return false;
    size_t length = strnlen((const char *)in->at, (size_t)(in->end - in->at));
    buf_add_bytes(&in->path, take(in, length), length);
    if (in->path.overflowed || !take(in, in->version < 4 ? 8 - (size_t)(in->at - start) % 8 : 1))
        return false;
    if ((files->count & (files->count - 1)) == 0)
        files->items = mem_resize(files->items, 2 * files->count + 1, sizeof *files->items);
    struct tracked_file *file = &files->items[files->count++];
    *file = (struct tracked_file){.path = pool_keep(&files->pool, str_dup(buf_str(&in->path))),
                                  .modified = number(start + MODIFIED_AT),
                                  .size = number(start + SIZE_AT)};
    memcpy(file->id, start + STAT_SIZE, in->id_size);
    return true;
}

/* A split index keeps most entries in the file that its "link" extension names. */
static char *find_shared_index(struct reader *in)
{
    for (const unsigned char *head, *body;
         (head = take(in, 8)) && (body = take(in, number(head + 4)));) {
        char hex[2 * SHA256_SIZE + 1];
        if (memcmp(head, "link", 4) == 0 && number(head + 4) >= in->id_size &&
            !sodium_is_zero(body, in->id_size))
            return str_fmt("sharedindex.%s", sodium_bin2hex(hex, sizeof hex, body, in->id_size));
    }
    return NULL;
}

static bool read_index(int git_folder, const char *name, size_t id_size,
                       struct tracked_files *files)
{
    struct err err;
    bool is_main = str_eq(name, "index");
    OWNED_BUF struct buf text = BUF_CAPPED(INDEX_MAX);
    if (!file_read_beneath(git_folder, name, &text, &err))
        return is_main && err.cause == ENOENT;
    const unsigned char *bytes = (const unsigned char *)buf_str(&text);
    struct reader in = {bytes, bytes + text.len, id_size, .path = BUF_CAPPED(PATH_MAX)};
    const unsigned char *head = take(&in, 12);
    in.version = head && memcmp(head, "DIRC", 4) == 0 ? number(head + 4) : 0;
    bool ok = in.version >= 2 && in.version <= 4;
    for (uint32_t left = ok ? number(head + 8) : 0; ok && left; left--)
        ok = read_entry(&in, files);
    buf_free(&in.path);
    OWNED char *shared = ok && is_main ? find_shared_index(&in) : NULL;
    return ok && (!shared || read_index(git_folder, shared, id_size, files));
}

static size_t id_size_of(const char *repository)
{
    struct err ignored;
    OWNED char *path = repo_git_folder(repository);
    OWNED_FD int folder = path ? dir_open(path, &ignored) : -1;
    OWNED_BUF struct buf config = BUF_CAPPED(CONFIG_MAX);
    bool is_sha256 = folder >= 0 && file_read_beneath(folder, "config", &config, &ignored) &&
                     strcasestr(buf_str(&config), "objectformat = sha256");
    return is_sha256 ? SHA256_SIZE : SHA1_SIZE;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct tracked_file *)a)->path, ((const struct tracked_file *)b)->path);
}

bool tracked_files_read(const char *repository, struct tracked_files *files)
{
    struct err ignored;
    OWNED char *path = repo_own_git_folder(repository);
    OWNED_FD int folder = path ? dir_open(path, &ignored) : -1;
    if (folder < 0 || !read_index(folder, "index", id_size_of(repository), files)) {
        tracked_files_free(files);
        return false;
    }
    if (files->count)
        qsort(files->items, files->count, sizeof *files->items, by_path);
    return true;
}

void tracked_files_free(struct tracked_files *files)
{
    free(files->items);
    pool_free(&files->pool);
    *files = (struct tracked_files){0};
}

/* The first entry that does not sort before path, or NULL. */
static const struct tracked_file *first_from(const struct tracked_files *files, const char *path)
{
    size_t low = 0, high = files->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(files->items[middle].path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < files->count ? &files->items[low] : NULL;
}

const struct tracked_file *tracked_files_find(const struct tracked_files *files, const char *path)
{
    const struct tracked_file *file = first_from(files, path);
    return file && str_eq(file->path, path) ? file : NULL;
}

bool tracked_files_in_folder(const struct tracked_files *files, const char *folder)
{
    OWNED char *prefix = str_fmt("%s%s", folder, *folder ? "/" : "");
    const struct tracked_file *file = first_from(files, prefix);
    return file && str_starts(file->path, prefix);
}

bool tracked_files_has_blob(const struct tracked_files *files, const unsigned char sha1[20])
{
    for (size_t i = 0; i < files->count; i++)
        if (memcmp(files->items[i].id, sha1, SHA1_SIZE) == 0)
            return true;
    return false;
}

bool tracked_file_is_unchanged(const struct tracked_file *file, const struct stat *info)
{
    return file->size == (uint32_t)info->st_size && file->modified == (uint32_t)info->st_mtime;
}
