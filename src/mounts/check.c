/* Compares a container's mounts with the plan: by the engine's account, and by PID 1's. */
#include "mounts/internal.h"

#include "protocol/paths.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define KIND "starts"

static const struct container_mount *find_mount(const struct container_info *container,
                                                const char *target, bool is_tmpfs)
{
    for (size_t i = 0; i < container->mounts.count; i++) {
        const struct container_mount *made = &container->mounts.items[i];
        if ((made->kind == MOUNT_TMPFS) == is_tmpfs && str_eq(made->target, target))
            return made;
    }
    return NULL;
}

static bool mount_diff_has(const struct container_info *container, const struct mount *mount)
{
    const struct container_mount *made =
        find_mount(container, mount->target, mount->kind == MOUNT_TMPFS);
    if (!made || mount->kind == MOUNT_TMPFS)
        return made != NULL;
    /* By its end: a virtual machine may show the host's paths below a prefix. */
    return made->read_only == mount->read_only &&
           (mount->kind != MOUNT_BIND || str_ends(made->source, mount_engine_source(mount)));
}

bool mount_diff_has_target(const struct container_info *container, const char *target)
{
    return find_mount(container, target, false) != NULL;
}

struct mount_diff mount_diff_of(const struct container_info *container,
                                const struct mount_plan *plan)
{
    struct mount_diff diff = {0};
    for (size_t i = 0; i < plan->mounts.count; i++) {
        const struct mount *mount = &plan->mounts.items[i];
        const struct wall *wall = wall_of(mount);
        if ((!wall && !mount->is_entry) || mount_diff_has(container, mount))
            continue;
        diff.has_missing = true;
        diff.lacks_required = diff.lacks_required || !wall || wall->is_required;
    }
    for (size_t i = 0; i < container->mounts.count; i++) {
        const struct container_mount *made = &container->mounts.items[i];
        const struct mount *planned = mounts_at(&plan->mounts, made->target);
        if (made->kind == MOUNT_BIND && !str_eq(made->target, PATH_CHANNEL))
            diff.has_stale |= !planned || !str_ends(made->source, mount_engine_source(planned));
        if (made->kind == MOUNT_TMPFS && !str_eq(made->target, PATH_RUNTIME))
            diff.has_stale |= !planned;
    }
    return diff;
}

static char *source_signature(const struct mount *mount)
{
    struct stat info = {0};
    (void)lstat(mount->source, &info);
    return str_fmt("%llx %llx.%lx", (unsigned long long)info.st_ino,
                   (unsigned long long)PLATFORM_CHANGED(&info).tv_sec,
                   (unsigned long)PLATFORM_CHANGED(&info).tv_nsec);
}

bool mount_diff_save_start(const char *key, const struct container_info *container,
                           const struct mount_plan *plan, struct err *err)
{
    OWNED_JSON json_t *stored =
        json_pack("{s:s,s:{},s:{}}", "at", container->started_at, "sources", "named");
    for (size_t i = 0; i < plan->mounts.count; i++) {
        const struct mount *mount = &plan->mounts.items[i];
        OWNED char *source = mount->protects || mount->is_entry ? source_signature(mount) : NULL;
        if (source)
            json_object_set_new(json_at(stored, "sources"), state_key(mount->source).text,
                                json_string(source));
    }
    return state_save(KIND, key, stored, err);
}

static json_t *mount_diff_load_start(const char *key)
{
    json_t *stored = NULL;
    return state_load(KIND, key, &stored, ERR_IGNORED) ? stored : NULL;
}

bool mount_diff_is_our_start(const char *key, const struct container_info *container)
{
    OWNED_JSON json_t *stored = mount_diff_load_start(key);
    /* With no state file, it was last started through another address of the same engine. */
    return !stored || str_eq(json_text_at(stored, "at"), container->started_at);
}

static enum source_state mount_diff_source_of(json_t *start, const struct mount *mount)
{
    const char *was = json_text_at(json_at(start, "sources"), state_key(mount->source).text);
    OWNED char *now = source_signature(mount);
    if (!*was)
        return SOURCE_NEW;
    if (strncmp(was, now, strcspn(now, " ") + 1) != 0)
        return SOURCE_REPLACED;
    return str_eq(was, now) ? SOURCE_UNCHANGED : SOURCE_WRITTEN;
}

/* Adds the paths that were not yet reported since that start, and records them as reported. */
static void filter_unreported(const char *key, json_t *start, const struct strs *paths,
                              struct strs *unreported)
{
    json_t *named = json_at(start, "named");
    for (size_t i = 0; i < paths->count; i++) {
        struct state_key name = state_key(paths->items[i]);
        if (json_object_get(named, name.text))
            continue;
        strs_add(unreported, paths->items[i]);
        json_object_set_new(named, name.text, json_true());
    }
    if (named && unreported->count)
        (void)state_save(KIND, key, start, ERR_IGNORED);
}

