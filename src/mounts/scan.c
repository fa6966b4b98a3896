/* One walk over the mounted folders, for the repositories and credentials in them. */
#include "mounts/internal.h"

#include "git/git.h"
#include "protocol/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define ENVRC ".envrc"

/* docs/dev/limits.md and docs/reference.md state these. */
enum {
    REPOSITORY_DEPTH = 3, /* below the top or a repository, where no secrets are looked for */
    DEPTH_MAX = 64,
    FOUND_MAX = 3000,
    PACKAGE_DEPTH = 3, /* below a generated folder, for the .git of a dependency */
    OTHER_FILES_PER_FOLDER = 200,
    OTHER_BYTES_MAX = 32 << 20,
    WATCHED_BYTES_MAX = 256 << 10,
    WATCHED_TTL_S = 60
};

struct walk {
    const struct layout *layout;
    struct mount_scan *scan;
    const char *tree;
    bool is_projects;
    bool hides_envrc;
    bool finds_credentials;
    bool finds_executed;
    struct strs globs, revealed_globs;
    off_t other_bytes; /* read so far, of files whose names suggest no credential */
};

struct repository {
    const char *top;
    bool was_read;
    struct repo_index tracked;
};

struct walk_position {
    const char *folder;
    struct repository *repository; /* the nearest, or NULL */
    int depth, below_repository;
    bool in_git_folder;
    int generated_depth; /* 1 in a generated folder, where only its own files are looked at */
    bool is_build_output;
    bool is_revealed;
    int other_files; /* read so far */
};

static size_t found_count(const struct mount_scan *scan)
{
    return scan->repositories.count + scan->project_repositories.count + scan->hidden.count +
           scan->filtered.count + scan->executed.count;
}

/* An index that cannot be read tracks nothing, so that more is protected and not less. */
static const struct repo_index *tracked_in(struct repository *repository)
{
    static const struct repo_index none;
    if (!repository)
        return &none;
    if (!repository->was_read)
        (void)repo_index_read(repository->top, &repository->tracked);
    repository->was_read = true;
    return &repository->tracked;
}

static const struct repo_index_entry *find_tracked(struct repository *repository, const char *path)
{
    const char *below = repository ? path_below(repository->top, path) : NULL;
    return below ? repo_index_find(tracked_in(repository), below) : NULL;
}

static char *watch_entry_of(const char *path)
{
    struct stat info = {0};
    (void)lstat(path, &info);
    return str_fmt("%llx.%llx.%lx %s", (unsigned long long)info.st_ino,
                   (unsigned long long)PLATFORM_CHANGED(&info).tv_sec,
                   (unsigned long)PLATFORM_CHANGED(&info).tv_nsec, path);
}

void mount_scan_watch(struct mount_scan *scan, const char *path)
{
    strs_keep(&scan->watched, watch_entry_of(path));
}

/* Past the limit, the whole list expires instead. */
static void watch_entry(struct mount_scan *scan, const char *entry)
{
    if (scan->watched_bytes > WATCHED_BYTES_MAX)
        return;
    strs_add(&scan->watched, entry);
    scan->watched_bytes += strlen(entry);
    if (scan->watched_bytes > WATCHED_BYTES_MAX)
        strs_addf(&scan->watched, "%lld", (long long)clock_wall_s() + WATCHED_TTL_S);
}

/* Called before the path is read, so that no change falls between. */
static void watch(struct mount_scan *scan, const char *path)
{
    OWNED char *entry = watch_entry_of(path);
    watch_entry(scan, entry);
}

bool mount_scan_is_outdated(const struct strs *watched)
{
    for (size_t i = 0; i < watched->count; i++) {
        const char *path = strchr(watched->items[i], '/');
        OWNED char *now = path ? watch_entry_of(path) : NULL;
        if (path ? !str_eq(now, watched->items[i])
                 : strtoll(watched->items[i], NULL, 10) <= clock_wall_s())
            return true;
    }
    return false;
}

bool mount_scan_is_work(const struct layout *layout, const char *path)
{
    return layout->projects && path_below(layout->projects, path) &&
           !(path_below(layout->workspace, path) &&
             path_below(layout->projects, layout->workspace));
}

static bool is_one_of(const char *name, const char *const *names)
{
    while (*names && !str_eq(name, *names))
        names++;
    return *names != NULL;
}

static bool tracks_files_in(struct repository *repository, const char *folder)
{
    return repository &&
           repo_index_in_folder(tracked_in(repository), path_below(repository->top, folder));
}

