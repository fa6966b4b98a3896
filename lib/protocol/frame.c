#include "protocol/protocol.h"

#include <string.h>

enum frame_state frame_parse(const char *bytes, size_t length, size_t max, struct frame *frame)
{
    const unsigned char *head = (const unsigned char *)bytes;
    if (length < FRAME_HEAD)
        return FRAME_PARTIAL;
    size_t size = (size_t)head[4] << 24 | (size_t)head[5] << 16 | (size_t)head[6] << 8 | head[7];
    if (head[1] || head[2] || head[3] || size > max)
        return FRAME_INVALID;
    *frame = (struct frame){(enum frame_type)head[0], bytes + FRAME_HEAD, size};
    return length - FRAME_HEAD < size ? FRAME_PARTIAL : FRAME_WHOLE;
}

void frame_add_head(struct buf *out, enum frame_type type, size_t length)
{
    unsigned char head[FRAME_HEAD] = {(unsigned char)type};
    for (size_t i = 0; i < 4; i++)
        head[FRAME_HEAD - 1 - i] = (unsigned char)(length >> 8 * i);
    buf_add_bytes(out, head, sizeof head);
}

void frame_add(struct buf *out, enum frame_type type, const void *bytes, size_t length)
{
    frame_add_head(out, type, length);
    buf_add_bytes(out, bytes, length);
}

void field_add(struct buf *payload, const char *key, const char *value)
{
    buf_add(payload, key);
    buf_add_char(payload, '=');
    buf_add_bytes(payload, value, strlen(value) + 1);
}

void field_add_count(struct buf *payload, const char *key, int64_t value)
{
    OWNED char *text = str_fmt("%lld", (long long)value);
    field_add(payload, key, text);
}

void field_add_all(struct buf *payload, const char *key, const struct strs *values)
{
    for (size_t i = 0; i < values->count; i++)
        field_add(payload, key, values->items[i]);
}

static const char *next_value(const struct frame *frame, const char *key, size_t *at)
{
    while (*at < frame->length) {
        const char *field = frame->bytes + *at;
        const char *end = memchr(field, '\0', frame->length - *at);
        if (!end)
            break;
        *at += (size_t)(end - field) + 1;
        if (str_starts(field, key) && field[strlen(key)] == '=')
            return field + strlen(key) + 1;
    }
    return NULL;
}

const char *field_text(const struct frame *frame, const char *key)
{
    size_t at = 0;
    const char *value = next_value(frame, key, &at);
    return value ? value : "";
}

int64_t field_count(const struct frame *frame, const char *key)
{
    int64_t count = 0;
    return parse_count(field_text(frame, key), INT64_MAX / 2, &count) ? count : 0;
}

void field_all(const struct frame *frame, const char *key, struct strs *values)
{
    size_t at = 0;
    for (const char *value; (value = next_value(frame, key, &at));)
        strs_add(values, value);
}

void frame_add_error(struct buf *out, const struct err *err)
{
    OWNED_BUF struct buf payload = {0};
    field_add_count(&payload, "kind", err->kind);
    field_add(&payload, "code", err_code_name(err));
    field_add(&payload, "text", err->text);
    field_add(&payload, "cure", err->hint);
    field_add_count(&payload, "transient", err->is_transient);
    frame_add(out, FRAME_ERROR, payload.data, payload.len);
}

bool frame_read_error(const struct frame *frame, struct err *err)
{
    err_set(err, "%s", field_text(frame, "text"));
    if (field_count(frame, "kind") == ERR_REFUSED)
        err->kind = ERR_REFUSED;
    err->code = err_code_from_name(field_text(frame, "code"));
    err->is_transient = field_count(frame, "transient") != 0;
    return err_hint(err, "%s", field_text(frame, "cure"));
}
