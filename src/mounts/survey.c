#include "mounts/survey.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/platform.h"
#include "config/strict.h"
#include "git/repo_facts.h"
#include "mounts/credential_files.h"
#include "mounts/hidden.h"
#include "policy/executed.h"
#include "protocol/places.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define ENVRC ".envrc"

/* docs/limits.md states these. */
enum {
    REACH = 3, /* below the top or a repository, where there are no secrets to look for */
    DEPTH_MAX = 64,
    FOUND_MAX = 3000,
    PACKAGE_REACH = 3, /* below a generated folder, for the .git of a dependency */
    OTHER_FILE_MAX = 256 << 10,
    OTHER_FILES_PER_FOLDER = 200,
    OTHER_BYTES_MAX = 32 << 20,
    WATCHED_BYTES_MAX = 256 << 10,
    WATCHED_TTL_S = 60
};

struct walk {
    const struct layout *layout;
    struct survey *survey;
    const char *tree;
    bool is_projects;
    bool hides_envrc;
    bool finds_credentials;
    bool finds_executed;
    struct strs globs, revealed_globs;
    off_t other_bytes; /* read so far, of files whose names say nothing */
};

struct repository {
    const char *top;
    bool was_read;
    struct tracked_files tracked;
};

struct place {
    const char *folder;
    struct repository *repository; /* the nearest, or NULL */
    int depth, below_repository;
    bool in_git_folder;
    int generated_depth; /* 1 in a generated folder, where only its own files are looked at */
    bool is_build_output;
    bool is_revealed;
    int other_files; /* read so far */
};

static size_t found(const struct survey *survey)
{
    return survey->repositories.count + survey->project_repositories.count + survey->hidden.count +
           survey->filtered.count + survey->executed.count;
}

/* An index that cannot be read tracks nothing, so that more is protected and not less. */
static const struct tracked_files *tracked_in(struct repository *repository)
{
    static const struct tracked_files none;
    if (!repository)
        return &none;
    if (!repository->was_read)
        (void)tracked_files_read(repository->top, &repository->tracked);
    repository->was_read = true;
    return &repository->tracked;
}

static const struct tracked_file *find_tracked(struct repository *repository, const char *path)
{
    const char *below = repository ? path_below(repository->top, path) : NULL;
    return below ? tracked_files_find(tracked_in(repository), below) : NULL;
}

static char *stamped(const char *path)
{
    struct stat info = {0};
    (void)lstat(path, &info);
    return str_fmt("%llx.%llx.%lx %s", (unsigned long long)info.st_ino,
                   (unsigned long long)PLATFORM_CHANGED(&info).tv_sec,
                   (unsigned long)PLATFORM_CHANGED(&info).tv_nsec, path);
}

void survey_watch(struct survey *survey, const char *path)
{
    strs_keep(&survey->watched, stamped(path));
}

/* Past the limit, the whole list expires instead. */
static void watch_stamped(struct survey *survey, const char *entry)
{
    if (survey->watched_bytes > WATCHED_BYTES_MAX)
        return;
    strs_add(&survey->watched, entry);
    survey->watched_bytes += strlen(entry);
    if (survey->watched_bytes > WATCHED_BYTES_MAX)
        strs_addf(&survey->watched, "%lld", (long long)clock_wall_s() + WATCHED_TTL_S);
}

/* Called before the path is read, so that no change falls between. */
static void watch(struct survey *survey, const char *path)
{
    OWNED char *entry = stamped(path);
    watch_stamped(survey, entry);
}

bool survey_is_outdated(const struct strs *watched)
{
    for (size_t i = 0; i < watched->count; i++) {
        const char *path = strchr(watched->items[i], '/');
        OWNED char *now = path ? stamped(path) : NULL;
        if (path ? !str_eq(now, watched->items[i])
                 : strtoll(watched->items[i], NULL, 10) <= clock_wall_s())
            return true;
    }
    return false;
}

bool survey_is_work(const struct layout *layout, const char *path)
{
    return layout->projects && path_below(layout->projects, path) &&
           !(path_below(layout->workspace, path) &&
             path_below(layout->projects, layout->workspace));
}

