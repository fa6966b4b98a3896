/* `audit --revert`. */
#include "audit/internal.h"

#include "git/git.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    KEPT_FILE_MAX = 256 << 20,
    PASS_LAST = 2
};

/* Saves the content below the backup folder under its own path, with a suffix and a mode that no
 * program acts on. */
static bool save_backup(struct revert *revert, const char *path, const struct buf *content,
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
    for (int number = 2; folder >= 0 && file_exists(folder, name); number++) {
        free(name);
        name = str_fmt("%.200s.%d.%s", path_name(path), number, suffix);
    }
    /* Synced, so that it is on the disk before the original is gone. */
    OWNED char *kept_folder = str_fmt("%s%s", revert->kept, parent);
    if (folder >= 0 && file_publish_synced(folder, name, content, 0600, err) &&
        baseline_sync_path(kept_folder, err))
        return true;
    return err_context(err, "keeping a copy");
}

/* Reads the file as it is now, and saves a backup. A FIFO or the like holds nothing to keep. */
static bool back_up(struct revert *revert, int folder, json_t *item, struct buf *content,
                    struct stat *info, struct err *err)
{
    const char *path = json_text_at(item, "path");
    if (fstatat(folder, path_name(path), info, AT_SYMLINK_NOFOLLOW) < 0)
        return err_sys(err, "cannot examine it");
    if (S_ISLNK(info->st_mode)) {
        buf_addf(content, "%s\n", json_text_at(item, "link"));
        return save_backup(revert, path, content, "link", err);
    }
    if (info->st_size > KEPT_FILE_MAX)
        return err_set(err, "it is larger than the limit of %d bytes for a copy", KEPT_FILE_MAX);
    return !S_ISREG(info->st_mode) || (file_read_beneath(folder, path_name(path), content, err) &&
                                       save_backup(revert, path, content, "kept", err));
}

/* Always a new file: the old one may have another owner, or other names. */
static bool replace_file(int folder, const char *name, const struct buf *content, mode_t mode,
                         struct err *err)
{
    mode_t mask = umask(0);
    bool ok = file_publish_synced(folder, name, content, mode & 0777, err);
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
    return replace_file(folder, name, &content, (mode_t)json_count_at(before, "mode"), err);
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
    OWNED_BUF struct buf restored = {0};
    if (!gitconfig_parse(text, &config))
        return err_set(err, "it changed during the audit");
    gitconfig_rewrite(text, &config, keys, &restored);
    return replace_file(folder, name, &restored, mode, err);
}

enum step {
    STEP_CLEAR_MODE,
    STEP_RESTORE_KEYS,
    STEP_RESTORE,
    STEP_RESTORE_COMMITTED,
    STEP_REMOVE,
};

static const struct {
    const char *done, *planned;
} step_texts[] = {
    [STEP_CLEAR_MODE] = {"cleared setuid and setgid", "would lose setuid and setgid"},
    [STEP_RESTORE_KEYS] = {"restored its keys", "would get its keys back"},
    [STEP_RESTORE] = {"restored", "would be restored"},
    [STEP_RESTORE_COMMITTED] = {"restored as it is committed",
                                "would be restored as it is committed"},
    [STEP_REMOVE] = {"removed", "would be removed"},
};

/* Fails, with the reason, for a file that must be left as it is. */
static bool choose_step(json_t *item, json_t *unaccepted, json_t *committed, enum step *step,
                        struct err *err)
{
    const char *state = json_text_at(committed, "state");
    if (str_eq(state, "same"))
        return err_set(err, "it is committed; undo that with git");
    if (audit_kinds[audit_item_kind(item)].undo == UNDO_MODE)
        *step = STEP_CLEAR_MODE;
    else if (!json_object_get(unaccepted, "before"))
        *step = STEP_RESTORE_KEYS;
    else if (json_at(unaccepted, "before"))
        *step = STEP_RESTORE;
    else if (json_at(committed, "original"))
        *step = STEP_RESTORE_COMMITTED;
    else if (committed)
        return err_set(err, "it may be committed: %s",
                       json_at(committed, "why") ? json_text_at(committed, "why")
                                                 : "no copy of HEAD's could be kept");
    else
        *step = STEP_REMOVE;
    return true;
}

