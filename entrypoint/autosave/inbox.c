#include "entrypoint/autosave/report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Each holds a struct folder_state, in the state folder. PENDING is written before its folder
 * appears. */
#define PUBLISHED "published"
#define PENDING "pending"
#define DRAFT_PREFIX ".autosave-draft-"

enum {
    FILE_MAX = 128 << 20,
    NAME_TRIES = 1000,
    DRAFT_STALE_S = 3600,
};

struct folder_state {
    char folder[48];
    struct digest digest;
};

struct inbox {
    int dir;
    int state;
    const char *draft; /* this instance's name for a folder that is coming or going */
};

void saved_files_add(struct saved_files *files, const char *name, struct buf *content)
{
    if (!content->len)
        return;
    files->items = mem_resize(files->items, files->count + 1, sizeof *files->items);
    files->items[files->count++] = (struct saved_file){str_dup(name), *content};
    *content = (struct buf){0};
}

void saved_files_free(struct saved_files *files)
{
    for (size_t i = 0; i < files->count; i++) {
        free(files->items[i].name);
        buf_free(&files->items[i].content);
    }
    free(files->items);
}

static void list_file(struct strs *listing, const char *name, const struct buf *content)
{
    strs_addf(listing, "%s %s", digest_buf(content).hex, name);
}

/* The same for any order of the files. */
static struct digest digest_listing(struct strs *listing)
{
    strs_sort(listing);
    OWNED char *text = strs_join(listing, "/");
    return digest_text(text);
}

static bool digest_eq(struct digest a, struct digest b)
{
    return memcmp(a.hex, b.hex, sizeof a.hex) == 0;
}

static bool folder_state_read(int state, const char *name, struct folder_state *published)
{
    OWNED_BUF struct buf bytes = BUF_CAPPED(sizeof *published);
    if (!file_read_beneath(state, name, &bytes, ERR_IGNORED) || bytes.len != sizeof *published)
        return false;
    memcpy(published, bytes.data, sizeof *published);
    published->folder[sizeof published->folder - 1] = '\0';
    return true;
}

static bool is_untouched(const struct inbox *inbox, const struct folder_state *published)
{
    OWNED_STRS struct strs listing = {0};
    OWNED_STRS struct strs names = {0};
    OWNED_FD int folder = dir_open_beneath(inbox->dir, published->folder, ERR_IGNORED);
    if (folder < 0 || !dir_list(folder, &names, ERR_IGNORED))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        OWNED_BUF struct buf content = BUF_CAPPED(FILE_MAX);
        if (!file_read_beneath(folder, names.items[i], &content, ERR_IGNORED))
            return false;
        list_file(&listing, names.items[i], &content);
    }
    return digest_eq(digest_listing(&listing), published->digest);
}

/* The folder is hidden before it is emptied, so that nobody sees half of it. */
static void remove_published(const struct inbox *inbox)
{
    struct folder_state old;
    if (folder_state_read(inbox->state, PUBLISHED, &old) && is_untouched(inbox, &old) &&
        renameat(inbox->dir, old.folder, inbox->dir, inbox->draft) == 0)
        (void)dir_remove_tree(inbox->dir, inbox->draft, ERR_IGNORED);
    (void)unlinkat(inbox->state, PUBLISHED, 0);
}

static void commit_pending(const struct inbox *inbox)
{
    remove_published(inbox);
    (void)renameat(inbox->state, PENDING, inbox->state, PUBLISHED);
}

/* Finishes or undoes a save that was killed. */
static void recover(const struct inbox *inbox)
{
    struct folder_state pending;
    (void)dir_remove_tree(inbox->dir, inbox->draft, ERR_IGNORED);
    if (!folder_state_read(inbox->state, PENDING, &pending))
        return;
    if (is_untouched(inbox, &pending))
        commit_pending(inbox);
    else
        (void)unlinkat(inbox->state, PENDING, 0);
}

/* Those of instances that were killed and never started again. */
static void remove_stale_drafts(int dir)
{
    struct stat info;
    OWNED_STRS struct strs names = {0};
    (void)dir_list(dir, &names, ERR_IGNORED);
    for (size_t i = 0; i < names.count; i++)
        if (str_starts(names.items[i], DRAFT_PREFIX) &&
            fstatat(dir, names.items[i], &info, AT_SYMLINK_NOFOLLOW) == 0 &&
            clock_wall_s() - info.st_mtime > DRAFT_STALE_S)
            (void)dir_remove_tree(dir, names.items[i], ERR_IGNORED);
}