static bool is_listed(const char *name, const char *const *names)
{
    while (*names && !str_eq(name, *names))
        names++;
    return *names != NULL;
}

static bool tracks_files_in(struct repository *repository, const char *folder)
{
    return repository &&
           tracked_files_in_folder(tracked_in(repository), path_below(repository->top, folder));
}

/* Large, and made by tools. A customer or a source folder may have one of the plainer names too. */
static bool is_generated(const struct place *place, const char *path)
{
    static const char *const always[] = {
        "node_modules", ".venv", ".cache", ".direnv", ".terraform", "__pycache__", NULL,
    };
    static const char *const if_untracked[] = {"venv", "vendor", "target", NULL};
    if (is_listed(path_name(path), always))
        return true;
    if (!is_listed(path_name(path), if_untracked))
        return false;
    OWNED char *dot_git = path_join(path, ".git");
    OWNED char *of_python = path_join(path, "pyvenv.cfg");
    return file_exists(AT_FDCWD, of_python) ||
           (place->repository && !file_exists(AT_FDCWD, dot_git) &&
            !tracks_files_in(place->repository, path));
}

/* A build has to replace these files, which a mount would prevent. */
static bool is_build_output(const struct place *place, const char *path)
{
    static const char *const names[] = {
        "build", "dist",    "out",   "obj",  "coverage",    "logs",   "log", "tmp",
        ".next", ".gradle", ".nuxt", ".tox", ".svelte-kit", ".turbo", NULL,
    };
    return is_listed(path_name(path), names) && place->repository &&
           !tracks_files_in(place->repository, path);
}

