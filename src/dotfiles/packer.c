/* Walks files of the host's, and packs them as SCRATCH_FILE and SCRATCH_DATA frames. */
#include "dotfiles/dotfiles.h"

#include "protocol/paths.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    DEPTH_MAX = 32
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

static bool add_file(struct seed_packer *self, int folder, const char *source, const char *target,
                     bool executable, struct err *err)
{
    OWNED_BUF struct buf content = BUF_CAPPED(self->limit);
    if (!file_read_beneath(folder, path_name(source), &content, err))
        return err_context(err, "%s", source);
    if (self->filter && !seed_filter_apply(self->filter, source, &content)) {
        strs_addf(&self->filter->notes,
                  "%s is not text, so it cannot be filtered and was not copied", source);
        return true;
    }
    seed_files_add(self->frames, self->filter ? DEST_HOME : DEST_AGENT_FILES, target, executable,
                   &content);
    if (self->frames->len <= self->limit)
        return true;
    err_usage(err, "the files pass the limit of %zu MiB at %s", self->limit >> 20, source);
    return err_hint(err, "Name fewer of them.");
}

static bool add_entry(struct seed_packer *self, const char *source, const char *target, int depth,
                      struct err *err);

/* Settings are often links into a repository of dotfiles. A link in a skill stays a link. */
static bool add_link(struct seed_packer *self, int folder, const char *source, const char *target,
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

static bool add_folder(struct seed_packer *self, int parent, const char *source, const char *target,
                       int depth, struct err *err)
{
    OWNED_FD int folder = dir_open_beneath(parent, path_name(source), err);
    OWNED_STRS struct strs names = {0};
    if (folder < 0 || !layout_check_width(source, err) || !dir_list(folder, &names, err))
        return err_context(err, "%s", source);
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *from = path_join(source, names.items[i]);
        OWNED char *to = str_fmt("%s%s%s", target, *target ? "/" : "", names.items[i]);
        if (!str_eq(names.items[i], ".git") && !add_entry(self, from, to, depth + 1, err))
            return false;
    }
    return true;
}

static bool is_excluded(const struct seed_packer *self, const char *source)
{
    for (size_t i = 0; i < self->hide.count; i++)
        if (path_glob_matches(self->hide.items[i], self->layout->workspace, source))
            return true;
    return self->filter && skills_name_is_credential(path_name(source));
}

static bool add_entry(struct seed_packer *self, const char *source, const char *target, int depth,
                      struct err *err)
{
    struct stat info;
    if (self->watched)
        watched_add(self->watched, source);
    if (!file_exists(AT_FDCWD, source) || is_excluded(self, source) ||
        (self->skips && self->skips(self, source, target)))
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

bool seed_packer_add(struct seed_packer *self, const char *source, const char *target,
                     struct err *err)
{
    return add_entry(self, source, target, 0, err);
}
