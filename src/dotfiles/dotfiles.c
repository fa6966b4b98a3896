/* SANDBOX_DOTFILES: which files it means, and where each goes in the home. */
#include "dotfiles/dotfiles.h"

#include "protocol/paths.h"

#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

enum {
    DOTFILES_MAX = 16 << 20
};

static bool matches(const char *glob, const char *path)
{
    return fnmatch(glob, path, FNM_CASEFOLD) == 0;
}

static bool skips(struct seed_packer *self, const char *source, const char *target)
{
    static const char *const rows[][2] = {
        {"*gitconfig*", "git's settings come in by themselves, without the identity"},
        {"*git/config*", "git's settings come in by themselves, without the identity"},
        {"*.config/gh", "the sandbox has its own login"},
        {"*.config/gh/*", "the sandbox has its own login"},
        {"*.config/github-copilot*", "it holds a login"},
        {"*.config/gcloud*", "it holds a login"},
        {"*.config/sandbox*", "it is the host's"},
        {".ssh/*", "it belongs with the host's keys"},
        {".gnupg/*", "it belongs with the host's keys"},
        {".aws/*", "it belongs with the host's keys"},
        {".docker*", "it holds a login"},
        {".kube*", "it holds a login"},
        {"*[._]history", "it is a history"},
        {".sandbox[-_]*", "the sandbox has its own"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        if (!matches(rows[i][0], target))
            continue;
        strs_addf(&self->filter->notes, "%s was not copied: %s", source, rows[i][1]);
        return true;
    }
    return false;
}

/* What lies in its place in the home keeps that place. Any other folder stands for the home. */
static char *target_of(const char *path)
{
    const char *below = path_below(env_home(), path);
    bool is_in_place = below && (*below == '.' || path_below("bin", below)) &&
                       !matches("*dotfiles", below) && !matches("*dotfiles/*", below);
    return str_dup(is_in_place ? below : path_is_dir(path) ? "" : path_name(path));
}

static bool add_item(struct seed_packer *packer, const char *item, struct err *err)
{
    OWNED char *path = env_absolute(item, NULL);
    while (str_ends(path, "/") && path[1])
        path[strlen(path) - 1] = '\0';
    OWNED char *parent = path_parent(path);
    OWNED_STRS struct strs links = {0};
    OWNED char *folder = path_resolve(parent, &links, err);
    if (!folder || strstr(path, "/../") || str_ends(path, "/..") || access(path, F_OK) < 0) {
        err_usage(err, "%s does not exist, or is not a plain path", path);
        return err_hint(err, "Create it, or run `sandbox config remove SANDBOX_DOTFILES PATH`.");
    }
    for (size_t i = 0; i < links.count; i++)
        if (layout_is_exposed(packer->layout, links.items[i]))
            return err_refuse(err, "to follow the link %s: a sandbox can change where it points",
                              links.items[i]);
    if (skills_name_is_credential(path_name(path))) {
        err_refuse(err, "to bring in %s, where credentials are kept", path);
        return err_hint(err, "Run `sandbox config remove SANDBOX_DOTFILES PATH`.");
    }
    OWNED char *source = path_join(folder, path_name(path));
    OWNED char *target = target_of(path);
    return seed_packer_add(packer, source, target, err);
}

bool dotfiles_pack(const struct layout *layout, const struct strs *identities,
                   struct host_settings *settings, struct strs *notes, struct err *err)
{
    const struct strs *items = &layout->config->dotfiles;
    if (!items->count)
        return true;
    OWNED char *home = str_fmt("%s/", env_home());
    CLEANUP(seed_filter_free)
    struct seed_filter filter = seed_filter_for(layout->config, home, PATH_HOME "/");
    for (size_t i = 0; i < identities->count; i++)
        redactor_add_secret(filter.redactor, identities->items[i], strlen(identities->items[i]));
    struct seed_packer packer = {.layout = layout,
                                 .frames = &settings->dotfiles,
                                 .limit = DOTFILES_MAX,
                                 .filter = &filter,
                                 .watched = &settings->watched,
                                 .skips = skips};
    mount_scan_globs(layout->config, &packer.hide);
    bool ok = true;
    for (size_t i = 0; ok && i < items->count; i++)
        ok = add_item(&packer, items->items[i], err);
    strs_free(&packer.hide);
    strs_add_all(notes, &filter.notes);
    return ok || err_context(err, "%s", setting_rows[SET_DOTFILES].name);
}
