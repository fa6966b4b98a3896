/* Results, on stdout. */
#pragma once

#include "base/err.h"
#include "base/json.h"

/* One line, with unprintable bytes escaped. main reports a failure to write. */
void print_line(const char *format, ...) PRINTF(1, 2);
bool print_bytes(const char *bytes, size_t length);
void print_text(const char *text); /* our own, as it is */
/* A word such as ok or broken, padded to width, in the colour of its meaning. It ends no line. */
void print_verdict(const char *word, int width);
void print_json(const json_t *value);

struct column {
    const char *title, *key;
};
/* An array of objects, in aligned columns. */
void print_table(json_t *rows, const struct column *columns, size_t count);

bool output_flush(struct err *err);
