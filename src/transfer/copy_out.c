/* `cp` out of a scratch sandbox. The tar is untrusted: all of it is judged before any is written.
 */
#include "transfer/transfer.h"

#include "scratch/work.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    ENTRIES_MAX = 500000,
    DEPTH_MAX = 128,
    WARNINGS_MAX = 20,
    STATUS_MISSING = 66,
};

struct unpacker {
    struct copy *copy;
    const char *name; /* the source's, with which each entry starts */
    bool writes;      /* on the second pass */
    int parent;       /* holds copy->written */
    json_t *inodes;   /* of the files written so far */
    int64_t entries, warnings, executed;
};

static void warn(struct unpacker *self, const char *path, const char *what)
{
    if (!self->writes && self->warnings++ < WARNINGS_MAX)
        log_warning("%.300s: %s", path, what);
}

/* Why the entry stays inside, or NULL. */
static const char *check_entry(const struct tar_entry *entry, const struct strs *parts)
{
    bool is_link = S_ISLNK(entry->mode);
    for (size_t i = 0; i < parts->count; i++)
        if (git_name_problem(parts->items[i], strlen(parts->items[i]),
                             is_link && i + 1 == parts->count))
            return "not copied, since git on the host would take it for its own";
    if (is_link &&
        (!parts->count || !entry->link || work_link_leads_out(entry->link, parts->count)))
        return "not copied, since it is a link that leads out of what is copied";
    if (!is_link && !S_ISREG(entry->mode) && !S_ISDIR(entry->mode))
        return "not copied, since it is a special file";
    return NULL;
}

static char *inode_at(int folder, const char *name)
{
    struct stat info = {0};
    (void)fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW);
    return str_fmt("%llu", (unsigned long long)info.st_ino);
}

/* By a rename, which replaces a link and does not follow it. */
/* A private file stays private. */
static mode_t mode_for(int folder, const char *name, const struct tar_entry *entry)
{
    struct stat old;
    bool exists = fstatat(folder, name, &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode);
    mode_t mode = exists ? old.st_mode & 0666 : 0666;
    return entry->mode & S_IXUSR ? mode | (mode & 0444) >> 2 : mode;
}

static bool write_entry(struct unpacker *self, const struct tar_stream *tar,
                        const struct tar_entry *entry, const char *path, struct err *err)
{
    const char *name = path_name(path);
    OWNED char *above = str_ndup(path, S_ISDIR(entry->mode) ? strlen(path) : (size_t)(name - path));
    OWNED_FD int folder = dir_make_beneath(self->parent, above, 0777, err);
    if (folder < 0 || S_ISDIR(entry->mode))
        return folder >= 0;
    OWNED char *former = inode_at(folder, name);
    if (json_object_get(self->inodes, former))
        return err_refuse(err,
                          "to write it: this disk takes it for another name that was just copied");
    OWNED char *draft = str_fmt(".sandbox-cp-%ld", (long)getpid());
    OWNED_FD int file =
        S_ISLNK(entry->mode) ? -1 : file_create(folder, draft, mode_for(folder, name, entry), err);
    bool ok = S_ISLNK(entry->mode)
                  ? symlinkat(entry->link, folder, draft) == 0 || err_sys(err, "cannot link it")
                  : file >= 0 && tar_read_into(tar, file, err);
    ok = ok && (renameat(folder, draft, folder, name) == 0 || err_sys(err, "cannot write it"));
    unlinkat(folder, draft, 0);
    OWNED char *inode = inode_at(folder, name);
    json_object_set_new(self->inodes, inode, json_true());
    return ok;
}

static bool count_entry(struct unpacker *self, const struct tar_entry *entry, const char *full,
                        struct err *err)
{
    struct copy *copy = self->copy;
    const char *by = S_ISDIR(entry->mode)
                         ? NULL
                         : work_executed_by(copy->executed, "/", full, S_ISLNK(entry->mode));
    OWNED char *caution = by ? str_fmt("%s on the host would execute it", by) : NULL;
    if (by)
        warn(self, full, caution);
    self->executed += by != NULL;
    copy->files += !S_ISDIR(entry->mode);
    if (entry->size < 0 || entry->size > STAGING_BYTES_MAX - copy->bytes)
        return err_refuse(err, "files that pass the limit of %d MiB", STAGING_BYTES_MAX >> 20);
    copy->bytes += entry->size;
    return true;
}

