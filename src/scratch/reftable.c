#include "scratch/reftable.h"

#include "backend/docker/tar.h"
#include "base/path.h"
#include "container/helper.h"
#include "os/backoff.h"
#include "protocol/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK REFTABLE_LIST ".lock"

enum {
    REPLY_MAX = 512 << 20
};

struct helper {
    struct reftable table; /* first, so that the two are one pointer */
    const struct sandbox *sandbox;
    const struct scratch *scratch;
    const struct staging_repo *staging;
    struct helper_container container;
};

/* A request is an archive: a git folder, and the words of a command in `request`. */
struct archive_files {
    struct tar_file *items;
    size_t count;
    struct pool pool;
};

static void archive_files_free(struct archive_files *files)
{
    free(files->items);
    pool_free(&files->pool);
}

static void add_file(struct archive_files *files, const char *folder, const char *name,
                     const char *bytes, size_t length)
{
    files->items = mem_resize(files->items, files->count + 1, sizeof *files->items);
    files->items[files->count++] =
        (struct tar_file){pool_fmt(&files->pool, "%s/%s", folder, name),
                          pool_keep(&files->pool, str_ndup(bytes, length)), length};
}

static bool add_tables(struct archive_files *files, const char *git_folder, const char *target,
                       struct err *err)
{
    CLEANUP(reftable_copy_free) struct reftable_copy copy = {0};
    OWNED_FD int folder = dir_open(git_folder, err);
    if (folder < 0 || !reftable_copy_read(folder, &copy, err))
        return false;
    for (size_t i = 0; i < copy.names.count; i++)
        add_file(files, target, path_name(copy.names.items[i]), buf_str(&copy.contents[i]),
                 copy.contents[i].len);
    return true;
}

static bool start(struct helper *self, struct err *err)
{
    const struct sandbox *sandbox = self->sandbox;
    OWNED_JSON json_t *container = NULL;
    if (self->container.fd >= 0)
        return true;
    if (!sandbox_inspect(sandbox, &container, err))
        return false;
    struct helper_job job = {.verb = "refs",
                             .image = container ? json_text_at(container, "Image")
                                                : sandbox->names.image,
                             .volumes = &(struct strs){0},
                             .script = PATH_SCRIPTS "/reftable"};
    helper_remove(&self->container);
    return helper_start(sandbox, &job, &self->container, err);
}

/* The words hold no line break. `worktree` is the git folder whose HEAD is meant. */
static bool ask(struct helper *self, const char *worktree, struct archive_files *files,
                const char *words, struct buf *reply, struct err *err)
{
    const char *common = self->staging->common;
    OWNED_BUF struct buf archive = {0};
    add_file(files, ".", "request", words, strlen(words));
    if (!add_tables(files, common, "reftable", err))
        return false;
    if (!str_eq(worktree, common) && !add_tables(files, worktree, "worktrees/own/reftable", err))
        return false;
    if (!tar_pack(files->items, files->count, &archive, err) || !start(self, err))
        return false;
    struct byte_sink input = helper_input(&self->container);
    *self->container.last = '\0';
    if (!input.put(input.context, (struct chunk){archive.data, archive.len}, err) ||
        !helper_wait(&self->container, reply, err))
        return err_context(err, "git, at work on the reftable of %s", self->staging->top);
    buf_truncate(reply, reply->len - strlen(HELPER_DONE));
    return true;
}

static bool read_ref(struct reftable *table, const char *name, git_oid *id, struct err *err)
{
    struct helper *self = (struct helper *)table;
    CLEANUP(archive_files_free) struct archive_files files = {0};
    OWNED char *words = str_fmt("read\n%s\n", name);
    OWNED_BUF struct buf reply = {0};
    if (!ask(self, self->staging->git_folder, &files, words, &reply, err))
        return false;
    buf_truncate(&reply, strcspn(buf_str(&reply), "\n"));
    *id = oid_from(buf_str(&reply));
    return true;
}

static bool list_tips(struct reftable *table, struct strs *ids, struct err *err)
{
    struct helper *self = (struct helper *)table;
    CLEANUP(archive_files_free) struct archive_files files = {0};
    OWNED_BUF struct buf reply = BUF_CAPPED(REPLY_MAX);
    if (!ask(self, self->staging->common, &files, "tips\n" REFS_OURS "\n", &reply, err))
        return false;
    strs_split(ids, buf_str(&reply), "\n");
    return true;
}

