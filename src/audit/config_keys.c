/* Which changes to git's configuration make it run a command or go somewhere else. */
#include "audit/internal.h"

#include <fnmatch.h>
#include <string.h>

#define RUNS "runs a command"
#define REDIRECTS "redirects git"
#define INCLUDES "include.path includeif.*.path"

static bool matches_any(const char *globs, const char *text)
{
    return str_matches_any(globs, text, FNM_CASEFOLD);
}

static bool is_boolean(const char *value)
{
    return matches_any("true false yes no on off 0 1", value);
}

static bool is_update_mode(const char *value)
{
    return *value != '!';
}

/* What `git lfs install` writes. */
static bool is_lfs_filter(const char *value)
{
    static const char *const usual[] = {"git-lfs clean -- %f", "git-lfs smudge -- %f",
                                        "git-lfs filter-process"};
    for (size_t i = 0; i < COUNT(usual); i++)
        if (str_eq(value, usual[i]))
            return true;
    return is_boolean(value);
}

static bool is_ref_format(const char *value)
{
    return str_eq(value, "files") || str_eq(value, "reftable");
}

/* An alias without "!" can still pass an option that takes a command. */
static bool alias_runs_no_command(const char *value)
{
    return !matches_any("*!* *[\"'\\\\]*-[cxuO]* -* *[[:space:]]-[cxuO]* *--exec* *--ext* *-pack* "
                        "*--config* *--template* *-cmd* *-filter* *--open* *foreach* *bisect*run* "
                        "*for-each-repo* config* *::*",
                        value);
}

/* Any other scheme, and NAME::ADDRESS, start a helper program. */
static bool is_plain_url(const char *value)
{
    size_t scheme = strcspn(value, ":/");
    if (matches_any("-* *://-* *@-*", value) || str_starts(value + scheme, "::"))
        return false;
    return !str_starts(value + scheme, "://") ||
           matches_any("https:* http:* ssh:* git:* file:* git+ssh:* ssh+git:*", value);
}

static const struct rule {
    const char *keys; /* patterns */
    const char *danger;
    bool (*is_harmless)(const char *value); /* NULL if every change counts */
    bool is_fixed;                          /* a harmless value may be set, but not changed */
} rules[] = {
    {"core.fsmonitor pager.*", RUNS, is_boolean, false},
    {"filter.lfs.*", RUNS, is_lfs_filter, false},
    {"extensions.refstorage", REDIRECTS, is_ref_format, true},
    {"alias.*", RUNS, alias_runs_no_command, false},
    {"submodule.*.update", RUNS, is_update_mode, false},
    {"remote.*.url submodule.*.url", REDIRECTS, is_plain_url, true},
    {"branch.*.remote branch.*.pushremote", REDIRECTS, is_plain_url, false},
    {INCLUDES, "reads more configuration", NULL, false},
    {"core.hookspath init.templatedir hook.* *.*hook", "chooses the hooks", NULL, false},
    {"*.*command *.*cmd *.*program *.*helper *.*editor *.*pager *.*askpass *.*browser *.*tool "
     "*.*.path *.*.driver *.*.textconv diff.external interactive.difffilter filter.* man.viewer "
     "*.*.uploadpack *.*.receivepack remote.*.vcs core.gitproxy imap.tunnel instaweb.* "
     "sendemail.*smtpserver* lfs.customtransfer.* lfs.extension.* lfs.*standalonetransferagent "
     "pull.twohead pull.octopus branch.*.mergeoptions",
     RUNS, NULL, false},
    {"url.* remote.*.pushurl remote.pushdefault *.*proxy http.*proxy* credential.* "
     "core.worktree core.attributesfile protocol.*allow http.*ssl* http.*extraheader "
     "http.*cookie* http.*curloptresolve http.*followredirects lfs.*url lfs.storage *.*.lfs*url "
     "fetch.bundleuri format.outputdirectory",
     REDIRECTS, NULL, false},
};

static bool breaks(const struct rule *rule, json_t *before, json_t *after)
{
    if (!rule->is_harmless || (rule->is_fixed && json_array_size(before) && json_array_size(after)))
        return true;
    size_t i;
    json_t *value;
    json_array_foreach (after, i, value)
        if (json_is_string(value) && !rule->is_harmless(json_string_value(value)) &&
            (i >= json_array_size(before) || !json_equal(value, json_array_get(before, i))))
            return true;
    return false;
}

const char *config_key_danger(const char *key, json_t *before, json_t *after)
{
    if (json_equal(before, after) || (!json_array_size(before) && !json_array_size(after)))
        return NULL;
    for (const struct rule *rule = rules; rule < rules + COUNT(rules); rule++)
        if (matches_any(rule->keys, key))
            return breaks(rule, before, after) ? rule->danger : NULL;
    return NULL;
}

bool config_key_is_include(const char *key)
{
    return str_starts(key, "include") && matches_any(INCLUDES, key);
}
