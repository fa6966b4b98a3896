#include "gate/message.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *message_header(const struct message *message, const char *name)
{
    for (size_t i = 0; i < message->names.count; i++)
        if (strcasecmp(message->names.items[i], name) == 0)
            return message->values.items[i];
    return NULL;
}

size_t message_count(const struct message *message, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < message->names.count; i++)
        count += strcasecmp(message->names.items[i], name) == 0;
    return count;
}

static void remove_at(struct strs *list, size_t at)
{
    free(list->items[at]);
    memmove(list->items + at, list->items + at + 1, (list->count - at) * sizeof *list->items);
    list->count--;
}

void message_drop(struct message *message, const char *name)
{
    for (size_t i = message->names.count; i-- > 0;) {
        if (strcasecmp(message->names.items[i], name) != 0)
            continue;
        remove_at(&message->names, i);
        remove_at(&message->values, i);
    }
}

void buf_add_head_end(struct buf *out, const struct message *message, bool in_chunks)
{
    if (in_chunks)
        buf_add(out, "Transfer-Encoding: chunked\r\n");
    else if (message->has_length)
        buf_addf(out, "Content-Length: %" PRIu64 "\r\n", message->length);
    if (message->is_websocket)
        buf_add(out, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
    buf_add(out, "\r\n");
}
