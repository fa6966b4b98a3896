#include "mounts/check.h"

#include "base/fs.h"
#include "base/log.h"
#include "base/path.h"
#include "config/strict.h"
#include "mounts/credential_files.h"
#include "mounts/diff.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Which file the source is, found without following a link: if a container swapped one in while
 * the engine was mounting, what PID 1 sees will differ. */
static char *identify(const struct layout *layout, const struct mount_plan *plan,
                      const struct mount *mount)
{
    struct err ignored;
    struct stat info = {0};
    const char *source = mount_engine_source(mount);
    const struct mount *bind = mounts_declared_above(&plan->mounts, mount->target);
    OWNED char *parent = path_parent(source);
    const char *top = bind && path_below(bind->source, parent) ? bind->source : parent;
    OWNED_FD int outer = layout_open(layout, top, 0, &ignored);
    OWNED_FD int folder =
        outer < 0 ? -1 : dir_open_beneath(outer, path_below(top, parent), &ignored);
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

void mount_check_request(const struct layout *layout, const struct mount_plan *plan,
                         enum mount_check_level level, bool shares_kernel, struct buf *payload)
{
    for (size_t i = 0; i < plan->mounts.count; i++) {
        const struct mount *mount = &plan->mounts.items[i];
        bool is_bind = mount->kind == MOUNT_BIND;
        if (level == CHECK_HIDDEN ? !is_hidden(mount)
                                  : !mount->protects && !(is_bind && level == CHECK_STARTED))
            continue;
        /* A pin shows the same file as no mount would, so PID 1 is to look for the mount. */
        bool is_pin = !mount->read_only && !mount->copy && level != CHECK_STARTED;
        OWNED char *identity =
            is_bind && shares_kernel && !is_pin ? identify(layout, plan, mount) : str_dup("-");
        OWNED char *line =
            str_fmt("%s %s %s", mount->read_only ? "ro" : "rw", identity, mount->target);
        field_add(payload, "mount", line);
        if (mount->copy_kind == COPY_EMPTY || (mount->kind == MOUNT_TMPFS && mount->protects))
            field_add(payload, "empty", mount->target);
        if (is_hidden(mount) ? level != CHECK_HIDDEN : level == CHECK_EVERYTHING)
            field_add(payload, is_hidden(mount) ? "respell_hidden" : "respell", line);
    }
}

void mount_report_read(const struct frame *reply, bool through_relay, struct mount_report *report)
{
    field_all(reply, "broken", &report->broken);
    field_all(reply, "respelled", &report->case_bypassed);
    report->is_thorough = field_count(reply, "mounts_checked") != 0;
    report->is_cut = field_count(reply, "cut") != 0;
    report->is_idle = *field_text(reply, "processes") &&
                      field_count(reply, "processes") <= (through_relay ? 1 : 0);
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
                         "let it in with SANDBOX_REVEAL.");
}

static bool refuse_lacking(struct mount_check *check, const struct mount *mount, struct err *err)
{
    const char *container = check->sandbox->names.container;
    if (check->just_started) {
        err_refuse(err, "to use %s: the engine mounted something else at %s", container,
                   mount->target);
        return err_hint(err, "The engine must see this machine's files at the same paths.");
    }
    check->lacking = mount;
    err_refuse(err, "to use %s as it is: %s is new or lost its mount, so the wall %s does not hold",
               container, mount->source, mount->protects ? mount->protects : "hidden-files");
    return err_hint(err,
                    "Run `sandbox up --recreate`. It ends what runs there, after an autosave.");
}

/* The user's own doing, such as a new clone, is no reason to stop a sandbox outside strict mode. A
 * mount that came off by itself is. */
static bool must_repair(const struct mount_check *check, json_t *start, const struct mount *mount)
{
    const struct wall *wall = wall_of(mount);
    /* A new clone or worktree shows only what its history does. */
    bool is_required = wall && wall->is_required &&
                       (mount_diff_has(check->container, mount) ||
                        !strs_has(&check->plan->scan.hidden_but_committed, mount->source));
    return is_required || strict_is_on(&check->sandbox->layout.settings) ||
           (mount_diff_has(check->container, mount) &&
            (check->just_started || mount_diff_source_of(start, mount) == SOURCE_UNCHANGED));
}

static void name_once(const struct mount_check *check, json_t *start, const struct strs *paths,
                      const char *consequence)
{
    OWNED_STRS struct strs fresh = {0};
    mount_diff_filter_unreported(sandbox_key(check->sandbox).text, start, paths, &fresh);
    if (fresh.count == 1)
        log_note("%s %s", fresh.items[0], consequence);
    else if (fresh.count)
        log_note("%s (like %zu more) %s", fresh.items[0], fresh.count - 1, consequence);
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
    name_once(check, start, &unprotected,
              "came after the sandbox started, and is protected from the next start on");
    name_once(check, start, &outdated,
              "was added or replaced on the host, and shows inside after `sandbox up --recreate`");
    name_once(check, start, &readable,
              "cannot be hidden on a disk that ignores case; no credential was found in it");
    return true;
}
