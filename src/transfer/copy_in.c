/* `cp` into a scratch sandbox, and --include. */
#include "transfer/transfer.h"

#include "scratch/worktree.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    DEPTH_MAX = 128,
};

struct packer {
    struct tar_stream tar;
    struct hide_rules rules;
    bool keeps_times;
    struct strs left_out;
    int64_t files, bytes;
};

static void packer_free(struct packer *self)
{
    tar_close(&self->tar);
    hide_rules_free(&self->rules);
    strs_free(&self->left_out);
}

/* A git folder's configuration may hold the host's credentials. */
static bool is_excluded(const struct packer *self, const char *source)
{
    return str_eq(path_name(source), ".git") || hide_rules_match(&self->rules, source) ||
           hide_rules_match_envrc(&self->rules, source) ||
           hide_rules_match_credential(&self->rules, source);
}

static bool pack(struct packer *self, int folder, const char *source, const char *target, int depth,
                 struct err *err);

static bool pack_children(struct packer *self, int parent, const char *source, const char *target,
                          int depth, struct err *err)
{
    OWNED_STRS struct strs names = {0};
    OWNED_FD int folder = dir_open_beneath(parent, path_name(source), err);
    if (depth == DEPTH_MAX)
        return err_set(err, "%.300s lies deeper than the limit of %d levels", source, DEPTH_MAX);
    if (folder < 0 || !dir_list(folder, &names, err))
        return err_context(err, "%s", source);
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *from = path_join(source, names.items[i]);
        OWNED char *to = path_join(target, names.items[i]);
        if (is_excluded(self, from))
            strs_add(&self->left_out, from);
        else if (!pack(self, folder, from, to, depth + 1, err))
            return false;
    }
    return true;
}

/* folder holds source. No link is followed, since a container may have made it. */
static bool pack(struct packer *self, int folder, const char *source, const char *target, int depth,
                 struct err *err)
{
    const char *name = path_name(source);
    char link[PATH_MAX] = "";
    struct stat info;
    if (fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) < 0 ||
        (S_ISLNK(info.st_mode) && readlinkat(folder, name, link, sizeof link - 1) < 0))
        return err_sys(err, "cannot read %s", source);
    bool is_file = S_ISREG(info.st_mode), is_folder = S_ISDIR(info.st_mode);
    if (!is_file && !is_folder && !*link) {
        strs_add(&self->left_out, source);
        return true;
    }
    struct tar_entry entry = {
        target, *link ? link : NULL,
        (info.st_mode & S_IFMT) | (info.st_mode & S_IXUSR || !is_file ? 0755 : 0644),
        is_file ? info.st_size : 0, self->keeps_times ? info.st_mtime : clock_wall_s()};
    OWNED_FD int file = is_file ? file_open_beneath(folder, name, err) : -1;
    if ((is_file && file < 0) || !tar_write(&self->tar, &entry, file, err))
        return err_context(err, "%s", source);
    self->files += !is_folder;
    self->bytes += entry.size;
    return !is_folder || pack_children(self, folder, source, target, depth, err);
}

/* Unpacks source, which is absolute, as `name` in a folder inside. parent holds it. */
static bool send_tree(struct dispatch *dispatch, struct packer *self, int parent,
                      const char *source, const char *folder, const char *name, struct err *err)
{
    if (is_excluded(self, source)) {
        err_refuse(err, "to copy %s, which is hidden from sandboxes", source);
        return err_hint(
            err,
            "Unless it is a git folder, `sandbox config add SANDBOX_REVEAL %s` lets it through.",
            path_name(source));
    }
    OWNED_FD int spool = transfer_spool(err);
    if (spool < 0 || !tar_open_writer(&self->tar, spool, err))
        return false;
    bool ok = pack(self, parent, source, name, 0, err) && tar_finish(&self->tar, err);
    tar_close(&self->tar);
    self->tar = (struct tar_stream){0};
    if (ok && self->left_out.count)
        log_warning("not copied, as it is hidden, a git folder or a special file: %.300s%s",
                    self->left_out.items[0], self->left_out.count > 1 ? " and more" : "");
    struct script script = {
        "mkdir -p \"$1\"; exec tar -x --no-overwrite-dir --warning=no-timestamp -C \"$1\" -f -",
        ARGV(folder), .input = spool};
    return ok && transfer_run(dispatch, &script, err);
}

