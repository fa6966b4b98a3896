/* The real credentials, and the one place where a placeholder turns into one. */
#pragma once

#include "policy/policy.h"

/* The forms in which a secret might turn up in text: plain, URL-encoded, as JSON, or in base64. A
 * list of them has each ended by NUL. */

void secret_encodings_add(struct buf *out, const char *text);
/* Where text first shows one of them, whatever its case; else NULL. */
const char *secret_encodings_find(const struct buf *encodings, const char *text, size_t *length);

/* Overwrites each that is long enough to be no accident. Returns how many bytes at the end may be
 * the start of one, judged by nothing of the secrets but their length. */
size_t secret_encodings_overwrite(const struct buf *encodings, struct buf *bytes);

#define VAULT_GITHUB "github"

struct vault_entry {
    char *name, *placeholder;
    struct authority *hosts;
    size_t host_count;
    struct secret *value;
};

struct vault {
    struct vault_entry *entries;
    size_t count;
};

/* Replaces the secret of that name. An empty value withdraws it. */
bool vault_put(struct vault *vault, const char *name, const char *placeholder,
               const struct strs *hosts, const char *value, struct err *err);
void vault_free(struct vault *vault);

const char *vault_placeholder(const struct vault *vault, const char *name); /* or NULL */
bool vault_serves(const struct vault *vault, const struct authority *target);

/* If this is an authentication header whose credential is a placeholder for the target, adds the
 * value that goes upstream and returns the secret's name. Else NULL. */
const char *vault_swap(const struct vault *vault, const struct authority *target, const char *name,
                       const char *value, struct buf *out);

/* The encodings in which the target's secrets might come back. With no target, those of every
 * secret and placeholder. */
void vault_secret_encodings(const struct vault *vault, const struct authority *target,
                            struct buf *out);
