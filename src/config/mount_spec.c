#include "config/mount_spec.h"

#include "os/os.h"
#include "protocol/paths.h"

#include <stdlib.h>
#include <string.h>

#define FORMS "Write `bind SOURCE TARGET [ro]`, `volume NAME TARGET` or `tmpfs TARGET`."

static const char *const kind_names[] = {
    [MOUNT_BIND] = "bind",
    [MOUNT_VOLUME] = "volume",
    [MOUNT_TMPFS] = "tmpfs",
};

struct scope {
    const struct config *config;
    const struct strs *derived;
};

const char *mount_kind_name(enum mount_kind kind)
{
    return kind_names[kind];
}

void mounts_put(struct mounts *mounts, struct mount mount)
{
    const char **texts[] = {&mount.source, &mount.target, &mount.protects, &mount.copy,
                            &mount.repository};
    for (size_t i = 0; i < COUNT(texts); i++)
        if (*texts[i])
            *texts[i] = arena_keep(&mounts->arena, str_dup(*texts[i]));
    struct mount *same = mounts_at(mounts, mount.target);
    if (same) {
        mount.declared = same->declared;
        *same = mount;
        return;
    }
    if (mounts->count % 64 == 0)
        mounts->items = mem_resize(mounts->items, mounts->count + 64, sizeof mount);
    mounts->items[mounts->count++] = mount;
}

struct mount *mounts_at(const struct mounts *mounts, const char *target)
{
    for (size_t i = 0; i < mounts->count; i++)
        if (str_eq(mounts->items[i].target, target))
            return &mounts->items[i];
    return NULL;
}

const struct mount *mounts_covering(const struct mounts *mounts, const char *target)
{
    const struct mount *deepest = NULL;
    for (size_t i = 0; i < mounts->count; i++)
        if (path_below(mounts->items[i].target, target) &&
            (!deepest || path_below(deepest->target, mounts->items[i].target)))
            deepest = &mounts->items[i];
    return deepest;
}

const struct mount *mounts_declared_above(const struct mounts *mounts, const char *target)
{
    struct mounts declared = {.items = mounts->items};
    while (declared.count < mounts->count && mounts->items[declared.count].declared)
        declared.count++;
    return mounts_covering(&declared, target);
}

const char *mount_engine_source(const struct mount *mount)
{
    if (mount->kind == MOUNT_TMPFS)
        return "";
    return mount->copy ? mount->copy : mount->source;
}

void mounts_free(struct mounts *mounts)
{
    free(mounts->items);
    arena_free(&mounts->arena);
    *mounts = (struct mounts){0};
}

static const char *scope_get(const void *context, const char *name)
{
    const struct scope *scope = context;
    const char *value = strs_value(scope->derived, name);
    return value ? value : config_variable(scope->config, name);
}

