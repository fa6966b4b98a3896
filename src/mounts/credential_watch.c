#include "mounts/internal.h"

#include "instance/container.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define WATCHED "watched"
#define PAUSED "paused"
#define PAUSED_HINT \
    "Run `sandbox up --recreate` to hide it, which ends what runs there; or move the file away."

enum {
    CHECK_EVERY_MS = 1000,
    ACTIVITY_EVERY_MS = 10000,
    SCAN_EVERY_MS = 60000 /* for a token that is written into a file that is not watched */
};

static json_t *load(const char *kind, const struct sandbox *sandbox)
{
    json_t *stored = NULL;
    return state_load(kind, sandbox_key(sandbox).text, &stored, ERR_IGNORED) ? stored : NULL;
}

static void list_hidden(const struct mount_plan *plan, struct strs *sources)
{
    for (size_t i = 0; i < plan->mounts.count; i++)
        if (wall_of(&plan->mounts.items[i]) == &walls[WALL_HIDDEN])
            strs_add(sources, plan->mounts.items[i].source);
}

bool credential_watch_save(const struct sandbox *sandbox, const struct mount_plan *plan,
                           struct err *err)
{
    OWNED_STRS struct strs hidden = {0};
    list_hidden(plan, &hidden);
    OWNED_JSON json_t *stored = json_pack("{s:o,s:o}", "paths", json_from_strs(&plan->scan.watched),
                                          "hidden", json_from_strs(&hidden));
    state_delete(PAUSED, sandbox_key(sandbox).text);
    return state_save(WATCHED, sandbox_key(sandbox).text, stored, err);
}

bool credential_watch_is_current(const struct sandbox *sandbox)
{
    OWNED_JSON json_t *stored = load(WATCHED, sandbox);
    OWNED_STRS struct strs watched = {0};
    json_to_strs(json_at(stored, "paths"), &watched);
    return stored && !mount_scan_is_outdated(&watched);
}

static char *lock_key(const struct sandbox *sandbox)
{
    return str_fmt("watch-%s", sandbox_key(sandbox).text);
}

void credential_watch_delete(const struct sandbox *sandbox)
{
    OWNED char *key = lock_key(sandbox);
    state_delete_lock(key);
    state_delete(WATCHED, sandbox_key(sandbox).text);
    state_delete(PAUSED, sandbox_key(sandbox).text);
}

bool credential_watch_has_paused(const struct sandbox *sandbox)
{
    OWNED_JSON json_t *stored = load(PAUSED, sandbox);
    return stored != NULL;
}

static bool needs_hiding(const struct mount_plan *plan, const char *path)
{
    OWNED_STRS struct strs hidden = {0};
    list_hidden(plan, &hidden);
    return strs_has(&hidden, path);
}

bool credential_watch_allow_unpause(const struct sandbox *sandbox, const struct mount_plan *plan,
                                    struct err *err)
{
    OWNED_JSON json_t *stored = load(PAUSED, sandbox);
    const char *path = json_text_at(stored, "path");
    if (!needs_hiding(plan, path))
        return true;
    err_refuse(err, "to use %s: it is paused, since %s has become readable inside",
               sandbox->names.container, path);
    err_code(err, CODE_NEEDS_RECREATE);
    return err_hint(err, PAUSED_HINT);
}

struct watch {
    struct sandbox *sandbox;
    const struct sandbox_address *address;
    pid_t parent; /* 0 once no command is attached */
    int64_t is_busy_until;
    bool has_failed;
    bool is_gone; /* the container */
    struct strs watched;
    struct strs named; /* files that the user has been told of */
    char *paused_for;
};

/* Tests make keys and settings of their own, which is no reason to pause them halfway. */
static bool is_reason_to_pause(const struct watch *self, const char *path)
{
    OWNED_JSON json_t *stored = load(WATCHED, self->sandbox);
    OWNED_STRS struct strs hidden_before = {0};
    json_to_strs(json_at(stored, "hidden"), &hidden_before);
    if (credential_file_scan(path, NULL) == SECRETS_NONE)
        return false;
    return strs_has(&hidden_before, path) || *path_name(path) == '.' || strstr(path, "/.git/") ||
           credential_file_has_token(path);
}

