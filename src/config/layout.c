#include "config/layout.h"

#include "config/service_spec.h"
#include "os/os.h"
#include "protocol/paths.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEFAULT_HOME ".sandbox-home"
#define DEFAULT_INBOX "learnings-inbox"

static const char *keep(struct layout *layout, char *text)
{
    return arena_keep(&layout->arena, text);
}

const char *layout_resolve(struct layout *layout, const char *path, struct err *err)
{
    return keep(layout, path_resolve(path, &layout->links, err));
}

static bool holds_home(const char *real)
{
    OWNED char *home = path_resolve(env_home(), NULL, ERR_IGNORED);
    return path_below(real, home ? home : env_home()) != NULL;
}

static void find_checkout(struct layout *layout)
{
    layout->program = keep(layout, platform_own_path());
    if (!layout->program)
        return;
    OWNED char *build = path_parent(layout->program);
    const char *root = keep(layout, path_parent(build));
    OWNED char *shipped = path_join(root, SHIPPED_SETTINGS);
    OWNED char *dockerfile = path_join(root, "Dockerfile");
    if (access(shipped, F_OK) == 0 && access(dockerfile, F_OK) == 0)
        layout->checkout = root;
}

static const char *default_workspace(struct layout *layout)
{
    const char *start =
        keep(layout, layout->checkout ? path_parent(layout->checkout) : env_absolute("", NULL));
    for (const char *folder = start; !layout->checkout && !str_eq(folder, "/");
         folder = keep(layout, path_parent(folder)))
        if (pin_exists(folder))
            return folder;
    layout->workspace_is_fallback = holds_home(start);
    return layout->workspace_is_fallback ? keep(layout, path_join(env_home(), "oss")) : start;
}

/* A misspelt prefix, or a GH_TOKEN or DOCKER_HOST that someone expects to be exported. */
static void warn_of_unused(const struct envfile_entries *unused)
{
    for (size_t i = 0; i < unused->count; i++)
        log_warning("%s:%d: %.80s has no effect: it is not a setting, and no setting uses it",
                    unused->items[i].file, unused->items[i].line, unused->items[i].name);
}

static char *const *environment_with(struct layout *layout, const struct strs *overrides)
{
    if (!overrides)
        return environ;
    for (size_t i = 0; environ[i]; i++)
        strs_add(&layout->env, environ[i]);
    for (size_t i = 0; i < overrides->count; i++)
        strs_assign(&layout->env, overrides->items[i]);
    return layout->env.items;
}

static bool find_workspace(struct layout *layout, struct err *err)
{
    const char *named = layout->config->text[SET_WORKSPACE];
    layout->workspace_is_fallback = layout->workspace_is_fallback && !named;
    layout->workspace =
        layout_resolve(layout, named ? named : layout->config->default_workspace, err);
    return layout->workspace != NULL;
}

static bool read_settings_file(const char *file, bool must_exist, const struct buf *draft,
                               struct buf *text, struct err *err)
{
    if (draft) {
        buf_add_bytes(text, buf_str(draft), draft->len);
        return !text->overflowed ||
               err_usage(err, "%s would pass the limit of %d bytes", file, ENVFILE_MAX);
    }
    if (file_read(file, text, err) || (!must_exist && err->cause == ENOENT))
        return true;
    err->kind = ERR_USAGE;
    return err_hint(err, "Repair the settings file, or name another in SANDBOX_CONFIG.");
}

/* It lies beside the user's file, and is read once that has chosen the workspace. */
static bool add_workspace_settings(struct layout *layout, struct config_sources sources,
                                   struct err *err)
{
    OWNED char *folder = path_parent(sources.file);
    OWNED char *name = login_from_name(path_name(layout->workspace));
    OWNED_BUF struct buf text = BUF_CAPPED(ENVFILE_MAX);
    const char *file = arena_fmt(&layout->arena, "%s/workspaces/%s-%.12s.env", folder, name,
                                 digest_text(layout->workspace).hex);
    layout->workspace_file = layout_resolve(layout, file, err);
    if (!layout->workspace_file ||
        !read_settings_file(file, false, layout->workspace_draft, &text, err))
        return false;
    sources.workspace_file = file;
    sources.workspace_text = &text;
    if (text.len)
        layout->config = config_read(&sources, &layout->arena, err);
    return layout->config != NULL;
}

