/* The files that a build or a service gets of the repository. No link is followed. */
#include "devcontainer/internal.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FILES_MAX = 500000,
    DEPTH_MAX = 128,
    PATTERNS_MAX = 2000,
    MEBIBYTES_MAX = 8192
};

static enum glob_match match(const char *pattern, const struct strs *path)
{
    OWNED char *clean = path_clean(pattern);
    return path_glob_compare(clean, path);
}

/* may_return: a later ! could bring back something below it. */
static bool is_ignored(const struct strs *lines, const struct strs *path, bool *may_return)
{
    bool ignored = false;
    *may_return = false;
    for (size_t i = 0; i < lines->count; i++) {
        const char *line = lines->items[i] + strspn(lines->items[i], " \t");
        bool is_exception = *line == '!';
        OWNED char *pattern = str_dup(line + is_exception + strspn(line + is_exception, " \t"));
        while (str_ends(pattern, " ") || str_ends(pattern, "\t"))
            pattern[strlen(pattern) - 1] = '\0';
        if (*lines->items[i] == '#' || !pattern[strspn(pattern, "./")])
            continue;
        enum glob_match found = match(pattern, path);
        if (found >= GLOB_ITSELF)
            ignored = !is_exception;
        *may_return =
            is_exception ? *may_return || found == GLOB_ABOVE : *may_return && found < GLOB_ITSELF;
    }
    return ignored;
}

bool context_is_ignored(const struct strs *lines, const char *path)
{
    OWNED_STRS struct strs names = {0};
    strs_split(&names, path, "/");
    return is_ignored(lines, &names, &(bool){false});
}

struct walk {
    struct source *source;
    struct context *context;
    struct buf listing;
    int64_t bytes;
    bool needs_all; /* a link is wanted, and the builder will follow it */
};

static bool visit_folder(struct walk *walk, int folder, const char *path, struct err *err);

static bool visit(struct walk *walk, int folder, const char *path, struct err *err)
{
    struct context *context = walk->context;
    OWNED char *full = path_join(context->folder, path);
    OWNED_STRS struct strs names = {0};
    enum glob_match wanted = GLOB_NONE;
    struct stat info;
    bool may_return;
    strs_split(&names, path, "/");
    for (size_t i = 0; i < context->wanted.count; i++) {
        enum glob_match found = match(context->wanted.items[i], &names);
        wanted = found > wanted ? found : wanted;
    }
    if (!wanted || source_is_hidden(walk->source, full) ||
        fstatat(folder, path_name(path), &info, AT_SYMLINK_NOFOLLOW) < 0)
        return true;
    bool ignored = is_ignored(&context->ignored, &names, &may_return),
         is_dir = S_ISDIR(info.st_mode);
    walk->needs_all |= S_ISLNK(info.st_mode) && wanted < GLOB_BELOW && !ignored;
    int64_t changed_us =
        (int64_t)PLATFORM_CHANGED(&info).tv_sec * 1000000 + PLATFORM_CHANGED(&info).tv_nsec / 1000;
    if (!ignored && changed_us >= context->changed_since_us &&
        (is_dir || S_ISLNK(info.st_mode) || (S_ISREG(info.st_mode) && wanted > GLOB_ABOVE))) {
        strs_add(&context->paths, path);
        buf_addf(&walk->listing, "%s %o", path, (unsigned)info.st_mode);
        if (!is_dir)
            buf_addf(&walk->listing, " %lld %lld.%ld", (long long)info.st_size,
                     (long long)PLATFORM_CHANGED(&info).tv_sec, PLATFORM_CHANGED(&info).tv_nsec);
        buf_add_char(&walk->listing, '\0');
        walk->bytes += is_dir ? 0 : info.st_size;
    }
    if (context->paths.count > FILES_MAX || walk->bytes >> 20 >= MEBIBYTES_MAX ||
        names.count > DEPTH_MAX) {
        err_usage(err, "%s passes the limit of 500,000 files, 8 GiB or 128 levels",
                  context->folder);
        return err_hint(err, "Leave out what is not needed, in a .dockerignore.");
    }
    if (!is_dir || (ignored && !may_return))
        return true;
    OWNED_FD int inner = dir_open_beneath(folder, path_name(path), err);
    return inner >= 0 && visit_folder(walk, inner, path, err);
}

