#include "gate/vault.h"

#include "policy/github/wall.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {

    HTTPS_PORT = 443,
};

static void entry_free(struct vault_entry *entry)
{
    free(entry->name);
    free(entry->placeholder);
    free(entry->hosts);
    secret_free(&entry->value);
}

static struct vault_entry *find_entry(const struct vault *vault, const char *name)
{
    for (size_t i = 0; i < vault->count; i++)
        if (str_eq(vault->entries[i].name, name))
            return &vault->entries[i];
    return NULL;
}

static void remove_entry(struct vault *vault, const char *name)
{
    struct vault_entry *entry = find_entry(vault, name);
    if (!entry)
        return;
    entry_free(entry);
    *entry = vault->entries[--vault->count];
}

static bool fits_a_header(struct secret *secret)
{
    const char *text = secret_open(secret);
    while (*text && !iscntrl((unsigned char)*text))
        text++;
    bool fits = !*text && secret_length(secret) && secret_length(secret) <= SECRET_MAX;
    secret_close(secret);
    return fits;
}

static bool entry_fill(struct vault_entry *entry, const struct strs *hosts, struct err *err)
{
    if (!*entry->name || !*entry->placeholder)
        return err_set(err, "a secret needs a name and a placeholder");
    if (!fits_a_header(entry->value)) {
        err_set(err, "the value of %s cannot go in an HTTP header", entry->name);
        return err_hint(err, "Give one line of at most %d bytes.", SECRET_MAX);
    }
    entry->hosts = mem_resize(NULL, hosts->count, sizeof *entry->hosts);
    for (; entry->host_count < hosts->count; entry->host_count++) {
        const char *host = hosts->items[entry->host_count];
        if (!authority_parse(host, strlen(host), HTTPS_PORT, &entry->hosts[entry->host_count]))
            return err_set(err, "\"%.120s\" is not a host for %s", host, entry->name);
    }
    return true;
}

bool vault_put(struct vault *vault, const char *name, const char *placeholder,
               const struct strs *hosts, const char *value, struct err *err)
{
    if (!*value) {
        remove_entry(vault, name);
        return true;
    }
    struct vault_entry entry = {.name = str_dup(name),
                                .placeholder = str_dup(placeholder),
                                .value = secret_from(value, strlen(value))};
    if (!entry_fill(&entry, hosts, err)) {
        entry_free(&entry);
        return false;
    }
    remove_entry(vault, name);
    vault->entries = mem_resize(vault->entries, vault->count + 1, sizeof entry);
    vault->entries[vault->count++] = entry;
    return true;
}

void vault_free(struct vault *vault)
{
    for (size_t i = 0; i < vault->count; i++)
        entry_free(&vault->entries[i]);
    free(vault->entries);
    *vault = (struct vault){0};
}

const char *vault_placeholder(const struct vault *vault, const char *name)
{
    const struct vault_entry *entry = find_entry(vault, name);
    return entry ? entry->placeholder : NULL;
}

static bool vault_entry_serves(const struct vault_entry *entry, const struct authority *target)
{
    if (str_eq(entry->name, VAULT_GITHUB))
        return target->port == HTTPS_PORT && github_gets_token(target->host);
    for (size_t i = 0; i < entry->host_count; i++)
        if (authority_equal(&entry->hosts[i], target))
            return true;
    return false;
}

bool vault_serves(const struct vault *vault, const struct authority *target)
{
    for (size_t i = 0; i < vault->count; i++)
        if (vault_entry_serves(&vault->entries[i], target))
            return true;
    return false;
}

/* The swap of a placeholder for its secret. */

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
    const char *password;
    OWNED char *user = url_decode_basic_auth(encoded, &password);
    if (!user)
        return false;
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
