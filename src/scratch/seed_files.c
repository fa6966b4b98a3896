/* Skills and agents' settings, as SCRATCH_FILE and SCRATCH_DATA frames. */
#include "scratch/fill.h"

#include "protocol/paths.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SEED_FILES_MAX = 256 << 20,
    DEPTH_MAX = 32,
};

struct seed_filter seed_filter_for(const struct config *config, enum agent_id id,
                                   const char *folder)
{
    struct seed_filter filter = {redactor_new(), config->refuse_patterns, folder,
                                 path_join(PATH_HOME, agent_table[id].folder)};
    for (char *const *variable = config->env; variable && *variable; variable++) {
        const char *equals = strchr(*variable, '=');
        if (equals && redact_name_is_secret(*variable, (size_t)(equals - *variable)))
            redactor_add_secret(filter.redactor, equals + 1, strlen(equals + 1));
    }
    return filter;
}

void seed_filter_free(struct seed_filter *filter)
{
    redactor_free(&filter->redactor);
    free(filter->inside);
}

/* True if a secret was taken out. */
static bool filter_text(struct seed_filter *self, const char *text, struct buf *out)
{
    OWNED_BUF struct buf moved = {0};
    for (const char *found; (found = strstr(text, self->outside));
         text = found + strlen(self->outside)) {
        buf_add_bytes(&moved, text, (size_t)(found - text));
        buf_add(&moved, self->inside);
    }
    buf_add(&moved, text);
    redact_all(self->redactor, buf_str(&moved), moved.len, out);
    return !str_eq(buf_str(&moved), buf_str(out));
}

/* Credentials, the commands that fetch them, and what would lead round the gate. */
static bool is_left_out(const struct seed_filter *self, const char *key, json_t *value, bool in_env)
{
    static const char *const keys[] = {"apiKeyHelper",        "awsAuthRefresh",
                                       "awsCredentialExport", "otelHeadersHelper",
                                       "forceLoginOrgUUID",   "forceLoginMethod"};
    for (size_t i = 0; i < COUNT(keys); i++)
        if (str_eq(key, keys[i]))
            return true;
    struct err refusal;
    OWNED char *variable = str_fmt("%s=", key);
    return (json_is_string(value) && redact_name_is_secret(key, strlen(key))) ||
           (in_env &&
            (strcasestr(variable, "_PROXY=") ||
             !env_guard_check(self->refuse_patterns, (char *[]){variable, NULL}, &refusal)));
}

static bool filter_json(struct seed_filter *self, json_t *value, bool is_env)
{
    bool changed = false;
    if (json_is_string(value)) {
        OWNED_BUF struct buf clean = {0};
        changed = filter_text(self, json_string_value(value), &clean);
        if (json_string_set(value, buf_str(&clean)) < 0)
            json_string_set(value, "");
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        json_t *item = json_array_get(value, i);
        /* As in ["--api-key", "..."]. */
        const char *flag = i ? json_string_value(json_array_get(value, i - 1)) : NULL;
        if (flag && *flag == '-' && redact_name_is_secret(flag, strlen(flag)))
            changed |= json_string_set(item, "") == 0;
        changed |= filter_json(self, item, false);
    }
    for (void *at = json_object_iter(value), *next; at; at = next) {
        const char *key = json_object_iter_key(at);
        json_t *member = json_object_iter_value(at);
        next = json_object_iter_next(value, at);
        bool is_dropped = is_left_out(self, key, member, is_env);
        bool had_secret = is_dropped || filter_json(self, member, str_eq(key, "env"));
        if (is_dropped || (had_secret && is_env))
            json_object_del(value, key);
        changed |= had_secret;
    }
    return changed;
}

bool seed_filter_apply(struct seed_filter *filter, const char *path, struct buf *content)
{
    OWNED_BUF struct buf tidy = {0};
    OWNED_BUF struct buf clean = {0};
    if (str_ends(path, ".json"))
        text_normalize(buf_str(content), content->len, &tidy);
    OWNED_JSON json_t *settings = json_from_buf(&tidy);
    if (!settings && strlen(buf_str(content)) != content->len)
        return false;
    bool changed = settings ? filter_json(filter, settings, false)
                            : filter_text(filter, buf_str(content), &clean);
    if (settings) {
        buf_add_json(&clean, settings, JSON_INDENT(2));
        buf_add_char(&clean, '\n');
    }
    if (changed)
        log_note("left secrets out of the copy of %s", path);
    buf_truncate(content, 0);
    buf_add(content, buf_str(&clean));
    return true;
}

struct packer {
    const struct layout *layout;
    struct buf *frames;
    struct strs hide;
    struct seed_filter *filter; /* NULL for skills, which go in as they are */
};

void seed_files_add_head(struct buf *frames, const char *destination, const char *path,
                         bool executable, const char *link)
{
    OWNED_BUF struct buf fields = {0};
    field_add(&fields, "place", destination);
    field_add(&fields, "path", path);
    field_add_count(&fields, "executable", executable);
    field_add(&fields, "link", link);
    frame_add(frames, FRAME_SCRATCH_FILE, fields.data, fields.len);
}

void seed_files_add(struct buf *frames, const char *destination, const char *path, bool executable,
                    const struct buf *content)
{
    seed_files_add_head(frames, destination, path, executable, "");
    for (size_t at = 0; at < content->len; at += FRAME_DATA_MAX)
        frame_add(frames, FRAME_SCRATCH_DATA, content->data + at,
                  content->len - at < FRAME_DATA_MAX ? content->len - at : FRAME_DATA_MAX);
}