static bool take_step(struct revert *revert, enum step step, json_t *item, json_t *unaccepted,
                      json_t *original, struct err *err)
{
    struct stat info;
    const char *path = json_text_at(item, "path"), *name = path_name(path);
    OWNED_BUF struct buf content = BUF_CAPPED(KEPT_FILE_MAX);
    OWNED_FD int folder = roots_open_parent(&revert->baseline->roots, path, err);
    if (folder < 0 || !back_up(revert, folder, item, &content, &info, err))
        return false;
    switch (step) {
    case STEP_CLEAR_MODE:
        return S_ISREG(info.st_mode) ? replace_file(folder, name, &content, info.st_mode, err)
                                     : err_set(err, "it changed during the audit");
    case STEP_RESTORE_KEYS:
        return restore_keys(folder, name, &content, info.st_mode, json_at(unaccepted, "keys"), err);
    case STEP_RESTORE:
    case STEP_RESTORE_COMMITTED:
        return restore(revert, folder, original, err);
    case STEP_REMOVE:
        break;
    }
    if (unlinkat(folder, name, 0) < 0)
        return err_sys(err, "cannot remove it");
    return restore_displaced(revert, folder, path, json_at(unaccepted, "displaced"), err);
}

/* Links and settings are reverted in an earlier pass than the files that they point at. */
static int pass_of(json_t *item, json_t *unaccepted)
{
    if (json_count_at(item, "reach") != FOUND_INDIRECT || json_at(unaccepted, "before"))
        return 0;
    return json_at(item, "link") || json_at(unaccepted, "keys") ? 1 : PASS_LAST;
}

static void revert_one(struct revert *revert, const struct comparison *found, const char *key,
                       json_t *item)
{
    struct err err;
    enum step step = STEP_REMOVE;
    json_t *unaccepted = json_object_get(found->unaccepted, key);
    bool changes =
        choose_step(item, unaccepted, json_object_get(found->committed, key), &step, &err);
    if (changes && !revert->dry_run)
        changes = take_step(revert, step, item, unaccepted, comparison_original(found, key), &err);
    OWNED_BUF struct buf action = {0};
    if (!changes)
        buf_addf(&action, "not reverted: %s", err.text);
    else
        buf_add(&action, revert->dry_run ? step_texts[step].planned : step_texts[step].done);
    if (changes && revert->dry_run && pass_of(item, unaccepted) == PASS_LAST)
        buf_add(&action, ", if a link or setting still leads to it then");
    /* A file that was restored whole may still have keys from an earlier finding. */
    if (!changes || !json_at(unaccepted, "before") || !json_at(unaccepted, "keys"))
        json_object_set_new_nocheck(revert->tried, key, json_true());
    json_array_append_new(revert->done,
                          json_pack("{s:O,s:o,s:b}", "path", json_at(item, "path"), "action",
                                    json_bytes_string(action.data), "changes", changes));
}

static bool is_agreed(const struct revert *revert, const char *path)
{
    OWNED_JSON json_t *published = json_text(path);
    size_t i;
    json_t *step;
    json_array_foreach (revert->agreed, i, step)
        if (json_equal(json_object_get(step, "path"), published))
            return true;
    return !revert->agreed;
}

static bool revert_pass(struct revert *revert, const struct audit_scan *scan,
                        const struct comparison *found, int pass)
{
    OWNED_JSON json_t *touched = json_object();
    const char *key;
    json_t *unaccepted;
    json_object_foreach (found->unaccepted, key, unaccepted) {
        json_t *item = json_object_get(scan->items, key);
        const char *path = json_text_at(item, "path");
        if (audit_kinds[audit_item_kind(item)].undo == UNDO_NOTHING ||
            *json_text_at(unaccepted, "checkout") || !finding_is_below(item, revert->paths) ||
            !is_agreed(revert, path))
            continue;
        if (pass_of(item, unaccepted) != pass || json_object_get(revert->tried, key) ||
            json_object_get(touched, path))
            continue;
        revert_one(revert, found, key, item);
        json_object_set_new_nocheck(touched, path, json_true());
    }
    return json_object_size(touched) > 0;
}

bool revert_some(struct revert *revert, const struct audit_scan *scan,
                 const struct comparison *found)
{
    for (int pass = 0; pass <= PASS_LAST; pass++)
        if (revert_pass(revert, scan, found, pass) && !revert->dry_run)
            return true;
    return false;
}

void revert_free(struct revert *revert)
{
    free(revert->kept);
    json_release(&revert->done);
    json_release(&revert->tried);
}
