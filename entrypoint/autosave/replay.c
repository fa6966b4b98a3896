/* replay.sh. Kinds hand over commands as lists of words, and only this file quotes them. */
#include "entrypoint/autosave/report.h"

#include "base/encode.h"

#include <string.h>

#define HAS_SECRET "a secret was removed from it"

static const char opening[] =
    "#!/bin/sh\n"
    "# Reinstalls what a stay in the sandbox added. Read it first: it was written in there.\n"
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

static bool add_section(const struct report *report, const struct section *section, struct buf *out)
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
        has_command |= add_section(report, &report->sections[i], &body);
    if (has_command)
        buf_addf(out, "%s%s\nexit \"$failed\"\n", opening, buf_str(&body));
}