static char *resolve_source(const struct layout *layout, const char *path, struct err *err)
{
    OWNED_STRS struct strs links = {0};
    OWNED char *absolute = env_absolute(path, NULL);
    OWNED char *real = path_resolve(absolute, &links, err);
    if (real && !transfer_check_links(layout, &links, real, err))
        return NULL;
    if (real && !file_exists(AT_FDCWD, real)) {
        err_usage(err, "there is no %s on the host", absolute);
        err_code(err, CODE_NOT_FOUND);
        return NULL;
    }
    return real ? str_dup(real) : NULL;
}

bool transfer_copy_in(struct dispatch *dispatch, const char *repository, struct copy *copy,
                      struct err *err)
{
    const struct layout *layout = &dispatch->sandbox->layout;
    OWNED char *source = resolve_source(layout, copy->source, err);
    if (!source)
        return false;
    OWNED char *above = path_parent(source);
    OWNED char *target = transfer_path_inside(copy->target);
    OWNED_FD int parent = layout_open(layout, above, 0, err);
    struct script probe = {"test -d \"$1\"", ARGV(target), .input = 0};
    if (parent < 0 || (!transfer_run(dispatch, &probe, err) && probe.status != 1))
        return false;
    bool is_contents = str_eq(path_name(copy->source), ".");
    bool goes_into = !probe.status || str_ends(target, "/") || is_contents;
    OWNED char *folder = goes_into ? str_dup(target) : path_parent(target);
    const char *own_name = *path_name(copy->source) && !str_eq(path_name(copy->source), "..")
                               ? path_name(copy->source)
                               : path_name(source);
    const char *name = goes_into ? own_name : path_name(target);
    CLEANUP(packer_free) struct packer self = {.rules = hide_rules_for(layout, repository)};
    if (!send_tree(dispatch, &self, parent, source, folder, name, err))
        return false;
    copy->written = is_contents ? str_dup(folder) : path_join(folder, name);
    copy->files = self.files;
    copy->bytes = self.bytes;
    return true;
}

bool transfer_find_includes(const struct layout *layout, const char *top, const char *folder,
                            struct strs *paths, struct err *err)
{
    OWNED char *start = path_resolve(folder, NULL, err);
    for (size_t i = 0; start && i < paths->count; i++) {
        OWNED char *full = path_join(path_below(top, start) ? start : top, paths->items[i]);
        OWNED char *real = resolve_source(layout, full, err);
        const char *below = real ? path_below(top, real) : NULL;
        if (!real)
            return err_context(err, "--include");
        if (!below || !*below) {
            err_usage(err, "--include: %s is not a path in %s", real, top);
            return err_hint(err, "`sandbox cp` copies other files.");
        }
        free(paths->items[i]);
        paths->items[i] = str_dup(below);
    }
    return start != NULL;
}

/* What git does not ignore would count as the sandbox's work. */
static bool include(struct dispatch *dispatch, const char *top, const char *path, struct err *err)
{
    const struct layout *layout = &dispatch->sandbox->layout;
    OWNED char *source = path_join(top, path);
    OWNED char *above = str_ndup(path, (size_t)(path_name(path) - path));
    OWNED char *asked = str_fmt("./%s%s", path, path_is_dir(source) ? "/" : "");
    OWNED_FD int tree = layout_open(layout, top, 0, err);
    OWNED_FD int parent = tree < 0 ? -1 : dir_open_beneath(tree, above, err);
    struct script probe = {"exec git check-ignore -q \"$1\"", ARGV(asked), .input = 0};
    if (parent < 0 || (!transfer_run(dispatch, &probe, err) && probe.status != 1))
        return false;
    if (probe.status) {
        log_warning("--include %s does nothing: git does not ignore it, so the clone has it as any "
                    "other file",
                    path);
        return true;
    }
    CLEANUP(packer_free)
    struct packer self = {.rules = hide_rules_for(layout, top), .keeps_times = true};
    return send_tree(dispatch, &self, parent, source, ".", path, err);
}

bool transfer_includes(struct sandbox *sandbox, const struct scratch *scratch,
                       const struct conn_cache *cache, void *paths, struct err *err)
{
    const struct strs *list = paths;
    struct dispatch dispatch = {
        .sandbox = sandbox, .cache = *cache, .just_up = true, .has_lock = true};
    OWNED_CONN struct conn awake = CONN_CLOSED;
    if (!channel_hold(&cache->address, &awake, err))
        return false;
    for (size_t i = 0; i < list->count; i++)
        if (!include(&dispatch, scratch_text(scratch, "repository"), list->items[i], err))
            return err_context(err, "--include %s", list->items[i]);
    return true;
}
