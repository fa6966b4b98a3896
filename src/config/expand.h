/* What a setting's value means: quotes, words, and $NAME, ${NAME} and ${NAME:-default}. */
#pragma once

#include "base/err.h"
#include "base/strs.h"

enum {
    VALUE_MAX = 32 << 10
};

struct variables {
    const char *(*get)(const void *context, const char *name); /* NULL if it is unset */
    const void *context;
};

/* With variables NULL, a $ is only a character. A ~ is left for whoever knows whose home it is. */
char *expand_value(const char *raw, const struct variables *variables, struct err *err);

/* Splits on the separators, then expands each word, so a variable never adds a word. */
bool expand_words(const char *raw, const char *separators, const struct variables *variables,
                  struct strs *words, struct err *err);

/* A file may quote a whole list. This takes such quotes off, and tells if they were single. */
char *expand_unquote_whole(const char *raw, bool *literal);
