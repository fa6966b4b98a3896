#include "gate/vault.h"

#include <string.h>
#include <strings.h>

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

void vault_secret_encodings(const struct vault *vault, const struct authority *target,
                            struct buf *out)
{
    for (size_t i = 0; i < vault->count; i++) {
        const struct vault_entry *entry = &vault->entries[i];
        if (target && !vault_entry_serves(entry, target))
            continue;
        secret_encodings_add(out, secret_open(entry->value));
        secret_close(entry->value);
        if (!target)
            secret_encodings_add(out, entry->placeholder);
    }
}
