/* Copies SANDBOX_DOTFILES into the home. A list there has the digest of each copy, which tells the
 * host's changes from those that were made inside. */
#include "entrypoint/dotfiles/dotfiles.h"

#include "protocol/paths.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define LIST ".sandbox-dotfiles" /* fields: a digest, a space and a path */

enum {
    FILE_MAX = 32 << 20,
    BACKUPS_MAX = 100
};

struct installer {
    int home;
    struct strs before, after;
    struct buf *report;
};

static void note(struct installer *self, const char *format, ...) PRINTF(2, 3);
static void note(struct installer *self, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    OWNED char *text = str_vfmt(format, args);
    va_end(args);
    if (self->report->len < FRAME_DATA_MAX / 8)
        field_add(self->report, "note", text);
}

static char *entry_for(const char *path, const struct buf *content)
{
    return str_fmt("%s %s", digest_buf(content).hex, path);
}

/* The entry that the file would have now; NULL if it is no regular file. */
static char *present_entry(const struct installer *self, const char *path)
{
    OWNED_BUF struct buf content = BUF_CAPPED(FILE_MAX);
    return file_read_beneath(self->home, path, &content, ERR_IGNORED) ? entry_for(path, &content)
                                                                      : NULL;
}

static bool move_aside(struct installer *self, int folder, const char *path, struct err *err)
{
    for (int i = 1; i <= BACKUPS_MAX; i++) {
        OWNED char *backup = str_fmt("%s.~%d~", path_name(path), i);
        if (file_exists(folder, backup))
            continue;
        if (renameat(folder, path_name(path), folder, backup) < 0)
            break;
        note(self, "the host's ~/%s replaced the one inside, which is kept as %s", path, backup);
        return true;
    }
    return err_sys(err, "cannot move the one inside aside");
}

static bool install(struct installer *self, const char *path, bool is_executable,
                    const struct buf *content, struct err *err)
{
    OWNED char *wanted = entry_for(path, content);
    OWNED char *present = present_entry(self, path);
    OWNED char *parent = str_ndup(path, (size_t)(path_name(path) - path));
    OWNED_FD int folder = dir_make_beneath(self->home, parent, 0755, err);
    if (folder < 0)
        return false;
    bool exists = file_exists(folder, path_name(path));
    if (!exists || !(str_eq(present, wanted) || strs_has(&self->before, wanted))) {
        bool is_our_copy = present && strs_has(&self->before, present);
        if ((exists && !is_our_copy && !move_aside(self, folder, path, err)) ||
            !file_publish(folder, path_name(path), content, is_executable ? 0755 : 0644, err))
            return false;
    }
    strs_add(&self->after, wanted);
    return true;
}

static void install_all(struct installer *self, const struct buf *frames)
{
    struct frame head = {0}, frame;
    OWNED_BUF struct buf content = {0};
    for (size_t at = 0;; at += FRAME_HEAD + frame.length) {
        struct err err;
        bool has_more = at < frames->len && frame_parse(frames->data + at, frames->len - at,
                                                        FRAME_DATA_MAX, &frame) == FRAME_WHOLE;
        if (has_more && frame.type == FRAME_SCRATCH_DATA) {
            buf_add_bytes(&content, frame.bytes, frame.length);
            continue;
        }
        const char *path = field_text(&head, "path");
        if (*path && !install(self, path, field_count(&head, "executable"), &content, &err))
            note(self, "~/%s was not copied: %s", path, err.text);
        if (!has_more)
            return;
        head = frame;
        buf_truncate(&content, 0);
    }
}

/* A copy that is no longer asked for goes, unless it was changed inside. */
static void remove_others(const struct installer *self)
{
    for (size_t i = 0; i < self->before.count; i++) {
        const char *entry = self->before.items[i], *space = strchr(entry, ' ');
        OWNED char *present =
            space && !strs_has(&self->after, entry) ? present_entry(self, space + 1) : NULL;
        if (present && str_eq(present, entry))
            (void)unlinkat(self->home, space + 1, 0);
    }
}

void dotfiles_install(const struct buf *frames, struct buf *report)
{
    OWNED_FD int home = dir_open(PATH_HOME, ERR_IGNORED);
    struct installer self = {.home = home, .report = report};
    OWNED_BUF struct buf list = BUF_CAPPED(FILE_MAX);
    if (home < 0 || (!file_read_beneath(home, LIST, &list, ERR_IGNORED) && !frames->len))
        return;
    field_all(&(struct frame){.bytes = buf_str(&list), .length = list.len}, "file", &self.before);
    install_all(&self, frames);
    remove_others(&self);
    buf_truncate(&list, 0);
    field_add_all(&list, "file", &self.after);
    if (list.len)
        (void)file_publish(home, LIST, &list, 0644, ERR_IGNORED);
    else
        (void)unlinkat(home, LIST, 0);
    strs_free(&self.before);
    strs_free(&self.after);
}
