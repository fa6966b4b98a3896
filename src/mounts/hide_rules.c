/* SANDBOX_HIDE and SANDBOX_REVEAL, for files that are copied and not mounted. */
#include "mounts/internal.h"

#include <string.h>
#include <sys/stat.h>

struct hide_rules hide_rules_for(const struct layout *layout, const char *top)
{
    const char *hide = layout->config->text[SET_HIDE];
    struct hide_rules rules = {.layout = layout, .top = top, .hides_by_default = !hide || *hide};
    mount_scan_globs(layout->config, &rules.hidden);
    mount_scan_revealed_globs(layout->config, &rules.revealed);
    return rules;
}

void hide_rules_free(struct hide_rules *rules)
{
    strs_free(&rules->hidden);
    strs_free(&rules->revealed);
}

/* The file, or a folder above it. */
static bool any_matches(const struct hide_rules *rules, const struct strs *globs, const char *path)
{
    if (!globs->count)
        return false;
    const char *tops[] = {rules->top, rules->layout->workspace, rules->layout->projects};
    OWNED char *full = path_join(rules->top, path);
    for (size_t whole = strlen(full); strlen(full) > 1; *strrchr(full, '/') = '\0') {
        const char *below = path_below(rules->top, full);
        bool is_inside = strlen(full) == whole || (below && *below);
        if (!is_inside && (!layout_is_exposed(rules->layout, full) || str_eq(full, tops[1]) ||
                           str_eq(full, tops[2])))
            return false;
        for (size_t i = 0; i < globs->count * COUNT(tops); i++)
            if (path_glob_matches(globs->items[i / COUNT(tops)], tops[i % COUNT(tops)], full))
                return true;
    }
    return false;
}

bool hide_rules_match(const struct hide_rules *rules, const char *path)
{
    return any_matches(rules, &rules->hidden, path) && !any_matches(rules, &rules->revealed, path);
}

bool hide_rules_match_envrc(const struct hide_rules *rules, const char *path)
{
    return rules->hides_by_default && str_eq(path_name(path), ".envrc") &&
           !any_matches(rules, &rules->revealed, path);
}

bool hide_rules_match_credential(const struct hide_rules *rules, const char *path)
{
    struct stat info;
    OWNED char *full = path_join(rules->top, path);
    if (!rules->hides_by_default || !mount_scan_is_work(rules->layout, full) ||
        lstat(full, &info) < 0 || !S_ISREG(info.st_mode) ||
        any_matches(rules, &rules->revealed, path))
        return false;
    OWNED char *folder = path_parent(full);
    enum file_kind kind = credential_file_kind(path_name(full));
    if (kind == FILE_CREDENTIALS || credential_folder_is_named(path_name(folder)))
        return credential_file_scan(full, NULL) != SECRETS_NONE;
    /* Packages come with sample settings and test keys. */
    if (mount_scan_is_in_dependencies(path_below(rules->layout->projects, folder)))
        return info.st_size <= OTHER_FILE_MAX && credential_file_has_token(full);
    if (kind == FILE_CONFIG)
        return credential_file_scan(full, NULL) != SECRETS_NONE;
    return info.st_size <= OTHER_FILE_MAX && credential_file_has_token_or_key(full);
}
