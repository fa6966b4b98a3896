/* Writes the files of a save, with secrets filtered out. */
#include "entrypoint/autosave/report.h"

#include <stdint.h>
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

/* The second pass: appends the text, filtered, and returns whether it came through unchanged. */
static bool report_redact(const struct report *report, const char *text, struct buf *out)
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
        item->fields[i] = arena_keep(&owner->strings, buf_take(&clean));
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

/* These are printable, and on one line. */
static void report_add_item(struct buf *out, const struct kind *kind, const struct item *item)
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

/* NAME.diff: a line for each side of each change, and a hunk where a file's text differs. */

enum {
    CONTEXT = 3,
    CELLS_MAX = 1 << 22, /* past this, the lines that differ are shown as one replacement */
    FORMAT = 1,
    LISTED_MAX = 100,
    RECENT_COMMAND_BYTES = 2000,
};

struct span {
    char *const *lines;
    size_t count;
};

/* Each line keeps its newline, so that gaining or losing the last one is a difference. */
static void split_lines(const char *text, struct strs *lines)
{
    while (*text) {
        size_t length = strcspn(text, "\n");
        length += text[length] == '\n';
        strs_keep(lines, str_ndup(text, length));
        text += length;
    }
}

static void add_line(struct buf *out, char sign, const char *line)
{
    buf_add_char(out, sign);
    buf_add_printable_lines(out, line, strlen(line));
    if (!str_ends(line, "\n"))
        buf_add(out, "\n\\ No newline at end of file\n");
}

/* For each pair of positions, the length of the longest common subsequence from there on. */
static uint16_t *common_lengths(struct span old, struct span now)
{
    size_t width = now.count + 1;
    if (old.count + 1 > CELLS_MAX / width)
        return NULL;
    uint16_t *table = mem_alloc((old.count + 1) * width * sizeof *table);
    for (size_t i = old.count; i--;) {
        for (size_t j = now.count; j--;) {
            uint16_t *cell = &table[i * width + j];
            uint16_t skipping = cell[width] > cell[1] ? cell[width] : cell[1];
            *cell = str_eq(old.lines[i], now.lines[j]) ? (uint16_t)(cell[width + 1] + 1) : skipping;
        }
    }
    return table;
}

static void add_edits(struct buf *out, struct span old, struct span now)
{
    OWNED uint16_t *table = common_lengths(old, now);
    size_t width = now.count + 1;
    for (size_t i = 0, j = 0; i < old.count || j < now.count;) {
        bool both = i < old.count && j < now.count;
        if (both && str_eq(old.lines[i], now.lines[j])) {
            add_line(out, ' ', old.lines[i++]);
            j++;
        } else if (both ? !table || table[(i + 1) * width + j] >= table[i * width + j + 1]
                        : i < old.count) {
            add_line(out, '-', old.lines[i++]);
        } else {
            add_line(out, '+', now.lines[j++]);
        }
    }
}

static void add_hunk(struct buf *out, const char *before, const char *after)
{
    OWNED_STRS struct strs old = {0};
    OWNED_STRS struct strs now = {0};
    split_lines(before, &old);
    split_lines(after, &now);
    size_t shorter = old.count < now.count ? old.count : now.count, head = 0, tail = 0;
    while (head < shorter && str_eq(old.items[head], now.items[head]))
        head++;
    while (head + tail < shorter &&
           str_eq(old.items[old.count - 1 - tail], now.items[now.count - 1 - tail]))
        tail++;
    head = head > CONTEXT ? head - CONTEXT : 0;
    tail = tail > CONTEXT ? tail - CONTEXT : 0;
    struct span from = {head ? old.items + head : old.items, old.count - head - tail};
    struct span to = {head ? now.items + head : now.items, now.count - head - tail};
    buf_addf(out, "@@ -%zu,%zu +%zu,%zu @@\n", head + (from.count > 0), from.count,
             head + (to.count > 0), to.count);
    add_edits(out, from, to);
}

static void add_side(struct buf *out, const char *sign, const struct kind *kind,
                     const struct item *item)
{
    buf_add(out, sign);
    if (item)
        report_add_item(out, kind, item);
    else
        buf_add(out, "/dev/null");
    buf_add_char(out, '\n');
}

void diff_write(const struct report *report, const struct section *section, struct buf *out)
{
    OWNED_BUF struct buf plain = {0};
    OWNED_BUF struct buf hunks = {0};
    for (size_t i = 0; i < section->changes.count; i++) {
        const struct change *change = &section->changes.items[i];
        const char *before = change->before ? change->before->text : "";
        const char *after = change->after ? change->after->text : "";
        if (!str_eq(before, after)) {
            add_side(&hunks, "\n--- ", section->kind, change->before);
            add_side(&hunks, "+++ ", section->kind, change->after);
            add_hunk(&hunks, before, after);
        }
        if (change->before)
            add_side(&plain, "-", section->kind, change->before);
        if (change->after)
            add_side(&plain, "+", section->kind, change->after);
    }
    buf_add(&plain, buf_str(&hunks));
    (void)report_redact(report, buf_str(&plain), out);
}

