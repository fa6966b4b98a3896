#include "audit/history.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    OBJECT_MAX = 4 << 20,
    CHILD_SECONDS = 20,
    CHILD_MEMORY = 1 << 30,
    ZLIB_LEVELS_2_TO_5 = 1 /* the top two bits of the header's second byte; RFC 1950 */
};

struct child {
    json_t *(*work)(void *context);
    void *context;
};

static bool work_in_child(void *context, struct buf *output, struct err *err)
{
    (void)err;
    const struct child *child = context;
    signal(SIGALRM, SIG_DFL);
    alarm(CHILD_SECONDS);
#ifndef __SANITIZE_ADDRESS__ /* which has reserved terabytes */
    (void)setrlimit(RLIMIT_DATA, &(struct rlimit){CHILD_MEMORY, CHILD_MEMORY});
#endif
    json_bytes_dump(child->work(child->context), output);
    return true;
}

json_t *objects_in_child(json_t *(*work)(void *context), void *context)
{
    OWNED_JOB struct job job = JOB_NONE;
    OWNED_BUF struct buf text = {0};
    if (!job_start(&job, JOB_ATTACHED, work_in_child, &(struct child){work, context},
                   ERR_IGNORED) ||
        !job_finish(&job, &text, ERR_IGNORED))
        return NULL;
    return json_bytes_load(&text);
}

static char *loose_path(const struct objects *objects, const char *id)
{
    return str_fmt("%s/objects/%.2s/%s", objects->git_folder, id, id + 2);
}

int64_t objects_written_us(const struct objects *objects, const char *id)
{
    struct stat info;
    OWNED char *path = loose_path(objects, id);
    /* Not the ctime, which a local clone changes with its hard links. */
    if (!roots_stat(objects->roots, path, &info) ||
        PLATFORM_MODIFIED(&info).tv_sec > INT64_MAX / 2000000 ||
        PLATFORM_MODIFIED(&info).tv_sec < 0)
        return 0;
    return (int64_t)PLATFORM_MODIFIED(&info).tv_sec * 1000000 +
           PLATFORM_MODIFIED(&info).tv_nsec / 1000;
}

bool objects_written_outside(const struct objects *objects, const char *id)
{
    unsigned char header[2];
    OWNED char *path = loose_path(objects, id);
    OWNED_FD int folder = roots_open_parent(objects->roots, path, ERR_IGNORED);
    OWNED_FD int file = folder < 0 ? -1 : file_open_beneath(folder, path_name(path), ERR_IGNORED);
    return file >= 0 && read(file, header, sizeof header) == sizeof header &&
           header[1] >> 6 != ZLIB_LEVELS_2_TO_5;
}

/* libgit2 would follow a link and wait on a FIFO. */
static bool check_regular_files(const struct objects *objects, const char *folder, const char *only,
                                struct err *err)
{
    OWNED_STRS struct strs names = {0};
    OWNED_FD int dir = roots_open(objects->roots, folder, err);
    if (only)
        strs_add(&names, only);
    if (dir < 0 || (!only && !dir_list(dir, &names, err)))
        return err->cause == ENOENT;
    for (size_t i = 0; i < names.count; i++) {
        struct stat info;
        if (fstatat(dir, names.items[i], &info, AT_SYMLINK_NOFOLLOW) == 0 &&
            !S_ISREG(info.st_mode) && (!S_ISDIR(info.st_mode) || only))
            return err_set(err, "%s/%s is not a regular file", folder, names.items[i]);
    }
    return true;
}

static bool libgit2_failed(struct err *err)
{
    return err_set(err, "%s", git2_error());
}

/* Not git_odb_open, which would also follow the alternates. */
static bool open_odb(struct objects *objects, const char *folder)
{
    git_odb_backend *loose, *packed;
    if (git2.git_odb_new(&objects->odb) != 0)
        return false;
    if (git2_loose_backend(&loose, folder) != 0 ||
        git2.git_odb_add_backend(objects->odb, loose, 2) != 0)
        return false;
    return git2_pack_backend(&packed, folder) == 0 &&
           git2.git_odb_add_backend(objects->odb, packed, 1) == 0;
}