static bool visit_folder(struct walk *walk, int folder, const char *path, struct err *err)
{
    OWNED_STRS struct strs names = {0};
    if (!dir_list(folder, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *inner = str_fmt("%s%s%s", path, *path ? "/" : "", names.items[i]);
        if (!visit(walk, folder, inner, err))
            return false;
    }
    return true;
}

static int open_folder(const struct source *self, const struct context *context, struct err *err)
{
    return dir_open_beneath(self->top_fd, path_below(self->top, context->folder), err);
}

bool context_list(struct source *self, struct context *context, struct err *err)
{
    if (context->ignored.count + context->wanted.count > PATTERNS_MAX)
        return err_usage(err, "the build has more than the limit of 2,000 patterns for its files");
    struct walk walk = {self, context, {0}, 0, false};
    OWNED_FD int folder = open_folder(self, context, err);
    bool ok = folder >= 0 && visit_folder(&walk, folder, "", err);
    context->digest = digest_buf(&walk.listing);
    buf_free(&walk.listing);
    if (!ok || !walk.needs_all)
        return ok || err_context(err, "reading %s", context->folder);
    strs_free(&context->paths);
    strs_free(&context->wanted);
    strs_add(&context->wanted, ".");
    return context_list(self, context, err);
}

static bool pack_one(int folder, const char *path, const char *name, const struct tar_stream *tar,
                     struct err *err)
{
    OWNED char *above = str_ndup(path, (size_t)(path_name(path) - path));
    OWNED_FD int parent = dir_open_beneath(folder, above, err);
    char link[PATH_MAX] = "";
    struct stat info;
    if (parent < 0)
        return false;
    if (fstatat(parent, path_name(path), &info, AT_SYMLINK_NOFOLLOW) < 0 ||
        (S_ISLNK(info.st_mode) && readlinkat(parent, path_name(path), link, sizeof link - 1) < 0))
        return err_sys(err, "cannot read it");
    bool is_file = !S_ISDIR(info.st_mode) && !S_ISLNK(info.st_mode);
    OWNED_FD int file = is_file ? file_open_beneath(parent, path_name(path), err) : -1;
    struct tar_entry entry = {name, *link ? link : NULL, info.st_mode & (S_IFMT | 0777),
                              is_file ? info.st_size : 0, info.st_mtime};
    return (!is_file || file >= 0) && tar_write(tar, &entry, file, err);
}

bool context_pack(const struct source *self, const struct context *context, const char *prefix,
                  const struct tar_stream *tar, struct err *err)
{
    OWNED_FD int folder = open_folder(self, context, err);
    for (size_t i = 0; folder >= 0 && i < context->paths.count; i++) {
        const char *path = context->paths.items[i];
        OWNED char *name = str_fmt("%s%s", prefix, path);
        if (!str_starts(name, GENERATED_DOCKERFILE) && !pack_one(folder, path, name, tar, err))
            return err_context(err, "%s/%s", context->folder, path);
    }
    return folder >= 0;
}

void context_free(struct context *context)
{
    strs_free(&context->ignored);
    strs_free(&context->wanted);
    strs_free(&context->paths);
}

static bool pack_copy(struct source *self, json_t *copy, const struct tar_stream *tar,
                      struct err *err)
{
    const char *real = source_resolve(self, self->top, json_text_at(copy, "source"), err);
    const char *name = json_text_at(copy, "target") + 1;
    if (!real)
        return false;
    if (!path_is_dir(real))
        return pack_one(self->top_fd, path_below(self->top, real), name, tar, err) ||
               err_context(err, "%s", real);
    OWNED_CONTEXT struct context context = {.folder = real,
                                            .changed_since_us = json_count_at(copy, "since_us")};
    OWNED char *prefix = str_fmt("%s/", name);
    strs_add(&context.wanted, ".");
    return context_list(self, &context, err) && context_pack(self, &context, prefix, tar, err);
}

bool devcontainer_pack_copies(struct sandbox *sandbox, json_t *copies, int file, struct err *err)
{
    OWNED_SOURCE struct source self = SOURCE(sandbox);
    OWNED_TAR struct tar_stream tar = {0};
    if (!source_open(&self, json_text_at(sandbox->layout.environment, "file"), err) ||
        !tar_open_writer(&tar, file, err))
        return false;
    for (size_t i = 0; i < json_array_size(copies); i++)
        if (!pack_copy(&self, json_array_get(copies, i), &tar, err))
            return false;
    return tar_finish(&tar, err);
}
