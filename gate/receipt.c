/* Each kind of line has a limit of its own, so that a flood of one hides none of the others. */
#include "gate/gate.h"

#include <stdlib.h>

static json_t *pick(json_t *entry, const char *keys)
{
    OWNED_STRS struct strs names = {0};
    json_t *picked = json_object();
    strs_split(&names, keys, " ");
    for (size_t i = 0; i < names.count; i++)
        if (json_object_get(entry, names.items[i]))
            json_object_set(picked, names.items[i], json_object_get(entry, names.items[i]));
    return picked;
}

static bool has_room(struct run_receipt *receipt, size_t *count, size_t limit)
{
    if (*count == limit) {
        receipt->left_out++;
        return false;
    }
    ++*count;
    return true;
}

static json_t *host_row(struct run_receipt *receipt, json_t *entry)
{
    const char *decision = json_text_at(entry, "decision"), *host = json_text_at(entry, "host");
    OWNED char *key = str_fmt("%s %s %d", decision, host, (int)json_count_at(entry, "port"));
    if (!*host || json_object_get(receipt->seen, key))
        return NULL;
    if (str_eq(decision, "allowed") ? !has_room(receipt, &receipt->reached, LIMIT_RECEIPT_REACHED)
                                    : !has_room(receipt, &receipt->refused, LIMIT_RECEIPT_REFUSED))
        return NULL;
    json_object_set_new(receipt->seen, key, json_true());
    return pick(entry, "host port decision reason");
}

json_t *run_receipt_add(struct run_receipt *receipt, json_t *entry, int64_t write)
{
    OWNED_JSON json_t *line = json_pack("{s:o*}", "host", host_row(receipt, entry));
    if (write && has_room(receipt, &receipt->writes, LIMIT_RECEIPT_WRITES)) {
        json_object_set_new(line, "write", pick(entry, "time method host path mutations"));
        json_object_set_new(line, "number", json_integer(write));
    }
    return json_object_size(line) ? json_incref(line) : NULL;
}

void run_receipt_free(struct run_receipt *receipt)
{
    free(receipt->run);
    json_release(&receipt->seen);
}