static bool read_settings(struct layout *layout, const struct strs *overrides, struct err *err)
{
    const char *named = env_text("SANDBOX_CONFIG");
    OWNED char *folder = env_folder("XDG_CONFIG_HOME", ".config");
    const char *file =
        keep(layout, *named ? env_absolute(named, NULL) : path_join(folder, "sandbox/mounts.env"));
    OWNED_BUF struct buf text = BUF_CAPPED(ENVFILE_MAX);
    /* Noted even if it is missing: a container that can create it can choose the next mounts. */
    layout->settings_file = layout_resolve(layout, file, err);
    if (!layout->settings_file ||
        !read_settings_file(file, *named, layout->settings_draft, &text, err))
        return false;
    const char *workspace = setting_rows[SET_WORKSPACE].name;
    bool is_named = *env_text(workspace) || (overrides && strs_value(overrides, workspace));
    struct config_sources sources = {.file = file,
                                     .bytes = buf_str(&text),
                                     .length = text.len,
                                     .env = environment_with(layout, overrides),
                                     .default_workspace =
                                         is_named ? NULL : default_workspace(layout)};
    layout->config = config_read(&sources, &layout->arena, err);
    if (!layout->config || !find_workspace(layout, err) ||
        !add_workspace_settings(layout, sources, err))
        return false;
    const struct config *config = layout->requested = layout->config;
    if (!layout->is_quiet)
        warn_of_unused(&config->unused);
    for (size_t i = 0; !layout->is_quiet && i < config->overruled.count; i++)
        log_warning("the variable %.80s is ignored, since %s sets SANDBOX_STRICT=1",
                    config->overruled.items[i],
                    config->from_file[SET_STRICT] ? config->from_file[SET_STRICT] : file);
    OWNED_JSON json_t *services = service_specs_read(config, err);
    return services && mount_specs_check(config, err);
}

static bool find_projects(struct layout *layout, struct err *err)
{
    const char *named = layout->config->text[SET_PROJECTS_DIR];
    OWNED char *parent = path_parent(layout->workspace);
    OWNED char *sibling = path_join(parent, "projects");
    if (named ? !*named : !path_is_dir(sibling))
        return true;
    const char *real = layout_resolve(layout, named ? named : sibling, err);
    if (named || !str_eq(real, layout->workspace))
        layout->projects = real;
    return real != NULL;
}

/* A folder of the sandbox's own, which `nuke --all` may remove. */
static const char *own_folder(struct layout *layout, enum setting which, const char *usual,
                              const char *suffix, struct err *err)
{
    const char *named = layout->config->text[which];
    OWNED char *path = env_absolute(named ? named : usual, layout->workspace);
    while (str_ends(path, "/") && path[1])
        path[strlen(path) - 1] = '\0';
    const char *real = layout_resolve(layout, arena_fmt(&layout->arena, "%s%s", path, suffix), err);
    if (!real || !layout_check_tree(layout, layout->workspace, err) ||
        (layout->projects && !layout_check_tree(layout, layout->projects, err)) ||
        !layout_check_tree(layout, real, err))
        return NULL;
    if (!path_below(real, layout->workspace))
        return real;
    err_refuse(err, "%s as %s: it holds the workspace", real, setting_rows[which].name);
    err_hint(err, "Give it a folder of its own.");
    return NULL;
}

