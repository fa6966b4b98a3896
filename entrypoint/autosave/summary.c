/* summary.md. Every name and value stands in a code span, where Markdown means nothing. */
#include "entrypoint/autosave/report.h"

#include "base/encode.h"

#include <string.h>

enum {
    FORMAT = 1,
    LISTED_MAX = 100,
    RECENT_COMMAND_BYTES = 2000,
};

static void add_span(const struct report *report, struct buf *out, const char *text)
{
    OWNED_BUF struct buf clean = {0};
    (void)report_redact(report, text, &clean);
    buf_add_markdown_span(out, buf_str(&clean));
}

static void add_item(const struct report *report, struct buf *out, const struct kind *kind,
                     const struct item *item)
{
    OWNED_BUF struct buf text = {0};
    report_add_item(&text, kind, item);
    add_span(report, out, buf_str(&text));
}

static void add_change(const struct report *report, struct buf *out, const struct kind *kind,
                       const struct change *change)
{
    buf_add(out, !change->before ? "- Added " : change->after ? "- Changed " : "- Removed ");
    add_item(report, out, kind, change_subject(change));
    if (change->before && change->after) {
        buf_add(out, ", which was ");
        add_item(report, out, kind, change->before);
    }
    buf_add_char(out, '\n');
}

static void add_section(const struct report *report, struct buf *out, const struct section *section)
{
    const struct kind *kind = section->kind;
    size_t asked = 0;
    buf_addf(out, "\n## %s\n\n", kind->title);
    if (section->error) {
        buf_add(out, "- Could not be read at this save, so later changes are missing: ");
        add_span(report, out, section->error);
        buf_add_char(out, '\n');
    }
    for (size_t i = 0; i < section->changes.count; i++) {
        const struct change *change = &section->changes.items[i];
        if (!change_subject(change)->dependency && ++asked <= LISTED_MAX)
            add_change(report, out, kind, change);
    }
    if (asked > LISTED_MAX)
        buf_addf(out, "- %zu more: see `%s.diff`\n", asked - LISTED_MAX, kind->name);
    size_t others = section->changes.count - asked;
    if (others)
        buf_addf(out, "- %zu %s: see `%s.diff`\n", others,
                 others == 1 ? "dependency" : "dependencies", kind->name);
}

static void add_history(struct buf *out, const struct buf *history)
{
    const char *recent = buf_str(history);
    if (history->len > RECENT_COMMAND_BYTES) {
        recent = strchrnul(recent + history->len - RECENT_COMMAND_BYTES, '\n');
        recent += *recent == '\n';
    }
    buf_add(out, "\n## Commands\n\nAll are in `history.txt`. The latest:\n\n");
    buf_add_markdown_block(out, recent, strlen(recent));
}

void summary_write(const struct report *report, struct buf *out)
{
    buf_addf(out, "<!-- sandbox autosave, format %d -->\n# What changed in the sandbox\n\n",
             FORMAT);
    add_span(report, out, report->login);
    buf_add(out, ", since ");
    add_span(report, out, report->started);
    buf_add(out, ": ");
    report_add_content(out, report);
    buf_add(out, ".\n");
    for (size_t i = 0; i < kind_count; i++)
        if (report->sections[i].changes.count || report->sections[i].error)
            add_section(report, out, &report->sections[i]);
    if (report->history.count)
        add_history(out, &report->history.text);
}
