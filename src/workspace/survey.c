#include "workspace/survey.h"

#include "base/fd.h"
#include "base/path.h"
#include "policy/executed.h"
#include "workspace/hidden.h"
#include "workspace/repo_facts.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#define ENVRC ".envrc"

/* How far below the top, or below a repository, the walk goes. Where there may be secrets to hide
 * it goes further. docs/limits.md states these. */
enum {
    REACH = 3,
    PROJECTS_REACH = 4,
    DEPTH_MAX = 16,
    FOUND_MAX = 3000
};

struct walk {
    const struct layout *layout;
    struct survey *survey;
    const char *tree;
    bool is_projects;
    bool hides_envrc;
    struct strs globs;
};

struct place {
    const char *folder;
    const char *repository; /* the nearest, or NULL */
    int depth, below_repository;
};

static size_t found(const struct survey *survey)
{
    return survey->repositories.count + survey->project_repositories.count + survey->hidden.count +
           survey->executed.count;
}

/* Large, and made by tools. */
static bool is_skipped(const char *name)
{
    static const char *const names[] = {
        ".git",   "node_modules", ".venv",   "venv",       "vendor",
        "target", ".cache",       ".direnv", ".terraform", "__pycache__",
    };
    for (size_t i = 0; i < COUNT(names); i++)
        if (str_eq(name, names[i]))
            return true;
    return str_starts(name, ".sandbox-home");
}

static bool is_walked_elsewhere(const struct layout *layout, const char *path)
{
    return str_eq(path, layout->workspace) || str_eq(path, layout->projects) ||
           str_eq(path, layout->home) || str_eq(path, layout->inbox);
}

/* A link is nothing to mount on: what it leads to is. */
static void add_real(struct strs *list, const char *path, bool may_be_folder)
{
    struct err ignored;
    struct stat info;
    OWNED char *real = path_resolve(path, NULL, &ignored);
    /* But a link could make a whole folder vanish, so a folder counts only by its own name. */
    if (real && lstat(real, &info) == 0 && !strs_has(list, real) &&
        (S_ISREG(info.st_mode) || (may_be_folder && S_ISDIR(info.st_mode) && str_eq(real, path))))
        strs_add(list, real);
}

bool survey_glob_matches(const char *glob, const char *top, const char *path)
{
    if (!strchr(glob, '/'))
        return fnmatch(glob, path_name(path), 0) == 0;
    const char *below = top ? path_below(top, path) : NULL;
    if (str_starts(glob, "./"))
        glob += 2;
    const char *stars = strstr(glob, "**/");
    if (!below || !stars)
        return below && fnmatch(glob, below, strstr(glob, "**") ? 0 : FNM_PATHNAME) == 0;
    OWNED char *with_no_folder = str_fmt("./%.*s%s", (int)(stars - glob), glob, stars + 3);
    return fnmatch(glob, below, 0) == 0 || survey_glob_matches(with_no_folder, top, path);
}

static bool is_hidden(const struct walk *walk, const struct place *place, const char *path)
{
    for (size_t i = 0; i < walk->globs.count; i++)
        if (survey_glob_matches(walk->globs.items[i], walk->tree, path) ||
            survey_glob_matches(walk->globs.items[i], place->repository, path))
            return true;
    if (!walk->hides_envrc || !str_eq(path_name(path), ENVRC))
        return false;
    /* By content, or the sandbox could unmask a file by adding its empty self to the index. */
    if (!walk->is_projects && place->depth > 0)
        return false;
    bool is_public = place->repository && repo_tracks_as_is(place->repository, path);
    if (is_public)
        strs_remove(&walk->survey->hidden, path);
    return !is_public;
}

