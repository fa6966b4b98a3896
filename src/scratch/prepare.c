/* Looks at the repository for a new scratch sandbox. It only finds the files that may differ from
 * the index: git inside reads the refs, and decides what is ignored and how a file is stored. */
#include "scratch/fill.h"

#include "protocol/paths.h"
#include "scratch/refs.h"
#include "scratch/worktree.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

enum {
    FILE_MAX = 256 << 20,
    RULES_MAX = 16 << 20,
    REF_DEPTH_MAX = 32,
    INDEX_WAIT_MS = 3000,
    INDEX_POLL_MS = 5,
};

struct packer {
    struct staging_repo *staging;
    const struct layout *layout;
    const struct scratch *scratch;
    struct buf *fields;
    size_t index_fields; /* the length of those that only name the index */
    struct buf frames;
};

static void add_file(struct packer *self, const char *path, const struct buf *content)
{
    seed_files_add(&self->frames, DEST_GIT, path, false, content);
}

static void add_text(struct packer *self, const char *path, const char *text)
{
    add_file(self, path, &(struct buf){.data = (char *)text, .len = strlen(text)});
}

/* A file or a whole folder. What is missing or is a link is left out. */
static void copy_refs(struct packer *self, int git_folder, const char *prefix, const char *path,
                      int depth)
{
    OWNED_BUF struct buf content = BUF_CAPPED(FILE_MAX);
    OWNED_STRS struct strs names = {0};
    OWNED char *target = str_fmt("%s%s", prefix, path);
    if (str_ends(path, ".lock") || depth > REF_DEPTH_MAX)
        return;
    if (file_read_beneath(git_folder, path, &content, ERR_IGNORED)) {
        add_file(self, target, &content);
        return;
    }
    OWNED_FD int folder = dir_open_beneath(git_folder, path, ERR_IGNORED);
    if (folder >= 0)
        (void)dir_list(folder, &names, ERR_IGNORED);
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *inner = path_join(path, names.items[i]);
        copy_refs(self, git_folder, prefix, inner, depth + 1);
    }
}

static bool copy_reftable(struct packer *self, int git_folder, const char *prefix, struct err *err)
{
    struct reftable_copy copy = {0};
    bool ok = !staging_has_reftable(self->staging) || reftable_copy_read(git_folder, &copy, err);
    for (size_t i = 0; ok && i < copy.names.count; i++) {
        OWNED char *path = str_fmt("%sreftable/%s", prefix, copy.names.items[i]);
        add_file(self, path, &copy.contents[i]);
    }
    reftable_copy_free(&copy);
    return ok;
}

/* packed-refs comes last, since `git gc` moves refs there before it deletes their files. */
static bool add_refs(struct packer *self, struct err *err)
{
    static const char *const shared[] = {"HEAD",      "refs/heads",  "refs/remotes/origin",
                                         "refs/tags", "packed-refs", "shallow"};
    const struct staging_repo *staging = self->staging;
    OWNED_FD int common = layout_open(self->layout, staging->common, 0, err);
    OWNED_FD int own = common < 0 ? -1 : layout_open(self->layout, staging->git_folder, 0, err);
    if (own < 0)
        return false;
    bool is_worktree = !str_eq(staging->git_folder, staging->common);
    field_add_count(self->fields, "is_worktree", is_worktree);
    if (is_worktree) {
        add_text(self, GIT_WORKTREE "/commondir", "../..\n");
        copy_refs(self, own, GIT_WORKTREE "/", "HEAD", 0);
        if (!copy_reftable(self, own, GIT_WORKTREE "/", err))
            return false;
    }
    for (size_t i = 0; i < COUNT(shared); i++)
        copy_refs(self, common, "",
                  str_eq(shared[i], "refs/remotes/origin") && *scratch_text(self->scratch, KEY_REF)
                      ? "refs/remotes"
                      : shared[i],
                  0);
    return copy_reftable(self, common, "", err);
}

/* Adds a file of rules, without its comments. One that a container could have chosen, and so could
 * be any secret of the host's, goes to `foreign` instead if that is given. */
