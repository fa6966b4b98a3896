#include "mounts/internal.h"

#include "redact/redact.h"
#include "redact/vendors.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

enum {
    SCANNED_MAX = 1 << 20
};

static bool filter_changes(const struct buf *text, struct buf *filtered)
{
    OWNED_REDACTOR struct redactor *redactor = redactor_new();
    redact_all(redactor, buf_str(text), text->len, filtered);
    return filtered->len != text->len || memcmp(buf_str(filtered), buf_str(text), text->len) != 0;
}

static bool read_regular_file(const char *path, struct buf *text, struct err *err)
{
    OWNED char *parent = path_parent(path);
    OWNED_FD int folder = dir_open(parent, err);
    return folder >= 0 && file_read_beneath(folder, path_name(path), text, err);
}

/* As `strings` would show it: an editor's swap file holds whole lines between its NULs. */
static void split_at_nuls(struct buf *text)
{
    for (size_t i = 0; i < text->len; i++)
        if (!text->data[i])
            text->data[i] = '\n';
}

enum secrets credential_file_scan(const char *path, struct buf *filtered)
{
    struct err err;
    const char *name = path_name(path);
    bool is_mere_config = credential_file_kind(name) == FILE_CONFIG;
    OWNED_BUF struct buf text = BUF_CAPPED(SCANNED_MAX);
    OWNED_BUF struct buf tidy = {0};
    OWNED_BUF struct buf unused = {0};
    OWNED_BUF struct buf unused_tidy = {0};
    if (!read_regular_file(path, &text, &err))
        return err.cause == ENOENT || (text.overflowed && is_mere_config) ? SECRETS_NONE
                                                                          : SECRETS_WHOLE;
    bool is_binary = strlen(buf_str(&text)) != text.len;
    if (credential_file_is_key_store(name) || (is_binary && str_ends(name, ".key")))
        return text.len ? SECRETS_WHOLE : SECRETS_NONE;
    if (!is_binary && filter_changes(&text, filtered ? filtered : &unused))
        return SECRETS_FILTERED;
    text_normalize(buf_str(&text), text.len, &tidy);
    if (!str_eq(buf_str(&tidy), buf_str(&text)) && filter_changes(&tidy, &unused_tidy))
        return SECRETS_WHOLE;
    split_at_nuls(&text);
    if (is_binary && filter_changes(&text, &unused))
        return SECRETS_WHOLE;
    return !is_mere_config && credential_text_is_bare_secret(buf_str(&tidy)) ? SECRETS_WHOLE
                                                                             : SECRETS_NONE;
}

static size_t occurrences(const char *text, const char *part)
{
    size_t count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

bool credential_file_has_token(const char *path)
{
    OWNED_BUF struct buf text = BUF_CAPPED(SCANNED_MAX);
    OWNED_BUF struct buf filtered = {0};
    (void)read_regular_file(path, &text, ERR_IGNORED); /* of a long file, its start */
    if (!filter_changes(&text, &filtered))
        return false;
    for (size_t i = 0; i < VENDOR_SHAPE_COUNT; i++)
        if (occurrences(buf_str(&filtered), VENDOR_SHAPES[i].prefix) <
            occurrences(buf_str(&text), VENDOR_SHAPES[i].prefix))
            return true;
    return strstr(buf_str(&filtered), REDACTED "@") != NULL;
}

bool credential_file_has_token_or_key(const char *path)
{
    OWNED_BUF struct buf text = BUF_CAPPED(SCANNED_MAX);
    if (!read_regular_file(path, &text, ERR_IGNORED) || strlen(buf_str(&text)) != text.len)
        return false;
    return strstr(buf_str(&text), " PRIVATE KEY-----") ||
           strstr(buf_str(&text), " PRIVATE KEY BLOCK-----") || credential_file_has_token(path);
}