static const char *const always_generated[] = {
    "node_modules", ".venv", ".cache", ".direnv", ".terraform", "__pycache__", NULL,
};
static const char *const generated_if_untracked[] = {"venv", "vendor", "target", NULL};

bool mount_scan_is_in_dependencies(const char *folder)
{
    OWNED_STRS struct strs names = {0};
    strs_split(&names, folder ? folder : "", "/");
    for (size_t i = 0; i < names.count; i++)
        if (is_one_of(names.items[i], always_generated) ||
            (i && is_one_of(names.items[i], generated_if_untracked)))
            return true;
    return false;
}

/* Large, and made by tools. A customer or a source folder may have one of the plainer names too. */
static bool is_generated(const struct walk_position *position, const char *path)
{
    if (is_one_of(path_name(path), always_generated))
        return true;
    if (!is_one_of(path_name(path), generated_if_untracked))
        return false;
    OWNED char *dot_git = path_join(path, ".git");
    OWNED char *of_python = path_join(path, "pyvenv.cfg");
    return file_exists(AT_FDCWD, of_python) ||
           (position->repository && !file_exists(AT_FDCWD, dot_git) &&
            !tracks_files_in(position->repository, path));
}

/* A build has to replace these files, which a mount would prevent. */
static bool is_build_output(const struct walk_position *position, const char *path)
{
    static const char *const names[] = {
        "build", "dist",    "out",   "obj",  "coverage",    "logs",   "log", "tmp",
        ".next", ".gradle", ".nuxt", ".tox", ".svelte-kit", ".turbo", NULL,
    };
    return is_one_of(path_name(path), names) && position->repository &&
           !tracks_files_in(position->repository, path);
}

static bool is_git_storage(const char *name)
{
    static const char *const names[] = {"objects", "refs", "reftable", "lfs", "rr-cache", NULL};
    return is_one_of(name, names);
}

static bool is_walked_elsewhere(const struct layout *layout, const char *path)
{
    return str_eq(path, layout->workspace) || str_eq(path, layout->projects) ||
           str_eq(path, layout->home) || str_eq(path, layout->inbox) ||
           (path_below(layout->workspace, path) && str_starts(path_name(path), ".sandbox-home"));
}

static void add_once(struct strs *list, const char *path)
{
    if (!strs_has(list, path))
        strs_add(list, path);
}

/* A mount cannot cover a link, so this gives the link's target. */
static char *real_file(const char *path, bool may_be_folder)
{
    struct stat info;
    OWNED char *real = path_resolve(path, NULL, ERR_IGNORED);
    /* But a link could make a whole folder vanish, so a folder counts only by its own name. */
    if (real && lstat(real, &info) == 0 &&
        (S_ISREG(info.st_mode) || (may_be_folder && S_ISDIR(info.st_mode) && str_eq(real, path))))
        return str_dup(real);
    return NULL;
}

static bool any_glob_matches(const struct strs *globs, const struct walk *walk,
                             const struct walk_position *position, const char *path)
{
    for (size_t i = 0; i < globs->count; i++)
        if (path_glob_matches(globs->items[i], walk->tree, path) ||
            (position->repository &&
             path_glob_matches(globs->items[i], position->repository->top, path)))
            return true;
    return false;
}

static bool is_hidden(const struct walk *walk, const struct walk_position *position,
                      const char *path)
{
    if (!position->in_git_folder && any_glob_matches(&walk->globs, walk, position, path))
        return true;
    if (!walk->hides_envrc || strcasecmp(path_name(path), ENVRC) != 0 ||
        (!walk->is_projects && position->depth > 0))
        return false;
    watch(walk->scan, path);
    /* By content, or the sandbox could unmask a file by adding its empty self to the index. */
    bool is_public = find_tracked(position->repository, path) &&
                     repo_has_content(tracked_in(position->repository), path);
    if (is_public)
        strs_remove(&walk->scan->hidden, path);
    return !is_public;
}

static void hide(struct mount_scan *scan, const struct walk_position *position, const char *path)
{
    OWNED char *real = real_file(path, strcasecmp(path_name(path), ENVRC) != 0);
    if (real)
        add_once(&scan->hidden, real);
    if (real && find_tracked(position->repository, real) &&
        repo_has_content(tracked_in(position->repository), real))
        add_once(&scan->hidden_but_committed, real);
    if (real && !str_eq(real, path))
        watch(scan, path);
}