void mount_diff_delete_start(const char *key)
{
    state_delete(KIND, key);
}

/* The source's device and inode, found without following a link: if a container swapped one in
 * while the engine was mounting, what PID 1 sees will differ. */
static char *source_identity(const struct layout *layout, const struct mount_plan *plan,
                             const struct mount *mount)
{
    struct stat info = {0};
    const char *source = mount_engine_source(mount);
    const struct mount *bind = mounts_declared_above(&plan->mounts, mount->target);
    OWNED char *parent = path_parent(source);
    const char *top = bind && path_below(bind->source, parent) ? bind->source : parent;
    OWNED_FD int outer = layout_open(layout, top, 0, ERR_IGNORED);
    OWNED_FD int folder =
        outer < 0 ? -1 : dir_open_beneath(outer, path_below(top, parent), ERR_IGNORED);
    if (folder >= 0)
        (void)fstatat(folder, path_name(source), &info, AT_SYMLINK_NOFOLLOW);
    else if (!layout_is_exposed(layout, parent) && top == parent)
        (void)lstat(source, &info); /* in a folder that can be entered and not listed */
    return str_fmt("%llu:%llu", (unsigned long long)info.st_dev, (unsigned long long)info.st_ino);
}

static bool is_hidden(const struct mount *mount)
{
    return wall_of(mount) == &walls[WALL_HIDDEN];
}

/* Without its mount, what is written there, such as a token, would land in the host's folder. */
static bool is_volume_in_bind(const struct mount_plan *plan, const struct mount *mount)
{
    OWNED char *parent = mount->kind == MOUNT_VOLUME ? path_parent(mount->target) : NULL;
    const struct mount *outer = parent ? mounts_covering(&plan->mounts, parent) : NULL;
    return outer && outer->kind == MOUNT_BIND;
}

static bool is_checked(const struct mount_plan *plan, const struct mount *mount,
                       enum mount_check_level level)
{
    if (level == CHECK_HIDDEN)
        return is_hidden(mount);
    return mount->protects || (mount->kind == MOUNT_BIND && level == CHECK_STARTED) ||
           (level != CHECK_EVERYTHING && is_volume_in_bind(plan, mount));
}

void mount_check_request(const struct layout *layout, const struct mount_plan *plan,
                         enum mount_check_level level, bool shares_kernel, struct buf *payload)
{
    for (size_t i = 0; i < plan->mounts.count; i++) {
        const struct mount *mount = &plan->mounts.items[i];
        bool is_bind = mount->kind == MOUNT_BIND;
        if (!is_checked(plan, mount, level))
            continue;
        /* A writable bind onto itself has the same inode as no mount, so PID 1 looks for the mount.
         */
        bool is_self_bind = !mount->read_only && !mount->copy && level != CHECK_STARTED;
        OWNED char *identity = is_bind && shares_kernel && !is_self_bind
                                   ? source_identity(layout, plan, mount)
                                   : str_dup("-");
        OWNED char *line =
            str_fmt("%s %s %s", mount->read_only ? "ro" : "rw", identity, mount->target);
        field_add(payload, "mount", line);
        if (mount->copy_kind == COPY_EMPTY || (mount->kind == MOUNT_TMPFS && mount->protects))
            field_add(payload, "empty", mount->target);
        if (is_hidden(mount) ? level != CHECK_HIDDEN : level == CHECK_EVERYTHING)
            field_add(payload, is_hidden(mount) ? "respell_hidden" : "respell", line);
    }
}

void mount_report_read(const struct frame *reply, struct mount_report *report)
{
    field_all(reply, "broken", &report->broken);
    field_all(reply, "respelled", &report->case_bypassed);
    report->is_thorough = field_count(reply, "mounts_checked") != 0;
    report->is_cut = field_count(reply, "cut") != 0;
    report->is_idle = field_count(reply, "idle") != 0;
}

bool mount_report_lacks(const struct mount_report *report, const struct mount *mount)
{
    return report->is_cut || strs_has(&report->broken, mount->target);
}

void mount_report_free(struct mount_report *report)
{
    strs_free(&report->broken);
    strs_free(&report->case_bypassed);
}

static bool refuse_case_bypassed(const struct mount *mount, struct err *err)
{
    err_refuse(err,
               "to start: %s holds a credential, and its disk ignores case, so it would be "
               "readable inside by another spelling of its name",
               mount->source);
    return err_hint(err, "Move it out of the mounted folders, use a volume that minds case, or "
                         "let it in with `sandbox config add SANDBOX_REVEAL PATTERN`.");
}

