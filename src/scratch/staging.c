#include "scratch/staging.h"

#include "scratch/refs.h"

#include <errno.h>
#include <fcntl.h>
#include <git2/sys/odb_backend.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Searching for deltas is left to git inside. libgit2 before 1.7 reads the wrong name for that. */
#define STORE_CONFIG "[core]\n\tbare = true\n[pack]\n\tbigFileThreshold = 1\n\tdeltaCacheSize = 1\n"
#define VIEW_CONFIG \
    "host-config" /* in the staging repository: what libgit2 may know of the repository's */

enum {
    FIFO_TIMEOUT_S = 5,
    SOURCES_MAX = 16,
    ALL_LEVELS = 64,
};

bool git_ok(int result, struct err *err, const char *doing)
{
    if (result >= 0)
        return true;
    err_set(err, "%s: %s", doing, git2_error());
    if (result == GIT_ENOTFOUND)
        err->cause = ENOENT;
    return strstr(err->text, strerror(EINTR)) && err_hint(err, "If that is a FIFO, remove it.");
}

bool oid_same(const git_oid *a, const git_oid *b)
{
    return memcmp(a->id, b->id, sizeof a->id) == 0;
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
char *staging_find_top(const struct layout *layout, const char *path, struct err *err)
{
    OWNED_ARENA struct arena arena = {0};
    OWNED_STRS struct strs links = {0};
    const char *real = arena_keep(&arena, path_resolve(path, &links, err));
    for (size_t i = 0; real && i < links.count; i++) {
        if (!layout_is_exposed(layout, links.items[i]) || layout_is_exposed(layout, real))
            continue;
        err_refuse(err, "to follow the link %s out of the workspace", links.items[i]);
        err_hint(err, "Name the repository by its real path.");
        return NULL;
    }
    for (const char *top = real; top && path_is_dir(top) && !str_eq(top, "/");
         top = arena_keep(&arena, path_parent(top))) {
        if (!file_exists(AT_FDCWD, arena_keep(&arena, path_join(top, ".git"))))
            continue;
        if (layout_check_width(top, err))
            return str_dup(top);
        err_refuse(err, "to copy %s: it holds your home folder, with your work credentials", top);
        err_hint(err, "Run this in a project's own repository.");
        return NULL;
    }
    if (real) {
        err_usage(err, "%s is not in a git repository", path);
        err_hint(err, "Run this in one, or make one with `git init`.");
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
    return err_hint(err, "Use a clone that holds its own objects.");
}

static bool add_source(struct staging_repo *staging, const struct layout *layout, const char *from,
                       const char *path, struct err *err)
{
    OWNED char *real = path_resolve(path, NULL, err);
    if (!real || !check_pointer(layout, from, real, err))
        return false;
    if (strs_has(&staging->sources, real) || staging->sources.count == SOURCES_MAX)
        return true;
    strs_add(&staging->sources, real);
    OWNED_FD int folder = dir_open(real, ERR_IGNORED);
    OWNED_BUF struct buf text = BUF_CAPPED(64 << 10);
    OWNED_STRS struct strs alternates = {0};
    if (folder >= 0 && file_read_beneath(folder, "info/alternates", &text, ERR_IGNORED))
        strs_split(&alternates, buf_str(&text), "\r\n");
    for (size_t i = 0; i < alternates.count; i++) {
        OWNED char *alternate = path_join(real, alternates.items[i]);
        if (*alternates.items[i] != '#' && !add_source(staging, layout, real, alternate, err))
            return false;
    }
    return true;
}

static bool check_format(const struct staging_repo *staging, struct err *err)
{
    const char *format = repo_config_text(&staging->config, "extensions.objectformat");
    if (!*format || str_eq(format, "sha1"))
        return true;
    err_set(err, "%s names its objects by %.20s, and only SHA-1 can be read", staging->top, format);
    return err_hint(err, "Work on it in the workspace's sandbox.");
}

/* git_folder and common are set. */
static bool read_repository(struct staging_repo *staging, const struct layout *layout,
                            struct err *err)
{
    OWNED char *objects = path_join(staging->common, "objects");
    if (!repo_config_load(layout, staging->git_folder, staging->common, &staging->config, err))
        return false;
    return check_format(staging, err) && add_source(staging, layout, staging->common, objects, err);
}

static bool open_working_tree(struct staging_repo *staging, const struct layout *layout,
                              struct err *err)
{
    staging->tree = layout_open(layout, staging->top, 0, err);
    if (staging->tree < 0)
        return false;
    staging->git_folder = repo_own_git_folder(staging->top);
    staging->common = repo_git_folder(staging->top);
    OWNED char *head = staging->git_folder ? path_join(staging->git_folder, "HEAD") : NULL;
    if (!staging->common || !head || !file_exists(AT_FDCWD, head))
        return err_set(err, "%s/.git is not a git folder, and names none", staging->top);
    OWNED_STRS struct strs worktrees = {0};
    repo_worktrees(staging->common, &worktrees);
    bool is_listed = strs_has(&worktrees, staging->top);
    if (!is_listed && !check_pointer(layout, staging->top, staging->common, err))
        return false;
    if (!path_below(staging->common, staging->git_folder) &&
        !check_pointer(layout, staging->top, staging->git_folder, err))
        return false;
    return read_repository(staging, layout, err);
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
    int result = git2_loose_backend(&backend, path);
    return result < 0 ? result : git2.git_odb_add_backend(odb, backend, 1);
}

static int add_borrowed(git_odb *odb, const char *path, bool packs)
{
    git_odb_backend *backend;
    int result = packs ? git2_pack_backend(&backend, path) : git2_loose_backend(&backend, path);
    if (result < 0)
        return result;
    backend->freshen = NULL; /* it would touch the repository's files */
    return git2.git_odb_add_alternate(odb, backend, packs ? 2 : 1);
}

static bool open_store(struct staging_repo *staging, struct err *err)
{
    OWNED char *objects = path_join(staging->folder, "objects");
    if (!lay_out_store(staging->folder, err))
        return false;
    bool ok = git2.git_repository_open_bare(&staging->own, staging->folder) == 0 &&
              git2.git_odb_new(&staging->objects) == 0 &&
              git2.git_odb_new(&staging->received) == 0 &&
              add_own(staging->objects, objects) == 0 && add_own(staging->received, objects) == 0;
    for (size_t i = 0; ok && i < staging->sources.count; i++)
        ok = add_borrowed(staging->objects, staging->sources.items[i], true) == 0 &&
             add_borrowed(staging->objects, staging->sources.items[i], false) == 0;
    /* A partial clone lacks some of what its trees name. changes_between checks what is new. */
    git2.git_libgit2_opts(GIT_OPT_ENABLE_STRICT_OBJECT_CREATION, 0);
    return git_ok(ok ? git2.git_repository_set_odb(staging->own, staging->objects) : -1, err,
                  staging->folder);
}

void staging_arm_fifo_alarm(void)
{
    alarm_every(FIFO_TIMEOUT_S);
}

bool staging_open(const struct layout *layout, const char *top, const char *folder,
                  struct staging_repo *staging, struct err *err)
{
    staging->top = str_dup(top);
    staging->folder = str_dup(folder);
    staging_arm_fifo_alarm();
    return git2_load(err) && open_working_tree(staging, layout, err) && open_store(staging, err);
}

bool staging_reopen(const struct layout *layout, const char *top, const char *common,
                    const char *folder, struct staging_repo *staging, struct err *err)
{
    OWNED char *dot_git = path_join(top, ".git");
    if (file_exists(AT_FDCWD, dot_git))
        return staging_open(layout, top, folder, staging, err);
    staging->top = str_dup(top);
    staging->folder = str_dup(folder);
    staging_arm_fifo_alarm();
    if (!git2_load(err))
        return false;
    OWNED_FD int found = *common ? layout_open(layout, common, 0, ERR_IGNORED) : -1;
    if (found >= 0 && file_exists(found, "objects")) {
        staging->git_folder = str_dup(common);
        staging->common = str_dup(common);
    }
    return (!staging->common || read_repository(staging, layout, err)) && open_store(staging, err);
}

char *staging_rules_file(const struct staging_repo *staging, const char *setting,
                         const char *usual_name)
{
    const struct config_entry *entry = repo_config_find(&staging->config, setting);
    OWNED char *folder = env_folder("XDG_CONFIG_HOME", ".config");
    if (!entry)
        return str_fmt("%s/git/%s", folder, usual_name);
    return *entry->value ? env_absolute(entry->value, staging->top) : str_dup("/dev/null");
}

void staging_add_core_config(const struct staging_repo *staging, struct buf *text)
{
    static const char *const names[] = {"core.autocrlf",   "core.eol",
                                        "core.filemode",   "core.symlinks",
                                        "core.ignorecase", "core.logallrefupdates"};
    buf_add(text, "[core]\n");
    for (size_t i = 0; i < COUNT(names); i++) {
        const struct config_entry *entry = repo_config_find(&staging->config, names[i]);
        if (!entry)
            continue;
        buf_addf(text, "\t%s = ", names[i] + strlen("core."));
        buf_add_git_value(text, entry->value);
        buf_add_char(text, '\n');
    }
}

bool staging_has_reftable(const struct staging_repo *staging)
{
    return str_eq(repo_config_text(&staging->config, "extensions.refstorage"), "reftable");
}

int staging_lock(const char *top, enum staging_use use, struct err *err)
{
    OWNED char *key = str_fmt("merge-%s", state_key(top).text);
    return (use == STAGING_MERGING ? state_lock : state_lock_shared)(key, err);
}

static bool write_view_config(const struct staging_repo *staging, struct err *err)
{
    OWNED_FD int store = dir_open(staging->folder, err);
    OWNED char *attributes = staging_rules_file(staging, "core.attributesfile", "attributes");
    OWNED_BUF struct buf text = {0};
    staging_add_core_config(staging, &text);
    buf_add(&text, "\tattributesfile = ");
    buf_add_git_value(&text, attributes);
    buf_add_char(&text, '\n');
    if (store < 0)
        return false;
    (void)unlinkat(store, VIEW_CONFIG, 0);
    return file_write_new(store, VIEW_CONFIG, &text, 0600, err);
}

bool staging_view(const struct staging_repo *staging, const char *workdir, git_repository **view,
                  struct err *err)
{
    OWNED char *path = path_join(staging->folder, VIEW_CONFIG);
    OWNED_GIT(git_config) *config = NULL;
    OWNED_GIT(git_index) *index = NULL;
    int result = git2.git_repository_open_ext(
        view, staging->git_folder, GIT_REPOSITORY_OPEN_NO_SEARCH | GIT_REPOSITORY_OPEN_NO_DOTGIT,
        NULL);
    if (result < 0 || git2.git_config_open_ondisk(&config, path) < 0 ||
        git2.git_index_new(&index) < 0)
        return git_ok(-1, err, staging->top);
    git2.git_repository_set_config(*view, config);
    git2.git_repository_set_index(*view, index);
    git2.git_repository_set_odb(*view, staging->objects);
    return git_ok(git2.git_repository_set_workdir(*view, workdir, false), err, staging->top);
}

static void accept_extensions(void)
{
#if GIT2_VERSION >= 10300
    static const char *extensions[] = {"worktreeconfig",    "partialclone", "preciousobjects",
                                       "relativeworktrees", "refstorage",   "objectformat"};
    git2.git_libgit2_opts(GIT_OPT_SET_EXTENSIONS, extensions, COUNT(extensions));
#endif
}

bool staging_open_host(struct staging_repo *staging, struct err *err)
{
    if (staging->host)
        return true;
    if (!staging->common) {
        err_set(err, "the repository %s is gone", staging->top);
        return err_hint(err,
                        "Put it back, or take the work as a patch with `sandbox scratch diff`.");
    }
    accept_extensions();
    OWNED char *objects = path_join(staging->common, "objects");
    if (!write_view_config(staging, err) ||
        !git_ok(git2.git_odb_open(&staging->stored, objects), err, objects))
        return false;
    if (staging_view(staging, staging->tree >= 0 ? staging->top : staging->folder, &staging->host,
                     err))
        return true;
    if (GIT2_VERSION < 10300 && strstr(err->text, "unsupported extension"))
        err_hint(err, "That needs a build with libgit2 1.3 or later. The sandbox keeps its work.");
    return false;
}

void staging_close(struct staging_repo *staging)
{
    alarm_every(0);
    if (staging->reftable)
        reftable_close(staging->reftable);
    git_repository_release(&staging->own);
    git_repository_release(&staging->host);
    git_odb_release(&staging->objects);
    git_odb_release(&staging->received);
    git_odb_release(&staging->stored);
    repo_config_free(&staging->config);
    strs_free(&staging->sources);
    fd_close(&staging->tree);
    free(staging->top);
    free(staging->git_folder);
    free(staging->common);
    free(staging->folder);
    *staging = STAGING_NONE;
}

bool staging_tree_of(const struct staging_repo *staging, const git_oid *commit, git_oid *tree,
                     struct err *err)
{
    OWNED_GIT(git_commit) *found = NULL;
    if (!oid_is_none(commit) &&
        !git_ok(git2.git_commit_lookup(&found, staging->own, commit), err, "reading a commit"))
        return false;
    *tree = found ? *git2.git_commit_tree_id(found) : (git_oid){0};
    return true;
}

static bool check_no_links(int parent, const char *path, int levels, struct err *err)
{
    struct stat info;
    if (fstatat(parent, path_name(path), &info, AT_SYMLINK_NOFOLLOW) < 0 || S_ISREG(info.st_mode))
        return true;
    if (!S_ISDIR(info.st_mode)) {
        err_refuse(err, "to use the repository: %s is a link or a special file", path);
        return err_hint(err, "A sandbox may have put it there. Look at it, then remove it.");
    }
    OWNED_FD int folder = levels ? dir_open_beneath(parent, path_name(path), err) : -1;
    OWNED_STRS struct strs names = {0};
    if (levels && (folder < 0 || !dir_list(folder, &names, err)))
        return err_context(err, "%s", path);
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *inner = path_join(path, names.items[i]);
        if (!check_no_links(folder, inner, levels - 1, err))
            return false;
    }
    return true;
}

static bool check_git_folder(const struct layout *layout, const char *named, struct err *err)
{
    static const struct {
        const char *name;
        int levels;
    } written[] = {{"HEAD", 0},     {"index", 0},         {"packed-refs", 0},  {"objects", 1},
                   {"reftable", 1}, {"refs", ALL_LEVELS}, {"logs", ALL_LEVELS}};
    OWNED char *real = path_resolve(named, NULL, err);
    if (!real || !layout_is_exposed(layout, real))
        return real != NULL;
    OWNED_FD int folder = layout_open(layout, real, 0, err);
    for (size_t i = 0; folder >= 0 && i < COUNT(written); i++) {
        OWNED char *path = path_join(real, written[i].name);
        if (!check_no_links(folder, path, written[i].levels, err))
            return false;
    }
    return folder >= 0;
}

bool staging_check_git_folder(const struct staging_repo *staging, const struct layout *layout,
                              struct err *err)
{
    return check_git_folder(layout, staging->common, err) &&
           (str_eq(staging->git_folder, staging->common) ||
            check_git_folder(layout, staging->git_folder, err));
}

/* With each link of the working tree on the way there, since changing one leads git elsewhere. */
static void add_real(const struct staging_repo *staging, struct strs *paths, const char *path,
                     const char *folder)
{
    OWNED_STRS struct strs links = {0};
    OWNED char *full = env_absolute(path, folder);
    OWNED char *real = path_resolve(full, &links, ERR_IGNORED);
    if (real && !strs_has(paths, real))
        strs_add(paths, real);
    for (size_t i = 0; i < links.count; i++)
        if (path_below(staging->top, links.items[i]) && !strs_has(paths, links.items[i]))
            strs_add(paths, links.items[i]);
}

void staging_list_executed(const struct staging_repo *staging, struct strs *paths)
{
    if (!staging->common)
        return;
    for (size_t i = 0; i < staging->config.files.count; i++)
        add_real(staging, paths, staging->config.files.items[i], NULL);

    const char *named = repo_config_text(&staging->config, "core.hookspath");
    OWNED char *hooks =
        *named ? env_absolute(named, staging->top) : path_join(staging->common, "hooks");
    OWNED_FD int folder = dir_open(hooks, ERR_IGNORED);
    OWNED_STRS struct strs names = {0};
    add_real(staging, paths, hooks, NULL);
    if (folder >= 0)
        (void)dir_list(folder, &names, ERR_IGNORED);
    for (size_t i = 0; i < names.count; i++)
        add_real(staging, paths, names.items[i], hooks);
}