static bool is_checked_out(struct reftable *table, const char *name)
{
    struct helper *self = (struct helper *)table;
    struct err unknown;
    OWNED char *all = path_join(self->staging->common, "worktrees");
    OWNED char *wanted = str_fmt("%s\n", name);
    OWNED_FD int folder = dir_open(all, &unknown);
    OWNED_STRS struct strs names = {0};
    if (folder >= 0 && !dir_list(folder, &names, &unknown))
        return true;
    for (size_t i = 0; i <= names.count; i++) {
        CLEANUP(archive_files_free) struct archive_files files = {0};
        OWNED char *worktree =
            i ? path_join(all, names.items[i - 1]) : str_dup(self->staging->common);
        OWNED_BUF struct buf reply = {0};
        if (!ask(self, worktree, &files, "branch\n", &reply, &unknown) ||
            str_eq(buf_str(&reply), wanted))
            return true;
    }
    return false;
}

/* The tables of one git folder, locked as git locks them. */
struct stack {
    int folder;
    bool is_locked;
};

static void stack_unlock(struct stack *stack)
{
    if (stack->is_locked)
        (void)unlinkat(stack->folder, LOCK, 0);
    fd_close(&stack->folder);
}

static bool stack_lock(const char *git_folder, struct stack *stack, struct err *err)
{
    OWNED_FD int parent = dir_open(git_folder, err);
    stack->folder = parent < 0 ? -1 : dir_open_beneath(parent, "reftable", err);
    OWNED_FD int lock = stack->folder < 0 ? -1 : file_create(stack->folder, LOCK, 0666, err);
    stack->is_locked = lock >= 0;
    return lock >= 0 || (err->cause == EEXIST && backoff_mark_retryable(err));
}

/* A line is "STACK NAME BASE64". Each stack's list comes after its tables. */
static bool install(const struct stack stacks[2], const char *line, struct err *err)
{
    OWNED_STRS struct strs words = {0};
    strs_split(&words, line, " ");
    if (words.count != 3 || strchr(words.items[1], '/'))
        return err_set(err, "the helper container's reply makes no sense");
    int folder = stacks[str_eq(words.items[0], "own")].folder;
    size_t length = strlen(words.items[2]);
    OWNED char *bytes = mem_alloc(length);
    if (sodium_base642bin((unsigned char *)bytes, length, words.items[2], length, NULL, &length,
                          NULL, sodium_base64_VARIANT_ORIGINAL) < 0)
        return err_set(err, "the helper container's reply makes no sense");
    return file_publish(folder, words.items[1], &(struct buf){.data = bytes, .len = length}, 0666,
                        err);
}

static bool update_ref(struct reftable *table, const char *name, const git_oid *from,
                       const git_oid *to, const char *why, struct err *err)
{
    struct helper *self = (struct helper *)table;
    const struct staging_repo *staging = self->staging;
    CLEANUP(stack_unlock) struct stack common = {.folder = -1};
    CLEANUP(stack_unlock) struct stack own = {.folder = -1};
    CLEANUP(archive_files_free) struct archive_files files = {0};
    OWNED_GIT(git_odb_object) *commit = NULL;
    git_oid now;
    if (!start(self, err) || !stack_lock(staging->common, &common, err))
        return false;
    if (!str_eq(staging->git_folder, staging->common) &&
        !stack_lock(staging->git_folder, &own, err))
        return false;
    if (!read_ref(table, name, &now, err))
        return false;
    if (!oid_same(&now, from)) {
        err_set(err, "%s moved meanwhile", name);
        return backoff_mark_retryable(err);
    }
    if (!oid_is_none(to) && !git_ok(git2.git_odb_read(&commit, staging->objects, to), err, name))
        return false;
    if (commit)
        add_file(&files, ".", "commit", git2.git_odb_object_data(commit),
                 git2.git_odb_object_size(commit));
    OWNED char *words =
        str_fmt("update\n%s\n%s\n%s\n%s\n", name, why, scratch_text(self->scratch, "git_name"),
                scratch_text(self->scratch, "git_email"));
    OWNED_BUF struct buf reply = BUF_CAPPED(REPLY_MAX);
    OWNED_STRS struct strs lines = {0};
    if (!ask(self, staging->git_folder, &files, words, &reply, err))
        return false;
    strs_split(&lines, buf_str(&reply), "\n");
    for (size_t i = 0; i < lines.count; i++)
        if (!install((struct stack[]){common, own}, lines.items[i], err))
            return false;
    return true;
}

static void close_helper(struct reftable *table)
{
    struct helper *self = (struct helper *)table;
    helper_remove(&self->container);
    free(self);
}

struct reftable *reftable_open(const struct sandbox *sandbox, const struct scratch *scratch,
                               const struct staging_repo *staging)
{
    struct helper *self = mem_alloc(sizeof *self);
    *self = (struct helper){{read_ref, update_ref, list_tips, is_checked_out, close_helper},
                            sandbox,
                            scratch,
                            staging,
                            HELPER_NONE};
    return &self->table;
}
