/* SANDBOX_HIDE and SANDBOX_REVEAL, for files that are copied and not mounted. */
#include "mounts/mounts.h"

#include <string.h>

struct hide_rules hide_rules_for(const struct layout *layout, const char *top)
{
    const char *hide = layout->config->text[SET_HIDE];
    struct hide_rules rules = {.layout = layout, .top = top, .hides_envrc = !hide || *hide};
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
    for (; strlen(full) > 1; *strrchr(full, '/') = '\0') {
        bool is_inside = strlen(full) > strlen(rules->top);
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
    return rules->hides_envrc && str_eq(path_name(path), ".envrc") &&
           !any_matches(rules, &rules->revealed, path);
}
