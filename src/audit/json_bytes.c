#include "audit/json_bytes.h"

json_t *json_bytes_string(const char *bytes)
{
    return bytes ? json_string_nocheck(bytes) : json_null();
}

void json_bytes_set(json_t *object, const char *key, const char *bytes)
{
    json_object_set_new_nocheck(object, key, json_bytes_string(bytes));
}

static void widen(const char *bytes, struct buf *out)
{
    for (const unsigned char *c = (const unsigned char *)bytes; *c; c++) {
        if (*c >= 0x80)
            buf_add_char(out, (char)(0xc0 | *c >> 6));
        buf_add_char(out, (char)(*c & (*c >= 0x80 ? 0xbf : 0x7f)));
    }
}

static void narrow(const char *text, struct buf *out)
{
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        bool is_pair = *c >= 0x80 && c[1];
        buf_add_char(out, (char)(is_pair ? *c << 6 | (c[1] & 0x3f) : *c));
        c += is_pair;
    }
}

static json_t *recode(json_t *value, void (*convert)(const char *, struct buf *))
{
    OWNED_BUF struct buf text = {0};
    if (json_is_string(value)) {
        convert(json_string_value(value), &text);
        return json_bytes_string(buf_str(&text));
    }
    if (!json_is_object(value) && !json_is_array(value))
        return json_incref(value);
    json_t *copy = json_is_object(value) ? json_object() : json_array();
    const char *key;
    json_t *member;
    json_object_foreach (value, key, member) {
        buf_truncate(&text, 0);
        convert(key, &text);
        json_object_set_new_nocheck(copy, buf_str(&text), recode(member, convert));
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_append_new(copy, recode(json_array_get(value, i), convert));
    return copy;
}

void json_bytes_dump(json_t *value, struct buf *out)
{
    OWNED_JSON json_t *wide = recode(value, widen);
    buf_add_json(out, wide, JSON_COMPACT);
}

json_t *json_bytes_load(const struct buf *text)
{
    OWNED_JSON json_t *wide = json_from_buf(text);
    return recode(wide, narrow);
}
