/* File names and git's values are bytes, and JSON is Unicode. The audit's values hold the bytes
 * as they are, and these calls carry them in and out. */
#pragma once

#include "base/json.h"

json_t *json_bytes_string(const char *bytes); /* NULL gives null */
void json_bytes_set(json_t *object, const char *key, const char *bytes);

/* Without loss: each byte is written as the character of that number. */
void json_bytes_dump(json_t *value, struct buf *out);
json_t *json_bytes_load(const struct buf *text); /* NULL unless it is an object or array */
