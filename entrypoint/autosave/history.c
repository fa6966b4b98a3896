#include "entrypoint/autosave/scan.h"
#include "entrypoint/autosave/shells.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define SAVED_HISTORY ".sandbox_history" /* in the home */
#define SAVED_HISTORY_EARLIER "recall"   /* in the state folder: that file as this stay found it */
/* Older than any shell, so that `history -w` cannot pass an earlier stay off as this one. */
#define SAVED_HISTORY_STAMP "#1\n"

enum {
    SAVED_HISTORY_MAX = 256 << 10
};

struct command {
    long long time;
    size_t order;
    const char *text;
    size_t length;
};

struct commands {
    struct command *items;
    size_t count;
    struct pool texts;
};

static bool is_timestamp(const char *line)
{
    return line[0] == '#' && isdigit((unsigned char)line[1]) &&
           line[1 + strspn(line + 1, "0123456789")] == '\n';
}

/* Leaving the shell teaches nothing, and must not make an idle stay write a folder. */
static bool is_exit_command(const char *text, size_t length)
{
    return (length == 5 && str_starts(text, "exit\n")) ||
           (length == 7 && str_starts(text, "logout\n"));
}

/* A command runs from its stamp to the next. A last line with no newline is still being written. */
static void add_shell(struct commands *commands, const char *text, long long started)
{
    long long time = started;
    for (const char *end; (end = strchr(text, '\n')); text = end + 1) {
        if (is_timestamp(text)) {
            time = strtoll(text + 1, NULL, 10);
            continue;
        }
        for (const char *next; !is_timestamp(end + 1) && (next = strchr(end + 1, '\n'));)
            end = next;
        size_t length = (size_t)(end + 1 - text), count = commands->count;
        if (time < started || is_exit_command(text, length))
            continue;
        if ((count & (count - 1)) == 0)
            commands->items = mem_resize(commands->items, 2 * count + 1, sizeof *commands->items);
        commands->items[commands->count++] = (struct command){time, count, text, length};
    }
}

static int by_time(const void *left, const void *right)
{
    const struct command *a = left, *b = right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

void history_read(const struct autosave *autosave, struct history *history)
{
    OWNED_STRS struct strs paths = {0};
    struct commands commands = {0};
    scan_paths(autosave->state, SHELLS "/*.history", &paths);
    for (size_t i = 0; i < paths.count; i++) {
        OWNED_BUF struct buf text = {0};
        struct err ignored;
        if (scan_file(paths.items[i], SCAN_DATABASE_MAX, &text, &ignored))
            add_shell(&commands, pool_keep(&commands.texts, buf_take(&text)),
                      strtoll(scan_basename(paths.items[i]), NULL, 10));
    }
    if (commands.count)
        qsort(commands.items, commands.count, sizeof *commands.items, by_time);
    /* One stream, because a key pasted at the prompt becomes many commands. */
    for (size_t i = 0; i < commands.count; i++)
        redactor_feed(autosave->redactor, commands.items[i].text, commands.items[i].length,
                      &history->text);
    redactor_finish(autosave->redactor, &history->text);
    history->count = commands.count;
    free(commands.items);
    pool_free(&commands.texts);
}

static void add_earlier(struct buf *saved_history, const char *text)
{
    for (const char *end; (end = strchr(text, '\n')); text = end + 1) {
        buf_add(saved_history, SAVED_HISTORY_STAMP);
        buf_add_bytes(saved_history, text, (size_t)(end + 1 - text));
    }
    if (saved_history->len > SAVED_HISTORY_MAX) {
        const char *cut = strstr(saved_history->data + saved_history->len - SAVED_HISTORY_MAX,
                                 "\n" SAVED_HISTORY_STAMP);
        buf_drop(saved_history, cut ? (size_t)(cut + 1 - saved_history->data) : saved_history->len);
    }
}

/* A convenience: a save does not fail over it. */
void history_save_copy(const struct autosave *autosave, const struct history *history)
{
    struct err ignored;
    OWNED_FD int home = dir_open(autosave->home, &ignored);
    OWNED_FD int state = dir_open(autosave->state, &ignored);
    OWNED_BUF struct buf present = BUF_CAPPED(SAVED_HISTORY_MAX);
    OWNED_BUF struct buf saved_history = {0};
    if (!history->count || home < 0 || state < 0)
        return;
    if (!file_read_beneath(home, SAVED_HISTORY, &present, &ignored))
        buf_free(&present);
    if (!file_exists(state, SAVED_HISTORY_EARLIER))
        (void)file_publish(state, SAVED_HISTORY_EARLIER, &present, 0600, &ignored);
    if (!file_read_beneath(state, SAVED_HISTORY_EARLIER, &saved_history, &ignored))
        return;
    add_earlier(&saved_history, buf_str(&history->text));
    if (!str_eq(buf_str(&saved_history), buf_str(&present)))
        (void)file_publish(home, SAVED_HISTORY, &saved_history, 0600, &ignored);
}
