#include "scratch/seed_files.h"

#include "base/fs.h"
#include "base/log.h"
#include "base/path.h"
#include "mounts/mounts.h"
#include "os/env.h"
#include "protocol/frame.h"
#include "protocol/scratch.h"
#include "scratch/seed_filter.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SEED_FILES_MAX = 256 << 20,
    DEPTH_MAX = 32
};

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
    seed_files_add_head(self->frames, self->filter ? DEST_HOME : DEST_AGENT_FILES, target,
                        executable, "");
    for (size_t at = 0; at < content.len; at += FRAME_DATA_MAX)
        frame_add(self->frames, FRAME_SCRATCH_DATA, content.data + at,
                  content.len - at < FRAME_DATA_MAX ? content.len - at : FRAME_DATA_MAX);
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
    struct seed_filter filter = seed_filter_for(&self.layout->settings, id, named);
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
    mount_scan_globs(&layout->settings, &self.hide);
    bool ok = add_skills(&self, layout, err);
    for (size_t i = 0; ok && i < agents->count; i++)
        ok = add_settings(self, agents->items[i], err);
    strs_free(&self.hide);
    return ok;
}
