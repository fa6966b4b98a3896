#include "entrypoint/scratch/clone.h"

#include "base/fs.h"
#include "base/path.h"
#include "protocol/scratch.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ALTERNATES "GIT_ALTERNATE_OBJECT_DIRECTORIES"
#define OWN_PACKS ".git/objects/pack"

static bool write_text(const char *path, const char *text, struct err *err)
{
    OWNED char *parent = str_ndup(path, (size_t)(path_name(path) - path));
    OWNED_FD int folder = dir_make(parent, 0755, err);
    OWNED_BUF struct buf content = {0};
    buf_add(&content, text);
    (void)unlink(path);
    return folder >= 0 && file_write_new(folder, path_name(path), &content, 0644, err);
}

/* If the host sent it. */
static bool copy_incoming(const char *name, const char *path, struct err *err)
{
    OWNED char *source = path_join(PATH_INCOMING, name);
    OWNED_BUF struct buf content = {0};
    return access(source, F_OK) < 0 ||
           (file_read(source, &content, err) && write_text(path, buf_str(&content), err));
}

static bool configure(const char *key, const char *value, struct err *err)
{
    return git_run(WORDS("config", key, value), NULL, NULL, err);
}

static bool copy_rules(struct err *err)
{
    static const char *const copies[][2] = {
        {"shallow", ".git/shallow"},
        {"info/exclude", ".git/info/exclude"},
        {"info/exclude", PATH_KEPT_EXCLUDE},
        {"info/attributes", ".git/info/attributes"},
        {GIT_GLOBAL_ATTRIBUTES, ".git/" GIT_GLOBAL_ATTRIBUTES},
    };
    for (size_t i = 0; i < COUNT(copies); i++)
        if (!copy_incoming(copies[i][0], copies[i][1], err))
            return false;
    return access(".git/" GIT_GLOBAL_ATTRIBUTES, F_OK) < 0 ||
           configure("core.attributesFile", PATH_PROJECT "/.git/" GIT_GLOBAL_ATTRIBUTES, err);
}

static bool init(const struct frame *fill, const struct start *start, struct err *err)
{
    const char *origin = field_text(fill, "origin");
    OWNED char *head = str_fmt("ref: %s\n", start->branch);
    if (!git_run(WORDS("init", "-q", "--template="), NULL, NULL, err))
        return false;
    OWNED_FD int hooks = dir_make(".git/hooks", 0755, err);
    if (hooks < 0 || !copy_rules(err))
        return false;
    if (*start->branch && !write_text(".git/HEAD", head, err))
        return false;
    return !*origin || git_run(WORDS("remote", "add", "--", "origin", origin), NULL, NULL, err);
}

/* Files that a partial clone never fetched are left out, as in a sparse checkout. */
static bool check_out(const char *tree, struct err *err)
{
    struct err none;
    OWNED_BUF struct buf absent = {0};
    if (!file_read(PATH_INCOMING "/" GIT_ABSENT, &absent, &none) || !absent.len)
        return git_run(WORDS("read-tree", "-u", "--reset", tree), NULL, NULL, err);
    return git_run(WORDS("read-tree", tree), NULL, NULL, err) &&
           index_update("--skip-worktree", &absent, err) &&
           git_run(WORDS("checkout-index", "-a", "-u"), NULL, NULL, err);
}

/* git then fetches from origin what the pack lacks, when it needs that. */
static bool mark_partial(const struct buf *pack, struct err *err)
{
    OWNED char *path =
        str_fmt(OWN_PACKS "/pack-%.*s.promisor", (int)strcspn(buf_str(pack), "\n"), buf_str(pack));
    return write_text(path, "", err) && configure("remote.origin.promisor", "true", err);
}

/* The two only read the same objects, so they run side by side. */
static bool pack_and_check_out(const struct frame *fill, const struct start *start, struct err *err)
{
    bool is_partial = field_count(fill, "is_partial");
    OWNED_BUF struct buf tips = {0};
    OWNED_BUF struct buf objects = {0};
    OWNED_BUF struct buf pack = {0};
    buf_addf(&tips, "%s%s%s\n", start->head, *start->head ? "\n" : "", start->tree);
    for (size_t i = 0; i < start->refs.count; i++)
        buf_addf(&tips, "%.*s\n", (int)strcspn(start->refs.items[i], " "), start->refs.items[i]);
    /* pack-objects does not get past a missing tree by itself. */
    if (is_partial && !git_run(WORDS("rev-list", "--objects", "--missing=allow-any", "--stdin"),
                               &tips, &objects, err))
        return false;
    struct git packer = {.words = WORDS("pack-objects", "-q", "--window=0", "--delta-base-offset",
                                        (OWN_PACKS "/pack"), is_partial ? NULL : "--revs"),
                         .input = is_partial ? &objects : &tips};
    git_start(&packer);
    bool checked_out = check_out(start->tree, err);
    if (!git_finish(&packer, &pack, err) || !checked_out)
        return false;
    return !is_partial || mark_partial(&pack, err);
}

static bool keep_packs(struct err *err)
{
    OWNED_FD int own = dir_open(OWN_PACKS, err);
    OWNED_FD int kept = dir_make(PATH_SCRATCH_STORE "/objects/pack", 0755, err);
    OWNED_STRS struct strs names = {0};
    if (own < 0 || kept < 0 || !dir_list(own, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++)
        if (linkat(own, names.items[i], kept, names.items[i], 0) < 0)
            return err_sys(err, "cannot link %s", names.items[i]);
    return true;
}

static bool write_refs(const struct start *start, struct err *err)
{
    OWNED_BUF struct buf packed = {0};
    for (size_t i = 0; i < start->refs.count; i++)
        buf_addf(&packed, "%s\n", start->refs.items[i]);
    if (packed.len && (!write_text(".git/packed-refs", packed.data, err) ||
                       !write_text(PATH_KEPT_REFS, packed.data, err)))
        return false;
    OWNED char *origin = start->origin_head ? str_fmt("ref: %s\n", start->origin_head) : NULL;
    if (origin && !write_text(".git/refs/remotes/origin/HEAD", origin, err))
        return false;
    return !*start->head ||
           git_run(*start->branch ? WORDS("update-ref", "HEAD", start->head)
                                  : WORDS("update-ref", "--no-deref", "HEAD", start->head),
                   NULL, NULL, err);
}

/* The uncommitted changes become unstaged again, and a file that had been added is still known. */
static bool unstage(const struct start *start, struct err *err)
{
    if (!git_run(WORDS("read-tree", "--reset", *start->head ? start->head : EMPTY_TREE), NULL, NULL,
                 err))
        return false;
    OWNED_BUF struct buf files = {0};
    for (const char *path = NULL; (path = list_next(&start->added, path));)
        if (file_exists(AT_FDCWD, path) && !path_is_dir(path))
            list_add(&files, path);
    return !files.len ||
           git_run(WORDS("add", "-f", "-N", "--pathspec-from-file=-", "--pathspec-file-nul"),
                   &files, NULL, err);
}

bool clone_make(const struct frame *fill, const struct start *start, struct err *err)
{
    if (!init(fill, start, err))
        return false;
    setenv(ALTERNATES, PATH_INCOMING "/objects", 1);
    if (!pack_and_check_out(fill, start, err))
        return false;
    unsetenv(ALTERNATES);
    OWNED_FD int keep = dir_open(PATH_SCRATCH_STORE, err);
    if (keep < 0 || !dir_remove_tree(keep, path_name(PATH_INCOMING), err))
        return false;
    if (!keep_packs(err) || !write_refs(start, err))
        return false;
    return !start->is_dirty || unstage(start, err);
}
