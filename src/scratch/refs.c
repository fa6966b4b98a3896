/* The refs of the host's repository: through libgit2, or git in a helper for a reftable. */
#include "scratch/refs.h"

#include "instance/helper.h"
#include "protocol/paths.h"
#include "scratch/changes.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK REFTABLE_LIST ".lock"

enum {
    LIST_MAX = 64 << 10,
    TABLE_MAX = 256 << 20,
    REPLY_MAX = 512 << 20,
};

void reftable_copy_free(struct reftable_copy *copy)
{
    for (size_t i = 0; i < copy->names.count; i++)
        buf_free(&copy->contents[i]);
    free(copy->contents);
    strs_free(&copy->names);
    *copy = (struct reftable_copy){0};
}

static bool read_tables(int folder, struct reftable_copy *copy, struct err *err)
{
    struct buf list = BUF_CAPPED(LIST_MAX);
    bool ok = file_read_beneath(folder, REFTABLE_LIST, &list, err) || err->cause == ENOENT;
    strs_add(&copy->names, REFTABLE_LIST);
    strs_split(&copy->names, buf_str(&list), "\n");
    copy->contents = mem_alloc(copy->names.count * sizeof *copy->contents);
    copy->contents[0] = list;
    for (size_t i = 1; ok && i < copy->names.count; i++) {
        copy->contents[i].cap = TABLE_MAX;
        ok = file_read_beneath(folder, path_name(copy->names.items[i]), &copy->contents[i], err);
    }
    return ok;
}

/* git may merge tables, and remove the old ones, while we read. */
bool reftable_copy_read(int git_folder, struct reftable_copy *copy, struct err *err)
{
    OWNED_FD int folder = dir_open_beneath(git_folder, "reftable", err);
    for (int tries = 0; folder >= 0 && tries < STAGING_TRIES; tries++) {
        reftable_copy_free(copy);
        if (read_tables(folder, copy, err))
            return true;
    }
    return err_context(err, "reading the refs");
}

/* libgit2 cannot read a reftable. git works on a copy of the tables, in a helper container that has
 * nothing else, and the host adds the new tables under git's own lock. */
struct reftable {
    struct sandbox on_docker; /* a shallow copy: a pod has its helper on the engine too */
    const struct sandbox *sandbox;
    const struct scratch *scratch;
    const struct staging_repo *staging;
    struct helper_container container;
};

/* A request is an archive: a git folder, and the words of a command in `request`. */
struct archive_files {
    struct tar_file *items;
    size_t count;
    struct arena arena;
};

static void archive_files_free(struct archive_files *files)
{
    free(files->items);
    arena_free(&files->arena);
}

