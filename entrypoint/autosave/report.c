#include "entrypoint/autosave/report.h"

#include "base/encode.h"

#include <stdlib.h>
#include <string.h>

void report_free(struct report *report)
{
    for (size_t i = 0; report->sections && i < kind_count; i++) {
        changes_free(&report->sections[i].changes);
        free(report->sections[i].error);
    }
    free(report->sections);
    buf_free(&report->history.text);
}

bool report_redact(const struct report *report, const char *text, struct buf *out)
{
    size_t start = out->len;
    redact_all(report->redactor, text, strlen(text), out);
    return str_eq(buf_str(out) + start, text);
}

static bool filter_item(const struct report *report, struct item *item, struct items *owner)
{
    bool filtered = false;
    for (size_t i = 0; item && i < ITEM_FIELDS; i++) {
        OWNED_BUF struct buf clean = {0};
        if (&item->fields[i] == &item->fingerprint || !*item->fields[i] ||
            report_redact(report, item->fields[i], &clean))
            continue;
        item->fields[i] = pool_keep(&owner->strings, buf_take(&clean));
        filtered = true;
    }
    return filtered;
}

void report_filter(struct report *report)
{
    for (size_t i = 0; i < kind_count; i++) {
        struct changes *changes = &report->sections[i].changes;
        for (size_t at = 0; at < changes->count; at++) {
            struct change *change = &changes->items[at];
            (void)filter_item(report, change->before, &changes->before);
            change->filtered = filter_item(report, change->after, &changes->after);
        }
    }
}

static void add_field(struct buf *out, const char *before, const char *field, const char *after)
{
    if (!*field)
        return;
    buf_add(out, before);
    buf_add_printable(out, field, strlen(field));
    buf_add(out, after);
}

void report_add_item(struct buf *out, const struct kind *kind, const struct item *item)
{
    add_field(out, "", item->name, kind->assigns ? "=" : "");
    add_field(out, kind->assigns ? "" : " ", item->version, "");
    add_field(out, " [", item->location, "]");
    add_field(out, " (", item->detail, ")");
    add_field(out, " <- ", item->source, "");
    buf_add(out, item->dependency ? " (dependency)" : "");
}

static void add_count(struct buf *out, size_t count, const char *noun)
{
    if (count)
        buf_addf(out, "%s%zu %s%s", out->len ? ", " : "", count, noun, count == 1 ? "" : "s");
}

void report_add_content(struct buf *out, const struct report *report)
{
    OWNED_BUF struct buf counts = {0};
    for (size_t i = 0; i < kind_count; i++)
        add_count(&counts, report->sections[i].changes.count, report->sections[i].kind->noun);
    add_count(&counts, report->history.count, "command");
    buf_add(out, buf_str(&counts));
}
