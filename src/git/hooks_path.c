/* core.hooksPath, for every repository that is mounted. */
#include "git/git.h"

#include "git/git2.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    FILE_MAX = 1 << 20,
    HOOKS_PATH_TIMEOUT_S = 2,
    TIMEOUTS_MAX = 3,
    INCLUDES_MAX = 100,
};

void hooks_paths_free(struct hooks_paths *paths)
{
    free(paths->certain);
    strs_free(&paths->conditional);
    free(paths->unreadable);
    *paths = (struct hooks_paths){0};
}

static void replace(char **slot, char *text)
{
    free(*slot);
    *slot = text;
}

static char *expand_home(const char *value)
{
    return str_starts(value, "~/") ? path_join(env_home(), value + 2) : str_dup(value);
}

static void note_value(struct hooks_paths *paths, const char *value, bool is_conditional)
{
    if (is_conditional) {
        strs_keep(&paths->conditional, expand_home(value));
        return;
    }
    strs_free(&paths->conditional);
    replace(&paths->certain, *value ? expand_home(value) : NULL);
}

struct config_file {
    struct hooks_paths *paths;
    bool is_conditional;
    int *includes_left;
    struct arena arena;
    const char *folders[12]; /* of the files that libgit2 has included, by their depth */
};

static void parse_hooks_paths(struct hooks_paths *paths, const char *path, bool is_conditional,
                              int *includes_left);

/* libgit2 follows plain includes itself. Conditional ones need a repository, so all are taken. */
static int take_hooks_entry(const git_config_entry *entry, void *context)
{
    struct config_file *file = context;
    size_t depth = entry->include_depth;
    if (!entry->value || depth + 1 >= COUNT(file->folders) || !file->folders[depth])
        return 0;
    if (str_eq(entry->name, "core.hookspath")) {
        note_value(file->paths, entry->value, file->is_conditional);
        return 0;
    }
    OWNED char *named = expand_home(entry->value);
    OWNED char *included = path_join(file->folders[depth], named);
    if (str_eq(entry->name, "include.path"))
        file->folders[depth + 1] = arena_keep(&file->arena, path_parent(included));
    else
        parse_hooks_paths(file->paths, included, true, file->includes_left);
    return 0;
}

static void parse_hooks_paths(struct hooks_paths *paths, const char *path, bool is_conditional,
                              int *includes_left)
{
    static int timeouts; /* a file may include a FIFO */
    struct config_file file = {paths, is_conditional, includes_left, {0}, {0}};
    file.folders[0] = arena_keep(&file.arena, path_parent(path));
    git_config *config = NULL;
    bool timed_out = false;
    bool opened = timeouts < TIMEOUTS_MAX && --*includes_left >= 0 &&
                  git2_open_config(&config, path, HOOKS_PATH_TIMEOUT_S, &timed_out);
    timeouts += timed_out;
    if (!opened ||
        git2.git_config_foreach_match(config, "^(core\\.hookspath|include(if\\..*)?\\.path)$",
                                      take_hooks_entry, &file) != 0)
        replace(&paths->unreadable, str_dup(path));
    git2.git_config_free(config);
    arena_free(&file.arena);
}

/* Most files can be answered for without loading libgit2. */
static bool read_hooks_paths(struct hooks_paths *paths, const char *path, struct err *err)
{
    struct err cause;
    OWNED_BUF struct buf text = BUF_CAPPED(FILE_MAX);
    if (!file_read(path, &text, &cause)) {
        if (cause.cause != ENOENT && cause.cause != ENOTDIR)
            replace(&paths->unreadable, str_dup(path));
        return true;
    }
    if (strlen(buf_str(&text)) == text.len && !strcasestr(buf_str(&text), "hookspath") &&
        !strcasestr(buf_str(&text), "[include"))
        return true;
    if (!git2_load(err))
        return err_context(err, "reading core.hooksPath from %s", path);
    parse_hooks_paths(paths, path, false, &(int){INCLUDES_MAX});
    return true;
}

bool hooks_paths_of_user(struct hooks_paths *paths, struct err *err)
{
    OWNED_STRS struct strs files = {0};
    git_config_files(true, &files);
    for (size_t i = 0; i < files.count; i++)
        if (!read_hooks_paths(paths, files.items[i], err))
            return false;
    return true;
}

/* They hold for git in this shell, and may not in the next. */
static void read_variables(struct hooks_paths *paths)
{
    CLEANUP(repo_config_free) struct repo_config variables = {0};
    repo_config_add_variables(&variables);
    const struct config_entry *entry = repo_config_find(&variables, "core.hookspath");
    if (entry)
        note_value(paths, entry->value, true);
}

bool hooks_paths_of_repo(const char *repository, const struct hooks_paths *of_user,
                         struct hooks_paths *paths, struct err *err)
{
    OWNED char *common = repo_git_folder(repository);
    OWNED char *own = repo_own_git_folder(repository);
    if (!common || !own)
        return true;
    OWNED char *config = path_join(common, "config");
    OWNED char *of_worktree = path_join(own, "config.worktree");
    note_value(paths, of_user->certain ? of_user->certain : "", false);
    for (size_t i = 0; i < of_user->conditional.count; i++)
        note_value(paths, of_user->conditional.items[i], true);
    if (!read_hooks_paths(paths, config, err) || !read_hooks_paths(paths, of_worktree, err))
        return false;
    read_variables(paths);
    if (paths->certain)
        replace(&paths->certain, path_join(repository, paths->certain));
    for (char **value = paths->conditional.items; value && *value; value++)
        replace(value, path_join(repository, *value));
    return true;
}
