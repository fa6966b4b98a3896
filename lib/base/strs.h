/* A list that owns its strings. */
#pragma once

#include "base/mem.h"

#include <stdbool.h>

struct strs {
    char **items; /* NULL-terminated once anything is added, so it can serve as argv or envp */
    size_t count;
};
#define OWNED_STRS CLEANUP(strs_free)

void strs_add(struct strs *list, const char *text);
void strs_add_all(struct strs *list, const struct strs *more);
void strs_keep(struct strs *list, char *text); /* takes ownership */
void strs_addf(struct strs *list, const char *format, ...) PRINTF(2, 3);
/* Adds the pieces of text between any of the separators, leaving out empty ones. */
void strs_split(struct strs *list, const char *text, const char *separators);
bool strs_has(const struct strs *list, const char *text);
void strs_remove(struct strs *list, const char *text); /* the first that equals it */
void strs_sort(struct strs *list);
char *strs_join(const struct strs *list, const char *separator);
void strs_free(struct strs *list);

/* For lists of NAME=VALUE. A later assignment replaces an earlier one. */
void strs_assign(struct strs *list, const char *assignment);
const char *strs_value(const struct strs *list, const char *name);

bool str_eq(const char *a, const char *b); /* NULL equals only NULL */
bool str_starts(const char *text, const char *prefix);
bool str_ends(const char *text, const char *suffix);
