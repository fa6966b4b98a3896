#include "gate/vault.h"

#include "base/encode.h"

#include <sodium.h>
#include <string.h>
#include <strings.h>

enum {
    BASE64 = sodium_base64_VARIANT_ORIGINAL,
    SPELLING_MIN = 4, /* a shorter piece of base64 turns up anywhere */
};

/* Closed lists: a server may store or repeat what it finds in any other header or scheme. */
static const char *const key_headers[] = {
    "x-api-key",
    "x-goog-api-key",
    "api-key",
    "apikey",
    "x-api-token",
    "x-auth-key",
    "x-auth-token",
    "x-access-token",
    "private-token",
    "x-vault-token",
    "circle-token",
    "dd-api-key",
    "xi-api-key",
    "x-figma-token",
    "x-subscription-token",
    "ocp-apim-subscription-key",
};
static const char *const schemes[] = {"",     "Bearer ", "token ",  "Bot ",
                                      "Key ", "ApiKey ", "Api-Key "};

static bool is_among(const char *text, size_t length, const char *const *list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strlen(list[i]) == length && strncasecmp(text, list[i], length) == 0)
            return true;
    return false;
}

void buf_add_base64(struct buf *out, const char *bytes, size_t length)
{
    size_t size = sodium_base64_encoded_len(length, BASE64);
    OWNED char *text = mem_alloc(size);
    buf_add(out, sodium_bin2base64(text, size, (const unsigned char *)bytes, length, BASE64));
    mem_wipe(text, size);
}

static void add_value(struct buf *out, const struct vault_entry *entry)
{
    buf_add(out, secret_open(entry->value));
    secret_close(entry->value);
}

/* The placeholder must be the whole password, or the whole user. */
static bool swap_basic(const struct vault_entry *entry, const char *encoded, struct buf *out)
{
    size_t room = strlen(encoded), length = 0;
    OWNED char *user = mem_alloc(room + 1);
    if (sodium_base642bin((unsigned char *)user, room, encoded, room, NULL, &length, NULL,
                          BASE64) ||
        strlen(user) != length || !strchr(user, ':'))
        return false;
    char *password = strchr(user, ':');
    *password++ = '\0';
    OWNED_BUF struct buf pair = {0};
    if (str_eq(password, entry->placeholder)) {
        buf_addf(&pair, "%s:", user);
        add_value(&pair, entry);
    } else if (str_eq(user, entry->placeholder)) {
        add_value(&pair, entry);
        buf_addf(&pair, ":%s", password);
    } else {
        return false;
    }
    buf_add(out, "Basic ");
    buf_add_base64(out, pair.data, pair.len);
    return true;
}

static bool swap(const struct vault_entry *entry, const char *name, const char *value,
                 struct buf *out)
{
    bool is_key = is_among(name, strlen(name), key_headers, COUNT(key_headers));
    if (is_key ? str_eq(entry->name, VAULT_GITHUB) : strcasecmp(name, "Authorization") != 0)
        return false;
    size_t scheme = !is_key && strchr(value, ' ') ? strcspn(value, " ") + 1 : 0;
    const char *credential = value + scheme + strspn(value + scheme, " ");
    if (scheme && strncasecmp(value, "Basic ", scheme) == 0)
        return swap_basic(entry, credential, out);
    if (!is_among(value, scheme, schemes, COUNT(schemes)) ||
        !str_eq(credential, entry->placeholder))
        return false;
    buf_add_bytes(out, value, scheme);
    add_value(out, entry);
    return true;
}

const char *vault_swap(const struct vault *vault, const struct authority *target, const char *name,
                       const char *value, struct buf *out)
{
    for (size_t i = 0; i < vault->count; i++)
        if (vault_entry_serves(&vault->entries[i], target) &&
            swap(&vault->entries[i], name, value, out))
            return vault->entries[i].name;
    return NULL;
}

/* Base64 spells a value in three ways, by what comes before it. The characters at either end
 * depend on its neighbours, and are left out. */
void spellings_add(struct buf *out, const char *text)
{
    buf_add_bytes(out, text, strlen(text) + 1);
    buf_add_urlencoded(out, text);
    buf_add_char(out, '\0');
    for (size_t before = 0; before < 3; before++) {
        OWNED_BUF struct buf shifted = {0};
        OWNED_BUF struct buf encoded = {0};
        buf_add_bytes(&shifted, "::", before);
        buf_add(&shifted, text);
        buf_add_base64(&encoded, shifted.data, shifted.len);
        size_t start = (before * 4 + 2) / 3, end = shifted.len * 4 / 3;
        if (end < start + SPELLING_MIN)
            continue;
        buf_add_bytes(out, encoded.data + start, end - start);
        buf_add_char(out, '\0');
    }
}

void vault_spellings(const struct vault *vault, const struct authority *target, struct buf *out)
{
    for (size_t i = 0; i < vault->count; i++) {
        const struct vault_entry *entry = &vault->entries[i];
        if (target && !vault_entry_serves(entry, target))
            continue;
        spellings_add(out, secret_open(entry->value));
        secret_close(entry->value);
        if (!target)
            spellings_add(out, entry->placeholder);
    }
}

const char *spellings_find(const struct buf *spellings, const char *text, size_t *length)
{
    const char *first = NULL;
    for (size_t at = 0; at < spellings->len; at += strlen(spellings->data + at) + 1) {
        const char *found = strcasestr(text, spellings->data + at);
        if (found && (!first || found < first)) {
            first = found;
            *length = strlen(spellings->data + at);
        }
    }
    return first;
}