static void read_rules(const struct packer *self, const char *path, bool is_chosen_inside,
                       struct buf *rules, struct buf *foreign)
{
    OWNED_STRS struct strs links = {0};
    OWNED_STRS struct strs lines = {0};
    OWNED_BUF struct buf text = BUF_CAPPED(RULES_MAX);
    OWNED char *real = path_resolve(path, &links, ERR_IGNORED);
    for (size_t i = 0; i < links.count; i++)
        is_chosen_inside = is_chosen_inside || layout_is_exposed(self->layout, links.items[i]);
    struct buf *out = is_chosen_inside ? foreign : rules;
    if (out && real && file_read(real, &text, ERR_IGNORED))
        strs_split(&lines, buf_str(&text) + (str_starts(buf_str(&text), "\xef\xbb\xbf") ? 3 : 0),
                   "\n");
    for (size_t i = 0; i < lines.count; i++)
        if (*lines.items[i] != '#')
            buf_addf(out, "%s\n", lines.items[i]);
}

static void read_rules_of_user(const struct packer *self, const char *setting,
                               const char *usual_name, struct buf *rules, struct buf *foreign)
{
    const struct config_entry *entry = repo_config_find(&self->staging->config, setting);
    OWNED char *path = staging_rules_file(self->staging, setting, usual_name);
    read_rules(self, path, entry && entry->is_exposed, rules, foreign);
}

/* info/exclude ranks next above core.excludesFile, so one file can hold both. */
static void add_rules(struct packer *self)
{
    OWNED char *exclude = path_join(self->staging->common, "info/exclude");
    OWNED char *attributes = path_join(self->staging->common, "info/attributes");
    OWNED_BUF struct buf ignored = {0};
    OWNED_BUF struct buf foreign = {0};
    OWNED_BUF struct buf global = {0};
    OWNED_BUF struct buf local = {0};
    read_rules_of_user(self, "core.excludesfile", "ignore", &ignored, &foreign);
    read_rules(self, exclude, false, &ignored, &foreign);
    read_rules_of_user(self, "core.attributesfile", "attributes", &global, NULL);
    read_rules(self, attributes, false, &local, NULL);
    add_file(self, "info/exclude", &ignored);
    add_file(self, GIT_LOCAL_IGNORE, &foreign);
    if (global.len)
        add_file(self, GIT_GLOBAL_ATTRIBUTES, &global);
    if (local.len)
        add_file(self, "info/attributes", &local);
}

static bool is_partial(const struct repo_config *config)
{
    for (size_t i = 0; i < config->count; i++)
        if (str_starts(config->entries[i].name, "remote.") &&
            str_ends(config->entries[i].name, ".promisor"))
            return true;
    return *repo_config_text(config, "extensions.partialclone");
}

static void add_config(struct packer *self)
{
    const struct repo_config *config = &self->staging->config;
    OWNED_BUF struct buf text = {0};
    staging_add_core_config(self->staging, &text);
    buf_add(&text, "\trepositoryFormatVersion = 1\n\texcludesFile = ../" GIT_LOCAL_IGNORE
                   "\n\tattributesFile = ../" GIT_GLOBAL_ATTRIBUTES "\n");
    if (staging_has_reftable(self->staging))
        buf_add(&text, "[extensions]\n\trefStorage = reftable\n");
    add_file(self, "config", &text);
    OWNED char *origin = git_url_public(repo_config_text(config, "remote.origin.url"));
    field_add(self->fields, "origin", origin ? origin : "");
    field_add(self->fields, "default_branch", repo_config_text(config, "init.defaultbranch"));
    field_add_count(self->fields, "converts_line_ends",
                    str_eq(repo_config_text(config, "core.autocrlf"), "input") ||
                        repo_config_bool(config, "core.autocrlf", false));
    field_add_count(self->fields, "is_partial", is_partial(config));
}

char *scratch_index_signature(const char *path)
{
    struct stat info = {0};
    (void)lstat(path, &info);
    return str_fmt("%llu %lld.%ld", (unsigned long long)info.st_ino, (long long)info.st_mtime,
                   (long)PLATFORM_MODIFIED(&info).tv_nsec);
}

/* A git command of the user's may be changing the files. A lock that stays is a dead one's. */
static void await_index(const char *index)
{
    OWNED char *lock = str_fmt("%s.lock", index);
    int64_t deadline = clock_ms() + INDEX_WAIT_MS;
    while (file_exists(AT_FDCWD, lock) && clock_left_ms(deadline))
        clock_sleep_ms(INDEX_POLL_MS);
}