static bool write_draft(const struct inbox *inbox, const struct saved_files *files, struct err *err)
{
    if (mkdirat(inbox->dir, inbox->draft, 0700) < 0)
        return err_sys(err, "cannot create a folder");
    OWNED_FD int draft = dir_open_beneath(inbox->dir, inbox->draft, err);
    for (size_t i = 0; draft >= 0 && i < files->count; i++) {
        const struct saved_file *saved = &files->items[i];
        mode_t mode = str_ends(saved->name, ".sh") ? 0700 : 0600;
        OWNED_FD int file = file_create(draft, saved->name, mode, err);
        if (file < 0)
            return false;
        /* Synced, because the folder that it supersedes is about to go. */
        if (!fd_write_all(file, saved->content.data, saved->content.len) ||
            (fsync(file) < 0 && errno != EINVAL && errno != ENOTSUP))
            return err_sys(err, "cannot write %s", saved->name);
    }
    return draft >= 0;
}

/* A rename never replaces a folder that has files, so two instances cannot take one name. */
static bool name_draft(const struct inbox *inbox, struct folder_state *published, struct err *err)
{
    struct time_text now = clock_compact(clock_wall_us());
    for (int attempt = 1; attempt <= NAME_TRIES; attempt++) {
        (void)snprintf(published->folder, sizeof published->folder, "%s-%d", now.text, attempt);
        if (attempt == 1)
            published->folder[strlen(now.text)] = '\0';
        if (file_exists(inbox->dir, published->folder))
            continue;
        OWNED_BUF struct buf bytes = {0};
        buf_add_bytes(&bytes, published, sizeof *published);
        if (!file_publish(inbox->state, PENDING, &bytes, 0600, err))
            return err_hint(err, "Free some space in the sandbox's /run, then run `sandbox save`.");
        if (renameat(inbox->dir, inbox->draft, inbox->dir, published->folder) == 0)
            return true;
        if (errno != ENOTEMPTY && errno != EEXIST)
            break;
    }
    return err_sys(err, "cannot name the folder %s", published->folder);
}

static bool add_hint(struct err *err)
{
    if (!*err->hint)
        err_hint(err, "%s, then run `sandbox save`.",
                 err->cause == ENOSPC || err->cause == EDQUOT
                     ? "Free some space where the inbox is"
                     : "Make the inbox a folder that you can write to");
    return err_context(err, "saving to the inbox");
}

static bool publish(const struct inbox *inbox, const struct saved_files *files,
                    struct folder_state *published, struct err *err)
{
    remove_stale_drafts(inbox->dir);
    if (!write_draft(inbox, files, err) || !name_draft(inbox, published, err)) {
        recover(inbox);
        return add_hint(err);
    }
    commit_pending(inbox);
    return true;
}

bool inbox_update(const struct autosave *autosave, int state, const struct saved_files *files,
                  struct autosave_result *result, struct err *err)
{
    OWNED_FD int dir = dir_open(autosave->inbox, err);
    if (dir < 0)
        return !files->count || add_hint(err);
    OWNED_BUF struct buf draft = {0};
    buf_add(&draft, DRAFT_PREFIX);
    buf_add_urlencoded(&draft, autosave->login);
    struct inbox inbox = {dir, state, draft.data};
    recover(&inbox);
    if (!files->count) {
        remove_published(&inbox);
        return true;
    }
    OWNED_STRS struct strs listing = {0};
    for (size_t i = 0; i < files->count; i++)
        list_file(&listing, files->items[i].name, &files->items[i].content);
    struct folder_state published = {.digest = digest_listing(&listing)}, last;
    if (folder_state_read(state, PUBLISHED, &last) && digest_eq(last.digest, published.digest))
        published = last;
    else if (!(result->wrote = publish(&inbox, files, &published, err)))
        return false;
    if (file_exists(dir, published.folder))
        buf_add(&result->folder, published.folder);
    return true;
}
