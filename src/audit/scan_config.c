/* Configuration files, what they include, and the hooks that they choose. */
#include "audit/scan.h"

#include "audit/config_keys.h"
#include "audit/husky.h"
#include "base/parse.h"
#include "base/path.h"
#include "git/gitconfig.h"
#include "os/env.h"

#include <ctype.h>
#include <fnmatch.h>
#include <pwd.h>
#include <string.h>

enum {
    INCLUDE_DEPTH_MAX = 10 /* git's own */
};

struct reading {
    struct audit_scan *scan;
    json_t *hooks_paths;
    json_t *seen;
};

static void read_config(struct reading *reading, const char *file, enum found_by found_by,
                        int depth);

/* A path in git's configuration may also start with ~USER. */
static char *expand_path(const char *value, const char *base)
{
    size_t length = strcspn(value, "/");
    OWNED char *name = *value == '~' && length > 1 ? str_ndup(value + 1, length - 1) : NULL;
    const struct passwd *user = name ? getpwnam(name) : NULL;
    return user ? str_fmt("%s%s", user->pw_dir, value + length) : env_absolute(value, base);
}

static void read_entry(struct reading *reading, const char *key, const char *value,
                       const char *folder, int depth)
{
    /* Every value counts, since the conditions on includes can change. */
    if (value && str_eq(key, "core.hookspath"))
        json_object_set_new_nocheck(reading->hooks_paths, value, json_true());
    if (value && config_key_is_include(key) && depth < INCLUDE_DEPTH_MAX) {
        OWNED char *included = expand_path(value, folder);
        read_config(reading, included, FOUND_INDIRECT, depth + 1);
    }
}

static bool read_entries(struct reading *reading, const char *file, const struct buf *text,
                         int depth)
{
    OWNED_GITCONFIG struct gitconfig config = {0};
    OWNED char *folder = path_parent(file);
    bool parsed = gitconfig_parse(text, &config);
    for (size_t i = 0; i < config.count; i++)
        read_entry(reading, config.entries[i].key, config.entries[i].value, folder, depth);
    return parsed;
}

/* A container may have named the file, so only where it puts the hooks is taken from it. */
static void read_outside(struct reading *reading, const char *file, const char *real, int depth)
{
    struct err err;
    struct stat info;
    OWNED_BUF struct buf text = BUF_CAPPED(AUDIT_FILE_MAX);
    OWNED char *parent = path_parent(real);
    if (lstat(real, &info) < 0 || !S_ISREG(info.st_mode))
        return;
    OWNED_FD int folder = dir_open(parent, &err);
    if (folder >= 0 && file_read_beneath(folder, path_name(real), &text, &err) &&
        read_entries(reading, file, &text, depth))
        return;
    OWNED char *signature = str_fmt("%lld", (long long)roots_ctime_us(&info));
    json_t *item =
        audit_scan_add(reading->scan, KIND_UNEXAMINED, real, signature, &info, FOUND_INDIRECT);
    json_object_set_new(item, "unread", json_true());
}

static void read_config(struct reading *reading, const char *file, enum found_by found_by,
                        int depth)
{
    struct err ignored;
    OWNED_BUF struct buf text = {0};
    json_t *seen = json_object_get(reading->seen, file);
    if (seen && json_integer_value(seen) <= depth)
        return;
    json_object_set_new_nocheck(reading->seen, file, json_integer(depth));
    json_t *item = audit_scan_file(reading->scan, KIND_CONFIG, file, found_by, &text);
    if (item) {
        /* Only a file that was read has a mode. */
        if (!read_entries(reading, file, &text, depth) || !json_at(item, "mode"))
            json_object_set_new(item, "unread", json_true());
        return;
    }
    OWNED char *real = path_resolve(file, NULL, &ignored);
    if (real && !roots_find(reading->scan->roots, real))
        read_outside(reading, file, real, depth);
}

void audit_scan_config(struct audit_scan *scan, const char *file, enum found_by found_by,
                       json_t *hooks_paths)
{
    OWNED_JSON json_t *seen = json_object();
    read_config(&(struct reading){scan, hooks_paths, seen}, file, found_by, 0);
}