/* The gate trusts these CAs, so the sandbox must not be able to add one. */
static void drop_exposed_ca_file(struct layout *layout)
{
    OWNED_STRS struct strs places = {0};
    const char *path = layout->config->host_ca_file;
    char *real = path ? path_resolve(path, &places, ERR_IGNORED) : NULL;
    if (real)
        strs_keep(&places, real);
    for (size_t i = 0; i < places.count; i++) {
        if (!layout_is_exposed(layout, places.items[i]))
            continue;
        struct config *without = arena_keep(&layout->arena, mem_alloc(sizeof *without));
        *without = *layout->config;
        without->host_ca_file = NULL;
        layout->config = layout->requested = without;
    }
}

void layout_set(struct layout *layout, enum setting which, const char *text)
{
    layout->config = config_with(layout->config, which, text, &layout->arena);
}

void layout_restore(struct layout *layout, json_t *stored, unsigned flags)
{
    layout->config = config_restore(layout->config, stored, flags, &layout->arena);
}

bool layout_load(struct layout *layout, const struct strs *overrides, struct err *err)
{
    find_checkout(layout);
    if (!read_settings(layout, overrides, err))
        return err_code(err, CODE_SETTINGS);
    if (!find_projects(layout, err))
        return false;
    layout->inbox = own_folder(layout, SET_INBOX_DIR, DEFAULT_INBOX, "", err);
    if (!layout->inbox)
        return false;
    drop_exposed_ca_file(layout);
    return true;
}

static bool is_home_of_another(const struct pin *pin, const char *login, const char *path)
{
    for (size_t i = 0; i < pin->homes.count; i++) {
        const char *home = strchr(pin->homes.items[i], '=');
        if (home && str_eq(home + 1, path) && home + 1 != strs_value(&pin->homes, login))
            return true;
    }
    return false;
}

/* Or `nuke --all` would take a shared inbox with one instance's home. */
static bool check_apart(const struct layout *layout, struct err *err)
{
    if (!path_below(layout->home, layout->inbox) && !path_below(layout->inbox, layout->home))
        return true;
    err_usage(err, "the home %s and the inbox %s overlap", layout->home, layout->inbox);
    return err_hint(
        err,
        "Give each a folder of its own, as with `sandbox config set SANDBOX_INBOX_DIR FOLDER`.");
}

bool layout_choose_home(struct layout *layout, const struct pin *pin, const char *login,
                        struct err *err)
{
    const char *first = own_folder(layout, SET_HOME_DIR, DEFAULT_HOME, "", err);
    if (!first)
        return false;
    OWNED char *suffix = str_fmt("-%s", login);
    OWNED char *further = str_fmt("%s%s", first, suffix);
    bool is_further = layout->is_devcontainer || is_home_of_another(pin, login, first) ||
                      str_eq(strs_value(&pin->homes, login), further);
    layout->home = is_further ? own_folder(layout, SET_HOME_DIR, DEFAULT_HOME, suffix, err) : first;
    return layout->home && check_apart(layout, err);
}

bool layout_check_width(const char *tree, struct err *err)
{
    if (!holds_home(tree))
        return true;
    err_refuse(err, "to mount %s: it holds your home folder, with your work credentials", tree);
    return err_hint(err, "Choose a folder below the home folder, such as ~/oss.");
}

bool layout_check_tree(const struct layout *layout, const char *tree, struct err *err)
{
    if (!layout_check_width(tree, err))
        return false;
    const char *files[] = {layout->settings_file, layout->workspace_file};
    for (size_t i = 0; i < COUNT(files); i++) {
        if (!path_below(tree, files[i]) ||
            (layout->checkout && path_below(layout->checkout, files[i])))
            continue;
        err_refuse(err, "settings from %s: the sandbox can write %s", files[i], tree);
        return err_hint(err, "Keep the file outside it, such as in ~/.config/sandbox.");
    }
    for (size_t i = 0; i < layout->links.count; i++) {
        if (!path_below(tree, layout->links.items[i]))
            continue;
        err_refuse(err, "to follow the link %s: the sandbox can change where it points",
                   layout->links.items[i]);
        return err_hint(err, "Remove the link, or name its real target in your settings.");
    }
    return true;
}

