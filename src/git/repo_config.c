/* git's configuration files as libgit2 parses them. */
#include "git/git.h"

#include "git/git2.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define INCLUDE_IF "includeif."
#define HAS_REMOTE "hasconfig:remote.*.url:"

enum {
    FILES_MAX = 256,
    TIMEOUT_S = 5,
};

struct loader {
    const struct layout *layout;
    const char *own, *common;
    struct repo_config *config;
    struct strs urls; /* of the remotes, from the first pass */
    bool asks_for_remotes;
    int files_read;
    struct err *err;
};

struct source {
    struct loader *loader;
    const char *folder;
    bool is_exposed;
};

static void add_entry(struct repo_config *config, const char *name, const char *value,
                      bool is_exposed)
{
    config->entries = mem_resize(config->entries, config->count + 1, sizeof *config->entries);
    config->entries[config->count++] = (struct config_entry){
        arena_fmt(&config->arena, "%s", name), arena_fmt(&config->arena, "%s", value), is_exposed};
}

/* A pattern that ends in a slash matches all below it. */
bool git_glob_matches(const char *pattern, const char *text, bool ignores_case)
{
    OWNED char *glob =
        str_fmt("./%s%s", pattern + (*pattern == '/'), str_ends(pattern, "/") ? "**" : "");
    OWNED char *path = str_fmt("/top/%s", text + (*text == '/'));
    if (ignores_case) {
        str_lower(glob);
        str_lower(path);
    }
    return path_glob_matches(glob, "/top", path);
}

char *git_gitdir_glob(const char *pattern, const char *folder)
{
    bool is_anchored = *pattern == '/' || str_starts(pattern, "~/") || str_starts(pattern, "./");
    OWNED char *full = is_anchored ? env_absolute(pattern + (*pattern == '.' ? 2 : 0), folder)
                                   : str_fmt("**/%s", pattern);
    /* Ours is a real path, and the pattern may lead there through a link. */
    OWNED char *real = is_anchored ? path_resolve(full, NULL, ERR_IGNORED) : NULL;
    return str_fmt("%s%s", real ? real : full, real && str_ends(pattern, "/") ? "/" : "");
}

static bool git_folder_matches(const struct source *source, const char *pattern, bool ignores_case)
{
    OWNED char *glob = git_gitdir_glob(pattern, source->folder);
    return git_glob_matches(glob, source->loader->own, ignores_case);
}

static bool branch_matches(const struct loader *loader, const char *pattern)
{
    static const char prefix[] = "ref: refs/heads/";
    OWNED char *path = path_join(loader->own, "HEAD");
    OWNED_BUF struct buf head = BUF_CAPPED(PATH_MAX);
    if (!file_read(path, &head, ERR_IGNORED) || !str_starts(buf_str(&head), prefix))
        return false;
    buf_truncate(&head, strcspn(head.data, "\n"));
    return git_glob_matches(pattern, head.data + strlen(prefix), false);
}

static bool condition_holds(const struct source *source, const char *condition)
{
    struct loader *loader = source->loader;
    const char *argument = condition + strcspn(condition, ":") + 1;
    if (str_starts(condition, "gitdir:") || str_starts(condition, "gitdir/i:"))
        return git_folder_matches(source, argument, condition[strlen("gitdir")] == '/');
    if (str_starts(condition, "onbranch:"))
        return branch_matches(loader, argument);
    if (!str_starts(condition, HAS_REMOTE))
        return false;
    loader->asks_for_remotes = true;
    for (size_t i = 0; i < loader->urls.count; i++)
        if (git_glob_matches(condition + strlen(HAS_REMOTE), loader->urls.items[i], false))
            return true;
    return false;
}

static bool read_file(struct loader *loader, const char *path, bool is_exposed);

/* libgit2 has followed the plain includes too, but does not say which file an entry is from. */
static int take_entry(const git_config_entry *entry, void *context)
{
    const struct source *source = context;
    struct repo_config *config = source->loader->config;
    if (entry->include_depth)
        return 0;
    add_entry(config, entry->name, entry->value ? entry->value : "true", source->is_exposed);
    bool is_conditional =
        str_starts(entry->name, INCLUDE_IF) && str_ends(entry->name + strlen(INCLUDE_IF), ".path");
    if (!entry->value || !*entry->value || !(is_conditional || str_eq(entry->name, "include.path")))
        return 0;
    OWNED char *path = env_absolute(entry->value, source->folder);
    const char *rest = entry->name + strlen(INCLUDE_IF);
    OWNED char *condition = is_conditional ? str_ndup(rest, strlen(rest) - strlen(".path")) : NULL;
    if (!condition || condition_holds(source, condition))
        return !read_file(source->loader, path, source->is_exposed);
    strs_add(&config->files, path);
    return 0;
}