static bool refuse_after_start(const struct mount_check *check, const struct mount *mount,
                               struct err *err)
{
    struct engine_traits traits = {0};
    (void)engine_traits(&check->sandbox->engine, &traits, ERR_IGNORED);
    err_refuse(err, "to use %s: the engine mounted something else at %s",
               check->sandbox->names.container, mount->target);
    if (traits.may_drop_mounts)
        return err_hint(err, "Docker Desktop 4.67, and Docker VMM in 4.87 and 4.88, drop mounts "
                             "that lie inside another. Update it, or choose another virtual "
                             "machine manager in its settings.");
    return err_hint(err, "The engine must see this machine's files at the same paths.");
}

static bool refuse_lacking(struct mount_check *check, const struct mount *mount, struct err *err)
{
    const char *container = check->sandbox->names.container;
    if (check->just_started)
        return refuse_after_start(check, mount, err);
    check->lost_mount = mount;
    if (mount->kind == MOUNT_VOLUME)
        err_refuse(err, "to use %s as it is: the volume at %s lost its mount", container,
                   mount->target);
    else
        err_refuse(err,
                   "to use %s as it is: %s is new or lost its mount, so the wall %s does not hold",
                   container, mount->source, mount->protects ? mount->protects : "hidden-files");
    err_code(err, CODE_NEEDS_RECREATE);
    return err_hint(err,
                    "Run `sandbox up --recreate`. It ends what runs there, after an autosave.");
}

/* The user's own doing, such as a new clone, is no reason to stop a sandbox outside strict mode. A
 * mount that was lost while its source stayed unchanged is. */
static bool must_repair(const struct mount_check *check, json_t *start, const struct mount *mount)
{
    const struct wall *wall = wall_of(mount);
    /* A new clone or worktree shows only what its history does. */
    bool is_required = wall && wall->is_required &&
                       (mount_diff_has(check->container, mount) ||
                        !strs_has(&check->plan->scan.hidden_but_committed, mount->source));
    return is_required || check->sandbox->layout.config->strict ||
           (mount_diff_has(check->container, mount) &&
            (check->just_started || mount_diff_source_of(start, mount) == SOURCE_UNCHANGED));
}

static void print_once(const struct mount_check *check, json_t *start, const struct strs *paths,
                       const char *consequence)
{
    OWNED_STRS struct strs unreported = {0};
    filter_unreported(sandbox_key(check->sandbox).text, start, paths, &unreported);
    if (unreported.count == 1)
        log_note("%s %s", unreported.items[0], consequence);
    else if (unreported.count)
        log_note("%s (and %zu more) %s", unreported.items[0], unreported.count - 1, consequence);
}

bool mount_check_evaluate(struct mount_check *check, const struct mount_report *report,
                          struct err *err)
{
    OWNED_JSON json_t *start = mount_diff_load_start(sandbox_key(check->sandbox).text);
    OWNED_STRS struct strs unprotected = {0};
    OWNED_STRS struct strs outdated = {0};
    OWNED_STRS struct strs readable = {0};
    const struct mount *replaced = NULL;
    for (size_t i = 0; i < check->plan->mounts.count; i++) {
        const struct mount *mount = &check->plan->mounts.items[i];
        bool is_lacking =
            mount_report_lacks(report, mount) ||
            (!report->is_thorough && is_hidden(mount) && !mount_diff_has(check->container, mount));
        enum source_state source =
            mount->is_entry ? mount_diff_source_of(start, mount) : SOURCE_UNCHANGED;
        if (is_lacking && (mount->protects || check->just_started) &&
            must_repair(check, start, mount))
            return refuse_lacking(check, mount, err);
        if (is_lacking && is_volume_in_bind(check->plan, mount) && !report->is_cut &&
            mount_diff_has(check->container, mount))
            return refuse_lacking(check, mount, err);
        replaced = source == SOURCE_REPLACED ? mount : replaced;
        if (source == SOURCE_REPLACED || source == SOURCE_NEW)
            strs_add(&outdated, mount->source);
        else if (is_lacking && mount->protects && report->is_thorough)
            strs_add(&unprotected, mount->source);
        if (!strs_has(&report->case_bypassed, mount->target))
            continue;
        if (credential_file_scan(mount->source, NULL) != SECRETS_NONE)
            return refuse_case_bypassed(mount, err);
        strs_add(&readable, mount->source);
    }
    if (replaced && check->may_restart && report->is_idle)
        return refuse_lacking(check, replaced, err);
    print_once(check, start, &unprotected,
               "was added after the sandbox started, and is protected from the next start on");
    print_once(check, start, &outdated,
               "was added or replaced on the host, and shows inside after `sandbox up --recreate`");
    print_once(check, start, &readable,
               "cannot be hidden on a disk that ignores case; no credential was found in it");
    return true;
}