/* The outermost of the default writable trees that holds path, or NULL. */
static const char *exposing_tree(const struct layout *layout, const char *path)
{
    const char *trees[] = {layout->workspace, layout->projects, layout->inbox, layout->home};
    const char *outermost = NULL;
    for (size_t i = 0; i < COUNT(trees); i++)
        if (trees[i] && path_below(trees[i], outermost ? outermost : path))
            outermost = trees[i];
    return outermost;
}

bool layout_is_exposed(const struct layout *layout, const char *path)
{
    return exposing_tree(layout, path) != NULL;
}

int layout_open(const struct layout *layout, const char *path, mode_t mode, struct err *err)
{
    const char *tree = exposing_tree(layout, path);
    if (!tree)
        tree = path;
    /* A workspace that the user names must exist: making it would hide a typing mistake. */
    bool may_make = mode && tree != layout->projects &&
                    (tree != layout->workspace || layout->workspace_is_fallback);
    OWNED_FD int top = may_make ? dir_make(tree, 0755, err) : dir_open(tree, err);
    if (top < 0) {
        if (tree == layout->workspace && err->cause == ENOENT) {
            err->kind = ERR_USAGE;
            err_hint(err,
                     "Create the workspace, or run `sandbox config set SANDBOX_WORKSPACE FOLDER`.");
        }
        return -1;
    }
    int folder = dir_make_beneath(top, path_below(tree, path), mode, err);
    if (folder < 0)
        err_context(err, "in %s", tree);
    return folder;
}

int layout_open_ignored(const struct layout *layout, const char *path, struct err *err)
{
    OWNED_FD int folder = layout_open(layout, path, 0755, err);
    OWNED_BUF struct buf everything = {0};
    buf_add(&everything, "*\n");
    if (folder < 0 || (!file_exists(folder, ".gitignore") &&
                       !file_publish(folder, ".gitignore", &everything, 0644, err)))
        return -1;
    return fd_move(&folder);
}

/* Other than one of those that /workspace always has. */
static bool holds_mount(const struct mounts *mounts, const char *folder)
{
    for (size_t i = 0; i < mounts->count; i++) {
        const char *target = mounts->items[i].target;
        if (path_below(folder, target) && !path_below(PATH_HOME, target) &&
            !str_matches_any(PATH_WORKSPACE " " PATH_INBOX " " PATH_PROJECTS, target, 0))
            return true;
    }
    return false;
}

/* What the user covers or makes read-only in the repository is so at its second place too. */
static void repeat_user_mounts(struct mounts *mounts, struct mount *second)
{
    size_t count = mounts->count;
    for (size_t i = 0; i < count; i++) {
        const struct mount bind = mounts->items[i];
        const char *below =
            bind.kind == MOUNT_BIND ? path_below(bind.source, second->source) : NULL;
        OWNED char *first = below ? path_join(bind.target, below) : NULL;
        second->read_only |= first && mounts_covering(mounts, first)->read_only;
        for (size_t k = 0; first && k < count; k++) {
            struct mount again = mounts->items[k];
            const char *part = path_below(first, again.target);
            OWNED char *target = part && *part ? path_join(second->target, part) : NULL;
            again.target = target;
            if (target)
                mounts_put(mounts, again);
        }
    }
}

/* The repository is bound a second time, so that the walls are put there too. The user's own mounts
 * come first. */