static bool read_file(struct loader *loader, const char *path, bool is_exposed)
{
    strs_add(&loader->config->files, path);
    if (access(path, R_OK) < 0)
        return true;
    if (++loader->files_read > FILES_MAX)
        return err_set(loader->err, "git's configuration includes too many files, such as %s",
                       path);
    git_config *parsed = NULL;
    bool timed_out;
    if (!git2_open_config(&parsed, path, TIMEOUT_S, &timed_out)) {
        err_set(loader->err, "%s: %s", path, git2_error());
        return timed_out && err_hint(loader->err, "If that is a FIFO, remove it.");
    }
    OWNED char *folder = path_parent(path);
    struct source source = {loader, folder, is_exposed || layout_is_exposed(loader->layout, path)};
    int result = git2.git_config_foreach(parsed, take_entry, &source);
    git2.git_config_free(parsed);
    return result == 0;
}

void git_config_files(bool with_system, struct strs *files)
{
    OWNED char *xdg = env_folder("XDG_CONFIG_HOME", ".config");
    if (with_system && *env_text("GIT_CONFIG_SYSTEM"))
        strs_keep(files, env_absolute(env_text("GIT_CONFIG_SYSTEM"), NULL));
    else if (with_system) /* which of them, only the user's git knows */
        strs_split(files, "/etc/gitconfig /usr/local/etc/gitconfig /opt/homebrew/etc/gitconfig",
                   " ");
    if (*env_text("GIT_CONFIG_GLOBAL")) {
        strs_keep(files, env_absolute(env_text("GIT_CONFIG_GLOBAL"), NULL));
    } else {
        strs_keep(files, path_join(xdg, "git/config"));
        strs_keep(files, path_join(env_home(), ".gitconfig"));
    }
}

void git_user_config_files(struct strs *files)
{
    const char *skips = env_text("GIT_CONFIG_NOSYSTEM");
    git_config_files(!*skips || strchr("0fFnN", *skips) || strcasecmp(skips, "off") == 0, files);
}

void repo_config_add_variables(struct repo_config *config)
{
    int64_t count = 0;
    (void)parse_count(env_text("GIT_CONFIG_COUNT"), GITCONFIG_ENTRIES_MAX, &count);
    for (int i = 0; i < count; i++) {
        OWNED char *key = str_fmt("GIT_CONFIG_KEY_%d", i);
        OWNED char *value = str_fmt("GIT_CONFIG_VALUE_%d", i);
        OWNED char *name = str_dup(env_text(key));
        str_lower(name);
        add_entry(config, name, env_text(value), false);
    }
}

static bool read_levels(struct loader *loader)
{
    OWNED_STRS struct strs files = {0};
    OWNED char *of_worktree = path_join(loader->own, "config.worktree");
    git_user_config_files(&files);
    strs_keep(&files, path_join(loader->common, "config"));
    for (size_t i = 0; i < files.count; i++)
        if (!str_eq(files.items[i], "/dev/null") && !read_file(loader, files.items[i], false))
            return false;
    if (repo_config_bool(loader->config, "extensions.worktreeconfig", false) &&
        !read_file(loader, of_worktree, false))
        return false;
    repo_config_add_variables(loader->config);
    return true;
}

bool repo_config_load(const struct layout *layout, const char *own, const char *common,
                      struct repo_config *config, struct err *err)
{
    struct loader loader = {layout, own, common, config, .err = err};
    if (!git2_load(err) || !read_levels(&loader))
        return false;
    if (!loader.asks_for_remotes)
        return true;
    for (size_t i = 0; i < config->count; i++)
        if (str_starts(config->entries[i].name, "remote.") &&
            str_ends(config->entries[i].name, ".url"))
            strs_add(&loader.urls, config->entries[i].value);
    repo_config_free(config);
    bool ok = read_levels(&loader);
    strs_free(&loader.urls);
    return ok;
}

void repo_config_free(struct repo_config *config)
{
    free(config->entries);
    strs_free(&config->files);
    arena_free(&config->arena);
    *config = (struct repo_config){0};
}

const struct config_entry *repo_config_find(const struct repo_config *config, const char *name)
{
    for (size_t i = config->count; i--;)
        if (str_eq(config->entries[i].name, name))
            return &config->entries[i];
    return NULL;
}

const char *repo_config_text(const struct repo_config *config, const char *name)
{
    const struct config_entry *entry = repo_config_find(config, name);
    return entry ? entry->value : "";
}

bool repo_config_bool(const struct repo_config *config, const char *name, bool otherwise)
{
    const struct config_entry *entry = repo_config_find(config, name);
    int value;
    return entry && git2.git_config_parse_bool(&value, entry->value) == 0 ? value : otherwise;
}