/* summary.md. Every name and value stands in a code span, where Markdown means nothing. */

static void add_span(const struct report *report, struct buf *out, const char *text)
{
    OWNED_BUF struct buf clean = {0};
    (void)report_redact(report, text, &clean);
    buf_add_markdown_span(out, buf_str(&clean));
}

static void add_item_span(const struct report *report, struct buf *out, const struct kind *kind,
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
    add_item_span(report, out, kind, change_subject(change));
    if (change->before && change->after) {
        buf_add(out, ", which was ");
        add_item_span(report, out, kind, change->before);
    }
    buf_add_char(out, '\n');
}

static void add_summary_section(const struct report *report, struct buf *out,
                                const struct section *section)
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
            add_summary_section(report, out, &report->sections[i]);
    if (report->history.count)
        add_history(out, &report->history.text);
}

/* replay.sh. Kinds hand over commands as lists of words, and only this file quotes them. */

#define HAS_SECRET "a secret was removed from it"

static const char replay_opening[] =
    "#!/bin/sh\n"
    "# Reinstalls what was added in the sandbox. Read it first: it was written in there.\n"
    "# It goes on past a failure, and then exits with 1.\n"
    "# shellcheck disable=SC2016,SC2317,SC2329\n"
    "failed=0\n"
    "try() {\n"
    "    \"$@\" </dev/null && return\n"
    "    failed=1\n"
    "    if [ \"$1\" = put_file ]; then set -- \"$1\" \"$2\"; fi\n"
    "    printf 'replay: failed: %s\\n' \"$*\" >&2\n"
    "}\n"
    "as_root() { if [ \"$(id -u)\" = 0 ]; then \"$@\"; else sudo \"$@\"; fi; }\n";

/* Appends the command for a change and returns NULL, or returns why there is none. */
static const char *add_command(const struct report *report, const struct kind *kind,
                               const struct change *change, struct buf *out)
{
    if (!change->after)
        return "it was removed, and this script removes nothing";
    if (change->filtered)
        return HAS_SECRET;
    OWNED_STRS struct strs words = {0};
    const char *blocker = kind->replay(change, &words);
    if (blocker)
        return blocker;
    OWNED_BUF struct buf line = {0};
    OWNED_BUF struct buf shown = {0};
    OWNED_BUF struct buf clean = {0};
    buf_add_shell_words(&line, words.items);
    buf_add_printable_lines(&shown, line.data, line.len);
    if (shown.len != line.len)
        return "it holds characters that would hide what this script does";
    if (!report_redact(report, line.data, &clean))
        return HAS_SECRET;
    buf_addf(out, "try %s\n", buf_str(&clean));
    return NULL;
}

static void add_comment(const struct report *report, const struct kind *kind,
                        const struct item *item, const char *reason, struct buf *out)
{
    OWNED_BUF struct buf text = {0};
    OWNED_BUF struct buf clean = {0};
    report_add_item(&text, kind, item);
    (void)report_redact(report, buf_str(&text), &clean);
    buf_addf(out, "# Not replayed, as %s: ", reason);
    buf_add_printable(out, clean.data, clean.len);
    buf_add_char(out, '\n');
}

static bool add_replay_section(const struct report *report, const struct section *section,
                               struct buf *out)
{
    const struct kind *kind = section->kind;
    OWNED_BUF struct buf commands = {0};
    OWNED_BUF struct buf comments = {0};
    for (size_t i = 0; i < section->changes.count; i++) {
        const struct change *change = &section->changes.items[i];
        if (change_subject(change)->dependency)
            continue;
        const char *blocker = add_command(report, kind, change, &commands);
        if (blocker)
            add_comment(report, kind, change_subject(change), blocker, &comments);
    }
    if (commands.len || comments.len)
        buf_addf(out, "\n# %s\n%s%s%s", kind->title,
                 commands.len && kind->preamble ? kind->preamble : "", buf_str(&commands),
                 buf_str(&comments));
    return commands.len > 0;
}

void replay_write(const struct report *report, struct buf *out)
{
    OWNED_BUF struct buf body = {0};
    bool has_command = false;
    for (size_t i = 0; i < kind_count; i++)
        has_command |= add_replay_section(report, &report->sections[i], &body);
    if (has_command)
        buf_addf(out, "%s%s\nexit \"$failed\"\n", replay_opening, buf_str(&body));
}