static bool add_state(struct packer *self, struct err *err)
{
    OWNED_FD int lock = staging_lock(self->staging->top, STAGING_READING, err);
    OWNED char *index = path_join(self->staging->git_folder, "index");
    OWNED_BUF struct buf entries = {0};
    OWNED_BUF struct buf absent = {0};
    if (lock < 0)
        return false;
    await_index(index);
    OWNED char *index_signature = scratch_index_signature(index);
    field_add(self->fields, "index", index);
    field_add(self->fields, "signature", index_signature);
    self->index_fields = self->fields->len;
    const char *ref = scratch_text(self->scratch, KEY_REF);
    field_add(self->fields, "ref", ref);
    if (!add_refs(self, err) ||
        (!*ref &&
         !worktree_find_changes(self->staging, self->layout, self->fields, &entries, &absent, err)))
        return false;
    add_file(self, GIT_ENTRIES, &entries);
    add_file(self, GIT_ABSENT, &absent);
    return true;
}

/* One that cannot be read has been packed meanwhile, or matters only if git inside names it. */
static int insert(const git_oid *id, void *builder)
{
    (void)git2.git_packbuilder_insert(builder, id, NULL);
    return 0;
}

static int insert_loose(git_packbuilder *builder, const char *folder)
{
    OWNED_GIT(git_odb) *odb = NULL;
    git_odb_backend *backend;
    if (git2.git_odb_new(&odb) < 0 || git2_loose_backend(&backend, folder) < 0 ||
        git2.git_odb_add_backend(odb, backend, 1) < 0)
        return -1;
    return git2.git_odb_foreach(odb, insert, builder);
}

/* The repository's packs are sent as they are. git inside keeps only what the clone reaches, which
 * it finds much faster than libgit2 could. */
static bool pack_loose(const struct staging_repo *staging, const char *folder, struct err *err)
{
    OWNED_GIT(git_packbuilder) *builder = NULL;
    OWNED_FD int made = dir_make(folder, 0700, err);
    if (made < 0)
        return false;
    int result = git2.git_packbuilder_new(&builder, staging->own);
    for (size_t i = 0; result == 0 && i < staging->sources.count; i++)
        result = insert_loose(builder, staging->sources.items[i]);
    if (result == 0 && git2.git_packbuilder_object_count(builder))
        result = git2.git_packbuilder_write(builder, folder, 0600, NULL, NULL);
    return git_ok(result, err, "packing loose objects");
}

static bool is_unchanged(struct packer *self)
{
    const struct buf *fields = self->fields;
    if (!*scratch_text(self->scratch, KEY_POOL))
        return false;
    OWNED char *both = str_fmt(
        "%s %s", digest_buf(&self->frames).hex,
        digest_bytes(fields->data + self->index_fields, fields->len - self->index_fields).hex);
    bool is_same = host_state_is_unchanged(self->scratch, self->staging->top, both);
    field_add(self->fields, "digest", both);
    field_add_count(self->fields, "is_unchanged", is_same);
    return is_same;
}

/* Fills OUTGOING. It adds the fields of SCRATCH_FILL, those of worktree_find_changes, each `source`
 * of packs, the `common` git folder, and the `index` with its `signature`. */
static bool prepare(struct packer *self, struct err *err)
{
    const struct staging_repo *staging = self->staging;
    OWNED char *path = path_join(staging->folder, OUTGOING);
    OWNED char *packs = path_join(path, "pack");
    OWNED_FD int store = dir_open(staging->folder, err);
    if (store < 0 || !dir_remove_tree(store, OUTGOING, err) || !add_state(self, err))
        return false;
    add_rules(self);
    add_config(self);
    if (is_unchanged(self))
        return true;
    field_add(self->fields, "common", staging->common);
    field_add(self->fields, "source", path);
    field_add_all(self->fields, "source", &staging->sources);
    OWNED_FD int outgoing = dir_make(path, 0700, err);
    if (outgoing < 0 || !file_write_new(outgoing, FRAMES, &self->frames, 0600, err))
        return false;
    /* It fails if `git gc` removes a folder of objects under it. */
    for (int tries = 1; !pack_loose(staging, packs, err); tries++)
        if (tries == STAGING_TRIES)
            return false;
    return true;
}

bool scratch_prepare(const struct layout *layout, const char *top, const struct scratch *scratch,
                     struct buf *fields, struct err *err)
{
    OWNED_STAGING struct staging_repo staging = STAGING_NONE;
    struct packer self = {
        .staging = &staging, .layout = layout, .scratch = scratch, .fields = fields};
    bool ok = staging_open(layout, top, scratch->folder, &staging, err) &&
              staging_check_git_folder(&staging, layout, err) && prepare(&self, err);
    buf_free(&self.frames);
    return ok;
}
