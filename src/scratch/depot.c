#include "scratch/depot.h"

#include "base/encode.h"
#include "base/path.h"
#include "config/state.h"
#include "git/repos.h"
#include "os/alarm.h"
#include "os/env.h"
#include "scratch/refs.h"

#include <errno.h>
#include <fcntl.h>
#include <git2/sys/odb_backend.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    FIFO_PATIENCE_S = 5,
    SOURCES_MAX = 16,
    FASTEST = 1 /* zlib's level */
};

/* Searching for deltas is left to git inside. libgit2 before 1.7 reads the wrong name for that. */
#define STORE_CONFIG "[core]\n\tbare = true\n[pack]\n\tbigFileThreshold = 1\n\tdeltaCacheSize = 1\n"
#define VIEW_CONFIG "host-config" /* in the store: what libgit2 may know of the repository's */

bool git_ok(int result, struct err *err, const char *doing)
{
    const git_error *error = result < 0 ? git2.git_error_last() : NULL;
    if (result >= 0)
        return true;
    err_set(err, "%s: %s", doing, error ? error->message : "libgit2 failed");
    if (result == GIT_ENOTFOUND)
        err->cause = ENOENT;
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

static bool check_format(const struct depot *depot, struct err *err)
{
    const char *format = repo_config_text(&depot->config, "extensions.objectformat");
    if (!*format || str_eq(format, "sha1"))
        return true;
    err_set(err, "%s names its objects by %.20s, and only SHA-1 can be read", depot->top, format);
    return err_cure(err, "Work on it in the workspace's sandbox.");
}

/* depot->git_folder and depot->common are set. */
static bool read_repository(struct depot *depot, const struct layout *layout, struct err *err)
{
    OWNED char *objects = path_join(depot->common, "objects");
    if (!repo_config_load(layout, depot->git_folder, depot->common, &depot->config, err))
        return false;
    return check_format(depot, err) && add_source(depot, layout, depot->common, objects, err);
}

static bool open_working_tree(struct depot *depot, const struct layout *layout, struct err *err)
{
    depot->tree = layout_open(layout, depot->top, 0, err);
    if (depot->tree < 0)
        return false;
    depot->git_folder = repo_own_git_folder(depot->top);
    depot->common = repo_git_folder(depot->top);
    OWNED char *head = depot->git_folder ? path_join(depot->git_folder, "HEAD") : NULL;
    if (!depot->common || !head || !file_exists(AT_FDCWD, head))
        return err_set(err, "%s/.git is not a git folder, and names none", depot->top);
    OWNED_STRS struct strs worktrees = {0};
    repo_worktrees(depot->common, &worktrees);
    bool is_listed = strs_has(&worktrees, depot->top);
    if (!is_listed && !check_pointer(layout, depot->top, depot->common, err))
        return false;
    if (!path_below(depot->common, depot->git_folder) &&
        !check_pointer(layout, depot->top, depot->git_folder, err))
        return false;
    return read_repository(depot, layout, err);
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
    /* A partial clone lacks some of what its trees name. changes_between checks what is new. */
    git2.git_libgit2_opts(GIT_OPT_ENABLE_STRICT_OBJECT_CREATION, 0);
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
    return git2_load(err) && open_working_tree(depot, layout, err) && open_store(depot, err);
}

bool depot_reopen(const struct layout *layout, const char *top, const char *common,
                  const char *folder, struct depot *depot, struct err *err)
{
    OWNED char *dot_git = path_join(top, ".git");
    if (file_exists(AT_FDCWD, dot_git))
        return depot_open(layout, top, folder, depot, err);
    depot->top = str_dup(top);
    depot->folder = str_dup(folder);
    depot_stay_alert();
    if (!git2_load(err))
        return false;
    struct err gone;
    OWNED_FD int found = *common ? layout_open(layout, common, 0, &gone) : -1;
    if (found >= 0 && file_exists(found, "objects")) {
        depot->git_folder = str_dup(common);
        depot->common = str_dup(common);
    }
    return (!depot->common || read_repository(depot, layout, err)) && open_store(depot, err);
}

char *depot_rules_file(const struct depot *depot, const char *setting, const char *usual_name)
{
    const struct config_entry *entry = repo_config_find(&depot->config, setting);
    OWNED char *folder = env_folder("XDG_CONFIG_HOME", ".config");
    if (!entry)
        return str_fmt("%s/git/%s", folder, usual_name);
    return *entry->value ? env_absolute(entry->value, depot->top) : str_dup("/dev/null");
}

void depot_add_core_config(const struct depot *depot, struct buf *text)
{
    static const char *const names[] = {"core.autocrlf",   "core.eol",
                                        "core.filemode",   "core.symlinks",
                                        "core.ignorecase", "core.logallrefupdates"};
    buf_add(text, "[core]\n");
    for (size_t i = 0; i < COUNT(names); i++) {
        const struct config_entry *entry = repo_config_find(&depot->config, names[i]);
        if (!entry)
            continue;
        buf_addf(text, "\t%s = ", names[i] + strlen("core."));
        buf_add_git_value(text, entry->value);
        buf_add_char(text, '\n');
    }
}

bool depot_has_reftable(const struct depot *depot)
{
    return str_eq(repo_config_text(&depot->config, "extensions.refstorage"), "reftable");
}

int depot_lock(const char *top, enum depot_use use, struct err *err)
{
    OWNED char *key = str_fmt("merge-%s", state_key(top).text);
    return (use == DEPOT_MERGING ? state_lock : state_lock_shared)(key, err);
}

static bool write_view_config(const struct depot *depot, struct err *err)
{
    OWNED_FD int store = dir_open(depot->folder, err);
    OWNED char *attributes = depot_rules_file(depot, "core.attributesfile", "attributes");
    OWNED_BUF struct buf text = {0};
    depot_add_core_config(depot, &text);
    buf_add(&text, "\tattributesfile = ");
    buf_add_git_value(&text, attributes);
    buf_add_char(&text, '\n');
    if (store < 0)
        return false;
    (void)unlinkat(store, VIEW_CONFIG, 0);
    return file_write_new(store, VIEW_CONFIG, &text, 0600, err);
}

bool depot_view(const struct depot *depot, const char *workdir, git_repository **view,
                struct err *err)
{
    OWNED char *path = path_join(depot->folder, VIEW_CONFIG);
    OWNED_GIT(git_config) *config = NULL;
    OWNED_GIT(git_index) *index = NULL;
    int result = git2.git_repository_open_ext(
        view, depot->git_folder, GIT_REPOSITORY_OPEN_NO_SEARCH | GIT_REPOSITORY_OPEN_NO_DOTGIT,
        NULL);
    if (result < 0 || git2.git_config_open_ondisk(&config, path) < 0 ||
        git2.git_index_new(&index) < 0)
        return git_ok(-1, err, depot->top);
    git2.git_repository_set_config(*view, config);
    git2.git_repository_set_index(*view, index);
    git2.git_repository_set_odb(*view, depot->objects);
    return git_ok(git2.git_repository_set_workdir(*view, workdir, false), err, depot->top);
}

bool depot_open_host(struct depot *depot, struct err *err)
{
    static const char *extensions[] = {"worktreeconfig",    "partialclone", "preciousobjects",
                                       "relativeworktrees", "refstorage",   "objectformat"};
    if (depot->host)
        return true;
    if (!depot->common) {
        err_set(err, "the repository %s is gone", depot->top);
        return err_cure(err,
                        "Put it back, or take the work as a patch with `sandbox scratch diff`.");
    }
    git2.git_libgit2_opts(GIT_OPT_SET_EXTENSIONS, extensions, COUNT(extensions));
    OWNED char *objects = path_join(depot->common, "objects");
    if (!write_view_config(depot, err) ||
        !git_ok(git2.git_odb_open(&depot->stored, objects), err, objects))
        return false;
    return depot_view(depot, depot->tree >= 0 ? depot->top : depot->folder, &depot->host, err);
}

void depot_close(struct depot *depot)
{
    alarm_every(0);
    if (depot->reftable)
        depot->reftable->close(depot->reftable);
    git_repository_release(&depot->own);
    git_repository_release(&depot->host);
    git_odb_release(&depot->objects);
    git_odb_release(&depot->received);
    git_odb_release(&depot->stored);
    repo_config_free(&depot->config);
    strs_free(&depot->sources);
    fd_close(&depot->tree);
    free(depot->top);
    free(depot->git_folder);
    free(depot->common);
    free(depot->folder);
    *depot = DEPOT_NONE;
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