static bool open_store(struct objects *objects, struct err *err)
{
    OWNED char *folder = path_join(objects->git_folder, "objects");
    OWNED char *packs = path_join(folder, "pack");
    if (!check_regular_files(objects, packs, NULL, err) || !git2_load(err))
        return false;
    if (open_odb(objects, folder) &&
        git2.git_repository_wrap_odb(&objects->repository, objects->odb) == 0)
        return true;
    libgit2_failed(err);
    objects_close(objects);
    return false;
}

static bool is_sha1(const char *id)
{
    return strlen(id) == 40 && !id[strspn(id, "0123456789abcdef")] && id[strspn(id, "0")];
}

bool objects_read(struct objects *objects, const char *id, git_object_t type, struct buf *content,
                  struct err *err)
{
    bool may_lack = type == GIT_OBJECT_COMMIT;
    if (!is_sha1(id))
        return may_lack || err_set(err, "libgit2 cannot read the object %.64s", id);
    OWNED char *path = loose_path(objects, id);
    OWNED char *folder = path_parent(path);
    if (!check_regular_files(objects, folder, path_name(path), err) ||
        (!objects->odb && !open_store(objects, err)))
        return false;
    git_oid oid;
    git_object_t found;
    git_odb_object *object;
    size_t size;
    (void)git2.git_oid_fromstr(&oid, id);
    int status = git2.git_odb_read_header(&size, &found, objects->odb, &oid);
    if (status == GIT_ENOTFOUND || (status == 0 && found != type))
        return may_lack || err_set(err, "the object %s is missing", id);
    if (status == 0 && size > OBJECT_MAX)
        return err_set(err, "the object %s is larger than the limit of %d bytes", id, OBJECT_MAX);
    if (status != 0 || git2.git_odb_read(&object, objects->odb, &oid) != 0)
        return libgit2_failed(err);
    buf_add_bytes(content, git2.git_odb_object_data(object), git2.git_odb_object_size(object));
    git2.git_odb_object_free(object);
    return true;
}

bool objects_find_file(struct objects *objects, const char *commit, const char *path,
                       struct tree_file *file, struct err *err)
{
    OWNED_BUF struct buf text = {0};
    git_oid id;
    git_tree *tree;
    git_tree_entry *entry = NULL;
    *file = (struct tree_file){0};
    if (!objects_read(objects, commit, GIT_OBJECT_COMMIT, &text, err))
        return false;
    if (!str_starts(buf_str(&text), "tree ") ||
        git2.git_oid_fromstr(&id, text.data + strlen("tree ")) != 0)
        return err_set(err, "the commit %.64s cannot be read", commit);
    if (git2.git_tree_lookup(&tree, objects->repository, &id) != 0)
        return libgit2_failed(err);
    int status = git2.git_tree_entry_bypath(&entry, tree, path);
    /* A missing tree on the way has the same status as a missing name, but another class. */
    bool ok = status == 0 ||
              (status == GIT_ENOTFOUND && git2.git_error_last()->klass == GIT_ERROR_TREE) ||
              libgit2_failed(err);
    git_filemode_t mode = entry ? git2.git_tree_entry_filemode(entry) : GIT_FILEMODE_UNREADABLE;
    if (entry && mode != GIT_FILEMODE_TREE && mode != GIT_FILEMODE_COMMIT) {
        git2.git_oid_tostr(file->id, sizeof file->id, git2.git_tree_entry_id(entry));
        file->mode = mode;
    }
    git2.git_tree_entry_free(entry);
    git2.git_tree_free(tree);
    return ok;
}

void objects_close(struct objects *objects)
{
    if (objects->repository)
        git2.git_repository_free(objects->repository);
    if (objects->odb)
        git2.git_odb_free(objects->odb);
    objects->repository = NULL;
    objects->odb = NULL;
}
