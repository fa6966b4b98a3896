/* Makes git's configuration for the sandbox out of the host's. Each file that an includeIf names
 * becomes a file inside, on the same condition, so git there decides as it would here. */
#include "dotfiles/internal.h"

#include "git/git.h"
#include "protocol/paths.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define INCLUDE_IF "includeif."
#define HAS_REMOTE "hasconfig:remote.*.url:"

enum {
    FILE_MAX = 1 << 20,
    TOTAL_MAX = 2 << 20,
    DEPTH_MAX = 10, /* as in git */
    FILES_MAX = 256,
};

/* The keys that name a file, which comes in too. */
static const struct named_file {
    const char *key;
    const char *usual; /* optional: in ~/.config/git */
    const char *names; /* of those that a file which the sandbox can write may choose */
} named_files[] = {
    {"core.excludesfile", "ignore", "*ignore*"},
    {"core.attributesfile", "attributes", "*attributes*"},
    {"commit.template", NULL, "*git*message*"},
};

struct converter {
    const struct git_scope *scope;
    struct host_settings *settings;
    struct strs *identities;
    struct strs urls; /* of the repositories' remotes */
    struct redactor *redactor;
    int files_read, files_made;
};

static void add_entry(struct buf *out, const char *key, const char *value)
{
    const char *first = strchr(key, '.'), *last = strrchr(key, '.');
    buf_addf(out, "[%.*s", (int)(first - key), key);
    if (first != last) {
        buf_add(out, " \"");
        for (const char *at = first + 1; at < last; at++)
            buf_addf(out, "%s%c", strchr("\"\\", *at) ? "\\" : "", *at == '\n' ? '?' : *at);
        buf_add_char(out, '"');
    }
    buf_addf(out, "]\n\t%s%s", last + 1, value ? " = " : "");
    if (value)
        buf_add_git_value(out, value);
    buf_add_char(out, '\n');
}

/* Returns its path inside. */
static char *add_file(struct converter *self, const char *kind, const char *text)
{
    OWNED char *name = kind ? str_fmt("%s-%d", kind, ++self->files_made) : str_dup(HOST_GIT_CONFIG);
    field_add(&self->settings->fields, "git_file", name);
    field_add(&self->settings->fields, "git_text", text);
    return path_join(PATH_HOST_GIT, name);
}

/* Of a regular file. *is_exposed says whether a container could have written it, or chosen it. */
static bool read_file(struct converter *self, const char *path, const char *safe_names,
                      bool *is_exposed, struct buf *text)
{
    const struct layout *layout = self->scope->layout;
    OWNED_STRS struct strs links = {0};
    watched_add(&self->settings->watched, path);
    OWNED char *real = path_resolve(path, &links, ERR_IGNORED);
    for (size_t i = 0; i < links.count; i++)
        *is_exposed = *is_exposed || layout_is_exposed(layout, links.items[i]);
    /* It could be any secret of the host's, or a file that the sandbox has hidden. */
    if (!real || (*is_exposed && fnmatch(safe_names, path_name(real), FNM_CASEFOLD) != 0))
        return false;
    *is_exposed = *is_exposed || layout_is_exposed(layout, real);
    OWNED char *parent = path_parent(real);
    OWNED_FD int folder = layout_open(layout, parent, 0, ERR_IGNORED);
    struct err err;
    if (folder < 0 || !file_exists(folder, path_name(real)) || str_eq(real, "/dev/null"))
        return false;
    if (++self->files_read > FILES_MAX || self->settings->fields.len > TOTAL_MAX)
        err_set(&err, "git's configuration has too many files");
    else if (file_read_beneath(folder, path_name(real), text, &err))
        return true;
    log_warning("git inside does without %s: %s", path, err.text);
    return false;
}

static bool has_secret(struct converter *self, const char *text)
{
    OWNED_BUF struct buf clean = {0};
    redact_all(self->redactor, text, strlen(text), &clean);
    return !str_eq(text, buf_str(&clean));
}