static void protect_secrets(struct mount_scan *scan, const char *path, enum secrets secrets)
{
    if (secrets != SECRETS_NONE)
        add_once(secrets == SECRETS_WHOLE ? &scan->hidden : &scan->filtered, path);
}

/* Where people keep settings, as against where builds put what they make. */
static bool is_source_folder(const struct walk_position *position)
{
    if (!position->repository)
        return position->depth <= REPOSITORY_DEPTH;
    const char *below = path_below(position->repository->top, position->folder);
    return !*below || tracks_files_in(position->repository, position->folder) ||
           (position->below_repository == 1 &&
            (*below == '.' || str_starts(below, "conf") || credential_file_kind(below)));
}

/* Logs and hooks are prose and code, in which only a real token counts. */
static void scan_git_file(struct mount_scan *scan, const char *path)
{
    const char *name = path_name(path);
    bool is_log =
        str_eq(name, "FETCH_HEAD") || strstr(path, "/logs/refs/") || str_ends(path, "/logs/HEAD");
    if (!is_log && credential_file_kind(name) == FILE_CREDENTIALS) {
        watch(scan, path);
        protect_secrets(scan, path, credential_file_scan(path, NULL));
    } else if ((is_log || strstr(path, "/hooks/")) && !str_ends(name, ".sample") &&
               credential_file_has_token(path)) {
        protect_secrets(scan, path, credential_file_scan(path, NULL));
    }
}

/* Notes, scripts and dumps: only what is certainly a credential counts. */
static void scan_other_file(struct walk *walk, struct walk_position *position, const char *path)
{
    struct stat info;
    if (position->generated_depth || position->is_build_output || str_ends(path, ".log") ||
        position->other_files >= OTHER_FILES_PER_FOLDER || walk->other_bytes > OTHER_BYTES_MAX ||
        find_tracked(position->repository, path) || lstat(path, &info) < 0 ||
        !S_ISREG(info.st_mode) || info.st_size > OTHER_FILE_MAX)
        return;
    position->other_files++;
    walk->other_bytes += info.st_size + BUFSIZ; /* so that small files count too */
    if (credential_file_has_token_or_key(path) &&
        !repo_has_content(tracked_in(position->repository), path))
        protect_secrets(walk->scan, path, credential_file_scan(path, NULL));
}

static void scan_work_file(struct walk *walk, struct walk_position *position, const char *path)
{
    enum file_kind kind = credential_file_kind(path_name(path));
    if (credential_folder_is_named(path_name(position->folder)) &&
        !find_tracked(position->repository, path))
        kind = FILE_CREDENTIALS;
    if (kind == FILE_OTHER || (kind == FILE_CONFIG && !is_source_folder(position))) {
        scan_other_file(walk, position, path);
        return;
    }
    struct stat info;
    const struct repo_index_entry *tracked = find_tracked(position->repository, path);
    if (lstat(path, &info) < 0)
        return;
    bool is_link = S_ISLNK(info.st_mode);
    if (kind == FILE_CREDENTIALS || !tracked || position->below_repository == 0)
        watch(walk->scan, path);
    else
        strs_keep(&walk->scan->watched_if_room, watch_entry_of(path));
    if (!is_link && tracked && repo_index_entry_is_unchanged(tracked, &info))
        return;
    OWNED char *real = is_link ? real_file(path, false) : str_dup(path);
    if (!real || !layout_is_exposed(walk->layout, real))
        return;
    enum secrets secrets = credential_file_scan(real, NULL);
    if (secrets != SECRETS_NONE && !repo_has_content(tracked_in(position->repository), real))
        protect_secrets(walk->scan, real, secrets);
}

static void note_executed(struct walk *walk, const struct walk_position *position, const char *name)
{
    for (const struct host_executed_file *file = host_executed_files; file->path; file++) {
        if (strncasecmp(file->path, name, strlen(name)) != 0 ||
            strcspn(file->path, "/") != strlen(name))
            continue;
        OWNED char *path = str_fmt("%s/%s%s", position->folder, name, file->path + strlen(name));
        OWNED char *real = real_file(path, false);
        /* A mount on a tracked file would break checkout. */
        if (real && !find_tracked(position->repository, real))
            add_once(&walk->scan->executed, real);
    }
}

static bool looks_for_secrets(const struct walk *walk)
{
    return walk->globs.count || walk->finds_credentials;
}