static bool take_entry(struct unpacker *self, const struct tar_stream *tar,
                       const struct tar_entry *entry, struct err *err)
{
    OWNED_STRS struct strs parts = {0};
    const char *below = path_below(self->name, entry->path);
    strs_split(&parts, below ? below : "", "/");
    if (!below || strs_has(&parts, "..") || strs_has(&parts, "."))
        return err_refuse(err, "%.200s, which the sandbox sent and is not in the source",
                          entry->path);
    if (parts.count > DEPTH_MAX || ++self->entries > ENTRIES_MAX)
        return err_refuse(err, "files that pass the limit of %d levels or %d entries", DEPTH_MAX,
                          ENTRIES_MAX);
    OWNED char *rest = strs_join(&parts, "/");
    OWNED char *full = *rest ? path_join(self->copy->written, rest) : str_dup(self->copy->written);
    const char *fault = check_entry(entry, &parts);
    if (fault && !parts.count)
        return err_refuse(err, "the source: it is %s", fault);
    if (fault)
        warn(self, full, fault);
    if (fault || !self->writes)
        return fault || count_entry(self, entry, full, err);
    const char *path = full + (path_name(self->copy->written) - self->copy->written);
    return write_entry(self, tar, entry, path, err) || err_context(err, "%s", full);
}

static bool take_all(struct unpacker *self, int spool, struct err *err)
{
    OWNED_TAR struct tar_stream tar = {0};
    self->entries = 0;
    if (!tar_open_reader(&tar, spool, err))
        return false;
    for (struct tar_entry entry; tar_next(&tar, &entry, err);) {
        if (!entry.path)
            return true;
        if (!take_entry(self, &tar, &entry, err))
            return false;
    }
    return false;
}

/* Links on the way there are followed, and then judged as the path that they lead to. */
static char *choose_target(const struct layout *layout, const char *target, const char *name,
                           struct err *err)
{
    OWNED_STRS struct strs links = {0};
    OWNED char *absolute = env_absolute(target, NULL);
    bool is_contents = str_eq(name, ".");
    bool goes_into = path_is_dir(absolute) || str_ends(target, "/") || is_contents;
    OWNED char *above = goes_into ? str_dup(absolute) : path_parent(absolute);
    OWNED char *folder = path_resolve(above, &links, err);
    if (!folder || !transfer_check_links(layout, &links, folder, err))
        return NULL;
    return is_contents ? str_dup(folder)
                       : path_join(folder, goes_into ? name : path_name(absolute));
}

bool transfer_copy_out(struct dispatch *dispatch, struct copy *copy, struct err *err)
{
    OWNED char *source = transfer_path_inside(copy->source);
    while (strlen(source) > 1 && str_ends(source, "/"))
        source[strlen(source) - 1] = '\0';
    const char *name =
        *path_name(source) && !str_eq(path_name(source), "..") ? path_name(source) : ".";
    OWNED char *folder = str_eq(name, ".") ? str_dup(source) : path_parent(source);
    OWNED char *member = str_eq(name, ".") ? str_dup(name) : str_fmt("./%s", name);
    copy->written = choose_target(&dispatch->sandbox->layout, copy->target, name, err);
    OWNED_FD int spool = copy->written ? transfer_spool(err) : -1;
    struct script script = {
        "cd \"$1\" 2>/dev/null && { test -e \"$2\" || test -L \"$2\"; } || exit 66\n"
        "exec tar -c --format=gnu --hard-dereference --no-unquote --exclude='.git/*' -f - \"$2\"",
        ARGV(folder, member), .output = spool, .output_max = STAGING_BYTES_MAX};
    if (spool < 0)
        return false;
    if (!transfer_run(dispatch, &script, err)) {
        if (script.status != STATUS_MISSING)
            return false;
        err_usage(err, "there is no %s inside", source);
        return err_code(err, CODE_NOT_FOUND);
    }
    OWNED_JSON json_t *inodes = json_object();
    struct unpacker self = {.copy = copy, .name = member, .inodes = inodes};
    if (!take_all(&self, spool, err))
        return false;
    if (self.warnings > WARNINGS_MAX)
        log_warning("%lld more such files", (long long)(self.warnings - WARNINGS_MAX));
    if (self.executed && !copy->trusts(copy->context)) {
        err_refuse(err, "files that the host would execute");
        return err_hint(err, "Nothing was written. Read them inside, then add --trust.");
    }
    OWNED char *above = path_parent(copy->written);
    OWNED_FD int parent = layout_open(&dispatch->sandbox->layout, above, 0777, err);
    self.parent = parent;
    self.writes = true;
    return parent >= 0 && take_all(&self, spool, err);
}