/* Rules lose their comments, and a template its lines with an address. */
static void read_lines(struct converter *self, const struct named_file *kind, const char *path,
                       bool is_exposed, struct buf *kept)
{
    OWNED_BUF struct buf text = BUF_CAPPED(FILE_MAX);
    if (!read_file(self, path, kind->names, &is_exposed, &text))
        return;
    const char *at = buf_str(&text) + (str_starts(buf_str(&text), "\xef\xbb\xbf") ? 3 : 0);
    for (size_t length; *at; at += length + (at[length] != '\0')) {
        length = strcspn(at, "\n");
        OWNED char *line = str_ndup(at, length);
        bool is_dropped = kind->usual
                              ? *line == '#'
                              : fnmatch("*[[:alnum:]]@*.*", line, 0) == 0 || has_secret(self, line);
        if (!is_dropped)
            buf_addf(kept, "%s\n", line);
    }
}

/* git reads one such file, so the rules of the sandbox's own home follow the host's. */
static void add_named_file(struct converter *self, const struct named_file *kind, struct buf *lines,
                           struct buf *out)
{
    if (kind->usual && !self->scope->is_scratch) {
        OWNED char *own = str_fmt("%s/.config/git/%s", self->scope->layout->home, kind->usual);
        read_lines(self, kind, own, true, lines);
    }
    OWNED char *inside = add_file(self, strchr(kind->key, '.') + 1, buf_str(lines));
    add_entry(out, kind->key, inside);
}

/* Without its filter git would commit a file's raw bytes, and say nothing. */
static void add_missing_filter(const char *key, struct buf *out)
{
    int length = (int)(strrchr(key, '.') - key);
    OWNED char *clean = str_fmt("%.*s.clean", length, key);
    OWNED char *smudge = str_fmt("%.*s.smudge", length, key);
    OWNED char *required = str_fmt("%.*s.required", length, key);
    add_entry(out, clean, PATH_SCRIPTS "/missing-filter %f");
    add_entry(out, smudge, "cat");
    add_entry(out, required, "true");
}

/* Adds patterns that match inside where a gitdir: pattern does on the host. */
static void translate_gitdir(const struct git_scope *scope, const char *glob, bool ignores_case,
                             struct strs *patterns)
{
    for (size_t i = 0; i < scope->sources.count; i++) {
        const char *source = scope->sources.items[i], *target = scope->targets.items[i];
        OWNED char *shallow = path_join(source, "\1/.git");
        OWNED char *deep = path_join(source, "\1/\1/\1/.git");
        OWNED char *start = str_fmt("%s/", source);
        if (git_glob_matches(glob, shallow, ignores_case) &&
            git_glob_matches(glob, deep, ignores_case)) {
            strs_addf(patterns, "%s/", target);
        } else if ((ignores_case ? strncasecmp : strncmp)(glob, start, strlen(start)) == 0) {
            strs_addf(patterns, "%s/%s", target, glob + strlen(start));
        } else {
            if (str_starts(glob, "**/"))
                strs_addf(patterns, "%s/%s", target, glob);
            for (size_t k = 0; k < scope->repositories.count; k++) {
                const char *below = path_below(source, scope->repositories.items[k]);
                OWNED char *own = below ? repo_own_git_folder(scope->repositories.items[k]) : NULL;
                if (own && git_glob_matches(glob, own, ignores_case))
                    strs_addf(patterns, "%s/%s%s.git", target, below, *below ? "/" : "");
            }
        }
    }
}

/* A pattern of URLs may name an employer, so it comes in only where it has a use. */
static bool matches_a_remote(const struct converter *self, const char *pattern)
{
    for (size_t i = 0; i < self->urls.count; i++)
        if (git_glob_matches(pattern, self->urls.items[i], false))
            return true;
    return false;
}

