/* Conveniences over jansson. Getters take a dotted path and treat missing and null alike. */
#pragma once

#include "base/buf.h"
#include "base/strs.h"
#include <jansson.h>
#include <stdint.h>

#define OWNED_JSON CLEANUP(json_release)
void json_release(json_t **value);

json_t *json_at(json_t *root, const char *path);          /* borrowed, or NULL */
const char *json_text_at(json_t *root, const char *path); /* "" unless it is a string */
int64_t json_count_at(json_t *root, const char *path);    /* 0 unless it is an integer */

/* A string from any bytes: what is not UTF-8 becomes U+FFFD. NULL gives null. */
json_t *json_text(const char *text);
json_t *json_from_buf(const struct buf *text); /* NULL unless it is an object or array */
void buf_add_json(struct buf *out, const json_t *value, size_t flags);

json_t *json_from_strs(const struct strs *list);
void json_to_strs(json_t *array, struct strs *list); /* skips what is not a string */

/* From now on jansson wipes the memory that it lets go. Call it before parsing a credential. */
void json_wipe_on_free(void);
