#include "entrypoint/scratch/clone.h"

#include "base/fs.h"
#include "base/path.h"
#include "wire/scratch.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ALTERNATES "GIT_ALTERNATE_OBJECT_DIRECTORIES"
#define OWN_PACKS ".git/objects/pack"

static bool write_in_git(const char *name, const char *text, struct err *err)
{
    OWNED_FD int folder = dir_open(".git", err);
    OWNED_BUF struct buf content = {0};
    buf_add(&content, text);
    return folder >= 0 && file_publish(folder, name, &content, 0644, err);
}

static bool init(const struct frame *fill, struct err *err)
{
    const char *branch = field_text(fill, "branch"), *shallow = field_text(fill, "shallow");
    const char *origin = field_text(fill, "origin");
    if (!git_run(WORDS("init", "-q", "--template="), NULL, NULL, err))
        return false;
    OWNED_FD int hooks = dir_make(".git/hooks", 0755, err);
    OWNED_FD int info = dir_make(".git/info", 0755, err);
    OWNED char *head = str_fmt("ref: %s\n", branch);
    return hooks >= 0 && info >= 0 && (!*branch || write_in_git("HEAD", head, err)) &&
           (!*shallow || write_in_git("shallow", shallow, err)) &&
           (!*origin || git_run(WORDS("remote", "add", "--", "origin", origin), NULL, NULL, err));
}

/* The two only read the same objects, so they run side by side. */
static bool pack_and_check_out(const struct frame *fill, struct err *err)
{
    const char *head = field_text(fill, "head"), *tree = field_text(fill, "tree");
    OWNED_BUF struct buf wanted = {0};
    buf_addf(&wanted, "%s%s%s\n", head, *head ? "\n" : "", tree);
    struct git packer = {.words = WORDS("pack-objects", "-q", "--revs", "--window=0",
                                        "--delta-base-offset", "--missing=allow-any",
                                        (OWN_PACKS "/pack")),
                         .input = &wanted};
    git_start(&packer);
    bool checked_out = git_run(WORDS("read-tree", "-u", "--reset", tree), NULL, NULL, err);
    if (!checked_out)
        err_cure(err, "In a partial clone, fetch every file of HEAD first.");
    return git_finish(&packer, NULL, err) && checked_out;
}

static bool keep_packs(struct err *err)
{
    OWNED_FD int own = dir_open(OWN_PACKS, err);
    OWNED_FD int kept = dir_make(PLACE_KEEP "/objects/pack", 0755, err);
    OWNED_STRS struct strs names = {0};
    if (own < 0 || kept < 0 || !dir_list(own, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++)
        if (linkat(own, names.items[i], kept, names.items[i], 0) < 0)
            return err_sys(err, "cannot link %s", names.items[i]);
    return true;
}

/* The uncommitted changes become unstaged again, and a file that had been added is still known. */
static bool unstage(const struct frame *fill, struct err *err)
{
    const char *head = field_text(fill, "head");
    OWNED_STRS struct strs added = {0};
    OWNED_BUF struct buf paths = {0};
    field_all(fill, "added", &added);
    for (size_t i = 0; i < added.count; i++)
        buf_add_bytes(&paths, added.items[i], strlen(added.items[i]) + 1);
    return git_run(*head ? WORDS("read-tree", "--reset", head) : WORDS("read-tree", "--empty"),
                   NULL, NULL, err) &&
           (!added.count ||
            git_run(WORDS("add", "-f", "-N", "--pathspec-from-file=-", "--pathspec-file-nul"),
                    &paths, NULL, err));
}

bool clone_make(const struct frame *fill, struct err *err)
{
    const char *head = field_text(fill, "head");
    if (!init(fill, err))
        return false;
    setenv(ALTERNATES, PLACE_INCOMING, 1);
    bool ok = pack_and_check_out(fill, err);
    unsetenv(ALTERNATES);
    const char *const *set_head = *field_text(fill, "branch")
                                      ? WORDS("update-ref", "HEAD", head)
                                      : WORDS("update-ref", "--no-deref", "HEAD", head);
    OWNED_FD int keep = ok ? dir_open(PLACE_KEEP, err) : -1;
    return keep >= 0 && tree_remove(keep, path_name(PLACE_INCOMING), err) && keep_packs(err) &&
           (!*head || git_run(set_head, NULL, NULL, err)) &&
           (!field_count(fill, "is_dirty") || unstage(fill, err));
}
