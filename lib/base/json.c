#include "base/base.h"

#include <string.h>

void json_release(json_t **value)
{
    json_decref(*value);
    *value = NULL;
}

json_t *json_at(json_t *root, const char *path)
{
    OWNED char *copy = str_dup(path);
    char *rest = NULL;
    for (char *key = strtok_r(copy, ".", &rest); key; key = strtok_r(NULL, ".", &rest))
        root = json_object_get(root, key);
    return json_is_null(root) ? NULL : root;
}

const char *json_text_at(json_t *root, const char *path)
{
    const char *text = json_string_value(json_at(root, path));
    return text ? text : "";
}

int64_t json_count_at(json_t *root, const char *path)
{
    return json_integer_value(json_at(root, path));
}

json_t *json_bytes(const char *bytes, size_t length)
{
    OWNED_BUF struct buf valid = {0};
    for (size_t at = 0; at < length;) {
        size_t size = bytes[at] ? utf8_length(bytes + at, length - at) : 1;
        if (size)
            buf_add_bytes(&valid, bytes + at, size);
        else
            buf_add(&valid, "\xef\xbf\xbd");
        at += size ? size : 1;
    }
    return json_stringn(buf_str(&valid), valid.len);
}

json_t *json_text(const char *text)
{
    return text ? json_bytes(text, strlen(text)) : json_null();
}

json_t *json_from_buf(const struct buf *text)
{
    size_t bom = strncmp(buf_str(text), "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    return json_loadb(buf_str(text) + bom, text->len - bom, 0, NULL);
}

static int add_dumped(const char *bytes, size_t length, void *out)
{
    buf_add_bytes(out, bytes, length);
    return 0;
}

void buf_add_json(struct buf *out, const json_t *value, size_t flags)
{
    json_dump_callback(value, add_dumped, out, flags | JSON_ENCODE_ANY);
}

json_t *json_from_strs(const struct strs *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, json_text(list->items[i]));
    return array;
}

void json_to_strs(json_t *array, struct strs *list)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_is_string(json_array_get(array, i)))
            strs_add(list, json_string_value(json_array_get(array, i)));
}