static void add_devcontainer_mounts(json_t *environment, const char *login, struct mounts *mounts)
{
    static const struct envfile_entry declared = {.name = "the devcontainer's mounts", .raw = ""};
    const char *container = names_for(&mounts->arena, login).container;
    size_t i;
    json_t *asked;
    struct mount second = {MOUNT_BIND, json_text_at(environment, "workspaceMount.source"),
                           json_text_at(environment, "workspaceMount.target"),
                           .declared = &declared};
    repeat_user_mounts(mounts, &second);
    mounts_put(mounts, second);
    json_array_foreach (json_at(environment, "mounts"), i, asked) {
        const char *source = json_text_at(asked, "source"), *target = json_text_at(asked, "target");
        bool is_volume = str_eq(json_text_at(asked, "type"), "volume");
        OWNED char *name = volume_name_for(container, *source ? source : target);
        if (!holds_mount(mounts, target))
            mounts_put(mounts,
                       (struct mount){is_volume ? MOUNT_VOLUME : MOUNT_TMPFS, is_volume ? name : "",
                                      target, .declared = &declared});
    }
}

bool layout_declared_mounts(const struct layout *layout, const char *login, struct mounts *mounts,
                            struct err *err)
{
    OWNED_STRS struct strs derived = {0};
    strs_addf(&derived, "%s=%s", setting_rows[SET_LOGIN].name, login);
    strs_addf(&derived, "%s=%s", setting_rows[SET_WORKSPACE].name, layout->workspace);
    strs_addf(&derived, "%s=%s", setting_rows[SET_HOME_DIR].name, layout->home ? layout->home : "");
    strs_addf(&derived, "%s=%s", setting_rows[SET_INBOX_DIR].name, layout->inbox);
    strs_addf(&derived, "%s=%s", setting_rows[SET_PROJECTS_DIR].name,
              layout->projects ? layout->projects : "");
    if (!mount_specs_read(layout->config, &derived, mounts, err))
        return false;
    if (layout->is_devcontainer && layout->environment)
        add_devcontainer_mounts(layout->environment, login, mounts);
    return true;
}

char *layout_path_inside(const struct layout *layout, const char *path)
{
    OWNED_MOUNTS struct mounts mounts = {0};
    const struct mount *deepest = NULL;
    (void)layout_declared_mounts(layout, "login", &mounts, ERR_IGNORED); /* it names only volumes */
    for (struct mount *mount = mounts.items; mount < mounts.items + mounts.count; mount++) {
        if (mount->kind != MOUNT_BIND)
            continue;
        mount->source = arena_keep(&mounts.arena, path_resolve(mount->source, NULL, ERR_IGNORED));
        /* Of two binds of one folder, a devcontainer's own is the later. */
        if (mount->source && path_below(mount->source, path) &&
            (!deepest || strlen(mount->source) + layout->is_devcontainer > strlen(deepest->source)))
            deepest = mount;
    }
    return deepest ? path_join(deepest->target, path_below(deepest->source, path)) : NULL;
}

void layout_free(struct layout *layout)
{
    json_release(&layout->environment);
    strs_free(&layout->env);
    strs_free(&layout->links);
    arena_free(&layout->arena);
}

static bool is_trusted_program(const struct layout *layout, const char *real,
                               const struct strs *links)
{
    for (size_t i = 0; i < links->count; i++)
        if (layout_is_exposed(layout, links->items[i]))
            return false;
    return !layout_is_exposed(layout, real) && !path_is_dir(real) && access(real, X_OK) == 0;
}

char *layout_find_program(const struct layout *layout, const char *name)
{
    OWNED char *folders = str_dup(env_text("PATH"));
    char *rest = NULL;
    for (char *folder = strtok_r(folders, ":", &rest); folder;
         folder = strtok_r(NULL, ":", &rest)) {
        OWNED_STRS struct strs links = {0};
        OWNED char *path = path_join(folder, name);
        OWNED char *real = *folder == '/' ? path_resolve(path, &links, ERR_IGNORED) : NULL;
        /* By the name that was found: snap and version managers go by argv[0]. */
        if (real && is_trusted_program(layout, real, &links))
            return str_dup(path);
    }
    return NULL;
}