static bool is_git_storage(const char *name)
{
    static const char *const names[] = {"objects", "refs", "reftable", "lfs", "rr-cache", NULL};
    return is_listed(name, names);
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

/* A link is nothing to mount on: what it leads to is. */
static char *real_file(const char *path, bool may_be_folder)
{
    struct err ignored;
    struct stat info;
    OWNED char *real = path_resolve(path, NULL, &ignored);
    /* But a link could make a whole folder vanish, so a folder counts only by its own name. */
    if (real && lstat(real, &info) == 0 &&
        (S_ISREG(info.st_mode) || (may_be_folder && S_ISDIR(info.st_mode) && str_eq(real, path))))
        return str_dup(real);
    return NULL;
}

static bool any_glob_matches(const struct strs *globs, const struct walk *walk,
                             const struct place *place, const char *path)
{
    for (size_t i = 0; i < globs->count; i++)
        if (survey_glob_matches(globs->items[i], walk->tree, path) ||
            (place->repository &&
             survey_glob_matches(globs->items[i], place->repository->top, path)))
            return true;
    return false;
}

static bool is_hidden(const struct walk *walk, const struct place *place, const char *path)
{
    if (!place->in_git_folder && any_glob_matches(&walk->globs, walk, place, path))
        return true;
    if (!walk->hides_envrc || strcasecmp(path_name(path), ENVRC) != 0 ||
        (!walk->is_projects && place->depth > 0))
        return false;
    watch(walk->survey, path);
    /* By content, or the sandbox could unmask a file by adding its empty self to the index. */
    bool is_public = find_tracked(place->repository, path) &&
                     repo_has_content(tracked_in(place->repository), path);
    if (is_public)
        strs_remove(&walk->survey->hidden, path);
    return !is_public;
}

static void hide(struct survey *survey, const struct place *place, const char *path)
{
    OWNED char *real = real_file(path, strcasecmp(path_name(path), ENVRC) != 0);
    if (real)
        add_once(&survey->hidden, real);
    if (real && find_tracked(place->repository, real) &&
        repo_has_content(tracked_in(place->repository), real))
        add_once(&survey->hidden_but_committed, real);
    if (real && !str_eq(real, path))
        watch(survey, path);
}

static void protect_secrets(struct survey *survey, const char *path, enum secrets secrets)
{
    if (secrets != SECRETS_NONE)
        add_once(secrets == SECRETS_WHOLE ? &survey->hidden : &survey->filtered, path);
}

/* Where people keep settings, as against where builds put what they make. */
static bool is_source_folder(const struct place *place)
{
    if (!place->repository)
        return place->depth <= REACH;
    const char *below = path_below(place->repository->top, place->folder);
    return !*below || tracks_files_in(place->repository, place->folder) ||
           (place->below_repository == 1 &&
            (*below == '.' || str_starts(below, "conf") || credential_file_kind(below)));
}

/* Logs and hooks are prose and code, in which only a real token counts. */
static void scan_git_file(struct survey *survey, const char *path)
{
    const char *name = path_name(path);
    bool is_log =
        str_eq(name, "FETCH_HEAD") || strstr(path, "/logs/refs/") || str_ends(path, "/logs/HEAD");
    if (!is_log && credential_file_kind(name) == FILE_CREDENTIALS) {
        watch(survey, path);
        protect_secrets(survey, path, credential_file_scan(path, NULL));
    } else if ((is_log || strstr(path, "/hooks/")) && !str_ends(name, ".sample") &&
               credential_file_has_token(path)) {
        protect_secrets(survey, path, credential_file_scan(path, NULL));
    }
}

/* Notes, scripts and dumps: only what is certainly a credential counts. */
static void scan_other_file(struct walk *walk, struct place *place, const char *path)
{
    struct stat info;
    if (place->generated_depth || place->is_build_output || str_ends(path, ".log") ||
        place->other_files >= OTHER_FILES_PER_FOLDER || walk->other_bytes > OTHER_BYTES_MAX ||
        find_tracked(place->repository, path) || lstat(path, &info) < 0 || !S_ISREG(info.st_mode) ||
        info.st_size > OTHER_FILE_MAX)
        return;
    place->other_files++;
    walk->other_bytes += info.st_size + BUFSIZ; /* so that small files count too */
    if (credential_file_has_token_or_key(path) &&
        !repo_has_content(tracked_in(place->repository), path))
        protect_secrets(walk->survey, path, credential_file_scan(path, NULL));
}

static void scan_work_file(struct walk *walk, struct place *place, const char *path)
{
    enum file_kind kind = credential_file_kind(path_name(path));
    if (credential_folder_is_named(path_name(place->folder)) &&
        !find_tracked(place->repository, path))
        kind = FILE_CREDENTIALS;
    if (kind == FILE_OTHER || (kind == FILE_CONFIG && !is_source_folder(place))) {
        scan_other_file(walk, place, path);
        return;
    }
    struct stat info;
    const struct tracked_file *tracked = find_tracked(place->repository, path);
    if (lstat(path, &info) < 0)
        return;
    bool is_link = S_ISLNK(info.st_mode);
    if (kind == FILE_CREDENTIALS || !tracked || place->below_repository == 0)
        watch(walk->survey, path);
    else
        strs_keep(&walk->survey->watched_if_room, stamped(path));
    if (!is_link && tracked && tracked_file_is_unchanged(tracked, &info))
        return;
    OWNED char *real = is_link ? real_file(path, false) : str_dup(path);
    if (!real || !layout_is_exposed(walk->layout, real))
        return;
    enum secrets secrets = credential_file_scan(real, NULL);
    if (secrets != SECRETS_NONE && !repo_has_content(tracked_in(place->repository), real))
        protect_secrets(walk->survey, real, secrets);
}

static void note_executed(struct walk *walk, const struct place *place, const char *name)
{
    for (const struct executed_file *file = executed_files; file->path; file++) {
        if (strncasecmp(file->path, name, strlen(name)) != 0 ||
            strcspn(file->path, "/") != strlen(name))
            continue;
        OWNED char *path = str_fmt("%s/%s%s", place->folder, name, file->path + strlen(name));
        OWNED char *real = real_file(path, false);
        /* A mount on a tracked file would break checkout. */
        if (real && !find_tracked(place->repository, real))
            add_once(&walk->survey->executed, real);
    }
}

static bool looks_for_secrets(const struct walk *walk)
{
    return walk->globs.count || walk->finds_credentials;
}

static bool goes_into(const struct walk *walk, const struct place *place, const char *path)
{
    const char *name = path_name(path);
    if (str_eq(name, PLACE_REMOVED_NAME))
        return false;
    if (place->in_git_folder)
        return !is_git_storage(name) || str_ends(place->folder, "/logs");
    if (str_eq(name, ".git"))
        return walk->finds_credentials;
    /* Composer and Terraform clone dependencies, with a token in the remote's URL. */
    if (place->generated_depth)
        return place->generated_depth < PACKAGE_REACH &&
               (strstr(path, "/vendor/") || strstr(path, "/.terraform/"));
    if (is_generated(place, path))
        return walk->finds_credentials;
    return looks_for_secrets(walk) || place->below_repository < REACH;
}

static struct place place_below(const struct place *place, const char *path, bool is_revealed)
{
    bool is_in_generated =
        place->generated_depth || (!place->in_git_folder && is_generated(place, path));
    return (struct place){
        .folder = path,
        .repository = place->repository,
        .depth = place->depth + 1,
        .below_repository = place->below_repository + 1,
        .in_git_folder = place->in_git_folder || str_eq(path_name(path), ".git"),
        .generated_depth = is_in_generated ? place->generated_depth + 1 : 0,
        .is_build_output = place->is_build_output || is_build_output(place, path),
        .is_revealed = is_revealed,
    };
}

static void visit(struct walk *walk, struct place place);

static void visit_entry(struct walk *walk, struct place *place, const struct dirent *entry)
{
    const char *name = entry->d_name;
    bool is_dependency = place->generated_depth > 1 && !place->in_git_folder;
    if (str_eq(name, ".") || str_eq(name, "..") || (is_dependency && entry->d_type == DT_REG))
        return;
    if (walk->finds_executed && !place->in_git_folder)
        note_executed(walk, place, name);
    if (entry->d_type == DT_REG && !looks_for_secrets(walk) && strcasecmp(name, ENVRC) != 0)
        return;
    OWNED char *path = path_join(place->folder, name);
    if (is_walked_elsewhere(walk->layout, path))
        return;
    bool is_revealed =
        place->is_revealed || any_glob_matches(&walk->revealed_globs, walk, place, path);
    if (!is_revealed && !str_eq(name, ".git") && is_hidden(walk, place, path)) {
        hide(walk->survey, place, path);
        return;
    }
    struct stat info;
    unsigned type = entry->d_type;
    if (type == DT_UNKNOWN && lstat(path, &info) == 0)
        type = IFTODT(info.st_mode);
    if (type == DT_DIR && goes_into(walk, place, path))
        visit(walk, place_below(place, path, is_revealed));
    if (!walk->finds_credentials || is_revealed || is_dependency)
        return;
    if (type == DT_REG && place->in_git_folder)
        scan_git_file(walk->survey, path);
    else if (type == DT_REG || type == DT_LNK)
        scan_work_file(walk, place, path);
}

static void note_unlisted(struct walk *walk, const struct place *place)
{
    bool hides = looks_for_secrets(walk) && !place->is_revealed;
    strs_add(hides ? &walk->survey->masked : &walk->survey->unlisted, place->folder);
}

static void visit(struct walk *walk, struct place place)
{
    struct repository repository = {.top = place.folder};
    int folder = open(place.folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *stream = folder >= 0 && place.depth <= DEPTH_MAX ? fdopendir(folder) : NULL;
    if (!stream) {
        if (place.depth > 0 && (folder >= 0 || (errno != ENOENT && errno != ENOTDIR)))
            note_unlisted(walk, &place);
        fd_close(&folder);
        return;
    }
    if (!place.in_git_folder && !place.generated_depth && file_exists(folder, ".git")) {
        place.is_build_output = false;
        place.repository = &repository;
        place.below_repository = 0;
        add_once(walk->is_projects ? &walk->survey->project_repositories
                                   : &walk->survey->repositories,
                 place.folder);
    } else if (walk->finds_credentials && file_exists(folder, "HEAD") &&
               file_exists(folder, "objects")) {
        place.in_git_folder = true;
    }
    bool is_watched = looks_for_secrets(walk) && !place.in_git_folder && !place.generated_depth;
    if (is_watched && place.below_repository <= 1)
        watch(walk->survey, place.folder);
    else if (is_watched)
        strs_keep(&walk->survey->watched_if_room, stamped(place.folder));
    for (const struct dirent *entry; found(walk->survey) <= FOUND_MAX && (entry = readdir(stream));)
        visit_entry(walk, &place, entry);
    closedir(stream);
    tracked_files_free(&repository.tracked);
}

static void read_globs(const struct settings *settings, enum setting which, struct strs *globs)
{
    setting_list(settings, which, globs);
    for (size_t i = 0; i < globs->count; i++)
        for (char *glob = globs->items[i]; glob[1] && str_ends(glob, "/");)
            glob[strlen(glob) - 1] = '\0';
}

void survey_globs(const struct settings *settings, struct strs *globs)
{
    read_globs(settings, SET_HIDE, globs);
}

void survey_revealed_globs(const struct settings *settings, struct strs *globs)
{
    read_globs(settings, SET_REVEAL, globs);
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

static void walk_tree(const struct layout *layout, const char *tree, struct survey *survey)
{
    const char *hide = layout->settings.values[SET_HIDE];
    bool hides = (!hide || *hide) && (tree == layout->workspace || tree == layout->projects);
    struct walk walk = {
        .layout = layout,
        .survey = survey,
        .tree = tree,
        .is_projects = tree == layout->projects,
        .hides_envrc = hides,
        .finds_credentials = hides && tree == layout->projects,
        .finds_executed = strict_is_on(&layout->settings),
    };
    OWNED char *envrc = path_join(tree, ENVRC);
    if (hides) {
        survey_globs(&layout->settings, &walk.globs);
        watch(survey, envrc); /* which need not exist yet */
    }
    survey_revealed_globs(&layout->settings, &walk.revealed_globs);
    visit(&walk, (struct place){.folder = tree});
    strs_free(&walk.globs);
    strs_free(&walk.revealed_globs);
}

/* A file that was filtered stays so, even if what the sandbox did makes the walk pass it by. */
static bool recall(const struct layout *layout, struct survey *survey, struct err *err)
{
    OWNED_STRS struct strs scanned = {0};
    if (!hidden_recall(layout, &survey->hidden, &scanned, err))
        return false;
    for (size_t i = 0; i < scanned.count; i++)
        protect_secrets(survey, scanned.items[i], credential_file_scan(scanned.items[i], NULL));
    return true;
}

bool survey_make(const struct layout *layout, const struct mounts *declared, struct survey *survey,
                 struct err *err)
{
    if (!recall(layout, survey, err))
        return false;
    walk_tree(layout, layout->workspace, survey);
    if (layout->projects && is_mounted(declared, layout->projects))
        walk_tree(layout, layout->projects, survey);
    for (const struct mount *bind = declared->items; bind < declared->items + declared->count;
         bind++)
        if (bind->kind == MOUNT_BIND && !bind->read_only &&
            !is_walked_elsewhere(layout, bind->source) && !survey_is_work(layout, bind->source))
            walk_tree(layout, bind->source, survey);
    for (size_t i = 0; i < survey->hidden.count; i++) {
        strs_remove(&survey->filtered, survey->hidden.items[i]);
        survey_watch(survey, survey->hidden.items[i]);
    }
    for (size_t i = 0; i < survey->filtered.count; i++)
        survey_watch(survey, survey->filtered.items[i]);
    for (size_t i = 0; i < survey->watched_if_room.count; i++)
        watch_stamped(survey, survey->watched_if_room.items[i]);
    strs_sort(&survey->repositories);
    strs_sort(&survey->project_repositories);
    strs_sort(&survey->hidden);
    strs_sort(&survey->filtered);
    strs_sort(&survey->executed);
    if (found(survey) <= FOUND_MAX)
        return true;
    err_refuse(err,
               "to start: there are more than the limit of %d repositories and files to protect",
               FOUND_MAX);
    return err_cure(err, "Choose a smaller workspace or projects folder, or hide whole folders.");
}

void survey_free(struct survey *survey)
{
    strs_free(&survey->repositories);
    strs_free(&survey->project_repositories);
    strs_free(&survey->hidden);
    strs_free(&survey->hidden_but_committed);
    strs_free(&survey->filtered);
    strs_free(&survey->executed);
    strs_free(&survey->masked);
    strs_free(&survey->unlisted);
    strs_free(&survey->watched);
    strs_free(&survey->watched_if_room);
}
