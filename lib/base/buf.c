#include "base/base.h"

#include <stdlib.h>
#include <string.h>

/* Not realloc, which would leave an unwiped copy behind. */
static void grow(struct buf *buf, size_t needed)
{
    size_t room = buf->room ? buf->room * 2 : 128;
    if (room < needed)
        room = needed;
    char *data = mem_resize(NULL, room, 1);
    if (buf->data) {
        memcpy(data, buf->data, buf->len);
        mem_wipe(buf->data, buf->len);
        free(buf->data);
    }
    buf->data = data;
    buf->room = room;
}

void buf_add_bytes(struct buf *buf, const void *bytes, size_t length)
{
    if (buf->overflowed || (buf->cap && length > buf->cap - buf->len)) {
        buf->overflowed = true;
        return;
    }
    if (!buf->data || buf->len + length >= buf->room)
        grow(buf, buf->len + length + 1);
    if (length)
        memcpy(buf->data + buf->len, bytes, length);
    buf->len += length;
    buf->data[buf->len] = '\0';
}

void buf_add(struct buf *buf, const char *text)
{
    buf_add_bytes(buf, text, strlen(text));
}

void buf_add_char(struct buf *buf, char c)
{
    buf_add_bytes(buf, &c, 1);
}

void buf_addf(struct buf *buf, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    OWNED char *text = str_vfmt(format, args);
    va_end(args);
    size_t length = strlen(text);
    buf_add_bytes(buf, text, length);
    mem_wipe(text, length);
}

const char *buf_str(const struct buf *buf)
{
    return buf->data ? buf->data : "";
}

char *buf_take(struct buf *buf)
{
    char *text = buf->data ? buf->data : str_dup("");
    *buf = BUF_CAPPED(buf->cap);
    return text;
}

void buf_drop(struct buf *buf, size_t length)
{
    if (length > buf->len)
        length = buf->len;
    if (!length)
        return;
    memmove(buf->data, buf->data + length, buf->len - length);
    buf_truncate(buf, buf->len - length);
}

void buf_truncate(struct buf *buf, size_t length)
{
    if (length >= buf->len)
        return;
    mem_wipe(buf->data + length, buf->len - length);
    buf->len = length;
}

void buf_free(struct buf *buf)
{
    mem_wipe(buf->data, buf->len);
    free(buf->data);
    *buf = BUF_CAPPED(buf->cap);
}