static void note_executed(struct walk *walk, const struct place *place, const char *name)
{
    for (const struct executed_file *file = executed_files; file->path; file++) {
        if (*file->path != *name || !path_below(name, file->path))
            continue;
        OWNED char *path = path_join(place->folder, file->path);
        OWNED_STRS struct strs real = {0};
        add_real(&real, path, false);
        /* A mount on a tracked file would break checkout. */
        if (real.count && !(place->repository && repo_tracks(place->repository, real.items[0])))
            add_real(&walk->survey->executed, path, false);
    }
}

static bool goes_deeper(const struct walk *walk, const struct place *place)
{
    int reach = walk->is_projects ? PROJECTS_REACH : REACH;
    return place->depth < DEPTH_MAX && (walk->globs.count || place->below_repository < reach);
}

static bool is_real_folder(const char *path)
{
    struct stat info;
    return lstat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

static void visit(struct walk *walk, struct place place);

static void visit_entry(struct walk *walk, const struct place *place, const struct dirent *entry)
{
    const char *name = entry->d_name;
    if (str_eq(name, ".") || str_eq(name, "..") || str_eq(name, ".git"))
        return;
    note_executed(walk, place, name);
    if (entry->d_type == DT_REG && !walk->globs.count && !str_eq(name, ENVRC))
        return;
    OWNED char *path = path_join(place->folder, name);
    if (is_walked_elsewhere(walk->layout, path))
        return;
    if (is_hidden(walk, place, path))
        add_real(&walk->survey->hidden, path, !str_eq(name, ENVRC));
    else if (entry->d_type != DT_REG && !is_skipped(name) && goes_deeper(walk, place))
        visit(walk, (struct place){path, place->repository, place->depth + 1,
                                   place->below_repository + 1});
}

static void visit(struct walk *walk, struct place place)
{
    int folder = open(place.folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *stream = folder >= 0 ? fdopendir(folder) : NULL;
    struct stat info;
    if (!stream) {
        bool may_hold_secrets = walk->globs.count || (walk->is_projects && walk->hides_envrc);
        if (errno == EACCES && place.depth > 0 && is_real_folder(place.folder))
            strs_add(may_hold_secrets ? &walk->survey->masked : &walk->survey->unlisted,
                     place.folder);
        fd_close(&folder);
        return;
    }
    if (fstatat(folder, ".git", &info, AT_SYMLINK_NOFOLLOW) == 0) {
        place.repository = place.folder;
        place.below_repository = 0;
        strs_add(walk->is_projects ? &walk->survey->project_repositories
                                   : &walk->survey->repositories,
                 place.folder);
    }
    for (const struct dirent *entry; found(walk->survey) <= FOUND_MAX && (entry = readdir(stream));)
        visit_entry(walk, &place, entry);
    closedir(stream);
}

void survey_globs(const struct settings *settings, struct strs *globs)
{
    setting_list(settings, SET_HIDE, globs);
    for (size_t i = 0; i < globs->count; i++)
        for (char *glob = globs->items[i]; glob[1] && str_ends(glob, "/");)
            glob[strlen(glob) - 1] = '\0';
}

static void walk_tree(const struct layout *layout, const char *tree, struct survey *survey)
{
    const char *hide = layout->settings.values[SET_HIDE];
    struct walk walk = {
        .layout = layout,
        .survey = survey,
        .tree = tree,
        .is_projects = tree == layout->projects,
        .hides_envrc = !hide || *hide,
    };
    survey_globs(&layout->settings, &walk.globs);
    visit(&walk, (struct place){.folder = tree});
    strs_free(&walk.globs);
}

bool survey_make(const struct layout *layout, struct survey *survey, struct err *err)
{
    if (!hidden_recall(layout, &survey->hidden, err))
        return false;
    walk_tree(layout, layout->workspace, survey);
    if (layout->projects)
        walk_tree(layout, layout->projects, survey);
    strs_sort(&survey->repositories);
    strs_sort(&survey->project_repositories);
    strs_sort(&survey->hidden);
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
    strs_free(&survey->executed);
    strs_free(&survey->masked);
    strs_free(&survey->unlisted);
}
