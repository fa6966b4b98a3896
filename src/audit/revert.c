#include "audit/revert.h"

#include "audit/gitconfig.h"
#include "base/clock.h"
#include "base/path.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    KEPT_FILE_MAX = 256 << 20
};

/* Under its own path, with a suffix and a mode that no program acts on. */
static bool keep(struct revert *revert, const char *path, const struct buf *content,
                 const char *suffix, struct err *err)
{
    OWNED char *state = state_folder();
    if (!revert->kept)
        revert->kept = str_fmt("%s/reverted/%s-%ld", state, clock_compact(clock_wall_us()).text,
                               (long)getpid());
    OWNED char *parent = path_parent(path);
    OWNED char *name = str_fmt("%.200s.%s", path_name(path), suffix);
    OWNED_FD int top = dir_make(revert->kept, 0700, err);
    OWNED_FD int folder = top < 0 ? -1 : dir_make_beneath(top, parent, 0700, err);
    for (int twin = 2; folder >= 0 && file_exists(folder, name); twin++) {
        free(name);
        name = str_fmt("%.200s.%d.%s", path_name(path), twin, suffix);
    }
    return (folder >= 0 && file_write_new(folder, name, content, 0600, err)) ||
           err_context(err, "keeping a copy");
}

/* Reads what is there now, and keeps it. A FIFO or the like holds nothing to keep. */
static bool set_aside(struct revert *revert, int folder, json_t *item, struct buf *content,
                      struct stat *info, struct err *err)
{
    const char *path = json_text_at(item, "path");
    if (fstatat(folder, path_name(path), info, AT_SYMLINK_NOFOLLOW) < 0)
        return err_sys(err, "cannot examine it");
    if (S_ISLNK(info->st_mode)) {
        buf_addf(content, "%s\n", json_text_at(item, "link"));
        return keep(revert, path, content, "link", err);
    }
    if (info->st_size > KEPT_FILE_MAX)
        return err_set(err, "it is larger than the limit of %d bytes for a copy", KEPT_FILE_MAX);
    return !S_ISREG(info->st_mode) || (file_read_beneath(folder, path_name(path), content, err) &&
                                       keep(revert, path, content, "kept", err));
}

/* Always a new file: the old one may have another owner, or other names. */
static bool put(int folder, const char *name, const struct buf *content, mode_t mode,
                struct err *err)
{
    mode_t mask = umask(0);
    bool ok = file_publish(folder, name, content, mode & 0777, err);
    umask(mask);
    return ok;
}

static bool restore(const struct revert *revert, int folder, json_t *before, struct err *err)
{
    const char *name = path_name(json_text_at(before, "path"));
    OWNED_BUF struct buf content = {0};
    if (json_at(before, "link")) {
        (void)unlinkat(folder, name, 0);
        return symlinkat(json_text_at(before, "link"), folder, name) == 0 ||
               err_sys(err, "cannot make the link again");
    }
    if (!baseline_read_copy(revert->baseline, before, &content))
        return err_set(err, "the baseline has no copy of it");
    return put(folder, name, &content, (mode_t)json_count_at(before, "mode"), err);
}

static bool restore_displaced(const struct revert *revert, int folder, const char *link,
                              json_t *displaced, struct err *err)
{
    size_t i;
    json_t *item;
    json_array_foreach (displaced, i, item) {
        const char *below = path_below(link, json_text_at(item, "path"));
        OWNED char *inner = str_fmt("%s/%s", path_name(link), below);
        *strrchr(inner, '/') = '\0';
        OWNED_FD int dir = dir_make_beneath(folder, inner, 0755, err);
        if (dir < 0 || !restore(revert, dir, item, err))
            return false;
    }
    return true;
}

static bool restore_keys(int folder, const char *name, const struct buf *text, mode_t mode,
                         json_t *keys, struct err *err)
{
    OWNED_GITCONFIG struct gitconfig config = {0};
    OWNED_BUF struct buf mended = {0};
    if (!gitconfig_parse(text, &config))
        return err_set(err, "it changed during the audit");
    gitconfig_rewrite(text, &config, keys, &mended);
    return put(folder, name, &mended, mode, err);
}

/* What was done, or NULL. */
static const char *undo(struct revert *revert, json_t *item, json_t *held, struct err *err)
{
    struct stat info;
    const char *path = json_text_at(item, "path"), *name = path_name(path);
    OWNED_BUF struct buf content = BUF_CAPPED(KEPT_FILE_MAX);
    OWNED_FD int folder = trees_open_parent(&revert->baseline->trees, path, err);
    if (folder < 0 || !set_aside(revert, folder, item, &content, &info, err))
        return NULL;
    if (kind_rows[item_kind(item)].undo == UNDO_MODE && S_ISREG(info.st_mode))
        return put(folder, name, &content, info.st_mode, err) ? "cleared setuid and setgid" : NULL;
    if (!json_object_get(held, "before"))
        return restore_keys(folder, name, &content, info.st_mode, json_at(held, "keys"), err)
                   ? "restored its keys"
                   : NULL;
    if (json_at(held, "before"))
        return restore(revert, folder, json_at(held, "before"), err) ? "restored" : NULL;
    if (unlinkat(folder, name, 0) < 0) {
        err_sys(err, "cannot remove it");
        return NULL;
    }
    return restore_displaced(revert, folder, path, json_at(held, "displaced"), err) ? "removed"
                                                                                    : NULL;
}

/* Lower comes first: what points at other files, before the files that it points at. */
static int turn_of(json_t *item, json_t *held)
{
    if (json_count_at(item, "reach") != REACH_INDIRECT || json_at(held, "before"))
        return 0;
    return json_at(item, "link") || json_at(held, "keys") ? 1 : 2;
}

static bool take_turn(struct revert *revert, const struct sweep *sweep, json_t *all_held, int turn)
{
    OWNED_JSON json_t *touched = json_object();
    const char *key;
    json_t *held;
    json_object_foreach (all_held, key, held) {
        struct err err;
        json_t *item = json_object_get(sweep->items, key);
        const char *path = json_text_at(item, "path");
        if (kind_rows[item_kind(item)].undo == UNDO_NOTHING || turn_of(item, held) != turn ||
            json_object_get(revert->tried, key) || json_object_get(touched, path))
            continue;
        const char *action = undo(revert, item, held, &err);
        OWNED char *failure = action ? NULL : str_fmt("not reverted: %s", err.text);
        json_object_set_new_nocheck(touched, path, json_true());
        /* A file that was restored whole may still have keys from an earlier finding. */
        if (!action || !json_at(held, "before") || !json_at(held, "keys"))
            json_object_set_new_nocheck(revert->tried, key, json_true());
        json_array_append_new(revert->done,
                              json_pack("{s:o,s:o}", "path", bytes_string(path), "action",
                                        bytes_string(action ? action : failure)));
    }
    return json_object_size(touched) > 0;
}

bool revert_some(struct revert *revert, const struct sweep *sweep, const struct comparison *found)
{
    for (int turn = 0; turn <= 2; turn++)
        if (take_turn(revert, sweep, found->held, turn))
            return true;
    return false;
}

void revert_free(struct revert *revert)
{
    free(revert->kept);
    json_release(&revert->done);
    json_release(&revert->tried);
}
