#include "entrypoint/run/run.h"

#include "base/clock.h"
#include "base/fs.h"
#include "entrypoint/autosave/saver.h"
#include "entrypoint/egress/refusals.h"
#include "entrypoint/process/state.h"
#include "entrypoint/process/tree.h"
#include "entrypoint/run/artifacts.h"
#include "entrypoint/run/blocking.h"
#include "entrypoint/run/memory.h"
#include "entrypoint/run/supervise.h"
#include "policy/guard.h"
#include "protocol/places.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* The image has only C.UTF-8. Under the host's name for it, programs stop complaining. */
static void provide_locale(const char *assignment)
{
    const char *name = strchr(assignment, '=');
    if (!name || !(str_starts(assignment, "LANG=") || str_starts(assignment, "LC_")) ||
        !strcasestr(name, "utf") || strchr(name, '/') || str_starts(name, "=C."))
        return;
    OWNED char *path = str_fmt("/usr/lib/locale/%s", name + 1);
    if (symlink("C.utf8", path) < 0)
        return;
}

/* Newer terminals, such as kitty and Ghostty, ship their description only on the host. */
static bool lacks_terminfo(const char *name)
{
    static const char *const folders[] = {"/usr/share/terminfo", "/lib/terminfo", "/etc/terminfo",
                                          PLACE_HOME "/.terminfo"};
    for (size_t i = 0; name && *name && i < COUNT(folders); i++) {
        OWNED char *path = str_fmt("%s/%c/%s", folders[i], *name, name);
        if (access(path, F_OK) == 0)
            return false;
    }
    return name && *name;
}

static void make_env(const struct run_request *request, struct strs *env)
{
    state_base_env(env);
    OWNED char *pwd = str_fmt("PWD=%s", request->workdir);
    strs_assign(env, pwd);
    if (request->has_terminal)
        strs_assign(env, "TERM=xterm");
    for (size_t i = 0; i < request->env.count; i++) {
        strs_assign(env, request->env.items[i]);
        provide_locale(request->env.items[i]);
    }
    if (lacks_terminfo(strs_value(env, "TERM")))
        strs_assign(env, "TERM=xterm-256color");
}

/* The host filters a run's summary, and on a warm run it has not read the credentials itself. */
static void announce(struct link *link, const struct run_request *request)
{
    OWNED_BUF struct buf payload = {0};
    OWNED_STRS struct strs secrets = {0};
    if (request->mode == RUN_HEADLESS)
        state_get(STATE_SECRETS, &secrets);
    for (size_t i = secrets.count;
         i-- && payload.len + strlen(secrets.items[i]) < FRAME_DATA_MAX / 2;)
        field_add(&payload, "secret", secrets.items[i]);
    field_add_count(&payload, "answers_pings", 1);
    link_queue(link, FRAME_STARTED, &payload);
}

static void add_usage(struct run_result *result, struct memory_events memory_before)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_CHILDREN, &usage);
    result->cpu_ms = (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 +
                     (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000;
    result->peak_rss_kb = usage.ru_maxrss;
    bool failed_by_itself = result->status != 0 && (result->outcome == OUTCOME_EXITED ||
                                                    result->outcome == OUTCOME_SIGNALLED);
    const char *reason = failed_by_itself ? memory_kill_reason(PLACE_CGROUP, memory_before) : NULL;
    result->out_of_memory = reason != NULL;
    if (reason)
        run_result_set(result, result->outcome, result->status, reason);
}

static void save_after_shell(struct link *link, struct user user)
{
    struct err err;
    if (state_is_stopping() || saver_save(user, NULL, &err))
        return;
    OWNED char *text =
        str_fmt("autosave failed: %s%s%s", err.text, *err.cure ? ". " : "", err.cure);
    frame_add(&link->out, FRAME_NOTE, text, strlen(text));
}

static void queue_denials(struct link *link, const struct blocking *blocking)
{
    OWNED_BUF struct buf log = BUF_CAPPED(BLOCKED_LOG_MAX);
    blocking_read_log(blocking, &log);
    for (size_t at = 0; at < log.len; at += FRAME_DATA_MAX)
        frame_add(&link->out, FRAME_BLOCKED, log.data + at,
                  log.len - at < FRAME_DATA_MAX ? log.len - at : FRAME_DATA_MAX);
}

static void send_result(struct link *link, const struct run_result *result)
{
    OWNED_BUF struct buf payload = {0};
    struct err host_gone;
    run_result_encode(result, &payload);
    link_queue(link, FRAME_EXIT, &payload);
    (void)link_send(link, 0, &host_gone);
}

static void see_through(struct link *link, const struct run_request *request,
                        const struct strs *env, const struct blocking *blocking, struct user user,
                        int signals)
{
    OWNED_WORKDIR struct workdir workdir = workdir_open(request);
    struct memory_events memory_before = memory_events_read(PLACE_CGROUP);
    int64_t gate_log_before = refusals_mark();
    struct command command;
    struct supervisor supervisor = {
        .request = request,
        .streams = {.link = link, .command = &command, .has_terminal = request->has_terminal},
        .signals = signals,
    };
    if (!spawn(request, env, user, &command, &supervisor.result)) {
        send_result(link, &supervisor.result);
        return;
    }
    announce(link, request);
    supervise_run(&supervisor);
    add_usage(&supervisor.result, memory_before);
    if (request->mode == RUN_SHELL)
        save_after_shell(link, user);
    else if (supervisor.result.outcome == OUTCOME_EXITED && supervisor.result.status != 0)
        refusals_tell(link, gate_log_before);
    queue_denials(link, blocking);
    if (!supervisor.streams.host_gone &&
        artifacts_send(link, request, &workdir, &supervisor.result))
        send_result(link, &supervisor.result);
    supervise_leftovers(&supervisor);
}

bool run_serve(struct link *link, const struct frame *frame, struct user user, int signals,
               struct err *err)
{
    /* The link reuses the frame's memory for those that follow. */
    OWNED char *copy = str_ndup(frame->bytes, frame->length);
    OWNED_REQUEST struct run_request request = {0};
    OWNED_STRS struct strs env = {0};
    if (!run_request_decode(&(struct frame){frame->type, copy, frame->length}, &request, err))
        return false;
    make_env(&request, &env);
    if (!guard_check(request.refuse_patterns, env.items, err))
        return false;
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return err_sys(err, "cannot keep hold of the command's children");
    tree_mark();
    OWNED_BLOCKING struct blocking blocking = {0};
    if (!blocking_begin(&blocking, &request.block, &env, err))
        return false;
    /* A run with no rules of its own may start the wrapper, and does not fail for want of a log. */
    if (request.mode == RUN_HEADLESS && !blocking_keep_log(&blocking, err) && request.block.count)
        return false;
    see_through(link, &request, &env, &blocking, user, signals);
    return true;
}
