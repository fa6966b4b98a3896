#include "gate/vault.h"

#include "policy/github/wall.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    HTTPS_PORT = 443
};

static void entry_free(struct vault_entry *entry)
{
    free(entry->name);
    free(entry->placeholder);
    free(entry->hosts);
    secret_free(&entry->value);
}

static struct vault_entry *find(const struct vault *vault, const char *name)
{
    for (size_t i = 0; i < vault->count; i++)
        if (str_eq(vault->entries[i].name, name))
            return &vault->entries[i];
    return NULL;
}

static void remove_entry(struct vault *vault, const char *name)
{
    struct vault_entry *entry = find(vault, name);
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
    const struct vault_entry *entry = find(vault, name);
    return entry ? entry->placeholder : NULL;
}

bool vault_entry_serves(const struct vault_entry *entry, const struct authority *target)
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