static void translate_condition(const struct converter *self, const char *condition,
                                const char *folder, struct strs *conditions)
{
    const char *argument = condition + strcspn(condition, ":") + 1;
    if (str_starts(condition, "gitdir:") || str_starts(condition, "gitdir/i:")) {
        OWNED char *glob = git_gitdir_glob(argument, folder);
        OWNED_STRS struct strs patterns = {0};
        translate_gitdir(self->scope, glob, condition[strlen("gitdir")] == '/', &patterns);
        for (size_t i = 0; i < patterns.count; i++)
            strs_addf(conditions, "%.*s%s", (int)(argument - condition), condition,
                      patterns.items[i]);
    } else if (str_starts(condition, "onbranch:") ||
               (str_starts(condition, HAS_REMOTE) &&
                matches_a_remote(self, condition + strlen(HAS_REMOTE)))) {
        strs_add(conditions, condition);
    }
}

/* A file that is being read. With out NULL it does not apply, and only its addresses count. */
struct source {
    const char *folder;
    bool is_exposed;
    int depth;
    struct buf *out;
};

static void convert_file(struct converter *self, const char *path, struct source source);

static void convert_conditional(struct converter *self, const char *key, const char *path,
                                struct source source)
{
    const char *rest = key + strlen(INCLUDE_IF);
    OWNED char *condition = str_ndup(rest, strlen(rest) - strlen(".path"));
    OWNED_STRS struct strs conditions = {0};
    OWNED_BUF struct buf text = {0};
    struct buf *out = source.out;
    if (out)
        translate_condition(self, condition, source.folder, &conditions);
    source.out = conditions.count ? &text : NULL;
    convert_file(self, path, source);
    OWNED char *inside = text.len ? add_file(self, "include", text.data) : NULL;
    for (size_t i = 0; inside && i < conditions.count; i++) {
        OWNED char *translated = str_fmt(INCLUDE_IF "%s.path", conditions.items[i]);
        add_entry(out, translated, inside);
    }
}

static void convert_entry(struct converter *self, const char *key, const char *value,
                          struct source source)
{
    bool has_value = value && *value;
    OWNED char *path = has_value ? env_absolute(value, source.folder) : NULL;
    if (has_value && str_eq(key, "include.path"))
        convert_file(self, path, source);
    else if (has_value && fnmatch(INCLUDE_IF "?*.path", key, 0) == 0)
        convert_conditional(self, key, path, source);
    else if (has_value && str_ends(key, ".email"))
        strs_add(self->identities, value);
    if (!source.out)
        return;
    for (const struct named_file *kind = named_files; kind < named_files + COUNT(named_files);
         kind++) {
        if (!str_eq(key, kind->key))
            continue;
        if (!has_value || !strchr("/~", *value)) { /* relative to each repository */
            add_entry(source.out, key, has_value ? value : "");
            continue;
        }
        OWNED_BUF struct buf lines = {0};
        read_lines(self, kind, path, source.is_exposed, &lines);
        add_named_file(self, kind, &lines, source.out);
    }
    if (has_value && !self->scope->is_scratch && !str_starts(key, "filter.lfs.") &&
        (fnmatch("filter.*.clean", key, 0) == 0 || fnmatch("filter.*.process", key, 0) == 0))
        add_missing_filter(key, source.out);
    if (git_key_is_allowed(key, value) && !(value && has_secret(self, value)))
        add_entry(source.out, key, value);
}

static void convert_file(struct converter *self, const char *path, struct source source)
{
    OWNED_BUF struct buf text = BUF_CAPPED(FILE_MAX);
    OWNED_GITCONFIG struct gitconfig config = {0};
    if (++source.depth > DEPTH_MAX + 1 || !read_file(self, path, "*", &source.is_exposed, &text))
        return;
    if (!gitconfig_parse(&text, &config)) {
        log_warning("git inside does without %s, which git cannot read; `git config --list` "
                    "names the line",
                    path);
        return;
    }
    OWNED char *folder = path_parent(path);
    source.folder = folder;
    for (size_t i = 0; i < config.count; i++)
        if (strchr(config.entries[i].key, '.'))
            convert_entry(self, config.entries[i].key, config.entries[i].value, source);
}