static bool should_descend(const struct walk *walk, const struct walk_position *position,
                           const char *path)
{
    const char *name = path_name(path);
    if (str_eq(name, REMOVED_FOLDER_NAME))
        return false;
    if (position->in_git_folder)
        return !is_git_storage(name) || str_ends(position->folder, "/logs");
    if (str_eq(name, ".git"))
        return walk->finds_credentials;
    /* Composer and Terraform clone dependencies, with a token in the remote's URL. */
    if (position->generated_depth)
        return position->generated_depth < PACKAGE_DEPTH &&
               (strstr(path, "/vendor/") || strstr(path, "/.terraform/"));
    if (is_generated(position, path))
        return walk->finds_credentials;
    return looks_for_secrets(walk) || position->below_repository < REPOSITORY_DEPTH;
}

static struct walk_position position_below(const struct walk_position *position, const char *path,
                                           bool is_revealed)
{
    bool is_in_generated =
        position->generated_depth || (!position->in_git_folder && is_generated(position, path));
    return (struct walk_position){
        .folder = path,
        .repository = position->repository,
        .depth = position->depth + 1,
        .below_repository = position->below_repository + 1,
        .in_git_folder = position->in_git_folder || str_eq(path_name(path), ".git"),
        .generated_depth = is_in_generated ? position->generated_depth + 1 : 0,
        .is_build_output = position->is_build_output || is_build_output(position, path),
        .is_revealed = is_revealed,
    };
}

static void visit(struct walk *walk, struct walk_position position);

static void visit_entry(struct walk *walk, struct walk_position *position,
                        const struct dirent *entry)
{
    const char *name = entry->d_name;
    bool is_dependency = position->generated_depth > 1 && !position->in_git_folder;
    if (is_dependency && entry->d_type == DT_REG)
        return;
    if (walk->finds_executed && !position->in_git_folder)
        note_executed(walk, position, name);
    if (entry->d_type == DT_REG && !looks_for_secrets(walk) && strcasecmp(name, ENVRC) != 0)
        return;
    OWNED char *path = path_join(position->folder, name);
    if (is_walked_elsewhere(walk->layout, path))
        return;
    bool is_revealed =
        position->is_revealed || any_glob_matches(&walk->revealed_globs, walk, position, path);
    if (!is_revealed && !str_eq(name, ".git") && is_hidden(walk, position, path)) {
        hide(walk->scan, position, path);
        return;
    }
    unsigned type = entry->d_type;
    if (type == DT_DIR && should_descend(walk, position, path))
        visit(walk, position_below(position, path, is_revealed));
    if (!walk->finds_credentials || is_revealed || is_dependency)
        return;
    if (type == DT_REG && position->in_git_folder)
        scan_git_file(walk->scan, path);
    else if (type == DT_REG || type == DT_LNK)
        scan_work_file(walk, position, path);
}

static void note_unlisted(struct walk *walk, const struct walk_position *position)
{
    bool hides = looks_for_secrets(walk) && !position->is_revealed;
    strs_add(hides ? &walk->scan->hidden_whole : &walk->scan->unlisted, position->folder);
}

static void visit(struct walk *walk, struct walk_position position)
{
    struct repository repository = {.top = position.folder};
    OWNED_DIR_ITER struct dir_iter iter = {0};
    bool is_open = dir_iter_open(&iter, AT_FDCWD, position.folder);
    if (!is_open || position.depth > DEPTH_MAX) {
        if (position.depth > 0 && (is_open || (errno != ENOENT && errno != ENOTDIR)))
            note_unlisted(walk, &position);
        return;
    }
    int folder = iter.fd;
    if (!position.in_git_folder && !position.generated_depth && file_exists(folder, ".git")) {
        position.is_build_output = false;
        position.repository = &repository;
        position.below_repository = 0;
        add_once(walk->is_projects ? &walk->scan->project_repositories : &walk->scan->repositories,
                 position.folder);
    } else if (walk->finds_credentials && file_exists(folder, "HEAD") &&
               file_exists(folder, "objects")) {
        position.in_git_folder = true;
    }
    bool is_watched =
        looks_for_secrets(walk) && !position.in_git_folder && !position.generated_depth;
    if (is_watched && position.below_repository <= 1)
        watch(walk->scan, position.folder);
    else if (is_watched)
        strs_keep(&walk->scan->watched_if_room, watch_entry_of(position.folder));
    for (const struct dirent *entry;
         found_count(walk->scan) <= FOUND_MAX && (entry = dir_iter_next(&iter));)
        visit_entry(walk, &position, entry);
    if (iter.error && position.depth > 0)
        note_unlisted(walk, &position);
    repo_index_free(&repository.tracked);
}

