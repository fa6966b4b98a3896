#include "workspace/repo_facts.h"

#include "base/fs.h"
#include "base/path.h"
#include "host/alarm.h"
#include "host/env.h"
#include "host/git2.h"

#include <string.h>

enum {
    FILE_MAX = 1 << 20,
    PATIENCE_S = 2,
    INTERRUPTIONS_MAX = 3
};

struct opened {
    git_repository *repo;
    git_index *index;
    git_config *config;
    int former_period, ticks_before;
};
#define OPENED CLEANUP(close_repository)

static int interruptions;

static struct opened open_repository(const char *repository)
{
    struct err ignored;
    bool can_try = interruptions < INTERRUPTIONS_MAX && git2_load(&ignored);
    struct opened opened = {.former_period = alarm_every(PATIENCE_S)};
    opened.ticks_before = alarm_count();
    if (can_try)
        git2.git_repository_open_ext(&opened.repo, repository, GIT_REPOSITORY_OPEN_NO_SEARCH, NULL);
    return opened;
}

static void close_repository(struct opened *opened)
{
    interruptions += alarm_count() - opened->ticks_before;
    alarm_every(opened->former_period);
    if (!opened->repo)
        return;
    git2.git_config_free(opened->config);
    git2.git_index_free(opened->index);
    git2.git_repository_free(opened->repo);
}

static bool read_index(struct opened *opened)
{
    return opened->repo && git2.git_repository_index(&opened->index, opened->repo) == 0;
}

bool repo_tracks(const char *repository, const char *path)
{
    const char *below = path_below(repository, path);
    if (!below)
        return false;
    OPENED struct opened opened = open_repository(repository);
    OWNED char *prefix = str_fmt("%s%s", below, *below ? "/" : "");
    size_t position;
    return read_index(&opened) &&
           (git2.git_index_get_bypath(opened.index, below, 0) ||
            git2.git_index_find_prefix(&position, opened.index, prefix) == 0);
}

bool repo_tracks_as_is(const char *repository, const char *path)
{
    struct err ignored;
    const char *below = path_below(repository, path);
    OWNED_FD int folder = dir_open(repository, &ignored);
    OWNED_BUF struct buf content = BUF_CAPPED(FILE_MAX);
    if (folder < 0 || !below || !file_read_beneath(folder, below, &content, &ignored))
        return false;
    OPENED struct opened opened = open_repository(repository);
    const git_index_entry *entry =
        read_index(&opened) ? git2.git_index_get_bypath(opened.index, below, 0) : NULL;
    git_oid id;
    return entry && git2.git_odb_hash(&id, buf_str(&content), content.len, GIT_OBJECT_BLOB) == 0 &&
           git2.git_oid_equal(&id, &entry->id);
}

static bool mentions_hooks(const struct buf *config)
{
    return strcasestr(buf_str(config), "hookspath") || strcasestr(buf_str(config), "[include");
}

static bool user_may_move_hooks(void)
{
    OWNED char *usual = path_join(env_home(), ".gitconfig");
    OWNED char *folder = env_folder("XDG_CONFIG_HOME", ".config");
    OWNED char *newer = path_join(folder, "git/config");
    const char *files[] = {usual, newer, "/etc/gitconfig"};
    for (size_t i = 0; i < COUNT(files); i++) {
        struct err ignored;
        OWNED_BUF struct buf config = BUF_CAPPED(FILE_MAX);
        if (file_read(files[i], &config, &ignored) && mentions_hooks(&config))
            return true;
    }
    return false;
}

/* Most repositories can be answered for without loading libgit2. */
static bool may_move_hooks(const char *git_folder)
{
    struct err ignored;
    OWNED_FD int folder = dir_open(git_folder, &ignored);
    OWNED_BUF struct buf config = BUF_CAPPED(FILE_MAX);
    return folder >= 0 && file_read_beneath(folder, "config", &config, &ignored) &&
           (mentions_hooks(&config) || strcasestr(buf_str(&config), "worktreeconfig") ||
            user_may_move_hooks());
}

char *repo_hooks_path(const char *repository, const char *git_folder)
{
    if (!may_move_hooks(git_folder))
        return NULL;
    OPENED struct opened opened = open_repository(repository);
    git_buf value = {0};
    if (!opened.repo || git2.git_repository_config(&opened.config, opened.repo) != 0 ||
        git2.git_config_get_path(&value, opened.config, "core.hooksPath") != 0)
        return NULL;
    char *path = value.size ? path_join(repository, value.ptr) : NULL;
    git2.git_buf_dispose(&value);
    return path;
}