static void pause_for(struct watch *self, const char *path)
{
    struct err err;
    const struct sandbox *sandbox = self->sandbox;
    OWNED_JSON json_t *stored = json_pack("{s:o}", "path", json_text(path));
    (void)state_save(PAUSED, sandbox_key(sandbox).text, stored, &err);
    /* It fails if another command's check was first, or if the engine cannot pause. */
    OWNED_CONTAINER struct container_info container = {0};
    const struct engine *engine = &self->address->engine;
    const char *id = self->address->container_id;
    if (container_pause(engine, id, &err) ||
        (container_inspect(engine, id, &container, &err) && container.state == CONTAINER_PAUSED)) {
        self->paused_for = str_dup(path);
        log_warning(
            "paused %s: %s holds a credential, and has become readable inside. " PAUSED_HINT,
            sandbox->names.container, path);
    } else if (container_stop(engine, id, 1, &err)) {
        log_warning("stopped %s: %s holds a credential, and had become readable inside",
                    sandbox->names.container, path);
    }
}

static void unpause(struct watch *self)
{
    state_delete(PAUSED, sandbox_key(self->sandbox).text);
    (void)container_unpause(&self->address->engine, self->address->container_id, ERR_IGNORED);
    log_note("%s runs again", self->sandbox->names.container);
    mem_release(&self->paused_for);
    self->paused_for = NULL;
}

static bool probe_mounts(const struct watch *self, const struct mount_plan *plan,
                         struct mount_report *report)
{
    struct frame reply;
    OWNED_CONN struct conn conn = CONN_CLOSED;
    OWNED_BUF struct buf payload = {0};
    field_add_count(&payload, "only_mounts", 1);
    mount_check_request(&self->sandbox->layout, plan, CHECK_HIDDEN, false, &payload);
    if (!channel_open(self->address, &conn, ERR_IGNORED))
        return false;
    if (!channel_request(&conn, FRAME_PROBE, &payload, &reply, ERR_IGNORED))
        return false;
    mount_report_read(&reply, report);
    return true;
}

/* False if it could not tell, so that it is tried again. */
static bool scan(struct watch *self, struct mount_plan *plan)
{
    struct sandbox *sandbox = self->sandbox;
    OWNED_MOUNT_REPORT struct mount_report report = {0};
    struct err err;
    if (!mount_plan_make(&sandbox->layout, sandbox->names.login, NULL, plan, &err)) {
        if (!self->has_failed)
            log_warning("hidden files cannot be checked just now: %s", err.text);
        self->has_failed = true;
        return false;
    }
    if (self->paused_for && needs_hiding(plan, self->paused_for))
        return true;
    if (self->paused_for)
        unpause(self);
    OWNED_JSON json_t *paused = load(PAUSED, sandbox);
    if (needs_hiding(plan, json_text_at(paused, "path"))) { /* by another command's check */
        pause_for(self, json_text_at(paused, "path"));
        return true;
    }
    if (!probe_mounts(self, plan, &report))
        return false;
    for (size_t i = 0; i < plan->mounts.count && !self->paused_for; i++) {
        const struct mount *mount = &plan->mounts.items[i];
        if (wall_of(mount) != &walls[WALL_HIDDEN] || !mount_report_lacks(&report, mount) ||
            strs_has(&plan->scan.hidden_but_committed, mount->source))
            continue;
        sandbox_invalidate_conn_cache(sandbox);
        if (is_reason_to_pause(self, mount->source)) {
            pause_for(self, mount->source);
        } else if (!strs_has(&self->named, mount->source)) {
            strs_add(&self->named, mount->source);
            log_warning("%s is readable inside until the next start", mount->source);
        }
    }
    return true;
}

