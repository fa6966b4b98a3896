/* Finds a file's Features, and those that they depend on. */
#include "devcontainer/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#define KIND "features"
#define METADATA "devcontainer-feature.json"
#define OFFICIAL "ghcr.io/devcontainers/features/"

enum {
    ENTRIES_MAX = 100000,
    UNPACKED_MAX = 1 << 30
};

static bool is_local(const char *id)
{
    return *id == '.' || *id == '/';
}

/* Short names date from before registries. */
static const char *full_id(struct source *self, const char *id)
{
    if (is_local(id) || strstr(id, "://"))
        return id;
    const char *name = str_eq(id, "golang") ? "go" : str_eq(id, "common") ? "common-utils" : id;
    char *full = strchr(id, '/') ? arena_fmt(&self->arena, "%s", id)
                                 : arena_fmt(&self->arena, OFFICIAL "%s:1", name);
    str_lower(full);
    return full;
}

char *features_name_of(struct source *self, const char *id)
{
    struct reference reference;
    OWNED char *path = path_join(self->folder, id);
    if (is_local(id))
        return path_clean(path);
    if (strstr(id, "://") ||
        !reference_parse(full_id(self, id), &self->arena, &reference, ERR_IGNORED))
        return str_dup(id);
    return str_fmt("%s/%s", reference.host, reference.path);
}

static bool read_local(struct source *self, json_t *feature, struct err *err)
{
    const char *folder = source_resolve(self, self->folder, json_text_at(feature, "id"), err);
    const char *allowed = folder ? source_resolve(self, self->project, EDITOR_FOLDER, err) : NULL;
    if (!allowed)
        return false;
    if (!path_below(allowed, folder)) {
        err_refuse(err, "it: it is not in %s", allowed);
        return err_hint(err, "Move it there.");
    }
    OWNED_CONTEXT struct context context = {.folder = folder};
    strs_add(&context.wanted, ".");
    json_t *metadata = source_read_json(self, folder, METADATA, err);
    json_object_set_new(feature, "metadata", metadata);
    if (!metadata || !context_list(self, &context, err))
        return false;
    json_object_set_new(feature, "folder", json_text(folder));
    json_object_set_new(feature, "digest", json_sprintf("%s %s", folder, context.digest.hex));
    return true;
}

void features_note_local(struct source *self)
{
    const char *id;
    json_t *value;
    json_object_foreach (json_at(self->config, "features"), id, value) {
        OWNED_JSON json_t *feature = json_pack("{s:s}", "id", id);
        if (is_local(id) && !json_is_false(value) && read_local(self, feature, ERR_IGNORED))
            buf_add(&self->inputs, json_text_at(feature, "digest"));
    }
}

static json_t *read_metadata(const struct buf *archive, struct err *err)
{
    OWNED_TAR struct tar_stream tar = {0};
    OWNED_BUF struct buf raw = BUF_CAPPED(SOURCE_FILE_MAX);
    OWNED_BUF struct buf text = {0};
    struct tar_entry entry;
    int64_t bytes = 0;
    bool ok = tar_open_memory(&tar, archive, err);
    for (size_t count = 0; ok && (ok = tar_next(&tar, &entry, err)) && entry.path; count++) {
        OWNED char *path = path_clean(entry.path);
        if (count > ENTRIES_MAX || entry.size > UNPACKED_MAX - bytes)
            ok = err_usage(err, "it unpacks to more than the limit of 1 GiB or 100,000 files");
        else if (strstr(entry.path, "../") || str_ends(entry.path, ".."))
            ok = err_refuse(err, "its archive: a path in it climbs out with ..");
        else if (str_eq(path, "/" METADATA) && !raw.len)
            ok = tar_read(&tar, &raw, err);
        bytes += ok ? entry.size : 0;
    }
    if (ok && (!raw.len || raw.overflowed))
        ok = err_usage(err, "it has no " METADATA " of at most 1 MiB");
    if (!ok)
        return NULL;
    text_normalize(raw.data, raw.len, &text);
    json_t *metadata = jsonc_parse(buf_str(&text), text.len, err);
    if (!metadata)
        err_context(err, METADATA);
    return metadata;
}

static char *archive_path(const char *digest)
{
    OWNED char *state = state_folder();
    return str_fmt("%s/" KIND "/%s.tar", state, state_key(digest).text);
}

static json_t *download(struct source *self, const char *id, const char *locked, struct err *err)
{
    OWNED_BUF struct buf archive = {0};
    struct reference reference;
    const char *digest;
    if (strstr(id, "://")) {
        if (!registry_get_tarball(self, id, &archive, &digest, err))
            return NULL;
    } else {
        if (!reference_parse(id, &self->arena, &reference, err))
            return NULL;
        if (*locked && !reference_parse(arena_fmt(&self->arena, "%s/%s@%s", reference.host,
                                                  reference.path, locked),
                                        &self->arena, &reference, err))
            return NULL;
        if (!registry_get_feature(self, &reference, &archive, &digest, err))
            return NULL;
    }
    if (*locked && !str_eq(locked, digest)) {
        err_refuse(err, "it: its digest is %s, and the lockfile has %.80s", digest, locked);
        err_hint(err, "If its maker changed it on purpose, update the lockfile.");
        return NULL;
    }
    OWNED char *path = archive_path(digest);
    OWNED char *parent = path_parent(path);
    OWNED_JSON json_t *metadata = read_metadata(&archive, err);
    OWNED_FD int folder = metadata ? dir_make(parent, 0700, err) : -1;
    if (folder < 0 || !file_publish_synced(folder, path_name(path), &archive, 0600, err))
        return NULL;
    OWNED_BUF struct buf text = {0}; /* the state's own form would sort its variables */
    buf_add_json(&text, metadata, JSON_COMPACT);
    return json_pack("{s:s,s:s}", "digest", digest, "metadata", text.data);
}