static bool add_file(struct packer *self, int folder, const char *source, const char *target,
                     bool executable, struct err *err)
{
    OWNED_BUF struct buf content = BUF_CAPPED(SEED_FILES_MAX);
    if (!file_read_beneath(folder, path_name(source), &content, err))
        return err_context(err, "%s", source);
    if (self->filter && !seed_filter_apply(self->filter, source, &content)) {
        log_note("%s is not text, so it cannot be filtered and was not copied", source);
        return true;
    }
    seed_files_add(self->frames, self->filter ? DEST_HOME : DEST_AGENT_FILES, target, executable,
                   &content);
    if (self->frames->len <= SEED_FILES_MAX)
        return true;
    err_usage(err, "the skills and settings pass the limit of %d MiB at %s", SEED_FILES_MAX >> 20,
              source);
    return err_hint(err, "Name fewer of them.");
}

static bool add_entry(struct packer *self, const char *source, const char *target, int depth,
                      struct err *err);

/* Settings are often links into a repository of dotfiles. A link in a skill stays a link. */
static bool add_link(struct packer *self, int folder, const char *source, const char *target,
                     int depth, struct err *err)
{
    char text[PATH_MAX] = "";
    if (!self->filter) {
        if (readlinkat(folder, path_name(source), text, sizeof text - 1) > 0)
            seed_files_add_head(self->frames, DEST_AGENT_FILES, target, false, text);
        return true;
    }
    OWNED_STRS struct strs links = {0};
    OWNED char *real = path_resolve(source, &links, err);
    for (size_t i = 0; i < links.count; i++)
        if (layout_is_exposed(self->layout, links.items[i]))
            return err_refuse(err, "to follow the link %s: a sandbox can change where it points",
                              links.items[i]);
    return real && add_entry(self, real, target, depth + 1, err);
}

static bool add_folder(struct packer *self, int parent, const char *source, const char *target,
                       int depth, struct err *err)
{
    OWNED_FD int folder = dir_open_beneath(parent, path_name(source), err);
    OWNED_STRS struct strs names = {0};
    if (folder < 0 || !layout_check_width(source, err) || !dir_list(folder, &names, err))
        return err_context(err, "%s", source);
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *from = path_join(source, names.items[i]);
        OWNED char *to = str_fmt("%s/%s", target, names.items[i]);
        if (!str_eq(names.items[i], ".git") && !add_entry(self, from, to, depth + 1, err))
            return false;
    }
    return true;
}

static bool is_excluded(const struct packer *self, const char *source)
{
    for (size_t i = 0; i < self->hide.count; i++)
        if (path_glob_matches(self->hide.items[i], self->layout->workspace, source))
            return true;
    return self->filter && skills_name_is_credential(path_name(source));
}

static bool add_entry(struct packer *self, const char *source, const char *target, int depth,
                      struct err *err)
{
    struct stat info;
    if (!file_exists(AT_FDCWD, source) || is_excluded(self, source))
        return true;
    if (depth > DEPTH_MAX)
        return err_usage(err, "%s is more than %d folders deep", source, DEPTH_MAX);
    OWNED char *parent = path_parent(source);
    OWNED_FD int folder = layout_open(self->layout, parent, 0, err);
    if (folder < 0 || fstatat(folder, path_name(source), &info, AT_SYMLINK_NOFOLLOW) < 0)
        return folder >= 0;
    if (S_ISLNK(info.st_mode))
        return add_link(self, folder, source, target, depth, err);
    if (S_ISDIR(info.st_mode))
        return add_folder(self, folder, source, target, depth, err);
    return !S_ISREG(info.st_mode) ||
           add_file(self, folder, source, target, info.st_mode & S_IXUSR, err);
}

static bool add_skills(struct packer *self, struct layout *layout, struct err *err)
{
    OWNED_MOUNTS struct mounts mounts = {0};
    if (!skills_add(layout, &mounts, err) || !layout_check_tree(layout, layout->workspace, err) ||
        (layout->projects && !layout_check_tree(layout, layout->projects, err)))
        return false;
    for (size_t i = 0; i < mounts.count; i++)
        if (!add_entry(self, mounts.items[i].source,
                       path_below(PATH_AGENT_FILES, mounts.items[i].target), 0, err))
            return false;
    return true;
}

static bool add_settings(struct packer self, const char *agent, struct err *err)
{
    enum agent_id id = agent_from_name(agent);
    if (id == AGENT_COUNT) {
        err_usage(err, "--agent-settings: \"%.80s\" is no agent", agent);
        OWNED char *known = agent_names("or");
        return err_hint(err, "Give %s.", known);
    }
    OWNED char *named = mount_plan_agent_folder(id);
    OWNED char *folder = path_resolve(named, NULL, err);
    OWNED_STRS struct strs names = {0};
    CLEANUP(seed_filter_free)
    struct seed_filter filter = seed_filter_for(self.layout->config, id, named);
    size_t before = self.frames->len;
    self.filter = &filter;
    strs_split(&names, agent_table[id].settings, " ");
    for (size_t i = 0; folder && i < names.count; i++) {
        OWNED char *source = path_join(folder, names.items[i]);
        OWNED char *target = str_fmt("%s/%s", agent_table[id].folder, names.items[i]);
        if (!add_entry(&self, source, target, 0, err))
            return false;
    }
    if (folder && self.frames->len == before)
        log_note("%s has no settings to copy", named);
    return folder != NULL;
}

bool seed_files_pack(struct layout *layout, const struct strs *agents, struct buf *frames,
                     struct err *err)
{
    struct packer self = {.layout = layout, .frames = frames};
    mount_scan_globs(layout->config, &self.hide);
    bool ok = add_skills(&self, layout, err);
    for (size_t i = 0; ok && i < agents->count; i++)
        ok = add_settings(self, agents->items[i], err);
    strs_free(&self.hide);
    return ok;
}
