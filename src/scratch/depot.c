#include "scratch/depot.h"

#include "base/path.h"
#include "host/alarm.h"
#include "workspace/repos.h"

#include <errno.h>
#include <fcntl.h>
#include <git2/sys/odb_backend.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIFO_PATIENCE_S = 5,
    SOURCES_MAX = 16,
    FASTEST = 1 /* zlib's level */
};

/* Searching for deltas is left to git inside. libgit2 before 1.7 reads the wrong name for that. */
#define STORE_CONFIG "[core]\n\tbare = true\n[pack]\n\tbigFileThreshold = 1\n\tdeltaCacheSize = 1\n"

bool git_ok(int result, struct err *err, const char *doing)
{
    const git_error *error = result < 0 ? git2.git_error_last() : NULL;
    if (result >= 0)
        return true;
    err_set(err, "%s: %s", doing, error ? error->message : "libgit2 failed");
    return strstr(err->text, strerror(EINTR)) && err_cure(err, "If that is a FIFO, remove it.");
}

bool oid_same(const git_oid *a, const git_oid *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

bool oid_is_none(const git_oid *id)
{
    return oid_same(id, &(git_oid){0});
}

struct oid_text oid_text(const git_oid *id)
{
    struct oid_text text = {""};
    if (!oid_is_none(id))
        git2.git_oid_tostr(text.text, sizeof text.text, id);
    return text;
}

git_oid oid_from(const char *text)
{
    git_oid id;
    return strlen(text) == GIT_OID_HEXSZ && git2.git_oid_fromstr(&id, text) == 0 ? id
                                                                                 : (git_oid){0};
}

/* Not libgit2's search: it would believe core.worktree, which a container can write. */
char *depot_find_top(const struct layout *layout, const char *path, struct err *err)
{
    OWNED_POOL struct pool pool = {0};
    OWNED_STRS struct strs links = {0};
    const char *real = pool_keep(&pool, path_resolve(path, &links, err));
    for (size_t i = 0; real && i < links.count; i++) {
        if (!layout_is_exposed(layout, links.items[i]) || layout_is_exposed(layout, real))
            continue;
        err_refuse(err, "to follow the link %s out of the workspace", links.items[i]);
        err_cure(err, "Name the repository by its real path.");
        return NULL;
    }
    for (const char *top = real; top && path_is_dir(top) && !str_eq(top, "/");
         top = pool_keep(&pool, path_parent(top))) {
        if (!file_exists(AT_FDCWD, pool_keep(&pool, path_join(top, ".git"))))
            continue;
        if (layout_check_width(top, err))
            return str_dup(top);
        err_refuse(err, "to copy %s: it holds your home folder, with your work credentials", top);
        err_cure(err, "Run this in a project's own repository.");
        return NULL;
    }
    if (real) {
        err_usage(err, "%s is not in a git repository", path);
        err_cure(err, "Run this in one, or make one with `git init`.");
    }
    return NULL;
}

/* A container could point a repository in the workspace at one that it was never meant to see. */
static bool check_pointer(const struct layout *layout, const char *from, const char *to,
                          struct err *err)
{
    if (!layout_is_exposed(layout, from) || layout_is_exposed(layout, to))
        return true;
    err_refuse(err, "to read %s: only %s vouches for it, and a sandbox can write there", to, from);
    return err_cure(err, "Use a clone that holds its own objects.");
}

static bool add_source(struct depot *depot, const struct layout *layout, const char *from,
                       const char *path, struct err *err)
{
    OWNED char *real = path_resolve(path, NULL, err);
    if (!real || !check_pointer(layout, from, real, err))
        return false;
    if (strs_has(&depot->sources, real) || depot->sources.count == SOURCES_MAX)
        return true;
    strs_add(&depot->sources, real);
    struct err none;
    OWNED_FD int folder = dir_open(real, &none);
    OWNED_BUF struct buf text = BUF_CAPPED(64 << 10);
    OWNED_STRS struct strs alternates = {0};
    if (folder >= 0 && file_read_beneath(folder, "info/alternates", &text, &none))
        strs_split(&alternates, buf_str(&text), "\r\n");
    for (size_t i = 0; i < alternates.count; i++) {
        OWNED char *alternate = path_join(real, alternates.items[i]);
        if (*alternates.items[i] != '#' && !add_source(depot, layout, real, alternate, err))
            return false;
    }
    return true;
}

static bool find_sources(struct depot *depot, const struct layout *layout, struct err *err)
{
    OWNED char *common = path_resolve(git2.git_repository_commondir(depot->host), NULL, err);
    OWNED_STRS struct strs worktrees = {0};
    if (!common)
        return false;
    repo_worktrees(common, &worktrees);
    OWNED char *objects = path_join(common, "objects");
    return (strs_has(&worktrees, depot->top) || check_pointer(layout, depot->top, common, err)) &&
           add_source(depot, layout, common, objects, err);
}

static bool open_host(struct depot *depot, const struct layout *layout, struct err *err)
{
    static const char *extensions[] = {"worktreeconfig", "partialclone", "preciousobjects",
                                       "relativeworktrees"};
    git2.git_libgit2_opts(GIT_OPT_SET_EXTENSIONS, extensions, COUNT(extensions));
    depot->tree = layout_open(layout, depot->top, 0, err);
    if (depot->tree < 0)
        return false;
    int opened =
        git2.git_repository_open_ext(&depot->host, depot->top, GIT_REPOSITORY_OPEN_NO_SEARCH, NULL);
    if (!git_ok(opened, err, depot->top))
        return *err->cure
                   ? false
                   : err_cure(err, "Repositories that use SHA-256 or reftable cannot be read.");
    return git_ok(git2.git_repository_set_workdir(depot->host, depot->top, false), err,
                  depot->top) &&
           find_sources(depot, layout, err);
}

static bool lay_out_store(const char *path, struct err *err)
{
    OWNED_FD int folder = dir_open(path, err);
    if (folder < 0 || file_exists(folder, "HEAD"))
        return folder >= 0;
    OWNED_FD int objects = dir_make_beneath(folder, "objects", 0700, err);
    OWNED_FD int refs = dir_make_beneath(folder, "refs", 0700, err);
    OWNED_BUF struct buf config = {0};
    OWNED_BUF struct buf head = {0};
    buf_add(&config, STORE_CONFIG);
    buf_add(&head, "ref: refs/heads/none\n");
    return objects >= 0 && refs >= 0 && file_publish(folder, "config", &config, 0600, err) &&
           file_publish(folder, "HEAD", &head, 0600, err);
}

static int add_own(git_odb *odb, const char *path)
{
    git_odb_backend *backend;
    int result = git2.git_odb_backend_loose(&backend, path, FASTEST, false, 0, 0);
    return result < 0 ? result : git2.git_odb_add_backend(odb, backend, 1);
}

static int add_borrowed(git_odb *odb, const char *path, bool packs)
{
    git_odb_backend *backend;
    int result = packs ? git2.git_odb_backend_pack(&backend, path)
                       : git2.git_odb_backend_loose(&backend, path, FASTEST, false, 0, 0);
    if (result < 0)
        return result;
    backend->freshen = NULL; /* it would touch the repository's files */
    return git2.git_odb_add_alternate(odb, backend, packs ? 2 : 1);
}

static bool open_store(struct depot *depot, struct err *err)
{
    OWNED char *objects = path_join(depot->folder, "objects");
    if (!lay_out_store(depot->folder, err))
        return false;
    bool ok = git2.git_repository_open_bare(&depot->own, depot->folder) == 0 &&
              git2.git_odb_new(&depot->objects) == 0 && git2.git_odb_new(&depot->received) == 0 &&
              add_own(depot->objects, objects) == 0 && add_own(depot->received, objects) == 0;
    for (size_t i = 0; ok && i < depot->sources.count; i++)
        ok = add_borrowed(depot->objects, depot->sources.items[i], true) == 0 &&
             add_borrowed(depot->objects, depot->sources.items[i], false) == 0;
    return git_ok(ok ? git2.git_repository_set_odb(depot->own, depot->objects) : -1, err,
                  depot->folder);
}

void depot_stay_alert(void)
{
    alarm_every(FIFO_PATIENCE_S);
}

bool depot_open(const struct layout *layout, const char *top, const char *folder,
                struct depot *depot, struct err *err)
{
    depot->top = str_dup(top);
    depot->folder = str_dup(folder);
    depot_stay_alert();
    return git2_load(err) && open_host(depot, layout, err) && open_store(depot, err);
}

void depot_close(struct depot *depot)
{
    alarm_every(0);
    if (depot->own)
        git2.git_repository_free(depot->own);
    if (depot->host)
        git2.git_repository_free(depot->host);
    git_odb_release(&depot->objects);
    git_odb_release(&depot->received);
    strs_free(&depot->sources);
    fd_close(&depot->tree);
    free(depot->top);
    free(depot->folder);
    *depot = DEPOT_NONE;
}

bool depot_head(const struct depot *depot, git_oid *commit, struct err *err)
{
    *commit = (git_oid){0};
    return git2.git_repository_head_unborn(depot->host) == 1 ||
           git_ok(git2.git_reference_name_to_id(commit, depot->host, "HEAD"), err, "reading HEAD");
}

bool depot_tree_of(const struct depot *depot, const git_oid *commit, git_oid *tree, struct err *err)
{
    OWNED_GIT(git_commit) *found = NULL;
    if (!oid_is_none(commit) &&
        !git_ok(git2.git_commit_lookup(&found, depot->own, commit), err, "reading a commit"))
        return false;
    *tree = found ? *git2.git_commit_tree_id(found) : (git_oid){0};
    return true;
}