static void add_file(struct archive_files *files, const char *folder, const char *name,
                     const char *bytes, size_t length)
{
    files->items = mem_resize(files->items, files->count + 1, sizeof *files->items);
    files->items[files->count++] =
        (struct tar_file){arena_fmt(&files->arena, "%s/%s", folder, name),
                          arena_keep(&files->arena, str_ndup(bytes, length)), length};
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

static bool start_helper(struct reftable *self, struct err *err)
{
    const struct sandbox *sandbox = &self->on_docker;
    OWNED_CONTAINER struct container_info container = {0};
    if (self->container.fd >= 0)
        return true;
    if (!sandbox_on_docker(self->sandbox, &self->on_docker, err) ||
        !sandbox_inspect(sandbox, &container, err))
        return false;
    struct helper_job job = {.verb = "refs",
                             .image = container.state ? container.image_id : sandbox->names.image,
                             .volumes = &(struct strs){0},
                             .script = PATH_SCRIPTS "/reftable"};
    helper_remove(&self->container);
    return helper_start(sandbox, &job, &self->container, err);
}

/* The words hold no line break. `worktree` is the git folder whose HEAD is meant. */
static bool ask(struct reftable *self, const char *worktree, struct archive_files *files,
                const char *words, struct buf *reply, struct err *err)
{
    const char *common = self->staging->common;
    OWNED_BUF struct buf archive = {0};
    add_file(files, ".", "request", words, strlen(words));
    if (!add_tables(files, common, "reftable", err))
        return false;
    if (!str_eq(worktree, common) && !add_tables(files, worktree, "worktrees/own/reftable", err))
        return false;
    if (!tar_pack(files->items, files->count, &archive, err) || !start_helper(self, err))
        return false;
    struct byte_sink input = helper_input(&self->container);
    *self->container.last = '\0';
    if (!input.put(input.context, (struct chunk){archive.data, archive.len}, err) ||
        !helper_wait(&self->container, reply, err))
        return err_context(err, "git, at work on the reftable of %s", self->staging->top);
    buf_truncate(reply, reply->len - strlen(HELPER_DONE));
    return true;
}

static bool reftable_read(struct reftable *self, const char *name, git_oid *id, struct err *err)
{
    CLEANUP(archive_files_free) struct archive_files files = {0};
    OWNED char *words = str_fmt("read\n%s\n", name);
    OWNED_BUF struct buf reply = {0};
    if (!ask(self, self->staging->git_folder, &files, words, &reply, err))
        return false;
    buf_truncate(&reply, strcspn(buf_str(&reply), "\n"));
    *id = oid_from(buf_str(&reply));
    return true;
}

static bool reftable_list_tips(struct reftable *self, struct strs *ids, struct err *err)
{
    CLEANUP(archive_files_free) struct archive_files files = {0};
    OWNED_BUF struct buf reply = BUF_CAPPED(REPLY_MAX);
    if (!ask(self, self->staging->common, &files, "tips\n" REFS_OURS "\n", &reply, err))
        return false;
    strs_split(ids, buf_str(&reply), "\n");
    return true;
}

static bool reftable_is_checked_out(struct reftable *self, const char *name)
{
    OWNED char *all = path_join(self->staging->common, "worktrees");
    OWNED char *wanted = str_fmt("%s\n", name);
    OWNED_FD int folder = dir_open(all, ERR_IGNORED);
    OWNED_STRS struct strs names = {0};
    if (folder >= 0 && !dir_list(folder, &names, ERR_IGNORED))
        return true;
    for (size_t i = 0; i <= names.count; i++) {
        CLEANUP(archive_files_free) struct archive_files files = {0};
        OWNED char *worktree =
            i ? path_join(all, names.items[i - 1]) : str_dup(self->staging->common);
        OWNED_BUF struct buf reply = {0};
        if (!ask(self, worktree, &files, "branch\n", &reply, ERR_IGNORED) ||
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
    return lock >= 0 || (err->cause == EEXIST && err_transient(err));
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

static bool reftable_update(struct reftable *self, const char *name, const git_oid *from,
                            const git_oid *to, const char *why, struct err *err)
{
    const struct staging_repo *staging = self->staging;
    CLEANUP(stack_unlock) struct stack common = {.folder = -1};
    CLEANUP(stack_unlock) struct stack own = {.folder = -1};
    CLEANUP(archive_files_free) struct archive_files files = {0};
    OWNED_GIT(git_odb_object) *commit = NULL;
    git_oid now;
    if (!start_helper(self, err) || !stack_lock(staging->common, &common, err))
        return false;
    if (!str_eq(staging->git_folder, staging->common) &&
        !stack_lock(staging->git_folder, &own, err))
        return false;
    if (!reftable_read(self, name, &now, err))
        return false;
    if (!oid_same(&now, from)) {
        err_set(err, "%s moved meanwhile", name);
        return err_transient(err);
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

void reftable_close(struct reftable *self)
{
    helper_remove(&self->container);
    free(self);
}

struct reftable *reftable_open(const struct sandbox *sandbox, const struct scratch *scratch,
                               const struct staging_repo *staging)
{
    struct reftable *self = mem_alloc(sizeof *self);
    *self = (struct reftable){
        .sandbox = sandbox, .scratch = scratch, .staging = staging, .container = HELPER_NONE};
    return self;
}

bool refs_read(const struct staging_repo *staging, const char *name, git_oid *id, struct err *err)
{
    if (staging->reftable)
        return reftable_read(staging->reftable, name, id, err);
    int result = git2.git_reference_name_to_id(id, staging->host, name);
    if (result == GIT_ENOTFOUND)
        *id = (git_oid){0};
    return result == GIT_ENOTFOUND || git_ok(result, err, name);
}

static int delete_ref(const struct staging_repo *staging, const char *name, const git_oid *from)
{
    OWNED_GIT(git_reference) *ref = NULL;
    int result = git2.git_reference_lookup(&ref, staging->host, name);
    if (result < 0)
        return result;
    const git_oid *at = git2.git_reference_target(ref);
    return at && oid_same(at, from) ? git2.git_reference_delete(ref) : GIT_EMODIFIED;
}

static int move_ref(const struct staging_repo *staging, const char *name, const git_oid *from,
                    const git_oid *to, const char *why)
{
    OWNED_GIT(git_reference) *head = NULL;
    OWNED_GIT(git_reference) *moved = NULL;
    int result = str_eq(name, "HEAD") ? git2.git_reference_lookup(&head, staging->host, name) : 0;
    if (result < 0)
        return result;
    const char *branch = head ? git2.git_reference_symbolic_target(head) : NULL;
    bool exists = !oid_is_none(from);
    return git2.git_reference_create_matching(&moved, staging->host, branch ? branch : name, to,
                                              exists, exists ? from : NULL, why);
}

bool refs_update(const struct staging_repo *staging, const char *name, const git_oid *from,
                 const git_oid *to, const char *why, struct err *err)
{
    if (staging->reftable)
        return reftable_update(staging->reftable, name, from, to, why, err);
    int result =
        oid_is_none(to) ? delete_ref(staging, name, from) : move_ref(staging, name, from, to, why);
    if (git_ok(result, err, name))
        return true;
    /* `git gc` also removes folders of refs that are empty. */
    bool may_pass = result == GIT_ELOCKED || result == GIT_EMODIFIED || result == GIT_EEXISTS ||
                    result == GIT_ENOTFOUND;
    return may_pass && err_transient(err);
}

static int add_name(const char *name, void *names)
{
    if ((str_starts(name, "refs/heads/") || str_starts(name, "refs/remotes/")) &&
        !str_starts(name, REFS_OURS))
        strs_add(names, name);
    return 0;
}

bool refs_list_tips(const struct staging_repo *staging, struct strs *ids, struct err *err)
{
    OWNED_STRS struct strs names = {0};
    if (staging->reftable)
        return reftable_list_tips(staging->reftable, ids, err);
    if (!git_ok(git2.git_reference_foreach_name(staging->host, add_name, &names), err,
                "listing branches"))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        git_oid id;
        if (git2.git_reference_name_to_id(&id, staging->host, names.items[i]) == 0)
            strs_add(ids, oid_text(&id).text);
    }
    return true;
}

bool refs_reach(const struct staging_repo *staging, const git_oid *head, const git_oid *commit,
                bool *is_reached, struct err *err)
{
    OWNED_STRS struct strs tips = {0};
    *is_reached = history_reaches(staging, head, commit);
    if (!*is_reached && !refs_list_tips(staging, &tips, err))
        return false;
    for (size_t i = 0; !*is_reached && i < tips.count; i++) {
        git_oid tip = oid_from(tips.items[i]);
        *is_reached = history_reaches(staging, &tip, commit);
    }
    return true;
}

bool refs_is_checked_out(const struct staging_repo *staging, const char *name)
{
    OWNED_GIT(git_reference) *ref = NULL;
    if (staging->reftable)
        return reftable_is_checked_out(staging->reftable, name);
    return git2.git_reference_lookup(&ref, staging->host, name) == 0 &&
           git2.git_branch_is_checked_out(ref);
}