static char *clean_target(const char *written, struct err *err)
{
    OWNED char *path = *written == '~' ? str_fmt(PATH_HOME "/%s", written + 1) : str_dup(written);
    OWNED_BUF struct buf target = {0};
    bool valid = *path == '/' && !strchr(path, '\n');
    char *rest = NULL;
    for (char *name = strtok_r(path, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
        valid = valid && !str_eq(name, "..") && !str_eq(name, ".");
        buf_addf(&target, "/%s", name);
    }
    if (!valid || !target.len) {
        err_usage(err, "the target \"%.200s\" is not a plain absolute path below /", written);
        err_hint(err, "Give one such as /workspace/data.");
        return NULL;
    }
    if (path_below(PATH_RUNTIME, target.data) || path_below(target.data, PATH_RUNTIME) ||
        path_below(target.data, PATH_ENTRYPOINT) || path_below(target.data, PATH_GIT_IDENTITY)) {
        err_usage(err, "a mount at %s would cover the sandbox's own parts", target.data);
        err_hint(err, "Choose another target.");
        return NULL;
    }
    return buf_take(&target);
}

static bool read_form(const struct strs *words, struct mount *mount, struct err *err)
{
    size_t kind = 0;
    while (kind < COUNT(kind_names) && !str_eq(words->items[0], kind_names[kind]))
        kind++;
    size_t needed = kind == MOUNT_TMPFS ? 2 : 3;
    const char *mode = kind == MOUNT_BIND && words->count == 4 ? words->items[3] : "";
    if (kind == COUNT(kind_names) ||
        (words->count != needed && !str_eq(mode, "ro") && !str_eq(mode, "rw"))) {
        err_usage(err, "this is not a mount");
        return err_hint(err, FORMS " Quote a path that has spaces.");
    }
    mount->kind = (enum mount_kind)kind;
    mount->source = kind == MOUNT_TMPFS ? "" : words->items[1];
    mount->target = words->items[needed - 1];
    mount->read_only = str_eq(mode, "ro");
    return true;
}

static bool check_source(const struct mount *mount, struct err *err)
{
    const char *source = mount->source;
    if (mount->kind == MOUNT_VOLUME && !volume_name_is_valid(source)) {
        err_usage(err, "\"%.200s\" is not a volume's name", source);
        return err_hint(err, "Use two or more letters, digits, _, . and -.");
    }
    if (mount->kind != MOUNT_BIND || *source == '/' || str_eq(source, "~") ||
        str_starts(source, "~/"))
        return true;
    err_usage(err, "the source \"%.200s\" is not an absolute path", source);
    return err_hint(err, "Start it with /, ~/ or $SANDBOX_WORKSPACE/.");
}

static bool read_one(const struct scope *scope, const struct envfile_entry *entry,
                     struct mounts *mounts, struct err *err)
{
    bool literal = false;
    OWNED char *text =
        entry->file ? expand_unquote_whole(entry->raw, &literal) : str_dup(entry->raw);
    OWNED_STRS struct strs words = {0};
    struct variables variables = {scope_get, scope};
    struct mount mount = {.source = "", .target = "", .declared = entry};
    if (!expand_words(text, " \t\r\n", literal ? NULL : &variables, &words, err))
        return false;
    if (!words.count || (words.count == 1 && !*words.items[0]))
        return true;
    if (!read_form(&words, &mount, err))
        return false;
    if (mount.kind == MOUNT_BIND && !*mount.source)
        return true;
    OWNED char *target = check_source(&mount, err) ? clean_target(mount.target, err) : NULL;
    if (!target)
        return false;
    const struct mount *taken = mounts_at(mounts, target);
    if (taken) {
        err_usage(err, "%s already mounts something at %s", taken->declared->name, target);
        return err_hint(err, "Set %s itself to replace that mount.", taken->declared->name);
    }
    OWNED char *source = mount.kind == MOUNT_BIND ? env_absolute(mount.source, "/") : NULL;
    mount.source = source ? source : mount.source;
    mount.target = target;
    mounts_put(mounts, mount);
    return true;
}

bool mount_specs_read(const struct config *config, const struct strs *derived,
                      struct mounts *mounts, struct err *err)
{
    struct scope scope = {config, derived};
    for (size_t i = 0; i < config->mounts.count; i++)
        if (!read_one(&scope, &config->mounts.items[i], mounts, err))
            return envfile_entry_context(&config->mounts.items[i], err);
    return true;
}

bool mount_specs_check(const struct config *config, struct err *err)
{
    static char *stand_ins[] = {
        "SANDBOX_LOGIN=login",        "SANDBOX_WORKSPACE=/workspace-dir",
        "SANDBOX_HOME_DIR=/home-dir", "SANDBOX_INBOX_DIR=/inbox-dir",
        "SANDBOX_PROJECTS_DIR=",
    };
    OWNED_MOUNTS struct mounts mounts = {0};
    return mount_specs_read(config, &(struct strs){stand_ins, COUNT(stand_ins)}, &mounts, err);
}
