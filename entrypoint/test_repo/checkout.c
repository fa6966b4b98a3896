#include "entrypoint/test_repo/checkout.h"

#include "base/fs.h"
#include "base/log.h"
#include "base/path.h"
#include "entrypoint/test_repo/tool.h"
#include "protocol/paths.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* A name that the host passes over when it protects repositories: a cut-off clone must stay
 * removable. */
#define CLONE ".cache"

enum {
    REMOTES_MAX = 1 << 20
};

static bool is_checkout(const char *path)
{
    OWNED char *git = path_join(path, ".git");
    return file_exists(AT_FDCWD, git);
}

static void remote_host_paths(const char *path, struct strs *host_paths)
{
    OWNED_BUF struct buf output = BUF_CAPPED(REMOTES_MAX);
    OWNED_STRS struct strs lines = {0};
    (void)tool_capture(WORDS("git", "-C", path, "config", "--get-regexp", "^remote\\..*\\.url$"),
                       &output);
    strs_split(&lines, buf_str(&output), "\n");
    for (size_t i = 0; i < lines.count; i++) {
        const char *space = strchr(lines.items[i], ' ');
        char *host_path = space ? repo_host_path(space + 1) : NULL;
        if (host_path)
            strs_keep(host_paths, host_path);
    }
}

/* Any remote counts, since a fork's checkout has the original as its upstream. */
static bool is_checkout_of(const char *path, const struct repo_name *repo)
{
    if (!is_checkout(path))
        return false;
    OWNED_STRS struct strs host_paths = {0};
    remote_host_paths(path, &host_paths);
    bool matches = !repo->host_path;
    for (size_t i = 0; i < host_paths.count; i++)
        matches = matches || strcasecmp(host_paths.items[i], repo->host_path) == 0;
    if (matches)
        log_note("using %s%s%s as it is", path, host_paths.count ? ", a checkout of " : "",
                 host_paths.count ? host_paths.items[0] : "");
    return matches;
}

static char *find_checkout(const struct repo_name *repo)
{
    static const char *const trees[] = {PATH_WORKSPACE, PATH_PROJECTS};
    for (size_t i = 0; i < COUNT(trees); i++) {
        OWNED char *path = path_join(trees[i], repo->name);
        if (is_checkout_of(path, repo))
            return str_dup(path);
    }
    return NULL;
}

static bool check_vacant(const char *path, const struct repo_name *repo, struct err *err)
{
    if (!file_exists(AT_FDCWD, path))
        return true;
    if (!is_checkout(path)) {
        err_set(err, "%s is in the way, and is not a git checkout", path);
        return err_hint(err, "Rename it, then try again.");
    }
    OWNED_STRS struct strs host_paths = {0};
    remote_host_paths(path, &host_paths);
    err_set(err, "%s is a checkout of %s, not of %s", path,
            host_paths.count ? host_paths.items[0] : "another repository", repo->host_path);
    return err_hint(err, "Rename it, or test it as it is with `sandbox test-repo %s`.", repo->name);
}

/* A clone is made in a folder of another name, and moved once it is whole. The folder is also the
 * lock that keeps two runs from cloning at once, so its holder may have removed it. */
static int lock_draft(const char *path, struct err *err)
{
    for (;;) {
        OWNED_FD int root = dir_open("/", err);
        OWNED_FD int draft = root < 0 ? -1 : dir_make_beneath(root, path, 0755, err);
        struct stat held, named;
        if (draft < 0)
            return -1;
        if (flock(draft, LOCK_EX) < 0 || fstat(draft, &held) < 0) {
            err_sys(err, "cannot lock %s", path);
            return -1;
        }
        if (lstat(path, &named) == 0 && named.st_ino == held.st_ino)
            return fd_move(&draft);
    }
}

static bool clone_to(const char *path, const char *url, int draft, const char *draft_path,
                     struct err *err)
{
    OWNED char *clone = path_join(draft_path, CLONE);
    if (!dir_remove_tree(draft, CLONE, err))
        return err_context(err, "removing an unfinished clone in %s", draft_path);
    if (tool_run(WORDS("git", "clone", "--recurse-submodules", "--", url, clone)) != 0) {
        err_set(err, "cannot clone %s", url);
        return err_hint(err, "Check the name, and that the sandbox's account may read it.");
    }
    return rename(clone, path) == 0 || err_sys(err, "cannot move the clone to %s", path);
}

static bool clone_once(const char *path, const struct repo_name *repo, const char *url,
                       struct err *err)
{
    struct err ignored;
    OWNED char *draft_path = str_fmt(PATH_WORKSPACE "/.%s.cloning", repo->name);
    OWNED_FD int draft = lock_draft(draft_path, err);
    if (draft < 0)
        return false;
    bool ok = is_checkout_of(path, repo) ||
              (check_vacant(path, repo, err) && clone_to(path, url, draft, draft_path, err));
    (void)dir_remove_tree(draft, CLONE, &ignored);
    rmdir(draft_path);
    return ok;
}

char *checkout_ensure(const struct repo_name *repo, const char *account, struct err *err)
{
    char *found = find_checkout(repo);
    if (found)
        return found;
    if (!repo->url && !*account) {
        err_set(err, "there is no checkout named %s, and no account to clone it from", repo->name);
        err_hint(err, "Name it as OWNER/%s, or run `gh auth login` on the host.", repo->name);
        return NULL;
    }
    OWNED char *own_url = str_fmt("https://github.com/%s/%s", account, repo->name);
    OWNED char *path = path_join(PATH_WORKSPACE, repo->name);
    return clone_once(path, repo, repo->url ? repo->url : own_url, err) ? str_dup(path) : NULL;
}
