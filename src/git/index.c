#include "git/git.h"

#include "git/git2.h"

#include <errno.h>
#include <limits.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* gitformat-index(5) describes the format. */
enum {
    INDEX_MAX = 512 << 20,
    CONFIG_MAX = 1 << 20,
    HASHED_MAX = 1 << 20,
    STAT_SIZE = 40,
    FLAG_ASSUMED = 0x80, /* these are in the first byte of the flags */
    FLAG_EXTENDED = 0x40,
    MORE_SKIPPED = 0x40, /* and these in that of the extended ones */
    MORE_INTENT_TO_ADD = 0x20,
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

void repo_index_add(struct repo_index *files, struct repo_index_entry file)
{
    if ((files->count & (files->count - 1)) == 0)
        files->items = mem_resize(files->items, 2 * files->count + 1, sizeof *files->items);
    files->items[files->count++] = file;
}

static bool read_entry(struct reader *in, struct repo_index *files)
{
    const unsigned char *start = take(in, STAT_SIZE + in->id_size + 2);
    if (!start)
        return false;
    unsigned char flags = in->at[-2];
    const unsigned char *more = flags & FLAG_EXTENDED ? take(in, 2) : (const unsigned char *)"";
    if (!more)
        return false;
    if (in->version < 4)
        buf_truncate(&in->path, 0);
    else if (!shorten_path(in))
        return false;
    size_t length = strnlen((const char *)in->at, (size_t)(in->end - in->at));
    buf_add_bytes(&in->path, take(in, length), length);
    if (in->path.overflowed || !take(in, in->version < 4 ? 8 - (size_t)(in->at - start) % 8 : 1))
        return false;
    struct repo_index_entry file = {.path = arena_keep(&files->arena, str_dup(buf_str(&in->path))),
                                    .stage = flags >> 4 & 3,
                                    .is_assumed_unchanged = flags & FLAG_ASSUMED,
                                    .is_skipped = *more & MORE_SKIPPED,
                                    .is_intent_to_add = *more & MORE_INTENT_TO_ADD};
    uint32_t *const numbers[] = {&file.changed, &file.changed_ns, &file.modified, &file.modified_ns,
                                 &file.device,  &file.inode,      &file.mode,     &file.uid,
                                 &file.gid,     &file.size};
    for (size_t i = 0; i < COUNT(numbers); i++)
        *numbers[i] = number(start + 4 * i);
    memcpy(file.id, start + STAT_SIZE, in->id_size);
    repo_index_add(files, file);
    return true;
}

/* Leaves the reader with the body of the "link" extension alone, if there is one. */
static bool find_link(struct reader *in)
{
    for (const unsigned char *head, *body;
         (head = take(in, 8)) && (body = take(in, number(head + 4)));) {
        if (memcmp(head, "link", 4) != 0)
            continue;
        in->end = in->at;
        in->at = body;
        return true;
    }
    return false;
}

/* An EWAH bitmap: each run word says how many words are all ones or all zeros, and how many plain
 * words follow it. Bits past count are dropped. */
static bool read_bitmap(struct reader *in, bool *bits, size_t count)
{
    const unsigned char *head = take(in, 8);
    size_t words = head ? number(head + 4) : 0;
    const unsigned char *body = head ? take(in, 8 * words + 4) : NULL;
    uint64_t at = 0, plain = 0;
    for (size_t i = 0; body && i < words && at < count; i++) {
        uint64_t word = (uint64_t)number(body + 8 * i) << 32 | number(body + 8 * i + 4);
        uint64_t length = plain ? 64 : 64 * (word >> 1 & UINT32_MAX);
        for (uint64_t bit = 0; bit < length && at + bit < count; bit++)
            bits[at + bit] = (plain ? word >> bit : word) & 1;
        at += length;
        plain = plain ? plain - 1 : word >> 33;
    }
    return body != NULL;
}

static bool read_index(int git_folder, const char *name, size_t id_size, struct repo_index *files);

/* A split index keeps most entries in a shared file. Two bitmaps say which of those are deleted,
 * and which are replaced by its own first entries. */
static bool join_shared(int git_folder, struct reader *link, struct repo_index *files)
{
    char hex[2 * SHA256_SIZE + 1];
    const unsigned char *id = take(link, link->id_size);
    if (!id || sodium_is_zero(id, link->id_size))
        return id != NULL;
    OWNED char *name =
        str_fmt("sharedindex.%s", sodium_bin2hex(hex, sizeof hex, id, link->id_size));
    size_t own = files->count, replacements = 0;
    if (!read_index(git_folder, name, link->id_size, files))
        return false;
    size_t shared = files->count - own;
    OWNED bool *deleted = mem_alloc(shared + 1);
    OWNED bool *replaced = mem_alloc(shared + 1);
    if (link->at < link->end &&
        (!read_bitmap(link, deleted, shared) || !read_bitmap(link, replaced, shared)))
        return false;
    files->count = own;
    for (size_t i = 0; i < shared; i++) {
        if (replaced[i] && replacements == own)
            return false;
        if (replaced[i])
            files->items[replacements++].path = files->items[own + i].path;
        else if (!deleted[i])
            files->items[files->count++] = files->items[own + i];
    }
    return true;
}

static bool read_index(int git_folder, const char *name, size_t id_size, struct repo_index *files)
{
    struct err err;
    struct stat info;
    bool is_main = str_eq(name, "index");
    OWNED_BUF struct buf text = BUF_CAPPED(INDEX_MAX);
    OWNED_FD int file = file_open_beneath(git_folder, name, &err);
    if (file < 0)
        return is_main && err.cause == ENOENT;
    if (fstat(file, &info) < 0 || !fd_read_all(file, &text))
        return false;
    if (is_main)
        files->written = PLATFORM_MODIFIED(&info);
    const unsigned char *bytes = (const unsigned char *)buf_str(&text);
    struct reader in = {bytes, bytes + text.len, id_size, .path = BUF_CAPPED(PATH_MAX)};
    const unsigned char *head = take(&in, 12);
    in.version = head && memcmp(head, "DIRC", 4) == 0 ? number(head + 4) : 0;
    if (is_main)
        files->version = in.version;
    bool ok = in.version >= 2 && in.version <= 4;
    for (uint32_t left = ok ? number(head + 8) : 0; ok && left; left--)
        ok = read_entry(&in, files);
    buf_free(&in.path);
    return ok && (!is_main || !find_link(&in) || join_shared(git_folder, &in, files));
}

static size_t id_size_of(const char *repository)
{
    OWNED char *path = repo_git_folder(repository);
    OWNED_FD int folder = path ? dir_open(path, ERR_IGNORED) : -1;
    OWNED_BUF struct buf config = BUF_CAPPED(CONFIG_MAX);
    OWNED_GITCONFIG struct gitconfig parsed = {0};
    if (folder < 0 || !file_read_beneath(folder, "config", &config, ERR_IGNORED) ||
        !gitconfig_parse(&config, &parsed))
        return SHA1_SIZE;
    for (size_t i = 0; i < parsed.count; i++)
        if (str_eq(parsed.entries[i].key, "extensions.objectformat") &&
            str_eq(parsed.entries[i].value, "sha256"))
            return SHA256_SIZE;
    return SHA1_SIZE;
}

static int by_path(const void *a, const void *b)
{
    const struct repo_index_entry *one = a, *other = b;
    int order = strcmp(one->path, other->path);
    return order ? order : one->stage - other->stage;
}

bool repo_index_read(const char *repository, struct repo_index *files)
{
    OWNED char *path = repo_own_git_folder(repository);
    OWNED_FD int folder = path ? dir_open(path, ERR_IGNORED) : -1;
    if (folder < 0 || !read_index(folder, "index", id_size_of(repository), files)) {
        repo_index_free(files);
        return false;
    }
    if (files->count)
        qsort(files->items, files->count, sizeof *files->items, by_path);
    return true;
}

void repo_index_free(struct repo_index *files)
{
    free(files->items);
    arena_free(&files->arena);
    *files = (struct repo_index){0};
}

/* The first entry that does not sort before path, or NULL. */
static const struct repo_index_entry *first_from(const struct repo_index *files, const char *path)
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

const struct repo_index_entry *repo_index_find(const struct repo_index *files, const char *path)
{
    const struct repo_index_entry *file = first_from(files, path);
    return file && str_eq(file->path, path) ? file : NULL;
}

bool repo_index_in_folder(const struct repo_index *files, const char *folder)
{
    OWNED char *prefix = str_fmt("%s%s", folder, *folder ? "/" : "");
    const struct repo_index_entry *file = first_from(files, prefix);
    return file && str_starts(file->path, prefix);
}

static bool repo_index_has_blob(const struct repo_index *files, const unsigned char sha1[20])
{
    for (size_t i = 0; i < files->count; i++)
        if (memcmp(files->items[i].id, sha1, SHA1_SIZE) == 0)
            return true;
    return false;
}

bool repo_has_content(const struct repo_index *tracked, const char *path)
{
    OWNED_BUF struct buf content = BUF_CAPPED(HASHED_MAX);
    git_oid id;
    return tracked->count && file_read(path, &content, ERR_IGNORED) && git2_load(ERR_IGNORED) &&
           git2.git_odb_hash(&id, buf_str(&content), content.len, GIT_OBJECT_BLOB) == 0 &&
           repo_index_has_blob(tracked, id.id);
}

bool repo_index_entry_is_unchanged(const struct repo_index_entry *file, const struct stat *info)
{
    return file->size == (uint32_t)info->st_size && file->modified == (uint32_t)info->st_mtime;
}
