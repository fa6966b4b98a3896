#include "audit/husky.h"

#include "base/path.h"

#include <string.h>

/* SHA-256 of the files in .husky/_ after each version's install. */
static const char *const generated[] = {
    "07b0d18198f64e81ed659c440e188341d013bce33e8cbbab6b625c8b14d78787", /* husky.sh 7 */
    "c1641b48a19909e308e8f203af9e945932a7a28dedc22d87f1ac070337cfdadb", /* husky.sh 8 */
    "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855", /* husky.sh 9.0: empty */
    "ce73c58739f81ba56686a0be0d956abcfde81f63662ee5769581a82d6b9bee91", /* husky.sh 9.1.3 */
    "21122903fca7209a13c991e5be68780636e28f1b8f0ae7ea07ed0065dfe37268", /* husky.sh 9.1.4 on */
    "9db5d129c4eb822a773157d98cd8fb8f1b156b85e3193117fefe527ca6d45e91", /* h 9.0.6 */
    "3b2cb21335e544b4ebce658ca47af4a69d2c77026cc4d3f8b2227c34d062b207", /* h 9.0.10 */
    "548990e1c11285694096184993d907b258d41235461a7ca2551e3b53ff9d3a38", /* h 9.0.11 */
    "c029a943acea5d6e2ddbaa271a1fb22c2da55d56b5c6fb59ca804ac9a4018708", /* h 9.1.1 */
    "70200b200ca709b0622784f93839a5b2872333a917a09afddefd7dc2d8cdc680", /* h 9.1.3 on */
    "ac0574d1de5337c5d034f8ea867d42b2e5c41faa68a9ee663a49f1c448c91072", /* each hook, 9.0 */
    "34fe496008be71d8fdd446b2cce81e4bb0406109c130eafc583fbd9fe33244e2", /* each hook, 9.1 */
};

bool husky_generated(json_t *item)
{
    OWNED char *folder = path_parent(json_text_at(item, "path"));
    /* They find the real hook by their own path, so elsewhere they would run an unwatched file. */
    if (!str_ends(folder, "/" HUSKY_FOLDER "/_"))
        return false;
    for (size_t i = 0; i < COUNT(generated); i++)
        if (str_starts(json_text_at(item, "sign"), generated[i]))
            return true;
    return false;
}

bool husky_set_hooks_path(json_t *values)
{
    size_t i;
    json_t *value;
    json_array_foreach (values, i, value) {
        const char *text = json_string_value(value);
        if (!text || strchr("/~%:", *text) || strstr(text, ".."))
            return false;
        OWNED char *path = str_fmt("/%s", text);
        if (!str_ends(path, "/" HUSKY_FOLDER) && !str_ends(path, "/" HUSKY_FOLDER "/_"))
            return false;
    }
    return true;
}

/* A .husky that is not at a work tree's top counts only where the baseline looked. */
static bool is_in_unchecked_husky(json_t *item, json_t *values)
{
    size_t i;
    json_t *value;
    if (json_count_at(item, "reach") == FOUND_COVERED || husky_generated(item))
        return false;
    json_array_foreach (values, i, value) {
        const char *text = json_string_value(value);
        if (strchr(text, '/') && !str_eq(text, HUSKY_FOLDER "/_"))
            return strcasestr(json_text_at(item, "path"), "/" HUSKY_FOLDER) != NULL;
    }
    return false;
}

bool husky_hooks_are_watched(const struct audit_scan *scan, json_t *baseline_items,
                             const char *git_folder, json_t *values)
{
    OWNED_STRS struct strs bases = {0};
    const char *key;
    json_t *value;
    if (!json_object_get(scan->git_folders, git_folder))
        return false;
    strs_add(&bases, git_folder);
    json_object_foreach (scan->work_trees, key, value)
        if (str_eq(json_text_at(value, "common"), git_folder) ||
            str_eq(json_text_at(value, "folder"), git_folder))
            strs_add(&bases, key);
    json_object_foreach (scan->items, key, value) {
        if (!roots_find(&bases, key) || audit_item_kind(value) != KIND_HOOK)
            continue;
        if (is_in_unchecked_husky(value, values))
            return false;
        if (json_count_at(value, "reach") != FOUND_INDIRECT || json_object_get(baseline_items, key))
            continue;
        if (json_at(value, "link") || strcasestr(key, "/" HUSKY_FOLDER))
            return false;
    }
    return true;
}