static bool is_busy(struct watch *self)
{
    OWNED_CONTAINER struct container_info container = {0};
    OWNED_STRS struct strs running = {0};
    self->is_busy_until = clock_ms() + ACTIVITY_EVERY_MS;
    self->is_gone = !sandbox_connect(self->sandbox, ERR_IGNORED) ||
                    !sandbox_inspect(self->sandbox, &container, ERR_IGNORED) ||
                    !str_eq(container.id, self->address->container_id) ||
                    !container_is_up(&container);
    if (self->is_gone)
        return false;
    return container.state == CONTAINER_PAUSED ||
           (activity_list(self->sandbox, &container, &running, ERR_IGNORED) && running.count);
}

/* `down` and a new container delete it. */
static bool has_lock(void)
{
    struct stat info;
    return fstat(PROC_KEPT_FD, &info) == 0 && info.st_nlink;
}

static bool is_needed(struct watch *self)
{
    if (self->parent)
        return getppid() == self->parent;
    if (!has_lock())
        return false;
    return (clock_left_ms(self->is_busy_until) && !mount_scan_is_outdated(&self->watched)) ||
           is_busy(self);
}

static void check_while_needed(struct watch *self)
{
    OWNED_JSON json_t *stored = load(WATCHED, self->sandbox);

    strs_free(&self->watched);
    json_to_strs(json_at(stored, "paths"), &self->watched);
    for (int64_t scan_at = clock_ms() + SCAN_EVERY_MS; is_needed(self);
         clock_sleep_ms(CHECK_EVERY_MS)) {
        OWNED_PLAN struct mount_plan plan = {0};
        mount_leftovers_remove(&self->sandbox->layout, self->sandbox->names.login);
        mount_hooks_write_back(&self->sandbox->layout, self->sandbox->names.login);
        if ((!mount_scan_is_outdated(&self->watched) && clock_left_ms(scan_at)) ||
            !scan(self, &plan))
            continue;
        strs_free(&self->watched);
        self->watched = plan.scan.watched;
        plan.scan.watched = (struct strs){0};
        scan_at = clock_ms() + SCAN_EVERY_MS;
    }
}

static bool check_beside_command(void *context, struct buf *output, struct err *err)
{
    (void)output, (void)err;
    platform_close_from(STDERR_FILENO + 1); /* the command's connection and locks are not ours */
    check_while_needed(context);
    _exit(0);
}

void credential_watch_start(struct job *job, struct sandbox *sandbox,
                            const struct sandbox_address *address)
{
    struct err err;
    struct watch watch = {.sandbox = sandbox, .address = address, .parent = getpid()};
    if (!job->pid && !sandbox->names.scratch &&
        !job_start(job, JOB_DETACHED, check_beside_command, &watch, &err))
        log_warning("hidden files are not being checked: %s", err.text);
}

/* An editor can attach at any time, with no command of ours. False once the container is gone. */
static bool await_activity(struct watch *self)
{
    while (!self->is_gone && has_lock()) {
        clock_sleep_ms(CHECK_EVERY_MS);
        if (!clock_left_ms(self->is_busy_until) && is_busy(self))
            return true;
    }
    return false;
}

void credential_watch_leave_running(struct sandbox *sandbox, const struct sandbox_address *address)
{
    OWNED char *key = lock_key(sandbox);
    OWNED_FD int lock = sandbox->names.scratch ? -1 : state_try_lock(key);
    if (lock < 0 || proc_fork_daemon(lock) != 0)
        return;
    struct watch watch = {
        .sandbox = sandbox, .address = address, .is_busy_until = clock_ms() + ACTIVITY_EVERY_MS};
    if (chdir("/") < 0) /* so that the caller's disk can be unmounted */
        _exit(1);
    clock_sleep_ms(CHECK_EVERY_MS);
    do
        check_while_needed(&watch);
    while (await_activity(&watch));
    _exit(0);
}
