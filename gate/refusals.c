#include "gate/gate.h"

#include "protocol/paths.h"

#include <stdlib.h>

/* A flood of names that come once each pushes out only its own. */
static struct refusal *make_room(struct refusals *refusals)
{
    if (!refusals->items)
        refusals->items = mem_alloc(LIMIT_REFUSED_HOSTS * sizeof *refusals->items);
    if (refusals->count < LIMIT_REFUSED_HOSTS)
        return &refusals->items[refusals->count++];
    struct refusal *least = refusals->items;
    for (struct refusal *at = least; at < refusals->items + refusals->count; at++)
        if (at->count < least->count || (at->count == least->count && at->last_at < least->last_at))
            least = at;
    refusals->dropped++;
    least->count = 0;
    return least;
}

void refusals_add(struct refusals *refusals, const struct egress *egress,
                  const struct authority *target, json_t *entry)
{
    if (!*target->host || str_eq(target->host, GATE_PROBE_HOST) ||
        egress_judge(egress, target) == EGRESS_DENIED)
        return;
    struct refusal *refusal = NULL;
    for (size_t i = 0; i < refusals->count && !refusal; i++)
        if (authority_equal(&refusals->items[i].target, target))
            refusal = &refusals->items[i];
    refusal = refusal ? refusal : make_room(refusals);
    json_decref(refusal->entry);
    *refusal = (struct refusal){.target = *target,
                                .entry = json_incref(entry),
                                .was_unlisted = egress_judge(egress, target) == EGRESS_UNLISTED,
                                .count = refusal->count + 1,
                                .last_at = clock_wall_us()};
}

static int latest_first(const void *a, const void *b)
{
    int64_t one = ((const struct refusal *)a)->last_at,
            other = ((const struct refusal *)b)->last_at;
    return (one < other) - (one > other);
}

/* The log's filter has changed a name that holds a secret, and no command is offered for that. */
static json_t *describe(const struct refusal *refusal, const struct egress *egress)
{
    json_t *entry = refusal->entry;
    bool has_command =
        refusal->was_unlisted && str_eq(json_text_at(entry, "host"), refusal->target.host);
    OWNED char *item = has_command ? egress_item_for(refusal->target) : NULL;
    OWNED char *command = item ? egress_allow_command(egress, item) : NULL;
    return json_pack("{s:O,s:O,s:I,s:O,s:O?,s:o}", "host", json_object_get(entry, "host"), "port",
                     json_object_get(entry, "port"), "count", (json_int_t)refusal->count, "last_at",
                     json_object_get(entry, "time"), "reason", json_object_get(entry, "reason"),
                     "command", json_text(command));
}

json_t *refusals_list(const struct refusals *refusals, const struct egress *egress, int64_t after)
{
    OWNED struct refusal *open = mem_alloc((refusals->count + 1) * sizeof *open);
    size_t count = 0;
    for (size_t i = 0; i < refusals->count; i++) {
        const struct refusal *refusal = &refusals->items[i];
        if (refusal->last_at <= after)
            continue;
        enum egress_verdict verdict = egress_judge(egress, &refusal->target);
        if (refusal->was_unlisted ? verdict == EGRESS_UNLISTED : verdict != EGRESS_DENIED)
            open[count++] = *refusal;
    }
    qsort(open, count, sizeof *open, latest_first);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, describe(&open[i], egress));
    return list;
}

void refusals_free(struct refusals *refusals)
{
    for (size_t i = 0; i < refusals->count; i++)
        json_decref(refusals->items[i].entry);
    free(refusals->items);
    *refusals = (struct refusals){0};
}
