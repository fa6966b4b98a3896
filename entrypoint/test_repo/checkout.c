#include "entrypoint/test_repo/checkout.h"

#include "base/fs.h"
#include "base/log.h"
#include "base/path.h"
#include "entrypoint/test_repo/tool.h"
#include "protocol/places.h"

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

static void remote_places(const char *path, struct strs *places)
{
    OWNED_BUF struct buf output = BUF_CAPPED(REMOTES_MAX);
    OWNED_STRS struct strs lines = {0};
    (void)tool_ask(WORDS("git", "-C", path, "config", "--get-regexp", "^remote\\..*\\.url$"),
                   &output);
    strs_split(&lines, buf_str(&output), "\n");
    for (size_t i = 0; i < lines.count; i++) {
        const char *space = strchr(lines.items[i], ' ');
        char *place = space ? repo_place(space + 1) : NULL;
        if (place)
            strs_keep(places, place);
    }
}

/* Any remote counts, since a fork's checkout has the original as its upstream. */
static bool is_checkout_of(const char *path, const struct repo_name *repo)
{
    if (!is_checkout(path))
        return false;
    OWNED_STRS struct strs places = {0};
    remote_places(path, &places);
    bool matches = !repo->place;
    for (size_t i = 0; i < places.count; i++)
        matches = matches || strcasecmp(places.items[i], repo->place) == 0;
    if (matches)
        log_note("using %s%s%s as it is", path, places.count ? ", a checkout of " : "",
                 places.count ? places.items[0] : "");
    return matches;
}

static char *find_checkout(const struct repo_name *repo)
{
    static const char *const trees[] = {PLACE_WORKSPACE, PLACE_PROJECTS};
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
        return err_cure(err, "Rename it, then try again.");
    }
    OWNED_STRS struct strs places = {0};
    remote_places(path, &places);
    err_set(err, "%s is a checkout of %s, not of %s", path,
            places.count ? places.items[0] : "another repository", repo->place);
    return err_cure(err, "Rename it, or test it as it is with `sandbox test-repo %s`.", repo->name);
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
    if (!tree_remove(draft, CLONE, err))
        return err_context(err, "removing an unfinished clone in %s", draft_path);
    if (tool_run(WORDS("git", "clone", "--recurse-submodules", "--", url, clone)) != 0) {
        err_set(err, "cannot clone %s", url);
        return err_cure(err, "Check the name, and that the sandbox's account may read it.");
    }
    return rename(clone, path) == 0 || err_sys(err, "cannot move the clone to %s", path);
}

static bool clone_once(const char *path, const struct repo_name *repo, const char *url,
                       struct err *err)
{
    struct err ignored;
    OWNED char *draft_path = str_fmt(PLACE_WORKSPACE "/.%s.cloning", repo->name);
    OWNED_FD int draft = lock_draft(draft_path, err);
    if (draft < 0)
        return false;
    bool ok = is_checkout_of(path, repo) ||
              (check_vacant(path, repo, err) && clone_to(path, url, draft, draft_path, err));
    (void)tree_remove(draft, CLONE, &ignored);
    rmdir(draft_path);
    return ok;
}

char *checkout_provide(const struct repo_name *repo, const char *account, struct err *err)
{
    char *found = find_checkout(repo);
    if (found)
        return found;
    if (!repo->url && !*account) {
        err_set(err, "there is no checkout named %s, and no account to clone it from", repo->name);
        err_cure(err, "Name it as OWNER/%s, or run `gh auth login` on the host.", repo->name);
        return NULL;
    }
    OWNED char *own_url = str_fmt("https://github.com/%s/%s", account, repo->name);
    OWNED char *path = path_join(PLACE_WORKSPACE, repo->name);
    return clone_once(path, repo, repo->url ? repo->url : own_url, err) ? str_dup(path) : NULL;
}