/* What a tag gave is kept until `rebuild`, so that a start needs no registry. */
static bool read_remote(struct source *self, json_t *feature, json_t *lockfile, struct err *err)
{
    const char *written = json_text_at(feature, "id"), *id = full_id(self, written);
    json_t *lock = json_object_get(lockfile, json_object_get(lockfile, written) ? written : id);
    const char *locked = json_text_at(lock, "integrity");
    struct state_key key = state_key(arena_fmt(&self->arena, "%s %s", id, locked));
    OWNED_JSON json_t *known = NULL;
    if (self->policy == IMAGE_IF_NEEDED)
        (void)state_load(KIND, key.text, &known, ERR_IGNORED);
    OWNED char *kept = archive_path(json_text_at(known, "digest"));
    if (!known || !file_exists(AT_FDCWD, kept)) {
        json_release(&known);
        known = download(self, id, locked, err);
        if (!known || !state_save(KIND, key.text, known, err))
            return false;
    }
    OWNED char *path = archive_path(json_text_at(known, "digest"));
    struct reference reference = {.version = ""};
    if (!strstr(id, "://"))
        (void)reference_parse(id, &self->arena, &reference, ERR_IGNORED);
    json_object_update_new(
        feature, json_pack("{s:O?,s:o?,s:o,s:o}", "digest", json_at(known, "digest"), "metadata",
                           json_loads(json_text_at(known, "metadata"), 0, NULL), "archive",
                           json_text(path), "tag", json_text(reference.version)));
    return true;
}

struct search {
    struct source *source;
    json_t *found, *lockfile, *unknown;
    size_t asked;
};

static bool add_all(struct search *search, json_t *wanted, json_t *indexes, struct err *err);

static bool add_one(struct search *search, const char *id, json_t *value, json_t *indexes,
                    struct err *err)
{
    struct source *self = search->source;
    OWNED char *name = features_name_of(self, id);
    OWNED_JSON json_t *feature =
        json_pack("{s:s,s:o,s:o,s:[]}", "id", id, "name", json_text(name), "options",
                  json_is_object(value)   ? json_incref(value)
                  : json_is_string(value) ? json_pack("{s:O}", "version", value)
                                          : json_object(),
                  "needs");
    if (json_array_size(search->found) == FEATURES_MAX || ++search->asked > FEATURES_MAX * 16)
        return err_usage(err, "there are more than the limit of %d Features", FEATURES_MAX);
    if (is_local(id) ? !read_local(self, feature, err)
                     : !read_remote(self, feature, search->lockfile, err)) {
        bool is_unreachable =
            !is_local(id) && (err->kind == ERR_FAILURE || err->cause == EHOSTUNREACH);
        err_context(err, "the Feature %.200s", id);
        return is_unreachable && json_array_append_new(search->unknown, json_text(err->text)) == 0;
    }
    size_t index = 0;
    json_t *other;
    json_array_foreach (search->found, index, other)
        if (json_equal(json_at(other, "digest"), json_at(feature, "digest")) &&
            json_equal(json_at(other, "options"), json_at(feature, "options")))
            break;
    json_array_append_new(indexes, json_integer((json_int_t)index));
    if (index < json_array_size(search->found))
        return true;
    json_array_append(search->found, feature);
    return add_all(search, json_at(feature, "metadata.dependsOn"), json_at(feature, "needs"), err);
}

static bool add_all(struct search *search, json_t *wanted, json_t *indexes, struct err *err)
{
    const char *id;
    json_t *value;
    json_object_foreach (wanted, id, value)
        if (!json_is_false(value) && !add_one(search, id, value, indexes, err))
            return false;
    return true;
}

bool features_resolve(struct source *self, json_t *unknown, struct err *err)
{
    json_t *wanted = json_at(self->config, "features");
    const char *name =
        *path_name(self->file) == '.' ? ".devcontainer-lock.json" : "devcontainer-lock.json";
    OWNED_BUF struct buf text = {0};
    if (wanted && !json_is_object(wanted))
        return source_invalid(self, "features", "an object", err);
    bool is_locked = file_exists(AT_FDCWD, arena_fmt(&self->arena, "%s/%s", self->folder, name));
    if (is_locked && !source_read(self, self->folder, name, &text, err))
        return false;
    is_locked = buf_str(&text)[strspn(buf_str(&text), " \n")]; /* an empty one asks for a new one */
    OWNED_JSON json_t *lockfile =
        is_locked ? source_read_json(self, self->folder, name, err) : NULL;
    OWNED_JSON json_t *found = json_array();
    struct search search = {self, found, json_at(lockfile, "features"), unknown, 0};
    if ((is_locked && !lockfile) || !add_all(&search, wanted, NULL, err))
        return false;
    self->features = features_order(self, found, err);
    return self->features != NULL;
}