static void read_environment(struct reading *reading)
{
    int64_t count = 0;
    (void)parse_count(env_text("GIT_CONFIG_COUNT"), GITCONFIG_ENTRIES_MAX, &count);
    for (int i = 0; i < count; i++) {
        OWNED char *key_name = str_fmt("GIT_CONFIG_KEY_%d", i);
        OWNED char *value_name = str_fmt("GIT_CONFIG_VALUE_%d", i);
        OWNED char *key = str_dup(env_text(key_name));
        for (char *c = key; *c; c++)
            *c = (char)tolower((unsigned char)*c);
        read_entry(reading, key, env_text(value_name), "/", 0);
    }
}

/* People with two identities often include a file that lies in the workspace. A variable may be set
 * in one shell and not in the next, so each file that git could read counts. */
void audit_scan_global_config(struct audit_scan *scan)
{
    static const char *const usual[] = {"/etc/gitconfig", "/usr/local/etc/gitconfig",
                                        "/opt/homebrew/etc/gitconfig", "~/.gitconfig"};
    static const char *const variables[] = {"GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL"};
    OWNED_JSON json_t *seen = json_object();
    OWNED_JSON json_t *named =
        scan->named_configs ? json_incref(scan->named_configs) : json_object();
    struct reading reading = {scan, scan->global_hooks_paths, seen};
    OWNED char *folder = env_folder("XDG_CONFIG_HOME", ".config");
    OWNED_STRS struct strs files = {0};
    strs_keep(&files, path_join(folder, "git/config"));
    for (size_t i = 0; i < COUNT(usual); i++)
        strs_keep(&files, env_absolute(usual[i], NULL));
    for (size_t i = 0; i < COUNT(variables); i++) {
        OWNED char *file = env_absolute(env_text(variables[i]), NULL);
        if (*env_text(variables[i]))
            json_object_set_new_nocheck(named, file, json_true());
    }
    const char *file;
    json_t *unused;
    json_object_foreach (named, file, unused)
        strs_add(&files, file);
    for (size_t i = 0; i < files.count; i++)
        read_config(&reading, files.items[i], FOUND_DIRECT, 0);
    read_environment(&reading);
}

/* A folder that core.hooksPath names may hold anything else too. */
static bool is_hook_name(const char *name)
{
    static const char *const patterns[] = {
        "pre-*",         "post-*",      "*-msg*",    "update*",
        "proc-receive*", "reference-*", "push-to-*", "sendemail-*",
        "fsmonitor-*",   "p4-*",        "h",         "husky.sh",
    };
    for (size_t i = 0; i < COUNT(patterns); i++)
        if (fnmatch(patterns[i], name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

static void audit_scan_hook_files(struct audit_scan *scan, const char *folder,
                                  enum found_by found_by, bool is_inner)
{
    OWNED_STRS struct strs names = {0};
    OWNED char *real = audit_scan_resolve(scan, KIND_HOOK, folder, &found_by);
    if (real)
        audit_scan_list(scan, real, &names);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        bool holds_only_hooks = is_inner || strcasestr(path_name(folder), "hooks");
        if (str_ends(name, ".sample") || !(holds_only_hooks || is_hook_name(name)))
            continue;
        OWNED char *path = path_join(real, name);
        if (!audit_scan_file(scan, KIND_HOOK, path, found_by, NULL) && !is_inner &&
            str_ends(name, ".d"))
            audit_scan_hook_files(scan, path, found_by, true);
    }
}

void audit_scan_hooks(struct audit_scan *scan, const char *folder, enum found_by found_by)
{
    audit_scan_hook_files(scan, folder, found_by, false);
}

void audit_scan_hooks_paths(struct audit_scan *scan, const char *base, json_t *hooks_paths)
{
    const char *named;
    json_t *unused;
    json_object_foreach (hooks_paths, named, unused) {
        OWNED char *folder = expand_path(named, base);
        OWNED char *parent = str_fmt("%s/..", folder);
        audit_scan_hooks(scan, folder, FOUND_INDIRECT);
        /* husky's stubs in .husky/_ run the files of the same names in .husky. */
        if (str_ends(folder, "/_") || str_ends(folder, "/_/"))
            audit_scan_hooks(scan, parent, FOUND_INDIRECT);
    }
}

/* Whatever core.hooksPath says today, the next `npm install` makes git run these. */
void audit_scan_husky(struct audit_scan *scan, const char *parent, enum found_by found_by)
{
    OWNED char *folder = path_join(parent, HUSKY_FOLDER);
    OWNED char *generated = path_join(folder, "_");
    audit_scan_hooks(scan, folder, found_by);
    audit_scan_hooks(scan, generated, found_by);
}