static void read_repository(struct converter *self, const char *repository)
{
    OWNED char *common = repo_git_folder(repository);
    OWNED_FD int folder = common ? dir_open(common, ERR_IGNORED) : -1;
    OWNED_BUF struct buf text = BUF_CAPPED(FILE_MAX);
    OWNED_GITCONFIG struct gitconfig config = {0};
    if (folder < 0 || !file_read_beneath(folder, "config", &text, ERR_IGNORED) ||
        !gitconfig_parse(&text, &config))
        return;
    for (const struct gitconfig_entry *entry = config.entries;
         entry < config.entries + config.count; entry++) {
        if (entry->value && str_ends(entry->key, "url"))
            strs_add(&self->urls, entry->value);
        OWNED char *inside =
            !self->scope->is_scratch && str_eq(entry->key, "extensions.relativeworktrees")
                ? layout_path_inside(self->scope->layout, repository)
                : NULL;
        if (inside)
            field_add(&self->settings->fields, "relative_worktrees", inside);
    }
}

static void add_aliases(struct converter *self, struct buf *out)
{
    static const char *const forms[][2] = {
        {"git@", ":"}, {"", ":"}, {"ssh://git@", "/"}, {"ssh://", "/"}};
    OWNED_STRS struct strs aliases = {0};
    ssh_aliases_find(&self->urls, &self->settings->watched, &aliases);
    for (size_t i = 0; i < aliases.count; i++) {
        for (size_t k = 0; k < COUNT(forms); k++) {
            OWNED char *start = str_fmt("%s%s%s", forms[k][0], aliases.items[i], forms[k][1]);
            add_entry(out, "url.https://github.com/.insteadof", start);
        }
        strs_addf(&self->urls, "git@%s:%s/\1", aliases.items[i], self->scope->account);
    }
}

/* The account is forced in /workspace, and in these. */
static void add_forced_trees(const struct git_scope *scope, struct buf *fields)
{
    OWNED_BUF struct buf text = {0};
    for (size_t i = 0; i < scope->targets.count; i++) {
        OWNED char *key = str_fmt(INCLUDE_IF "gitdir:%s/.path", scope->targets.items[i]);
        if (!path_below("/workspace", scope->targets.items[i]))
            add_entry(&text, key, PATH_SETTINGS "/account.gitconfig");
    }
    field_add(fields, "git_forced", buf_str(&text));
}

void git_settings_read(const struct git_scope *scope, struct host_settings *settings,
                       struct strs *identities)
{
    struct converter self = {scope, settings, identities, .redactor = redactor_new()};
    OWNED_BUF struct buf text = {0};
    OWNED_STRS struct strs files = {0};
    OWNED char *xdg = env_folder("XDG_CONFIG_HOME", ".config");
    for (size_t i = 0; i < scope->repositories.count; i++)
        read_repository(&self, scope->repositories.items[i]);
    strs_addf(&self.urls, "https://github.com/%s/\1", scope->account);
    strs_addf(&self.urls, "git@github.com:%s/\1", scope->account);
    for (size_t i = 0; i < COUNT(named_files) && named_files[i].usual; i++) {
        OWNED char *usual = str_fmt("%s/git/%s", xdg, named_files[i].usual);
        OWNED_BUF struct buf lines = {0};
        read_lines(&self, &named_files[i], usual, false, &lines);
        if (lines.len)
            add_named_file(&self, &named_files[i], &lines, &text);
    }
    add_aliases(&self, &text);
    /* A merge brings no LFS object out of a scratch sandbox. */
    if (!scope->is_scratch)
        add_entry(&text, "include.path", PATH_SETTINGS "/lfs.gitconfig");
    git_user_config_files(&files);
    for (size_t i = 0; i < files.count; i++)
        convert_file(&self, files.items[i], (struct source){.out = &text});
    free(add_file(&self, NULL, buf_str(&text)));
    add_forced_trees(scope, &settings->fields);
    strs_free(&self.urls);
    redactor_free(&self.redactor);
}