static void read_globs(const struct strs *patterns, struct strs *globs)
{
    strs_add_all(globs, patterns);
    for (size_t i = 0; i < globs->count; i++)
        for (char *glob = globs->items[i]; glob[1] && str_ends(glob, "/");)
            glob[strlen(glob) - 1] = '\0';
}

void mount_scan_globs(const struct config *config, struct strs *globs)
{
    read_globs(&config->hide, globs);
}

void mount_scan_revealed_globs(const struct config *config, struct strs *globs)
{
    read_globs(&config->reveal, globs);
}

static bool is_mounted(const struct mounts *declared, const char *tree)
{
    for (const struct mount *bind = declared->items; bind < declared->items + declared->count;
         bind++)
        if (bind->kind == MOUNT_BIND &&
            (path_below(bind->source, tree) || path_below(tree, bind->source)))
            return true;
    return false;
}

static void walk_tree(const struct layout *layout, const char *tree, struct mount_scan *scan)
{
    const char *hide = layout->config->text[SET_HIDE];
    bool hides = (!hide || *hide) && (tree == layout->workspace || tree == layout->projects);
    struct walk walk = {
        .layout = layout,
        .scan = scan,
        .tree = tree,
        .is_projects = tree == layout->projects,
        .hides_envrc = hides,
        .finds_credentials = hides && tree == layout->projects,
        .finds_executed = layout->config->strict,
    };
    OWNED char *envrc = path_join(tree, ENVRC);
    if (hides) {
        mount_scan_globs(layout->config, &walk.globs);
        watch(scan, envrc); /* which need not exist yet */
    }
    mount_scan_revealed_globs(layout->config, &walk.revealed_globs);
    visit(&walk, (struct walk_position){.folder = tree});
    strs_free(&walk.globs);
    strs_free(&walk.revealed_globs);
}

/* A file that was filtered stays so, even if what the sandbox did makes the walk pass it by. */
static bool load_hidden(const struct layout *layout, struct mount_scan *scan, struct err *err)
{
    OWNED_STRS struct strs scanned = {0};
    if (!hidden_state_load(layout, &scan->hidden, &scanned, err))
        return false;
    for (size_t i = 0; i < scanned.count; i++)
        protect_secrets(scan, scanned.items[i], credential_file_scan(scanned.items[i], NULL));
    return true;
}

bool mount_scan_run(const struct layout *layout, const struct mounts *declared,
                    struct mount_scan *scan, struct err *err)
{
    if (!load_hidden(layout, scan, err))
        return false;
    walk_tree(layout, layout->workspace, scan);
    if (layout->projects && is_mounted(declared, layout->projects))
        walk_tree(layout, layout->projects, scan);
    for (const struct mount *bind = declared->items; bind < declared->items + declared->count;
         bind++)
        if (bind->kind == MOUNT_BIND && !bind->read_only &&
            !is_walked_elsewhere(layout, bind->source) && !mount_scan_is_work(layout, bind->source))
            walk_tree(layout, bind->source, scan);
    for (size_t i = 0; i < scan->hidden.count; i++) {
        strs_remove(&scan->filtered, scan->hidden.items[i]);
        mount_scan_watch(scan, scan->hidden.items[i]);
    }
    for (size_t i = 0; i < scan->filtered.count; i++)
        mount_scan_watch(scan, scan->filtered.items[i]);
    for (size_t i = 0; i < scan->watched_if_room.count; i++)
        watch_entry(scan, scan->watched_if_room.items[i]);
    strs_sort(&scan->repositories);
    strs_sort(&scan->project_repositories);
    strs_sort(&scan->hidden);
    strs_sort(&scan->filtered);
    strs_sort(&scan->executed);
    if (found_count(scan) <= FOUND_MAX)
        return true;
    err_refuse(err,
               "to start: there are more than the limit of %d repositories and files to protect",
               FOUND_MAX);
    return err_hint(err, "Choose a smaller workspace or projects folder, or hide whole folders.");
}

void mount_scan_free(struct mount_scan *scan)
{
    strs_free(&scan->repositories);
    strs_free(&scan->project_repositories);
    strs_free(&scan->hidden);
    strs_free(&scan->hidden_but_committed);
    strs_free(&scan->filtered);
    strs_free(&scan->executed);
    strs_free(&scan->hidden_whole);
    strs_free(&scan->unlisted);
    strs_free(&scan->watched);
    strs_free(&scan->watched_if_room);
}
